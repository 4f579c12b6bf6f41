"""A history as the chances read it: by occasions, and on the running time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from chronolens.answers.chance.timescale import Shutdowns, TimeScale, step_below
from chronolens.graph import History
from chronolens.graph.index import EVENT_BITS, EVENT_MASK, Index, Timelines
from chronolens.graph.taste import TasteTables, nearby_neighbours
from chronolens.graph.timeline import Timeline

NEIGHBOURS, TASTE_OCCASIONS, TASTES_PER_DOUBLING = 16, 200_000, 2
CYCLES = 6  # the latest weeks or days, which show how the traffic is spread over one
EVEN_EVENTS = 10  # the events' worth of belief that it is spread evenly


class Occasions(Index):
    """An index whose nodes' timelines list only each ordered pair's first event of a day, so that a
    conversation counts once. They are picked from those of the whole index, without sorting."""

    def __init__(self, whole: Index, scale: TimeScale) -> None:
        super().__init__(whole.stream)
        self.whole, self.scale = whole, scale
        self._previous: dict[Timelines, Tensor] = {}
        self._daily: dict[Timelines, Timelines] = {}
        self._tastes: dict[int, TasteTables] = {}
        day = scale.day_of(whole.stream.time.numpy())
        #: The id of each day's first event.
        self.day_starts = np.flatnonzero(np.diff(day, prepend=-np.inf))
        self.is_occasion = self._is_first_of_day(whole.pairs.timelines)

    @cached_property
    def sent(self) -> Timelines:
        return _picked(self.whole.sent, self.is_occasion)

    @cached_property
    def received(self) -> Timelines:
        return _picked(self.whole.received, self.is_occasion)

    @cached_property
    def involving(self) -> Timelines:
        return _picked(self.whole.involving, self.is_occasion)

    @cached_property
    def introductions(self) -> Timelines:
        """Of each node's events, those that are the first of their pair."""
        return _picked(self.whole.involving, self.previous(self.whole.pairs.timelines) < 0)

    @cached_property
    def next_of_pair(self) -> Tensor:
        """[E] the ordered pair's next event, or E."""
        previous = self.previous(self.whole.pairs.timelines)
        later = (previous >= 0).nonzero().squeeze(1)
        following = torch.full_like(previous, len(previous))
        following[previous[later]] = later.int()
        return following

    @cached_property
    def first_events(self) -> Tensor:
        """[2, V] each node's first event as a source and as a destination, or E."""
        ends, count = (self.stream.src, self.stream.dst), len(self.stream)
        never = torch.full((max(int(end.max()) for end in ends) + 1,), count)
        event = torch.arange(count)
        return torch.stack([never.scatter_reduce(0, end, event, "amin") for end in ends])

    def previous(self, timelines: Timelines) -> Tensor:
        """[E] for timelines that list each event once: the one before it in its own, or -1."""
        if timelines not in self._previous:
            event = timelines.keys & EVENT_MASK
            is_same_owner = (timelines.keys >> EVENT_BITS).diff() == 0
            previous = torch.full((len(event),), -1, dtype=torch.int32)
            previous[event[1:]] = torch.where(is_same_owner, event[:-1], -1).int()
            self._previous[timelines] = previous
        return self._previous[timelines]

    def once_a_day(self, timelines: Timelines) -> Timelines:
        if timelines not in self._daily:
            self._daily[timelines] = _picked(timelines, self._is_first_of_day(timelines))
        return self._daily[timelines]

    def taste(self, count: int) -> TasteTables:
        """Each destination's neighbours among the first `count` events, or up to 30% fewer."""
        count = int(step_below(max(count, 1), TASTES_PER_DOUBLING))
        if count not in self._tastes:
            event = self.is_occasion[:count].nonzero().squeeze(1)[-TASTE_OCCASIONS:]
            table = nearby_neighbours(self.stream.src[event], self.stream.dst[event], NEIGHBOURS)
            always = torch.tensor([-torch.inf], dtype=torch.float64)
            self._tastes[count] = TasteTables(always, table.node, table.neighbour, table.weight)
        return self._tastes[count]

    def _is_first_of_day(self, timelines: Timelines) -> Tensor:
        events_a_day = np.diff(self.day_starts, append=len(self.stream))
        return self.previous(timelines) < torch.from_numpy(self.day_starts.repeat(events_a_day))


@dataclass(frozen=True, eq=False)
class Past:
    """`shutdowns` are those that were known at `end`."""

    occasions: Occasions
    scale: TimeScale
    end: float
    bipartite: bool

    @cached_property
    def events(self) -> History:
        return History(self.occasions.whole)

    @cached_property
    def days(self) -> History:
        """The history of the occasions alone. Its events keep their ids."""
        return History(self.occasions)

    @cached_property
    def shutdowns(self) -> Shutdowns:
        time = self.events.stream.time.numpy()
        return Shutdowns.before(self.end, time, self.occasions.day_starts, self.scale)

    @cached_property
    def running_time(self) -> Tensor:
        """[E] of each event."""
        return torch.from_numpy(self.shutdowns.running(self.events.stream.time.numpy()))

    @cached_property
    def count(self) -> int:
        return self.count_before(self.end)

    @cached_property
    def length(self) -> float:
        """The running time from the first event to the end."""
        return max(self.running_at(self.end) - float(self.running_time[0]), 0)

    @property
    def in_whole_days(self) -> "Past":
        return replace(self, end=float(self.scale.day_of(self.end)))

    def count_before(self, time: float) -> int:
        return int(self.events.stream.time.numpy().searchsorted(time))

    def once_a_day(self, timeline: Timeline) -> Timeline:
        """Each owner's first event of a day."""
        return replace(timeline, timelines=self.occasions.once_a_day(timeline.timelines))

    def running(self, time: Tensor) -> Tensor:
        """Of questions. It stops once the whole log has been silent for longer than is usual,
        since that silence may as well be the file's end."""
        last = (self.events.index.count_before(time) - 1).clamp(min=0)
        silence = time - self.events.stream.time[last]
        return self.running_time[last] + silence.clamp(max=self.shutdowns.usual_pause)

    def running_at(self, time: float) -> float:
        return float(self.shutdowns.running(np.array([time]))[0])

    def before(self, time: float, lengths: np.ndarray) -> np.ndarray:
        """The times that lie this much running time earlier."""
        return self.shutdowns.real(self.running_at(time) - lengths)

    def busy_time(self, time: Tensor, lengths: Tensor) -> Tensor:
        """[Q, K] each length after each time, stretched by how busy those hours of the week
        usually are. A night is worth little, and a whole week is worth a week."""
        cycle = self.scale.cycle
        if cycle is None:
            return lengths.expand(len(time), -1)
        times, place = time.unique(return_inverse=True)
        rest = lengths % cycle
        starts = times[:, None, None] - cycle * torch.arange(1, CYCLES + 1, dtype=torch.float64)
        offsets = torch.cat([rest, rest.new_tensor([cycle])])
        count_before = self.events.index.count_before
        events = (count_before(starts + offsets[:, None]) - count_before(starts)).sum(-1)
        share = (events[:, :-1] + EVEN_EVENTS * rest / cycle) / (events[:, -1:] + EVEN_EVENTS)
        return (lengths - rest + cycle * share)[place]


def _picked(timelines: Timelines, is_kept: Tensor) -> Timelines:
    keys = timelines.keys.numpy()
    return Timelines(torch.from_numpy(keys[is_kept.numpy()[keys & EVENT_MASK]]))
