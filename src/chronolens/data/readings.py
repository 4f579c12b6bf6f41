"""A signal as arrays in time order, with the way back to the user's names."""

import hashlib
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.nodes import NodeMap
from chronolens.data.steps import Pace
from chronolens.data.stored import load_columns, save_columns, sound
from chronolens.errors import DataError
from chronolens.io.cells import Cells
from chronolens.io.clock import Clock
from chronolens.io.table import Table
from chronolens.io.times import read_times

READINGS_FILE, GRAPH_FILE, NODES_FILE = "readings.parquet", "graph.parquet", "nodes.parquet"
_PLAIN_FACTS = ("name", "channels", "integer_ids", "notes", "step_length")


@dataclass(frozen=True, eq=False)
class Readings:
    name: str  # for messages
    values: np.ndarray  # float32[T, V, D]; NaN where a reading is missing
    ids: pa.Array  # text[V]
    channels: tuple[str, ...]
    clock: Clock
    time: np.ndarray  # float64[T] of every step; the row numbers, where the file has no times
    integer_ids: bool = False
    written_time: Cells | None = None  # [T] null where the file has no row at that very time
    notes: tuple[tuple[str, str], ...] = ()
    start: pd.Timestamp | None = None  # data.start: the first step's date, if the file has none
    step_length: float | None = None  # data.step_length, in seconds, likewise
    pace: Pace = field(default_factory=Pace)
    unit: str = ""  # of the channel that is forecast

    def __len__(self) -> int:
        return len(self.values)

    @property
    def gap(self) -> float:
        """The usual time between steps."""
        return self.pace.length

    @property
    def step_seconds(self) -> float | None:
        """The usual time between steps, if its unit is known."""
        return self.gap if self.clock.has_dates else self.step_length

    def steps_in(self, seconds: float) -> float:
        """Of a day without steps, there are none."""
        assert self.step_seconds
        return self.pace.steps_in(seconds) if self.clock.has_dates else seconds / self.step_seconds

    def times_at(self, steps: np.ndarray) -> np.ndarray:
        """Steps may lie past the last."""
        count = int(steps.max(initial=0)) + 1 - len(self)
        if count <= 0:
            return np.take(self.time, steps)
        later = self.pace.after(self.clock, self.time[-1], count)
        return np.concatenate([self.time, later]).take(steps)

    def dates(self, steps: np.ndarray) -> pd.DatetimeIndex | None:
        """What a local clock shows at `steps`. None if that is not known."""
        time = self.times_at(np.ravel(steps))
        if self.clock.has_dates:
            return self.clock.dates(time).tz_localize(None)
        if self.start is None or self.step_length is None:
            return None
        seconds = (time - self.time[0]) / self.gap * self.step_length
        return (self.start + pd.to_timedelta(seconds.round(6), unit="s")).tz_localize(None)

    def times_of(self, table: Table, cells: Cells) -> np.ndarray:
        """Another table's times on this clock. With `start`, they may also be dates."""
        if self.start is not None and self.step_length is not None:
            times = read_times(
                cells, table.options.date_format, table.decimal, table.options.timezone
            )
            if times.is_date:
                start = self.start if times.zone else self.start.tz_localize(None)
                seconds = times.whole - start.timestamp() + times.fraction
                return self.time[0] + seconds / self.step_length * self.gap
        return self.clock.since_origin(self.clock.read(cells, table.decimal, table.options))

    @property
    def has_numbered_channels(self) -> bool:
        return len(self.channels) == 1 or self.channels[0] == "0"

    def node_ids(self, nodes: np.ndarray) -> np.ndarray:
        sides = (self.integer_ids, self.integer_ids)
        node_map = NodeMap(self.ids, np.zeros(len(self.ids), bool), False, integer_ids=sides)
        return node_map.written(nodes)

    def step_labels(self, steps: np.ndarray) -> np.ndarray:
        """As the user wrote them, or would have."""
        distinct, place = np.unique(steps, return_inverse=True)
        # Dates print without their time of day if all are at midnight, so two neighbours join them.
        labels = pd.Series(self.clock.format(self.times_at(np.r_[distinct, 0, 1]))[:-2])
        if self.written_time is not None:
            written = self.written_time.take(pa.array(distinct, mask=distinct >= len(self)))
            is_written = np.asarray(written.is_valid())
            own = written.drop_null().to_pandas().set_axis(labels.index[is_written])
            parts = [own, labels[~is_written]]
            labels = pd.concat([part for part in parts if len(part)] or parts).sort_index()
        return labels.to_numpy()[place]

    def save(self, path: Path) -> None:
        facts = {name: getattr(self, name) for name in _PLAIN_FACTS}
        if self.start is not None:
            # Its name in zoneinfo, or in pandas 2's pytz. An offset is in the date's own text.
            zone = getattr(self.start.tz, "key", None) or getattr(self.start.tz, "zone", None)
            facts["start"] = [self.start.isoformat(), zone]
        values = self.values.reshape(len(self), -1)
        columns = {"time": self.time, "values": values, "written_time": self.written_time}
        save_columns(path, columns, clock=asdict(self.clock), pace=asdict(self.pace), **facts)

    @classmethod
    def load(cls, path: Path, ids: pa.Array) -> Self:
        saved = load_columns(path)
        saved |= {"clock": Clock(**saved["clock"]), "pace": Pace(**saved["pace"])}
        saved |= {"channels": tuple(saved["channels"]), "notes": tuple(map(tuple, saved["notes"]))}
        saved["values"] = saved["values"].reshape(len(saved["time"]), len(ids), -1)
        if "start" in saved:
            start, zone = pd.Timestamp(saved["start"][0]), saved["start"][1]
            saved["start"] = start.tz_convert(zone) if zone else start
        return cls(ids=ids, **saved)


