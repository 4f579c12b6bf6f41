"""A signal as arrays in time order, with the way back to the user's names."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.nodes import NodeMap
from chronolens.io.clock import Clock


@dataclass(frozen=True, eq=False)
class Readings:
    name: str  # for messages
    values: np.ndarray  # float32[T, V, D]; NaN where a reading is missing
    ids: pa.Array  # text[V]
    channels: tuple[str, ...]
    clock: Clock
    time: np.ndarray  # float64[T] ascending; the row numbers, where the file has no times
    integer_ids: bool = False
    written_time: pa.Array | None = None
    notes: tuple[tuple[str, str], ...] = ()
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def gap(self) -> float:
        """The usual time between steps."""
        return float(np.quantile(np.diff(self.time), 0.5, method="lower")) if len(self) > 1 else 1.0

    @property
    def has_numbered_channels(self) -> bool:
        return len(self.channels) == 1 or self.channels[0] == "0"

    def node_ids(self, nodes: np.ndarray) -> np.ndarray:
        sides = (self.integer_ids, self.integer_ids)
        return NodeMap(self.ids, np.zeros(len(self.ids), bool), False, sides).written(nodes)

    def step_labels(self, steps: np.ndarray) -> np.ndarray:
        """As the user wrote them. Steps after the last follow it at the usual gap."""
        distinct, place = np.unique(steps, return_inverse=True)
        known, later = distinct[distinct < len(self)], distinct[distinct >= len(self)]
        if self.written_time is None:
            parts = [pd.Series(self.clock.format(self.time[known]))]
        else:
            parts = [self.written_time.take(known).to_pandas()]
        if len(later):
            ahead = self.time[-1] + (later - len(self) + 1) * self.gap
            parts = [*parts[: len(known)], pd.Series(self.clock.format(ahead))]
        return pd.concat(parts).to_numpy()[place]


@dataclass(frozen=True, eq=False)
class SensorGraph:
    """Each undirected edge once."""

    src: np.ndarray  # int64[E]
    dst: np.ndarray  # int64[E]
    weight: np.ndarray  # float32[E], positive
    note: str = ""  # how the file was understood

    @classmethod
    def of(
        cls, src: np.ndarray, dst: np.ndarray, weight: np.ndarray, note: str = ""
    ) -> "SensorGraph":
        """An edge given twice, in either direction, takes its larger weight."""
        edges = pd.DataFrame({"a": np.minimum(src, dst), "b": np.maximum(src, dst), "w": weight})
        edges = edges[(src != dst) & (weight > 0)].groupby(["a", "b"], as_index=False).max()
        src, dst = (edges[end].to_numpy(np.int64, copy=True) for end in "ab")
        return cls(src, dst, edges["w"].to_numpy(np.float32, copy=True), note)


@dataclass(frozen=True, eq=False)
class SignalTable:
    readings: Readings
    graph: SensorGraph
    causes: np.ndarray | None = None  # [V, 2] of generated data: each node's driver, and its lag

    @cached_property
    def digest(self) -> str:
        """A hash of what was read, whatever the files' formats."""
        readings, graph = self.readings, self.graph
        names = (readings.ids.to_pylist(), readings.channels, readings.clock.origin)
        digest = hashlib.sha256(repr(names).encode())
        for array in (readings.values, readings.time, graph.src, graph.dst, graph.weight):
            digest.update(np.ascontiguousarray(array).ravel().data)
        return digest.hexdigest()
