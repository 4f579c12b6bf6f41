"""The DataModule for forecasting readings on a graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from chronolens.data.base import Shard, TemporalData
from chronolens.data.forecasting import Series, Units
from chronolens.data.links import TrainingNegatives
from chronolens.data.protocol import Protocol
from chronolens.data.readers.reader import check_column
from chronolens.data.readings import Readings, SignalTable
from chronolens.data.splits import PARTS, are_counts, check_split, first_steps
from chronolens.errors import DataError, require
from chronolens.graph import DataSpec
from chronolens.graph.movable import Movable
from chronolens.graph.snapshots import Signal
from chronolens.io.cells import listed


@dataclass(frozen=True, eq=False)
class WindowBatch(Movable):
    """Every node at B steps. Only `last` reaches the model, beside the signal."""

    last: Tensor  # [B] the last step of each window
    item: Tensor  # [n] which of the B x V readings to forecast are not missing
    target: Tensor  # [n] those readings, in the data's units


@dataclass
class WindowBatches:
    series: Series
    steps: np.ndarray  # to forecast
    batch_size: int
    shard: Shard
    shuffle_seed: Callable[[], list[int]] | None = None

    def __len__(self) -> int:
        return len(self.shard.bounds(len(self.steps), self.batch_size))

    def __iter__(self) -> Iterator[WindowBatch]:
        steps = self.steps
        if self.shuffle_seed is not None:
            steps = np.random.default_rng(self.shuffle_seed()).permutation(steps)
        for step in self.shard.batches(torch.from_numpy(steps), self.batch_size):
            target = torch.from_numpy(self.series.target[step.numpy()]).flatten()
            item = (~target.isnan()).nonzero().flatten()
            yield WindowBatch(step - self.series.horizon, item, target[item])


class SignalData(TemporalData):
    """Splits a signal's steps by time. `conf/data/base/signals.yaml` describes the options."""

    kind = "signals"

    def __init__(
        self,
        reader: Callable[..., Any],
        *,
        protocol: Protocol | None = None,
        negatives: TrainingNegatives | None = None,
        seed: int = 0,
        traits: frozenset[str] = frozenset(),
        batch_size: int = 16,
        split: Sequence[Any] = (0.7, 0.1, 0.2),
        horizon: int = 1,
        target: str | int = 0,
        window: int = 4,
        **options: Any,
    ) -> None:
        super().__init__()
        require(not isinstance(split, str | int), "A signal's data.split cannot be a column")
        if not are_counts(split):
            check_split(split)
        for name, value in (("batch_size", batch_size), ("horizon", horizon), ("window", window)):
            require(type(value) is int and value >= 1, f"data.{name} must be a whole number from 1")
        check_column("target", target)
        (protocol or Protocol()).require_default("signals")
        require(negatives in (None, TrainingNegatives()), "A signal is trained without negatives")
        self.reader = reader(**options)
        self.seed, self.batch_size, self.split_option = seed, batch_size, split
        self.horizon, self.target, self.window = horizon, target, window
        self._restored: Units | None = None
        self._signals: dict[torch.device, Signal] = {}

    def load(self) -> None:
        self.table: SignalTable = self.reader.read()
        readings, self.digest = self.table.readings, self.table.digest
        target = self._target_channel(readings)
        bounds = [self.horizon, *self._cuts(readings), len(readings)]
        observed = np.flatnonzero(~np.isnan(readings.values[:, :, target]).all(axis=1))
        self.steps = dict(
            zip(PARTS, np.split(observed, observed.searchsorted(bounds))[1:], strict=False)
        )
        if not all(map(len, self.steps.values())) or bounds != sorted(bounds):
            raise DataError(
                f"{readings.name} is too short: its {len(observed):,} steps with readings leave "
                f"nothing to train, validate or test on with data.split={list(self.split_option)} "
                f"and data.horizon={self.horizon}"
            )
        units = self._restored or Units.fit(readings, bounds[1], target)
        self.series = Series(readings, self.table.graph, units, self.horizon)
        self.spec = DataSpec(
            num_nodes=len(readings.ids),
            num_node_features=len(readings.channels),
            window=self.window,
            has_readings=True,
        )
        self.warnings = readings.warnings
        if len(sparse := readings.ids.filter(np.isnan(self.series.target).mean(axis=0) > 0.9)):
            self.warnings += (f"Over 90% of the readings of {listed(sparse, 5)} are missing",)
        if not units.deviation[target]:
            constant = f"{readings.name} is constant in training, so every forecast is that value"
            self.warnings += (constant,)

    def describe(self) -> list[tuple[str, str]]:
        readings, graph = self.table.readings, self.table.graph
        alone = len(readings.ids) - len(np.union1d(graph.src, graph.dst))
        ahead = f"{self.horizon} step{'s' * (self.horizon > 1)} ahead"
        lines = [
            ("Data", readings.name),
            *readings.notes,
            ("Steps", f"{len(readings):,}"),
            ("Nodes", f"{len(readings.ids):,}: {listed(readings.ids, 3)}"),
            ("Channels", listed(readings.channels, 6)),
            ("Forecast", f"{listed([readings.channels[self.series.units.target]])}, {ahead}"),
            (
                "Missing",
                f"{np.isnan(readings.values).sum():,} of {readings.values.size:,} readings",
            ),
            ("Graph", f"{len(graph.src):,} edges ({graph.note}); isolated nodes: {alone:,}"),
        ]
        for part, steps in self.steps.items():
            first, last = readings.step_labels(steps[[0, -1]])
            lines.append((part, f"{len(steps):,} steps, from {first} to {last}"))
        return lines

    def save(self, folder: Path) -> dict[str, Any]:
        readings, graph = self.table.readings, self.table.graph
        edges = {"src": graph.src, "dst": graph.dst, "weight": graph.weight}
        for name, columns in (("nodes", {"id": readings.ids}), ("graph", edges)):
            pq.write_table(pa.table(columns), folder / f"{name}.parquet", write_page_checksum=True)
        return {"units": asdict(self.series.units), "channels": list(readings.channels)}

    def restore(self, folder: Path, saved: dict[str, Any]) -> None:
        self._restored = Units(**saved["units"])

    def signal_on(self, device: torch.device) -> Signal:
        if device not in self._signals:
            self._signals[device] = self.series.signal.to(device)
        return self._signals[device]

    def examples(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        """The step and node of each reading that is forecast, in the loaders' order."""
        row, node = np.nonzero(~np.isnan(self.series.target[self.steps[part]]))
        return self.steps[part][row], node

    def frame(self, step: np.ndarray, node: np.ndarray) -> pd.DataFrame:
        return self.series.frame(step, node).assign(target=self.series.target[step, node])

    def train_dataloader(self) -> WindowBatches:
        batches = self._batches("train")
        batches.shuffle_seed = lambda: [self.seed, self.current_epoch()]
        return batches

    def val_dataloader(self) -> WindowBatches:
        return self._batches("val")

    def test_dataloader(self) -> list[WindowBatches]:
        return [self._batches("val"), self._batches("test")]

    def _batches(self, part: str) -> WindowBatches:
        return WindowBatches(self.series, self.steps[part], self.batch_size, self.shard)

    def _cuts(self, readings: Readings) -> list[int]:
        """The steps at which validation and testing start."""
        if len(self.split_option) == 3:
            return list(first_steps(self.split_option, len(readings)))
        times = readings.clock.parse(list(self.split_option))
        require(times[0] < times[1], "the two times of data.split must be in order")
        return list(map(int, readings.time.searchsorted(times)))

    def _target_channel(self, readings: Readings) -> int:
        if isinstance(self.target, int) and self.target < len(readings.channels):
            return self.target
        if self.target not in readings.channels:
            raise DataError(
                f"{readings.name} has no channel {self.target!r} for data.target. "
                f"Its channels are {listed(readings.channels)}"
            )
        return readings.channels.index(str(self.target))
