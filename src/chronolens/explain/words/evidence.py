"""Finds the rows of the file that bear on a link, kind by kind, without asking any model.

A reason holds every row that its sentence describes, so a reader who filters the file as the
sentence says gets the same count.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from chronolens.data.event_log import EventLog
from chronolens.data.nodes import NodeTable
from chronolens.explain.words.times import Lookback, TimeWords
from chronolens.graph import ANY_TYPE, Links
from chronolens.graph.index import EVENT_BITS, EVENT_MASK
from chronolens.io.clock import DAY, HOUR, MINUTE

MEETINGS = "meetings"
SAME_TYPE = "meetings of this type"
SHARED_PARTNERS = "shared partners"
SIMILAR_DESTINATIONS = "similar destinations"
TIME_OF_DAY = "time of day"
ATTRIBUTE = "node features"
DESTINATION_ACTIVITY = "destination's activity"
SOURCE_ACTIVITY = "source's activity"

MAX_MEETINGS, MAX_EVENTS = 1000, 300  # of a reason, beyond which it looks back less far
USUAL_SHARE = 1 / 16  # of the history so far, which a reason looks back over at least
NEARLY_ALL = 0.8
SIMILAR_TRIED, SIMILAR_NAMED = 20, 3
LEAST_DAYS = 3  # on which a time of day must have recurred
HABIT, HOURS_SAMPLED = 2, 2000  # times the share of events that this hour has in the whole file
LEAST_PAUSES = 4  # that a node must have made, to have a usual pace
QUIET = 3  # times its mean pause
NODES_SAMPLED = 2000  # to find a column's usual value


class Link(NamedTuple):
    """One of `Links`, in plain numbers."""

    src: int
    dst: int
    time: float
    type: int = ANY_TYPE
    inverse: bool = False

    @classmethod
    def each_of(cls, links: Links) -> list["Link"]:
        columns = links.src, links.dst, links.time, links.type_or_any, links.is_inverse
        return list(map(cls, *(column.tolist() for column in columns)))


@dataclass(frozen=True, eq=False)
class Attribute:
    """A column of a node table, as the model reads it and as the user wrote it."""

    name: str
    place: slice  # among the node features
    table: NodeTable
    rows: np.ndarray  # of each node in the table, or -1
    #: A sample of the table's nodes that have events. A table may list many more that have none.
    active: np.ndarray

    @classmethod
    def each_of(cls, log: EventLog) -> list[Self]:
        found, start, end = [], 0, float(log.table.time[-1])
        for table, rows in log.schema.table_rows.items():
            active = np.concatenate([log.sources(end), log.destinations(end)])
            active = active[rows[active] >= 0]
            active = active[:: len(active) // NODES_SAMPLED + 1]
            for feature in table.features:
                place = slice(start, start + feature.width)
                found.append(cls(feature.name, place, table, rows, active))
                start = place.stop
        return found

    def values(self, nodes: np.ndarray) -> list[str]:
        """A category in quotes, or a number. Empty for a blank cell, and for a vector."""
        cells = self.table.cells(self.name, self.rows[nodes])
        return ["" if cell is None else _written(cell) for cell in cells]

    @cached_property
    def usual(self) -> str:
        """The value that most active nodes have, if one does. It sets none of them apart."""
        values = self.values(self.active)
        return next((value for value, n in Counter(values).items() if 2 * n > len(values)), "")


@dataclass(frozen=True, eq=False)
class Reason:
    kind: str
    events: np.ndarray  # ascending
    lookback: Lookback
    nodes: tuple[int, ...] = ()  # those that its sentence names, beside the link's ends
    type: int = ANY_TYPE  # the one that its events were chosen by
    attribute: Attribute | None = None  # a column of a node table, which stands in for events
    score: float = 0.0  # the fall of the logit when its events are deleted
    contrast: float = 0.0  # the part of that which sets the link apart from other candidates


@dataclass(frozen=True, eq=False)
class NodeEvents:
    """A node's events before some time, in time order."""

    id: np.ndarray
    time: np.ndarray
    partner: np.ndarray
    sent: np.ndarray
    received: np.ndarray
    type: np.ndarray

    def of_type(self, type: int) -> np.ndarray:
        return (self.type == type) | (type == ANY_TYPE)


