"""TGN's memory, as a function of the history and the weights that keeps its own cache."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from chronolens.errors import require
from chronolens.graph import DataSpec, History
from chronolens.graph.index import Index
from chronolens.models.layers import per_query
from chronolens.models.temporal_attention import LearnedTimeEncoding, without_repeats
from chronolens.models.tgn.updates import Updates


@dataclass(eq=False)
class Replay:
    """The result of every update in the first `num_blocks` blocks of one history. Since no state
    is overwritten, any earlier moment can be read without replaying anything."""

    index: Index
    updates: Updates
    states: Tensor  # [updates, width]; row 0 is the empty memory
    num_blocks: int = 0
    weights: Tensor | None = None  # that made all the states; None in training, where they drift


class Memory(nn.Module):
    """A node's memory at time t holds the complete blocks of events strictly before t.

    In evaluation it is what a replay from the first event gives with the present weights. In
    training, each block keeps the result of the weights that first reached it, until the batches
    go back in time, as they do when an epoch starts.
    """

    def __init__(self, spec: DataSpec, width: int, block_size: int) -> None:
        super().__init__()
        require(
            isinstance(block_size, int) and block_size >= 1,
            "model.block_size must be a whole number from 1",
        )
        self.block_size = block_size
        self.time_encoding = LearnedTimeEncoding(width, spec.tick)
        self.updater = nn.GRUCell(3 * width + spec.num_event_features, width)
        self._replay: Replay | None = None
        self.register_load_state_dict_post_hook(_forget)

    def forward(self, node: Tensor, time: Tensor, history: History) -> Tensor:
        """[M, K] nodes at [M] times -> [M, K, width]; zero for padding and for new nodes."""
        block = history.index.count_before(time) // self.block_size
        first, last = torch.stack(block.aminmax()).tolist()
        # The cache outlives the caller's mode and precision, so it takes on neither.
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast(time.device.type, enabled=False),
        ):
            replay = self._advanced(history, first, last)
        number = replay.updates.latest(node, block[:, None])
        if not self.training:
            return per_query(replay.states, number)
        # Section 3.2: the last message is applied here, so that the updater gets a gradient.
        number, place = without_repeats(number)
        return per_query(self._update(replay, number, history) * (number > 0)[:, None], place)

    def _update(self, replay: Replay, number: Tensor | slice, history: History) -> Tensor:
        """Equations 1 and 4, with the identity as the message function."""
        updates = replay.updates
        own = replay.states.index_select(0, updates.own[number])
        partner = replay.states.index_select(0, updates.partner[number])
        gap = self.time_encoding(updates.gap[number])
        message = torch.cat([own, partner, gap, history.features(updates.event[number])], dim=1)
        return self.updater(message, own)

    def _advanced(self, history: History, first: int, last: int) -> Replay:
        """The cache, made ready for queries in the blocks from `first` to `last`."""
        if self._replay is None or self._replay.index is not history.index:
            self._replay = None  # never two tables at once
            updates = Updates(history.stream, self.block_size)
            states = self.updater.weight_hh.new_empty(len(updates), self.updater.hidden_size)
            states[0] = 0
            self._replay = Replay(history.index, updates, states)
        replay = self._replay
        weights = None if self.training else parameters_to_vector(self.parameters())
        if weights is None:
            is_valid = replay.weights is None and first >= replay.num_blocks
        else:
            is_valid = replay.weights is not None and replay.weights.equal(weights)
        if not is_valid:
            replay.num_blocks, replay.weights = 0, weights
        for block in range(replay.num_blocks, last):
            rows = slice(*replay.updates.starts[block : block + 2])
            replay.states[rows] = self._update(replay, rows, history)
            replay.num_blocks = block + 1
        return replay


def _forget(memory: Memory, _: Any) -> None:
    memory._replay = None
