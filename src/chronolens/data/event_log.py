"""The history in the user's terms: their ids, times and tables go in, and come out again."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from chronolens.data.events import EventTable
from chronolens.data.negatives import as_links
from chronolens.data.nodes import Side
from chronolens.data.periods import Gathering
from chronolens.data.preparation import Preparation
from chronolens.data.readers import Input, append_events, read_queries
from chronolens.data.schema import Schema
from chronolens.data.unknown_ids import check_newcomers
from chronolens.errors import ConfigError, require
from chronolens.graph import ANY_TYPE, History, Links

MICROSECOND = 1e-6  # dates are written no finer
Tables = Input | Sequence[Input]  # several are one history
Horizon = str | float | timedelta  # such as "7d", or a number in the unit of the data's times


@dataclass(frozen=True, eq=False)
class AskedLinks:
    """A user's table of queries, read against a log."""

    given: pd.DataFrame  # the table, with the time filled in where it had none
    pairs: pd.DataFrame  # src, dst and time, as the user wrote them
    links: Links
    log: "EventLog"  # with the new nodes that the table names


@dataclass(frozen=True, eq=False)
class EventLog:
    history: History
    table: EventTable
    preparation: Preparation
    tick: float = 1.0  # the smallest gap between times in training
    gathering: Gathering | None = None  # where the rows are the edges of snapshots
    position: np.ndarray | None = None  # of each event in the table, where a shift added some (-1)
    added_at: tuple[int, ...] = ()  # the number of the first row of each `append`

    @classmethod
    def of(
        cls,
        table: EventTable,
        preparation: Preparation,
        tick: float = 1.0,
        gathering: Gathering | None = None,
    ) -> Self:
        """`table` is gathered into snapshots already, if it is to be."""
        return cls(History.of(preparation.stream(table)), table, preparation, tick, gathering)

    @property
    def schema(self) -> Schema:
        return self.table.schema

    @property
    def is_directed(self) -> bool:
        return self.gathering is None or self.gathering.directed

    @property
    def is_reverse(self) -> np.ndarray:
        """[E] the events of the table that only repeat an undirected edge the other way round."""
        row, src, dst = self.table.row, self.table.src, self.table.dst
        if self.is_directed:
            return np.zeros(len(row), bool)
        follows = (row[1:] == row[:-1]) & (src[1:] == dst[:-1]) & (dst[1:] == src[:-1])
        return np.append(False, follows)

    @property
    def period(self) -> float | None:
        """The length of the snapshots that the rows are gathered into."""
        return None if self.gathering is None else self.gathering.period

    @property
    def now(self) -> float:
        """One tick after the last event, on a time that the user can write."""
        last, clock = self.table.time[-1], self.schema.clock
        now = last + (math.ceil(self.tick) if clock.kind == "integer" else self.tick)
        if clock.has_dates and self.tick < MICROSECOND:
            now = math.ceil(now / MICROSECOND) * MICROSECOND
        return float(max(now, np.nextafter(last, np.inf)))

    def time(self, value: Any = None) -> float:
        """A time of the user's, by default now, as a model reads it."""
        require(pd.api.types.is_scalar(value), f"Give one time, not {value.__class__.__name__}")
        if isinstance(value, str) and re.fullmatch(r"[\d.]+ ?[a-z]+", value):
            last = self.table.frame(-1)["time"][0]
            raise ConfigError(f"{value!r} is a length of time: give a moment, such as {last}")
        time = self.now if _is_blank(value) else float(self.schema.clock.parse(value))
        return float(self._snapshot_starts(np.array([time]))[0])

    def written_time(self, value: Any = None) -> Any:
        """That time for an answer's table: as the user wrote it, or in the manner of their file."""
        if _is_blank(value):
            return self.schema.clock.format(self.time())[0]
        return value

    def duration(self, horizon: Horizon) -> float:
        """A length of time of the user's, in the unit that a model reads."""
        clock = self.schema.clock
        if isinstance(horizon, timedelta | np.timedelta64):
            horizon = f"{pd.Timedelta(horizon).total_seconds()}s"
        length = clock.duration(horizon)
        require(
            not clock.in_seconds or str(horizon).strip()[-1].isalpha(),
            f"The data's times are dates, so a length of time needs its unit: "
            f"{horizon}d for days, or {horizon}h, {horizon}min or {horizon}s",
        )
        return length

    def nodes(self, ids: Any, side: Side = "src", distinct: bool = True) -> np.ndarray:
        """The node numbers of one id or many, in the caller's order."""
        numbers, schema = self.schema.lookup(_listed(ids), side)
        check_newcomers(self.schema, schema, are_allowed=False)
        return pd.unique(numbers) if distinct else numbers

    def with_nodes(self, ids: Any, side: Side = "src") -> Self:
        """A log that also knows these ids, as nodes without events."""
        _, schema = self.schema.lookup(_listed(ids), side)
        check_newcomers(self.schema, schema, are_allowed=True)
        return self._with_schema(schema)

    def queries(self, table: Input, new_nodes: bool = False) -> AskedLinks:
        read = read_queries(table, self.schema)
        check_newcomers(self.schema, read.schema, are_allowed=new_nodes)
        log, is_now = self._with_schema(read.schema), np.isnan(read.time)
        time = self._snapshot_starts(np.where(is_now, self.now, read.time))
        links = Links(torch.tensor(read.src), torch.tensor(read.dst), torch.tensor(time))
        if read.type is not None and (read.type != ANY_TYPE).any():
            links = replace(links, type=torch.tensor(read.type))
        if "inverse" in read.frame and (inverse := _flags(read.frame["inverse"])).any():
            links = replace(links, inverse=torch.tensor(inverse))

        column, given = read.columns.get("time", "time"), read.frame
        if is_now.all():
            given = given.copy()
            given[column] = self.schema.clock.format(time)
        elif is_now.any():
            given = given.copy()
            written = given[column].astype(object).mask(is_now, self.written_time())
            given[column] = written.infer_objects()
        return AskedLinks(given, log.link_frame(links, given[column].array), links, log)

    def append(self, rows: Tables | None, **node_rows: Input) -> Self:
        """A log that also holds `rows`. Only the events that have moved are sorted again."""
        if self.gathering is None:
            table = append_events(self.table, rows, **node_rows)
        else:  # new rows may join an old snapshot
            written = _at_own_times(self.table.take(np.flatnonzero(~self.is_reverse)))
            table = self.gathering(append_events(written, rows, **node_rows))
        stream, unchanged = self.preparation.stream(table), _shared_start(self.table, table)
        if self.position is None:
            history = History(self.history.index.extended(stream, unchanged))
        else:  # the events that `data.shift` made up are no part of the file
            history = History.of(stream)
        added_at = self.added_at if rows is None else (*self.added_at, self.table.num_rows)
        later = replace(self, history=history, table=table, position=None, added_at=added_at)
        if "_first_events" in vars(self):
            vars(later)["_first_events"] = _first_events(table, self._first_events, unchanged)
        return later

    def destinations(self, time: float) -> np.ndarray:
        """The ascending nodes that an event at `time` could go to."""
        if time > self.table.time[-1]:
            return self._present_destinations
        return self._known(time, self.schema.bipartite)

    def sources(self, time: float) -> np.ndarray:
        """Likewise, the nodes that it could come from."""
        return self._known(time, False)

    def has_self_loops(self, time: float) -> bool:
        return self._first_self_loop < time

    def type(self, name: Any = None) -> int:
        """The number of a kind of event. None is any kind."""
        if name is None:
            return ANY_TYPE
        require(self.schema.types, "This run has no kinds of event: train it with data.type=COLUMN")
        require(pd.api.types.is_scalar(name), "Give one type")
        return int(self.schema.type_numbers([name])[0])

    def links(self, positions: np.ndarray) -> Links:
        """The table's events at these positions."""
        table = self.table
        links = as_links(table.src[positions], table.dst[positions], table.time[positions])
        if table.type is None:
            return links
        return replace(links, type=torch.from_numpy(table.type[positions]))

    def pairs(self, src: np.ndarray, dst: np.ndarray, time: Any) -> pd.DataFrame:
        """The first columns of an answer. `time` is written already."""
        ids = self.schema.node_ids
        return self.labelled(pd.DataFrame({"src": ids(src), "dst": ids(dst), "time": time}))

    def labelled(self, answer: pd.DataFrame) -> pd.DataFrame:
        """With a column of labels after each column of ids whose node table has labels."""
        sides: dict[str, Side] = {"node": "src", "src": "src", "dst": "dst"}
        for column, side in sides.items():
            if column in answer and self.schema.has_labels(side):
                ids = answer[column].dropna()
                labels = pd.Series(self.schema.labels(self.schema.lookup(ids, side)[0]), ids.index)
                answer.insert(answer.columns.get_loc(column) + 1, f"{column}_label", labels)
        return answer

    def link_frame(self, links: Links, time: Any) -> pd.DataFrame:
        """As `pairs`, with what else the links ask, so that `queries` reads the same links back."""
        frame = self.pairs(links.src.numpy(), links.dst.numpy(), time)
        if links.type is not None:
            names = np.array([*self.schema.types, None], dtype=object)  # ANY_TYPE reads the last
            frame["type"] = names[links.type.numpy()]
        if links.inverse is not None:
            frame["inverse"] = links.inverse.numpy()
        return frame

    def positions(self, event: np.ndarray) -> np.ndarray:
        """Where the history's events are in the table."""
        return event if self.position is None else self.position[event]

    def frame(self, event: np.ndarray) -> pd.DataFrame:
        """The columns row, src, dst, time and added, as the user wrote them."""
        position = self.positions(event)
        added = position < 0
        frame = self.table.frame(position.clip(min=0)).reset_index(drop=True)
        frame["row"] = frame["row"].astype("Int64").mask(added)
        if added.any():
            stream, schema = self.history.stream, self.schema
            frame["src"] = schema.node_ids(stream.src.numpy()[event])
            frame["dst"] = schema.node_ids(stream.dst.numpy()[event])
            frame["time"] = frame["time"].mask(
                added, schema.clock.format(stream.time.numpy()[event])
            )
        return frame.assign(added=added)

    def _known(self, time: float, are_items: bool) -> np.ndarray:
        """A node counts from just after its first event, so that no answer names a later one. A
        node table tells what there is now."""
        is_known = self._first_events < time
        if time > self.table.time[-1]:
            is_known |= self.schema.is_listed
        return np.flatnonzero(is_known & (self.schema.is_item == are_items))

    @cached_property
    def _present_destinations(self) -> np.ndarray:
        return self._known(np.inf, self.schema.bipartite)

    @cached_property
    def _first_events(self) -> np.ndarray:
        return _first_events(self.table, np.zeros(0), 0)

    @cached_property
    def _first_self_loop(self) -> float:
        return float(self.table.time[self.table.src == self.table.dst].min(initial=np.inf))

    def _snapshot_starts(self, time: np.ndarray) -> np.ndarray:
        return time if self.gathering is None else self.gathering.start_of(time)

    def _with_schema(self, schema: Schema) -> Self:
        """For a schema that has more nodes."""
        if schema.num_nodes == self.schema.num_nodes:
            return self
        table = replace(self.table, schema=schema)
        if table.node_features is None:
            return replace(self, table=table)
        features = self.preparation.stream(table).node_features
        stream = replace(self.history.stream, node_features=features)
        history = History(self.history.index.extended(stream, len(stream)))
        return replace(self, table=table, history=history)