def numbered(name: str, values: np.ndarray, ids: pa.Array | None = None) -> Readings:
    """Steps, channels and, without `ids`, nodes are known by their positions from 0."""
    steps, nodes, channels = values.shape
    if ids is not None and len(ids) != nodes:
        raise DataError(
            f"{name} has {nodes:,} nodes and does not name them: the run has {len(ids):,}"
        )
    positions = pa.array(np.arange(nodes)).cast(pa.large_string())
    ids = positions if ids is None else ids
    names = tuple(map(str, range(channels))) if channels > 1 else ("value",)
    clock, time = Clock("integer", 0), np.arange(float(steps))
    return Readings(name, values, ids, names, clock, time, integer_ids=ids == positions)


@dataclass(frozen=True, eq=False)
class SensorGraph:
    """Edges without self-loops. Unless it is directed, each stands once for both directions.

    A graph that changes is a series of graphs. Each holds from its step in `starts` until the next
    one's, and there is none before the first.
    """

    src: np.ndarray  # int64[E]
    dst: np.ndarray  # int64[E]
    weight: np.ndarray  # float32[E], positive
    note: str = ""  # how the file was understood
    directed: bool = False
    step: np.ndarray | None = None  # int64[E] ascending: the start of each edge's graph
    starts: np.ndarray | None = None  # int64[G] ascending; a graph may have no edges

    @classmethod
    def of(
        cls,
        src: np.ndarray,
        dst: np.ndarray,
        weight: np.ndarray,
        note: str = "",
        directed: bool = False,
        step: np.ndarray | None = None,
    ) -> Self:
        """An edge that one graph gives twice takes its larger weight."""
        if not directed:
            src, dst = np.minimum(src, dst), np.maximum(src, dst)
        keys = {"step": 0 if step is None else step, "src": src, "dst": dst}
        edges = pd.DataFrame(keys | {"weight": weight})[(src != dst) & (weight > 0)]
        edges = edges.groupby(list(keys), as_index=False).max()
        at, src, dst = (edges[key].to_numpy(np.int64, copy=True) for key in keys)
        weight = edges["weight"].to_numpy(np.float32, copy=True)
        if step is None:
            return cls(src, dst, weight, note, directed)
        return cls(src, dst, weight, note, directed, at, np.unique(step))

    def save(self, path: Path) -> None:
        columns = {"src": self.src, "dst": self.dst, "weight": self.weight, "step": self.step}
        starts = None if self.starts is None else self.starts.tolist()
        facts = {"directed": self.directed, "starts": starts, "note": self.note}
        save_columns(path, columns, graph=facts)

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = load_columns(path)
        saved |= saved.pop("graph", {})
        if saved.get("starts") is not None:
            saved["starts"] = np.array(saved["starts"], np.int64)
        return cls(**saved)


@dataclass(frozen=True, eq=False)
class SignalTable:
    readings: Readings
    graph: SensorGraph
    causes: np.ndarray | None = None  # [V, 2] of generated data: each node's driver, and its lag

    def save(self, folder: Path, with_readings: bool) -> None:
        save_columns(folder / NODES_FILE, {"id": self.readings.ids})
        self.graph.save(folder / GRAPH_FILE)
        if with_readings:
            self.readings.save(folder / READINGS_FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        ids, graph = saved_graph(folder)
        with sound(path := folder / READINGS_FILE):
            return cls(Readings.load(path, ids), graph)

    @cached_property
    def digest(self) -> str:
        """A hash of what was read, whatever the files' formats."""
        readings, graph = self.readings, self.graph
        names = (readings.ids.to_pylist(), readings.channels, readings.clock.origin)
        digest = hashlib.sha256(repr(names).encode())
        for array in (readings.values, readings.time, graph.src, graph.dst, graph.weight):
            digest.update(np.ascontiguousarray(array).ravel().data)
        if graph.step is not None and graph.starts is not None:
            digest.update(np.concatenate([graph.step, graph.starts]).data)
        return digest.hexdigest()


def saved_graph(folder: Path) -> tuple[pa.Array, SensorGraph]:
    """A run's nodes and their graph."""
    with sound(folder / NODES_FILE):
        ids = load_columns(folder / NODES_FILE)["id"]
    with sound(folder / GRAPH_FILE):
        return ids, SensorGraph.load(folder / GRAPH_FILE)
