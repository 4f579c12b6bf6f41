"""Sorted keys that find a node's or a pair's last events by binary search."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from chronolens.graph.sets import distinct, sort_in_place, taken
from chronolens.graph.stream import Stream

EVENT_BITS = 32
EVENT_MASK = 2**EVENT_BITS - 1
Nodes = TypeVar("Nodes", Tensor, np.ndarray)


def pair_code(src: Nodes, dst: Nodes) -> Nodes:
    return (src << 31) | dst


@dataclass(frozen=True, eq=False)
class Timelines:
    """The events of many owners, such as nodes or pairs. A key is `owner << 32 | event`, so an
    owner's events lie together, in time order."""

    keys: Tensor

    @classmethod
    def of(cls, owner: Tensor, event: Tensor) -> Self:
        return cls(sort_in_place((owner << EVENT_BITS).bitwise_or_(event)))

    def place(self, owner: Tensor, event: Tensor | int) -> Tensor:
        """Where the owner's events from `event` on begin among the keys."""
        return torch.searchsorted(self.keys, (owner << EVENT_BITS) + event)

    def last(self, owner: Tensor, before: Tensor, n: int) -> Tensor:
        """[...] -> [..., n] ids below `before`, latest first, padded with -1."""
        slot = self.place(owner, before).unsqueeze(-1) - torch.arange(1, n + 1, device=owner.device)
        event = taken(self.keys, slot.clamp(min=0)).sub_((owner << EVENT_BITS).unsqueeze(-1))
        return event.bitwise_or_(slot >> 63).clamp_(min=-1)  # negative before the owner's first key

    def extended(self, later: Self, since: int | None) -> Self:
        """With the `later` events, which replace its own from the id `since` on."""
        keys = self.keys if since is None else self.keys[(self.keys & EVENT_MASK) < since]
        return type(self)(_inserted(keys, torch.searchsorted(keys, later.keys), later.keys))


@dataclass(frozen=True, eq=False)
class PairNumbers:
    """Numbers the ordered pairs that have met, so that they can own timelines."""

    codes: Tensor  # ascending
    numbers: Tensor

    def of(self, src: Tensor, dst: Tensor) -> Tensor:
        """-1 for a pair that never meets."""
        code = pair_code(src, dst)
        place = torch.searchsorted(self.codes, code).clamp(max=len(self.codes) - 1)
        return torch.where(taken(self.codes, place) == code, taken(self.numbers, place), -1)

    def including(self, src: Tensor, dst: Tensor) -> Self:
        new = pair_code(src, dst)[self.of(src, dst) < 0].unique()
        place = torch.searchsorted(self.codes, new)
        numbers = torch.arange(len(new)) + len(self.codes)
        return type(self)(
            _inserted(self.codes, place, new), _inserted(self.numbers, place, numbers)
        )


@dataclass(frozen=True, eq=False)
class PairTimelines:
    """Timelines that pairs of numbers own: two nodes, or a node and a type."""

    numbers: PairNumbers
    timelines: Timelines

    @classmethod
    def of(cls, first: Tensor, second: Tensor) -> Self:
        """From each event's two numbers."""
        code, event = pair_code(first, second).sort(stable=True)
        codes, pair = code.unique_consecutive(return_inverse=True)
        numbers = PairNumbers(codes, torch.arange(len(codes), device=codes.device))
        return cls(numbers, Timelines((pair << EVENT_BITS).bitwise_or_(event)))

    def extended(self, first: Tensor, second: Tensor, event: Tensor, since: int | None) -> Self:
        numbers = self.numbers.including(first, second)
        later = Timelines.of(numbers.of(first, second), event)
        return type(self)(numbers, self.timelines.extended(later, since))


