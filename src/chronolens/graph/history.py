"""The past, as a value that can be read at any moment and edited per query."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from chronolens.graph.index import Index
from chronolens.graph.movable import Movable
from chronolens.graph.stream import Stream


@dataclass(frozen=True, eq=False)
class Events:
    """What a read returns. Every field is [..., n], latest first, with the padding last."""

    id: Tensor  # -1 is padding
    partner: Tensor  # the other end; -1 for padding
    outgoing: Tensor  # whether the node that was asked about is the source
    age: Tensor  # float64; 0 for padding
    weight: Tensor  # 0 for padding. Models multiply it into every mean and softmax

    @property
    def real(self) -> Tensor:
        return self.id >= 0

    def __getitem__(self, row: Tensor) -> "Events":
        return Events(
            self.id[row], self.partner[row], self.outgoing[row], self.age[row], self.weight[row]
        )


@dataclass(frozen=True, eq=False)
class History(Movable):
    """A shared index, and optional edits for each of Q queries.

    A read sees only events strictly earlier than its `time`. It takes the last n of the unedited
    stream, drops the removed ones and closes ranks, so that no older event moves in.
    With edits, the arguments of a read must be laid out query by query: they reshape to [Q, -1].
    """

    index: Index
    edited_events: Tensor | None = None  # [Q, C], each row ascending
    edited_weights: Tensor | None = None  # [Q, C]

    @classmethod
    def of(cls, stream: Stream) -> Self:
        return cls(Index(stream))

    @property
    def stream(self) -> Stream:
        return self.index.stream

    @property
    def is_edited(self) -> bool:
        return self.edited_events is not None

    def weighted(self, events: Tensor, weight: Tensor) -> "History":
        """Give query q's `events[q]` the weights `weight[q]`, replacing any earlier edit.

        Unlisted events weigh 1, and 0 removes. Ids of -1 are ignored. Gradients reach `weight`.
        """
        if events.dim() != 2 or events.shape != weight.shape:
            raise ValueError("events and weight must both be [queries, candidates]")
        ascending, order = events.sort(dim=1)
        return History(self.index, ascending, weight.gather(1, order))

    def recent(self, node: Tensor, time: Tensor, n: int) -> Events:
        """Each node's last n events, in either direction."""
        return self._read(self.index.of_node(node, time, n), time, node)

    def between(
        self, src: Tensor, dst: Tensor, time: Tensor, n: int, directed: bool = False
    ) -> Events:
        """Each pair's last n events, seen from `src`."""
        event = self.index.of_pair(src, dst, time, n)
        if not directed:
            back = self.index.of_pair(dst, src, time, n).masked_fill((src == dst)[..., None], -1)
            event = torch.cat([event, back], dim=-1).topk(n).values
        return self._read(event, time, src)

    def span(self, start: Tensor, end: Tensor, n: int) -> Events:
        """The last n events of the whole stream in [start, end), each seen from its source."""
        back = torch.arange(1, n + 1, device=end.device)
        event = self.index.count_before(end).unsqueeze(-1) - back
        too_early = event < self.index.count_before(start).unsqueeze(-1)
        return self._read(event.masked_fill(too_early, -1), end, None)

    def features(self, event: Tensor) -> Tensor:
        """[...] -> [..., F]. The rows of padding are the caller's to mask."""
        return self.stream.features[self.stream.feature_row.take(event.clamp(min=0))]

    def node_features(self, node: Tensor, time: Tensor) -> Tensor:
        """[...] -> [..., D], as they were at `time`; zero for padding."""
        if self.stream.node_features is None:
            return torch.zeros(*node.shape, 0, device=node.device)
        return self.stream.node_features.at(node, time)

    def weight_of(self, event: Tensor) -> Tensor:
        """The weight of each event for its query; 0 for padding."""
        real = event >= 0
        if self.edited_events is None or self.edited_weights is None:
            return real.float()
        wanted = event.reshape(len(self.edited_events), -1).contiguous()
        last = self.edited_events.shape[1] - 1
        slot = torch.searchsorted(self.edited_events, wanted).clamp(max=last)
        listed = self.edited_events.gather(1, slot) == wanted
        weight = torch.where(listed, self.edited_weights.gather(1, slot), 1.0)
        return weight.view(event.shape) * real

    def _read(self, event: Tensor, time: Tensor, seen_from: Tensor | None) -> Events:
        weight = self.weight_of(event)
        if self.is_edited:
            removed = weight == 0
            order = removed.to(torch.uint8).argsort(dim=-1, stable=True)
            event, weight = (
                event.masked_fill(removed, -1).gather(-1, order),
                weight.gather(-1, order),
            )
        padding, row = event < 0, event.clamp(min=0)
        src, dst = self.stream.src.take(row), self.stream.dst.take(row)
        outgoing = ~padding if seen_from is None else (src == seen_from.unsqueeze(-1)) & ~padding
        return Events(
            id=event,
            partner=torch.where(outgoing, dst, src).masked_fill(padding, -1),
            outgoing=outgoing,
            age=(time.unsqueeze(-1) - self.stream.time.take(row)).masked_fill(padding, 0),
            weight=weight,
        )
