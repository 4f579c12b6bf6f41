"""Turning a table of events into a stream, in the way that was fitted on the training split."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from chronolens.data.events import EventTable
from chronolens.data.landmarks import Landmarks
from chronolens.data.scaling import Scaler
from chronolens.graph import DataSpec, NodeFeatures, Stream

MAX_TICKS = 1e9  # the slowest time encoding turns by one radian in this many ticks


@dataclass(frozen=True)
class Preparation:
    """Saved with a run, so that later files go through it unchanged."""

    events: Scaler
    nodes: Scaler | None = None
    landmarks: Landmarks | None = None

    @classmethod
    def fit(cls, table: EventTable, train: np.ndarray, num_landmarks: int) -> Self:
        events = Scaler.fit(table.features, train)
        if num_landmarks:
            training = cls(events).stream(table).select(torch.from_numpy(train))
            return cls(events, landmarks=Landmarks.fit(training, num_landmarks))
        if table.node_features is None:
            return cls(events)
        seen = np.union1d(table.src[train], table.dst[train])
        return cls(events, Scaler.fit(table.node_features, seen))

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(
            Scaler(**saved["events"]),
            saved["nodes"] and Scaler(**saved["nodes"]),
            saved["landmarks"] and Landmarks(**saved["landmarks"]),
        )

    def stream(self, table: EventTable, keep: np.ndarray | None = None) -> Stream:
        """The table's events, or those of the mask `keep`."""
        src, dst, time = map(torch.from_numpy, (table.src, table.dst, table.time))
        stream = Stream.of(src, dst, time, self.events(table.features))
        if keep is not None:
            stream = stream.select(torch.from_numpy(keep))
        if self.landmarks is not None:
            features = self.landmarks.features(stream, table.schema.num_nodes)
            return replace(stream, node_features=features)
        if self.nodes is not None and table.node_features is not None:
            features = NodeFeatures.fixed(self.nodes(table.node_features))
            return replace(stream, node_features=features)
        return stream


def fit_spec(stream: Stream, train_time: np.ndarray, num_nodes: int) -> DataSpec:
    gaps = np.diff(train_time)
    span = float(train_time[-1] - train_time[0]) or 1.0
    return DataSpec(
        num_nodes=num_nodes,
        num_event_features=stream.features.width,
        num_node_features=stream.node_features.table.width if stream.node_features else 0,
        tick=max(float(gaps.min(where=gaps > 0, initial=span)), span / MAX_TICKS),
        span=span,
        mean_gap=span / len(train_time),
    )