class Index:
    """Each kind of timeline is sorted when it is first read."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._copies: dict[torch.device, Index] = {stream.src.device: self}

    def to(self, device: torch.device | str) -> "Index":
        """One copy per device, made on first use."""
        device = torch.empty(0, device=device).device  # "cuda" and "cuda:0" are one device
        if device not in self._copies:
            self._copies[device] = Index(self.stream.to(device))
        return self._copies[device]

    def extended(self, stream: Stream, unchanged: int) -> "Index":
        """The index of a longer stream on the CPU, whose first `unchanged` events are this one's.
        Only the later events are sorted."""
        index, built = Index(stream), vars(self)
        if unchanged == len(stream) == len(self.stream):  # the same events, with other features
            vars(index).update(built | vars(index))
            return index
        src, dst = stream.src[unchanged:], stream.dst[unchanged:]
        event = torch.arange(unchanged, len(stream))
        since = unchanged if unchanged < len(self.stream) else None
        if "involving" in built:
            index.involving = self.involving.extended(_involving(src, dst, event), since)
        if "sent" in built:
            index.sent = self.sent.extended(Timelines.of(src, event), since)
        if "received" in built:
            index.received = self.received.extended(Timelines.of(dst, event), since)
        if "pairs" in built:
            index.pairs = self.pairs.extended(src, dst, event, since)
        if stream.type is None:
            return index
        kind = stream.type[unchanged:]
        if "of_type" in built:
            index.of_type = self.of_type.extended(Timelines.of(kind, event), since)
        if "sent_by_type" in built:
            index.sent_by_type = self.sent_by_type.extended(src, kind, event, since)
        if "received_by_type" in built:
            index.received_by_type = self.received_by_type.extended(dst, kind, event, since)
        if "pairs_by_type" in built:
            pair = index.pairs.numbers.of(src, dst)
            index.pairs_by_type = self.pairs_by_type.extended(pair, kind, event, since)
        return index

    def count_before(self, time: Tensor) -> Tensor:
        """How many events are strictly earlier."""
        return torch.searchsorted(self.stream.time, time.contiguous())

    def of_node(self, node: Tensor, time: Tensor, n: int) -> Tensor:
        """[...] -> [..., n] event ids, latest first, padded with -1."""
        return self.involving.last(node, self.count_before(time), n)

    def of_pair(self, src: Tensor, dst: Tensor, time: Tensor, n: int) -> Tensor:
        """As `of_node`, for the events from `src` to `dst`."""
        pair = self.pairs.numbers.of(src, dst)
        return self.pairs.timelines.last(pair, self.count_before(time), n)

    def of_node_and_type(self, node: Tensor, type: Tensor, time: Tensor, n: int) -> Tensor:
        """As `of_node`, for the events of one type."""
        before, sent, received = self.count_before(time), self.sent_by_type, self.received_by_type
        outgoing = sent.timelines.last(sent.numbers.of(node, type), before, n)
        incoming = received.timelines.last(received.numbers.of(node, type), before, n)
        return distinct(torch.cat([outgoing, incoming], dim=-1))[..., :n]

    def of_pair_and_type(
        self, src: Tensor, dst: Tensor, type: Tensor, time: Tensor, n: int
    ) -> Tensor:
        """As `of_pair`, for the events of one type."""
        owner = self.pairs_by_type.numbers.of(self.pairs.numbers.of(src, dst), type)
        return self.pairs_by_type.timelines.last(owner, self.count_before(time), n)

    @cached_property
    def everything(self) -> Timelines:
        """The whole stream, as the timeline of owner 0."""
        return Timelines(self._events())

    @cached_property
    def involving(self) -> Timelines:
        return _involving(self.stream.src, self.stream.dst, self._events())

    @cached_property
    def sent(self) -> Timelines:
        return Timelines.of(self.stream.src, self._events())

    @cached_property
    def received(self) -> Timelines:
        return Timelines.of(self.stream.dst, self._events())

    @cached_property
    def pairs(self) -> PairTimelines:
        return PairTimelines.of(self.stream.src, self.stream.dst)

    @cached_property
    def of_type(self) -> Timelines:
        return Timelines.of(self.types, self._events())

    @cached_property
    def sent_by_type(self) -> PairTimelines:
        return PairTimelines.of(self.stream.src, self.types)

    @cached_property
    def received_by_type(self) -> PairTimelines:
        return PairTimelines.of(self.stream.dst, self.types)

    @cached_property
    def pairs_by_type(self) -> PairTimelines:
        """Owned by a pair's number and a type."""
        pair = self.pairs.numbers.of(self.stream.src, self.stream.dst)
        return PairTimelines.of(pair, self.types)

    @property
    def types(self) -> Tensor:
        if self.stream.type is None:
            raise ValueError("this stream's events have no types")
        return self.stream.type

    def _events(self) -> Tensor:
        return torch.arange(len(self.stream), device=self.stream.src.device)


def _involving(src: Tensor, dst: Tensor, event: Tensor) -> Timelines:
    incoming = (dst << EVENT_BITS | event)[src != dst]  # a self-loop counts once
    return Timelines(sort_in_place(torch.cat([src << EVENT_BITS | event, incoming])))


def _inserted(values: Tensor, place: Tensor, new: Tensor) -> Tensor:
    return torch.from_numpy(np.insert(values.numpy(), place.numpy(), new.numpy()))