class EvidenceFinder:
    """`usual` is how far reasons look back. By default it suits the length of the history, and
    meetings go back to the first."""

    def __init__(self, log: EventLog, usual: float | None = None) -> None:
        self.log, self.usual = log, usual
        self.times = TimeWords(log.schema.clock, log.period)
        self.events_of = lru_cache(64)(self._events_of)
        self._senders = lru_cache(4096)(self._senders_to)
        self._lookbacks = lru_cache(64)(self._round_lookbacks)

    def reasons(self, link: Link, merit: Mapping[int, float] | None = None) -> list[Reason]:
        """Where a kind has two, the narrower comes first."""
        return [
            *self.meetings(link),
            *self.shared_partners(link),
            *self.similar_destinations(link, merit),
            *self.time_of_day(link),
            *self.activity(link, DESTINATION_ACTIVITY),
            *self.activity(link, SOURCE_ACTIVITY),
        ]

    def meetings(self, link: Link) -> list[Reason]:
        """Of a link that names a type, those of that type stand apart from the rest."""
        own = self.events_of(link.src, link.time)
        meets = own.partner == link.dst
        is_asked = meets & (own.type == link.type) & (link.type != ANY_TYPE)
        found = []
        for kind, chosen in ((SAME_TYPE, is_asked), (MEETINGS, meets & ~is_asked)):
            if chosen.any():
                events, lookback = self._recent(link, own.id[chosen], are_meetings=True)
                type = link.type if kind == SAME_TYPE else ANY_TYPE
                found.append(Reason(kind, events, lookback, type=type))
        return found

    def shared_partners(self, link: Link) -> list[Reason]:
        """The freshest partner that both ends have, and then all the recent ones."""
        if self.log.schema.bipartite or link.src == link.dst:
            return []
        ends = [self.events_of(node, link.time) for node in (link.src, link.dst)]
        of_src, of_dst = ends
        partners, src_ago, dst_ago = np.intersect1d(
            of_src.partner[::-1], of_dst.partner[::-1], return_indices=True
        )
        # A partner is as fresh as the older of the two ends' last events with it.
        freshness = np.minimum(of_src.time[-1 - src_ago], of_dst.time[-1 - dst_ago])
        order = np.argsort(-freshness, kind="stable")
        order = order[(partners[order] != link.src) & (partners[order] != link.dst)]
        if not len(order):
            return []

        def with_(nodes: np.ndarray) -> np.ndarray:
            return np.sort(np.concatenate([end.id[np.isin(end.partner, nodes)] for end in ends]))

        _, lookback = self._recent(link, with_(partners[order]), reach=freshness[order[0]])
        recent = partners[order[freshness[order] >= lookback.start]]
        found = []
        for nodes in [recent[:1], recent] if len(recent) > 1 else [recent]:
            events = self._within(with_(nodes), lookback)
            found.append(Reason(SHARED_PARTNERS, events, lookback, tuple(nodes.tolist())))
        return found

    def similar_destinations(
        self, link: Link, merit: Mapping[int, float] | None = None
    ) -> list[Reason]:
        """A few of the source's destinations that others have in common with the link's. They are
        chosen by their `merit` to a model, or else by how large a share is in common."""
        own = self.events_of(link.src, link.time)
        elsewhere = (own.partner != link.dst) & (own.partner != link.src)
        if self.log.is_directed:
            elsewhere &= own.sent
        if not elsewhere.any():
            return []
        type = link.type
        if self.log.schema.types and not (elsewhere & (own.type == type)).any():
            type = int(np.bincount(own.type[elsewhere]).argmax())
        elsewhere &= own.of_type(type)
        tried = list(dict.fromkeys(own.partner[elsewhere][::-1].tolist()))
        if merit is not None:
            tried = [node for node in tried if merit.get(node, 0) > 0]
            tried.sort(key=merit.__getitem__, reverse=True)
        likeness = {}
        for node in tried[:SIMILAR_TRIED]:
            if common := self.in_common(link, (node,), type):
                likeness[node] = common / len(self._senders(node, link.time, type)) ** 0.5
            if merit is not None and len(likeness) == SIMILAR_NAMED:
                break
        if not likeness:
            return []
        nodes = sorted(likeness, key=(merit or likeness).__getitem__, reverse=True)[:SIMILAR_NAMED]
        events = own.id[elsewhere & np.isin(own.partner, nodes)]
        return [Reason(SIMILAR_DESTINATIONS, events, Lookback(), tuple(nodes), type)]

    def in_common(self, link: Link, nodes: tuple[int, ...], type: int) -> int:
        """How many others have linked to one of the nodes, and to the link's destination too."""
        senders = [self._senders(node, link.time, type) for node in nodes]
        of_destination = self._senders(link.dst, link.time, type)
        return len(set().union(*(of_destination & some for some in senders)) - {link.src})

    def time_of_day(self, link: Link) -> list[Reason]:
        """What the destination received at this hour of earlier days: from the source, and then
        from others. It counts only as a habit of theirs, beyond the hours that everyone keeps."""
        if not self.times.has_hours:
            return []
        own = self.events_of(link.dst, link.time)
        start, length = self.hours(link)

        def is_then(times: np.ndarray) -> np.ndarray:
            return (self.times.time_of_day(times) - start) % DAY < length

        before = self._time.searchsorted(link.time)
        of_everyone = self._time[: before : max(before // HOURS_SAMPLED, 1)]
        earlier_day = own.received & (own.time < link.time - DAY / 2) & (own.partner != link.dst)
        from_source, found = own.partner == link.src, []
        for nodes, chosen in (((link.src,), from_source), ((), ~from_source)):
            events = own.id[earlier_day & chosen]
            if len(events) < LEAST_DAYS:
                continue
            events, lookback = self._recent(link, events, are_meetings=bool(nodes))
            then = events[is_then(self._time[events])]
            days = np.unique(np.round((link.time - self._time[then]) / DAY))
            is_habit = len(then) / len(events) > HABIT * is_then(of_everyone).mean()
            if len(days) >= LEAST_DAYS and is_habit:
                found.append(Reason(TIME_OF_DAY, then, lookback, nodes))
        return found

    def hours(self, link: Link) -> tuple[int, int]:
        """The start and the length, in seconds, of some round hours about the link's."""
        now = int(self.times.time_of_day(np.array([link.time]))[0])
        if self.log.schema.clock.resolution == HOUR:
            return now - now % HOUR, HOUR
        step = 30 * MINUTE
        return (now - now % step - step) % DAY, 3 * step

    def activity(self, link: Link, kind: str) -> list[Reason]:
        """One end's events with others: of the link's type, or else of one that nearly all have."""
        own = self.events_of(link.src if kind == SOURCE_ACTIVITY else link.dst, link.time)
        with_others = (own.partner != link.src) & (own.partner != link.dst)
        if not with_others.any() or (link.src == link.dst and kind == SOURCE_ACTIVITY):
            return []
        type = link.type
        if not (with_others & (own.type == type)).any():
            counts = np.bincount(own.type[with_others])
            type = int(counts.argmax()) if counts.max() >= NEARLY_ALL * counts.sum() else ANY_TYPE
        events, lookback = self._recent(link, own.id[with_others & own.of_type(type)])
        return [Reason(kind, events, lookback, type=type)]

    def quiet_since(self, node: int, now: float) -> float | None:
        """The time of its last event, if the pause since is long for it, and its longest yet."""
        times = self.events_of(node, now).time
        pauses = np.diff(times)
        pauses = pauses[pauses > 0]
        if len(pauses) < LEAST_PAUSES:
            return None
        is_quiet = now - times[-1] > max(pauses.max(), QUIET * pauses.mean())
        return float(times[-1]) if is_quiet else None

    def _recent(
        self, link: Link, events: np.ndarray, are_meetings: bool = False, reach: float | None = None
    ) -> tuple[np.ndarray, Lookback]:
        """Those within the usual lookback. It is longer where it would not `reach` back far enough,
        by default to the last of them, and shorter where it would hold too many."""
        lookbacks, chosen = self._lookbacks(link.time)
        if are_meetings and self.usual is None:
            chosen = len(lookbacks) - 1
        times = self._time[events]
        starts = np.array([lookback.start for lookback in lookbacks])
        counts = len(events) - times.searchsorted(starts)
        longest = np.count_nonzero(counts <= (MAX_MEETINGS if are_meetings else MAX_EVENTS)) - 1
        shortest = np.count_nonzero(starts > (times[-1] if reach is None else reach))
        lookback = lookbacks[max(min(chosen, int(longest)), int(shortest))]
        return self._within(events, lookback), lookback

    def _within(self, events: np.ndarray, lookback: Lookback) -> np.ndarray:
        return events[self._time[events] >= lookback.start]

    def _round_lookbacks(self, now: float) -> tuple[list[Lookback], int]:
        """From the shortest to the whole past, and the place of the usual one."""
        span = now - self._time[0]
        lengths = self.times.round_lengths(span)
        usual = int(np.searchsorted(lengths, self.usual or USUAL_SHARE * span))
        return [*(self.times.lookback(now, length) for length in lengths), Lookback()], usual

    def _senders_to(self, node: int, now: float, type: int) -> frozenset[int]:
        own = self._events_of(node, now)
        return frozenset(own.partner[own.received & own.of_type(type)].tolist())

    def _events_of(self, node: int, now: float) -> NodeEvents:
        stream, keys = self.log.history.stream, self.log.history.index.involving.keys.numpy()
        owner = node << EVENT_BITS
        first, last = keys.searchsorted([owner, owner + int(self._time.searchsorted(now))])
        event = keys[first:last] & EVENT_MASK
        event = event[self.log.positions(event) >= 0]  # not those that a shift has added
        src, dst = stream.src.numpy()[event], stream.dst.numpy()[event]
        type = np.zeros_like(event) if stream.type is None else stream.type.numpy()[event]
        partner = src + dst - node
        return NodeEvents(event, self._time[event], partner, src == node, dst == node, type)

    @property
    def _time(self) -> np.ndarray:
        return self.log.history.stream.time.numpy()


def _written(cell: str | float) -> str:
    return f'"{cell}"' if isinstance(cell, str) else f"{cell:.7g}"
