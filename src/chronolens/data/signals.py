"""The DataModule for forecasting readings on a graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from chronolens.data.base import Shard, TemporalData
from chronolens.data.forecasting import Series, Units
from chronolens.data.later_readings import Timing
from chronolens.data.links import TrainingNegatives
from chronolens.data.protocol import Protocol
from chronolens.data.readings import READINGS_FILE, Readings, SignalTable
from chronolens.data.seasons import Seasons, check_season
from chronolens.data.splits import PARTS, are_counts, check_split, first_steps
from chronolens.data.step_words import described_steps, full_moments
from chronolens.errors import DataError, NoEffect, require
from chronolens.graph import DataSpec
from chronolens.graph.movable import Movable
from chronolens.graph.snapshots import Signal
from chronolens.io.cells import listed
from chronolens.io.format import check_column, check_switch, typed
from chronolens.wording import counted

MAX_STEPS = 1000


@dataclass(frozen=True, eq=False)
class WindowBatch(Movable):
    """Every node at B steps. Only `last` reaches the model, beside the signal."""

    last: Tensor  # [B] the last step of each window
    item: Tensor  # [n] which of the B x V x S readings to forecast are not missing
    target: Tensor  # [n] those readings, in the data's units


@dataclass
class WindowBatches:
    lasts: np.ndarray
    targets: Callable[[np.ndarray], Tensor]
    batch_size: int
    shard: Shard
    shuffle_seed: Callable[[], list[int]] | None = None

    def __len__(self) -> int:
        return len(self.shard.bounds(len(self.lasts), self.batch_size))

    def __iter__(self) -> Iterator[WindowBatch]:
        lasts = self.lasts
        if self.shuffle_seed is not None:
            lasts = np.random.default_rng(self.shuffle_seed()).permutation(lasts)
        for last in self.shard.batches(torch.from_numpy(lasts), self.batch_size):
            target = self.targets(last.numpy()).flatten()
            item = (~target.isnan()).nonzero().flatten()
            yield WindowBatch(last, item, target[item])


def steps_ahead(horizon: int, steps: int | None) -> np.ndarray:
    """For the options of these names."""
    require(type(horizon) is int and horizon >= 1, "data.horizon must be a whole number from 1")
    if steps is None:
        return np.array([horizon])
    require(
        type(steps) is int and 1 <= steps <= MAX_STEPS,
        f"data.steps must be a whole number from 1 to {MAX_STEPS}, or null",
    )
    require(
        horizon == 1,
        f"data.steps and data.horizon exclude each other: data.steps={steps} forecasts every step "
        f"up to that one, and data.horizon={horizon} forecasts that step alone",
    )
    return np.arange(1, steps + 1)


class SignalData(TemporalData):
    """Splits a signal's steps by time. `conf/data/base/signals.yaml` describes the options."""

    kind = "signals"
    no_effect = (NoEffect("protocol.*_queries protocol.sample_above", "a signal has no links"),)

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
        window: int | None = None,
        steps: int | None = None,
        season: str | int | None = "auto",
        zero_floor: bool = True,
        fill: str = "usual",
        unit: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        require(not isinstance(split, str | int), "A signal's data.split cannot be a column")
        if not are_counts(split):
            check_split(split)
        self.ahead, self.has_steps = steps_ahead(horizon, steps), steps is not None
        window = max(4, min(len(self.ahead), 12)) if window is None else window
        for name, value in (("batch_size", batch_size), ("window", window)):
            require(type(value) is int and value >= 1, f"data.{name} must be a whole number from 1")
        check_column("target", target)
        check_switch("zero_floor", zero_floor)
        check_season(season)
        require(fill in ("usual", "last"), "data.fill must be usual or last")
        (protocol or Protocol()).require_default("signals")
        require(negatives in (None, TrainingNegatives()), "A signal is trained without negatives")
        self.reader, self.reader_options = reader(**options), sorted(options)
        self.seed, self.batch_size, self.split_option = seed, batch_size, split
        self.horizon, self.target, self.window = horizon, target, window
        self.season, self.zero_floor, self.fill = season, zero_floor, fill
        self.unit = str(unit or "")
        self._signals: dict[torch.device, Signal] = {}

    def load(self) -> None:
        if self.restored and (self.restored[0] / READINGS_FILE).exists():
            self.table = SignalTable.load(self.restored[0])
        else:
            self.table = self.reader.read()
        readings, self.digest = replace(self.table.readings, unit=self.unit), self.table.digest
        target = self._target_channel(readings)
        bounds = [int(self.ahead[0]), *self._cuts(readings), len(readings)]
        observed = np.flatnonzero(~np.isnan(readings.values[:, :, target]).all(axis=1))
        #: For each part, the steps that have readings to forecast, and the last steps seen.
        by_part = np.split(observed, observed.searchsorted(bounds))[1:-1]
        self.steps = dict(zip(PARTS, by_part, strict=True))
        self._bounds = dict(zip(PARTS, pairwise(bounds), strict=True))
        self.windows = {part: self._windows(part) for part in PARTS}
        if not all(map(len, self.windows.values())) or bounds != sorted(bounds):
            ahead = f"steps={len(self.ahead)}" if self.has_steps else f"horizon={self.horizon}"
            raise DataError(
                f"{readings.name} is too short: its {len(observed):,} steps with readings leave "
                f"nothing to train, validate or test on with data.split={list(self.split_option)} "
                f"and data.{ahead}"
            )
        _, training_end = self._bounds["train"]
        if self.restored:
            units, saved = self._saved_units, self.restored[1].get("seasons")
        else:
            self._check_target(readings.values[:training_end], readings.channels)
            units, saved = Units.fit(readings, training_end, target, self.zero_floor), None
        seasons = Seasons(**saved) if saved else Seasons.fit(readings, training_end, self.season)
        series = Series(readings, self.table.graph, units, self.ahead, seasons)
        self.series = series.with_filler(training_end, is_seasonal=self.fill == "usual")
        self.spec = DataSpec(
            num_nodes=len(readings.ids),
            num_node_features=len(readings.channels),
            window=self.window,
            has_readings=True,
            steps_ahead=len(self.ahead),
            num_known=seasons.num_inputs(len(self.ahead)),
        )
        if not units.spread:
            constant = f"{readings.name} is constant in training, so every forecast is that value"
            self.warnings = (constant,)

    def describe(self) -> list[tuple[str, str]]:
        readings, graph = self.series.readings, self.table.graph
        alone = len(readings.ids) - len(np.union1d(graph.src, graph.dst))
        ahead = counted(int(self.ahead[-1]), "step")
        if len(self.ahead) > 1:
            ahead = f"1 to {ahead}"
        missing = f"{np.isnan(readings.values).sum():,} of {readings.values.size:,} readings"
        if len(sparse := readings.ids.filter(np.isnan(self.series.target).mean(axis=0) > 0.9)):
            missing += f", and over 90% of those of {listed(sparse, 5)}"
        lines = [
            ("Data", readings.name),
            *readings.notes,
            ("Steps", described_steps(readings)),
            ("Nodes", f"{len(readings.ids):,}: {listed(readings.ids, 3)}"),
            ("Channels", listed(readings.channels, 6)),
            ("Forecast", f"{listed([readings.channels[self.series.units.target]])}, {ahead} ahead"),
            ("Calendar", self.series.seasons.describe(readings)),
            ("Missing", missing),
            ("Graph", f"{len(graph.src):,} edges ({graph.note}); isolated nodes: {alone:,}"),
        ]
        for part, (first, last) in self.split_dates().items():
            steps = counted(len(self.steps[part]), "step")
            lines.append((part, f"{steps}, from {first} to {last}"))
        return lines

    def split_dates(self) -> dict[str, list[str]]:
        """Each part's first and last step, as dates if those are known."""
        readings = self.series.readings
        return {part: full_moments(readings, steps[[0, -1]]) for part, steps in self.steps.items()}

    def save(self, folder: Path) -> dict[str, Any]:
        readings, graph = self.table.readings, self.table.graph
        # A named or generated set can be had again.
        self.table.save(folder, with_readings="path" in self.reader_options)
        starts = [] if graph.starts is None else readings.time[graph.starts].tolist()
        clock, pace = readings.clock, asdict(readings.pace)
        timing = Timing(clock.origin, readings.gap, starts, pace, clock.has_dates, clock.zone)
        return {
            "units": asdict(self.series.units),
            "channels": list(readings.channels),
            "seasons": asdict(self.series.seasons),
            "filler": asdict(self.series.fitted_filler),
            "timing": asdict(timing),
            "reader_options": self.reader_options,
        }

    def restore(self, folder: Path, saved: dict[str, Any]) -> None:
        self.restored, self._saved_units = (folder, saved), Units(**saved["units"])

    def signal_on(self, device: torch.device) -> Signal:
        if device not in self._signals:
            with torch.inference_mode(False):  # training may follow
                self._signals[device] = self.series.signal.to(device)
        return self._signals[device]

    def targets(self, part: str, last: np.ndarray) -> Tensor:
        """[N, V, S] the readings after each last step seen; NaN if missing or outside the part."""
        (first, end), step = self._bounds[part], last[:, None] + self.ahead
        values = self.series.target[step.clip(max=end - 1)]
        values[(step < first) | (step >= end)] = np.nan
        return torch.from_numpy(values).mT.contiguous()

    def train_dataloader(self) -> Any:
        batches = self._batches("train")
        batches.shuffle_seed = lambda: [self.seed, self.current_epoch()]
        return self.resumable(batches)

    def val_dataloader(self) -> WindowBatches:
        return self._batches("val")

    def test_dataloader(self) -> list[WindowBatches]:
        return [self._batches("val"), self._batches("test")]

    def predict_dataloader(self) -> WindowBatches:
        return self._batches("test")

    def _batches(self, part: str) -> WindowBatches:
        targets = partial(self.targets, part)
        return WindowBatches(self.windows[part], targets, self.batch_size, self.shard)

    def _windows(self, part: str) -> np.ndarray:
        """Those with a reading to forecast in the part. As in the usual protocol, a test window
        has all its steps there, so that every step is scored on the same windows."""
        last, (first, end) = np.unique(self.steps[part][:, None] - self.ahead), self._bounds[part]
        if part == "test":
            return last[(last + self.ahead[0] >= first) & (last + self.ahead[-1] < end)]
        return last[last >= 0]

    def _cuts(self, readings: Readings) -> list[int]:
        """The steps at which validation and testing start."""
        if len(self.split_option) == 3:
            return list(first_steps(self.split_option, len(readings)))
        times = readings.clock.parse(list(self.split_option))
        require(times[0] < times[1], "the two times of data.split must be in order")
        return list(map(int, readings.time.searchsorted(times)))

    def _check_target(self, values: np.ndarray, channels: tuple[str, ...]) -> None:
        """The first channel of a table is often a fact about each node, such as its latitude."""
        if self.target != 0 or len(channels) == 1:
            return
        moves = (np.fmax.reduce(values) > np.fmin.reduce(values)).any(axis=0)
        if moves.any() and not moves[0]:
            raise DataError(
                f"The first channel, {channels[0]!r}, never changes at any node. Name the one to "
                f"forecast, as in {typed(target=channels[int(moves.argmax())])}"
            )

    def _target_channel(self, readings: Readings) -> int:
        if isinstance(self.target, int) and self.target < len(readings.channels):
            return self.target
        if self.target not in readings.channels:
            raise DataError(
                f"{readings.name} has no channel {self.target!r} for data.target. "
                f"Its channels are {listed(readings.channels)}"
            )
        return readings.channels.index(str(self.target))