def _is_blank(value: Any) -> bool:
    return bool(pd.isna(value)) or value == ""


def _flags(column: pd.Series) -> np.ndarray:
    """A text file spells them as text."""
    return (column.astype(str).str.lower() == "true").to_numpy(bool)


def _listed(ids: Any) -> pd.Series:
    if pd.api.types.is_scalar(ids):
        return pd.Series([ids])
    wrong = "Give an id or a list of ids"
    is_flat = pd.api.types.is_list_like(ids) and getattr(ids, "ndim", 1) == 1
    require(is_flat and not isinstance(ids, dict), wrong)
    ids = pd.Series(sorted(ids, key=str) if isinstance(ids, set | frozenset) else ids)
    require(ids.dtype != object or ids.map(pd.api.types.is_scalar).all(), wrong)
    return ids


def _first_events(table: EventTable, earlier: np.ndarray, start: int) -> np.ndarray:
    """[V] the time of each node's first event, given those of the events before `start`."""
    first = np.full(table.schema.num_nodes, np.inf)
    first[: len(earlier)] = earlier
    np.minimum.at(first, table.src[start:], table.time[start:])
    np.minimum.at(first, table.dst[start:], table.time[start:])
    return first


def _shared_start(old: EventTable, new: EventTable) -> int:
    """How many of the first events are the same. An edge and its reverse share a row."""
    moved = (old.row != new.row[: len(old)]) | (old.src != new.src[: len(old)])
    return int(moved.argmax()) if moved.any() else len(old)


def _at_own_times(table: EventTable) -> EventTable:
    """In place of the starts of their snapshots."""
    if table.written_time is None:
        return table
    clock = table.schema.clock
    return replace(table, time=clock.since_origin(clock.read(table.written_time)))
