"""The past, as a value that can be read at any moment and edited per query."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import torch
from torch import Tensor

from chronolens.graph.guard import Guard
from chronolens.graph.index import Index
from chronolens.graph.movable import Movable
from chronolens.graph.queries import ANY_TYPE
from chronolens.graph.sets import distinct, taken
from chronolens.graph.stream import Stream


@dataclass(frozen=True, eq=False)
class Events:
    """What a read returns. Every field is [..., n], latest first, with the padding last."""

    id: Tensor  # -1 is padding
    partner: Tensor  # the other end; -1 for padding
    outgoing: Tensor  # whether the node that was asked about is the source
    age: Tensor  # float64; 0 for padding
    weight: Tensor  # 0 for padding. Models multiply it into every mean and softmax

    @cached_property
    def real(self) -> Tensor:
        return self.id >= 0

    def __getitem__(self, row: Tensor) -> "Events":
        return Events(
            self.id[row], self.partner[row], self.outgoing[row], self.age[row], self.weight[row]
        )


@dataclass(frozen=True, eq=False)
class History(Movable):
    """A shared index, and optional edits for each of Q queries.

    A read sees only events strictly earlier than its `time`. With edits, the arguments of a read
    must be laid out query by query: they reshape to [Q, -1]. An edit replaces any earlier one.
    """

    index: Index
    edited_events: Tensor | None = None  # [Q, C], each row ascending, so the padding comes first
    edited_weights: Tensor | None = None  # [Q, C]
    #: The method that made the edit. Unlisted events weigh 0 after `only`, and otherwise 1.
    edit: Literal["weighted", "without", "only"] = "weighted"
    guard: Guard | None = None  # while a model that is not built in reads it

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
        """Give query q's `events[q]` the weights `weight[q]`. Gradients reach `weight`.

        A weight of 0 masks: a read takes the last n of the unedited stream and drops the masked
        ones, so no older event moves in. Ids of -1 are ignored.
        """
        if events.dim() != 2 or events.shape != weight.shape:
            raise ValueError("events and weight must both be [queries, candidates]")
        ascending, order = events.sort(dim=1)
        weight = weight.gather(1, order)
        return replace(self, edited_events=ascending, edited_weights=weight, edit="weighted")

    def without(self, events: Tensor) -> "History":
        """Query q sees a file that never held `events[q]`, so older events move into each read."""
        listed = _listed(events)
        weight = torch.zeros_like(listed, dtype=torch.float32)
        return replace(self, edited_events=listed, edited_weights=weight, edit="without")

    def only(self, events: Tensor) -> "History":
        """Query q sees a file that holds `events[q]` and nothing else."""
        listed = _listed(events)
        weight = torch.ones_like(listed, dtype=torch.float32)
        return replace(self, edited_events=listed, edited_weights=weight, edit="only")

    def recent(self, node: Tensor, time: Tensor, n: int, type: Tensor | None = None) -> Events:
        """Each node's last n events, in either direction, and of its `type` unless that is -1."""
        time = self._checked("recent", time, node)

        def last(count: int) -> Tensor:
            event = self.index.of_node(node, time, count)
            if type is None:
                return event
            typed = self.index.of_node_and_type(node, type, time, count)
            return torch.where(type[..., None] == ANY_TYPE, event, typed)

        def is_wanted(event: Tensor) -> Tensor:
            return _either(self.stream, event, node[..., None]) & self._is_of(type, event)

        return self._read(self._last(n, time, last, is_wanted), time, node)

    def between(
        self,
        src: Tensor,
        dst: Tensor,
        time: Tensor,
        n: int,
        directed: bool = False,
        type: Tensor | None = None,
    ) -> Events:
        """Each pair's last n events, seen from `src`, and of its `type` unless that is -1."""
        time = self._checked("between", time, src)

        def one_way(u: Tensor, v: Tensor, count: int) -> Tensor:
            event = self.index.of_pair(u, v, time, count)
            if type is None:
                return event
            typed = self.index.of_pair_and_type(u, v, type, time, count)
            return torch.where(type[..., None] == ANY_TYPE, event, typed)

        def last(count: int) -> Tensor:
            event = one_way(src, dst, count)
            if directed:
                return event
            back = one_way(dst, src, count).masked_fill((src == dst)[..., None], -1)
            return torch.cat([event, back], dim=-1).topk(count).values

        def is_wanted(event: Tensor) -> Tensor:
            u, v = self.stream.src[event], self.stream.dst[event]
            joins = (u == src[..., None]) & (v == dst[..., None])
            if not directed:
                joins |= (v == src[..., None]) & (u == dst[..., None])
            return joins & self._is_of(type, event)

        return self._read(self._last(n, time, last, is_wanted), time, src)

    def span(self, start: Tensor, end: Tensor, n: int) -> Events:
        """The last n events of the whole stream in [start, end), each seen from its source."""
        end = self._checked("span", end)
        first = self.index.count_before(start).unsqueeze(-1)

        def last(count: int) -> Tensor:
            back = torch.arange(1, count + 1, device=end.device)
            event = self.index.count_before(end).unsqueeze(-1) - back
            return event.masked_fill(event < first, -1)

        return self._read(self._last(n, end, last, lambda event: event >= first), end, None)

    def count_before(self, time: Tensor) -> Tensor:
        """How many events are strictly earlier. Masked events count, and deleted ones do not."""
        count = self.index.count_before(self._checked("count_before", time))
        if self.edited_events is None or self.edit == "weighted":
            return count
        listed = self.edited_events
        earlier = torch.searchsorted(listed, count.view(len(listed), -1))
        earlier = (earlier - (listed < 0).sum(1, keepdim=True)).view_as(count)
        return earlier if self.edit == "only" else count - earlier

    def event_at(self, place: Tensor) -> Tensor:
        """The id of the event that has `place` others before it, as `count_before` counts them.
        A place past the last event gives an id that is valid but arbitrary."""
        if self.edited_events is None or self.edit == "weighted":
            return place.clamp(max=len(self.stream) - 1)
        listed, wanted = self.edited_events, place.reshape(len(self.edited_events), -1)
        padding = (listed < 0).sum(1, keepdim=True)
        if self.edit == "only":
            event = listed.gather(1, (wanted + padding).clamp(max=listed.shape[1] - 1))
        else:
            deleted_before = torch.arange(listed.shape[1], device=listed.device) - padding
            kept_before = (listed - deleted_before).masked_fill(listed < 0, -1)
            skipped = torch.searchsorted(kept_before, wanted.contiguous(), right=True) - padding
            event = wanted + skipped
        return event.view(place.shape).clamp(0, len(self.stream) - 1)

    def features(self, event: Tensor) -> Tensor:
        """[...] -> [..., F]. The rows of padding are the caller's to mask."""
        if self.guard is not None:
            event = self.guard.checked_events(event, self.stream.time)
        return self.stream.features[taken(self.stream.feature_row, event.clamp(min=0))]

    def types(self, event: Tensor) -> Tensor:
        """[...] -> [...] each event's type; -1 for padding."""
        is_padding = event < 0
        if self.guard is not None:
            event = self.guard.checked_events(event, self.stream.time)
        return taken(self.index.types, event.clamp(min=0)).masked_fill_(is_padding, ANY_TYPE)

    def node_features(self, node: Tensor, time: Tensor) -> Tensor:
        """[...] -> [..., D], as they were at `time`; zero for padding."""
        time = self._checked("node_features", time, node)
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
        unlisted = float(self.edit != "only")
        weight = torch.where(listed, self.edited_weights.gather(1, slot), unlisted)
        return weight.view(event.shape) * real

    def _checked(self, read: str, time: Tensor, node: Tensor | None = None) -> Tensor:
        return time if self.guard is None else self.guard.checked(read, time, node)

    def _is_of(self, type: Tensor | None, event: Tensor) -> Tensor | bool:
        if type is None:
            return True
        return (self.index.types[event] == type[..., None]) | (type[..., None] == ANY_TYPE)

    def _last(
        self,
        n: int,
        time: Tensor,
        last: Callable[[int], Tensor],
        is_wanted: Callable[[Tensor], Tensor],
    ) -> Tensor:
        """[..., n] ids for a read, which is described twice: `last(count)` finds its events in
        the unedited index, and `is_wanted(event)` tells them among any [..., C] events."""
        if self.edited_events is None or self.edit == "weighted":
            return last(n)
        queries, width = self.edited_events.shape
        if self.edit == "only":
            shape = last(1).shape[:-1]
            listed = self.edited_events.flip(1).repeat_interleave(shape.numel() // queries, dim=0)
            listed = listed.view(*shape, width)
            earlier = (listed >= 0) & (listed < self.index.count_before(time).unsqueeze(-1))
            return _first(listed, earlier & is_wanted(listed), n)
        # n + width events are sure to be enough, and far fewer usually are.
        spare = min(width, n)
        while True:
            event = last(n + spare)
            kept = self.weight_of(event) > 0
            if spare == width or not ((event[..., -1] >= 0) & (kept.sum(-1) < n)).any():
                return _first(event, kept, n)
            spare = min(width, 4 * spare)

    def _read(self, event: Tensor, time: Tensor, seen_from: Tensor | None) -> Events:
        if self.is_edited and self.edit == "weighted":
            weight = self.weight_of(event)
            removed = weight == 0
            order = removed.to(torch.uint8).argsort(dim=-1, stable=True)
            event = event.masked_fill(removed, -1).gather(-1, order)
            weight = weight.gather(-1, order)
        else:
            weight = (event >= 0).float()
        padding, row = event < 0, event.clamp(min=0)
        src, dst = taken(self.stream.src, row), taken(self.stream.dst, row)
        outgoing = ~padding if seen_from is None else (src == seen_from.unsqueeze(-1)) & ~padding
        return Events(
            id=event,
            partner=torch.where(outgoing, dst, src).masked_fill_(padding, -1),
            outgoing=outgoing,
            age=(time.unsqueeze(-1) - taken(self.stream.time, row)).masked_fill_(padding, 0),
            weight=weight,
        )


def _listed(events: Tensor) -> Tensor:
    """[Q, C] ids -> each row's distinct ones, ascending, in at least one column."""
    if events.dim() != 2:
        raise ValueError("events must be [queries, events], padded with -1")
    return distinct(events).flip(1) if events.shape[1] else events.new_full((len(events), 1), -1)


def _either(stream: Stream, event: Tensor, node: Tensor) -> Tensor:
    return (stream.src[event] == node) | (stream.dst[event] == node)


def _first(event: Tensor, kept: Tensor, n: int) -> Tensor:
    """The first n kept events of each row, then padding."""
    slot = (kept.cumsum(-1) * kept).clamp(max=n + 1)  # the slots 0 and n + 1 take the rest
    found = event.new_full((*event.shape[:-1], n + 2), -1)
    return found.scatter_(-1, slot, event)[..., 1:-1].contiguous()
