"""How lately and how often each node has been a destination."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy.linalg.lapack import dtbtrs
from torch import Tensor

from chronolens.graph import History
from chronolens.graph.index import EVENT_BITS, EVENT_MASK, Index


class Levels:
    """A number for each event that never falls from one arrival at a node to the next. So a node's
    level at any time is the largest among its earlier arrivals."""

    def __init__(self, of_event: Tensor, num_nodes: int) -> None:
        self.of_event = of_event
        with torch.inference_mode(False):  # it is updated in place, in any mode
            self._of_node = of_event.new_full((num_nodes + 1,), -torch.inf)
        self._reached = 0

    def table(self, index: Index, time: Tensor, nodes: Tensor) -> Tensor:
        """[B, D] levels, -inf before a first arrival. Going on in time costs only the events
        in between."""
        table = self.of_event.new_empty(len(time), len(nodes))
        nodes = nodes.clamp(max=len(self._of_node) - 1)
        for row, before in enumerate(index.count_before(time).tolist()):
            if before < self._reached:
                self._of_node.fill_(-torch.inf)
                self._reached = 0
            new, self._reached = slice(self._reached, before), before
            self._of_node.scatter_reduce_(0, index.stream.dst[new], self.of_event[new], "amax")
            torch.index_select(self._of_node, 0, nodes, out=table[row])
        return table


_LEVELS: WeakKeyDictionary[Index, dict[float | None, Levels]] = WeakKeyDictionary()


def levels(index: Index, half_life: float | None = None) -> Levels:
    """The time of each arrival, or log2 of the sum of 2^(time / half_life) up to it."""
    known = _LEVELS.setdefault(index, {})
    if half_life not in known:
        if len(known) > 1:  # choosing a rule tries many, and each is as long as the stream
            del known[next(iter(known))]
        of_event = index.stream.time if half_life is None else _log_counts(index, half_life)
        known[half_life] = Levels(of_event, int(index.stream.dst.max()) + 1)
    return known[half_life]


def _log_counts(index: Index, half_life: float) -> Tensor:
    """Along a node's arrivals, count[i] - decay[i] x count[i - 1] = 1. That is a bidiagonal system,
    which LAPACK solves in one pass."""
    keys = index.received.keys.cpu()
    event = keys & EVENT_MASK
    time = index.stream.time.cpu().take(event).div_(half_life)
    bands = time.new_zeros(len(time), 2)  # the diagonal of ones is implied
    bands[:-1, 1] = (
        time.diff().neg_().exp2_().neg_().masked_fill_((keys >> EVENT_BITS).diff() > 0, 0)
    )
    count, _ = dtbtrs(bands.numpy().T, np.ones(len(time)), uplo="L", diag="U", overwrite_b=True)
    level = torch.from_numpy(count).log2_().add_(time)
    return time.scatter_(0, event, level).to(index.stream.time.device)


def last_arrivals(history: History, node: Tensor, time: Tensor) -> Tensor:
    """[Q, K] arrivals, padded with -1, among which is each node's last that the edits leave."""
    before = history.index.count_before(time)
    if history.edited_events is None:
        return history.index.received.last(node, before, 1)
    latest = history.index.received.last(node, before, history.edited_events.shape[1] + 1)
    return torch.cat([latest, _edited_arrivals(history, node, time)], dim=1)


def decayed_count(history: History, node: Tensor, time: Tensor, half_life: float) -> Tensor:
    """[Q] each node's earlier arrivals, of which one that is `half_life` old counts half."""
    last = history.index.received.last(node, history.index.count_before(time), 1).squeeze(1)
    level = levels(history.index, half_life).of_event[last].masked_fill(last < 0, -torch.inf)
    count = (level - time / half_life).exp2()
    if not history.is_edited:
        return count
    event, unlisted = _edited_arrivals(history, node, time), float(history.edit != "only")
    age = (time[:, None] - history.stream.time[event]).masked_fill(event < 0, torch.inf)
    change = (history.weight_of(event) - unlisted) * (-age / half_life).exp2()
    return unlisted * count + change.sum(1)


def _edited_arrivals(history: History, node: Tensor, time: Tensor) -> Tensor:
    event = history.edited_events
    assert event is not None
    earlier = event < history.index.count_before(time)[:, None]
    return event.masked_fill(~earlier | (history.stream.dst[event] != node[:, None]), -1)
