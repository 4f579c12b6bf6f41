"""Turning readings into a model's inputs, and its outputs back, as fitted on the training split."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.readings import Readings, SensorGraph
from chronolens.data.seasons import Seasons
from chronolens.errors import DataError
from chronolens.graph.adjacency import Adjacency
from chronolens.graph.snapshots import Signal

ZEROS_AT_FLOOR = 0.01  # a scale that merely passes through 0, as degrees do, has fewer


@dataclass(frozen=True)
class Units:
    """Each channel's mean and standard deviation. A constant channel has a deviation of 0."""

    mean: list[float]
    deviation: list[float]
    target: int  # the channel that is forecast
    floor: float | None = None  # no forecast is lower
    signed: bool = True  # or else no interval reaches below 0

    @classmethod
    def fit(cls, readings: Readings, end: int, target: int, zero_floor: bool = False) -> Self:
        """On the steps before `end`."""
        mean, deviation = [], []
        for channel, name in enumerate(readings.channels):
            values = readings.values[:end, :, channel]
            values = values[~np.isnan(values)]
            if not len(values):
                raise DataError(f"{readings.name}: every training reading of {name!r} is missing")
            mean.append(float(values.mean(dtype=np.float64)))
            deviation.append(float(values.std(dtype=np.float64)) if np.ptp(values) else 0.0)
        values = readings.values[:end, :, target]
        values = values[~np.isnan(values)]
        piles_up = values.min() == 0 and (values == 0).mean() >= ZEROS_AT_FLOOR
        floor = 0.0 if zero_floor and piles_up else None
        return cls(mean, deviation, target, floor, not zero_floor or bool(values.min() < 0))

    def scaled(self, values: np.ndarray) -> Tensor:
        """[..., D]; NaN stays NaN."""
        factor = [1 / deviation if deviation else 0.0 for deviation in self.deviation]
        return (torch.from_numpy(values) - torch.tensor(self.mean)).mul_(torch.tensor(factor))

    def scaled_target(self, values: Tensor) -> Tensor:
        return (values - self.mean[self.target]) / (self.deviation[self.target] or 1.0)

    def unscaled(self, output: Tensor) -> Tensor:
        return output.float() * self.deviation[self.target] + self.mean[self.target]

    def floored(self, values: Tensor) -> Tensor:
        """A value within a hundredth of a deviation of the floor is on it."""
        if self.floor is None:
            return values
        return values.masked_fill(
            values < self.floor + self.deviation[self.target] / 100, self.floor
        )

    def low_end(self, low: Tensor, prediction: Tensor) -> Tensor:
        """Of an interval, which must still hold its prediction."""
        return self.floored(low if self.signed else low.where(prediction < 0, low.clamp(min=0)))

    def restored(self, output: Tensor) -> Tensor:
        """Scaled forecasts in the data's units."""
        return self.floored(self.unscaled(output))


@dataclass(frozen=True, eq=False)
class Series:
    """Readings together with what a model reads of them."""

    readings: Readings
    graph: SensorGraph
    units: Units
    ahead: np.ndarray  # [S] ascending: how far each forecast lies from the last step that it sees
    seasons: Seasons

    @cached_property
    @torch.inference_mode(False)  # training may follow
    def signal(self) -> Signal:
        """A gap takes the node's last reading or, before its first, the training mean."""
        readings = self.units.scaled(_filled(self.readings.values)).nan_to_num_(0.0).contiguous()
        calendar = self.seasons.calendar(self.readings, self.scaled_target, self.ahead)
        graph = self.graph
        src, dst, weight = map(torch.tensor, (graph.src, graph.dst, graph.weight))
        starts, snapshot = None, torch.zeros_like(src)
        if graph.starts is not None:
            starts = torch.tensor(graph.starts)
            snapshot = torch.bucketize(torch.tensor(graph.step), starts, right=True)
        count = 1 if starts is None else len(starts) + 1
        if not graph.directed:  # each edge is listed once, and a link without its reverse is halved
            weight = 2 * weight
        adjacency = Adjacency.of(src, dst, snapshot, weight, count, graph.directed)
        return Signal(adjacency, readings, starts, calendar)

    @property
    def target(self) -> np.ndarray:
        """[T, V] in the data's units, NaN where missing."""
        return self.readings.values[:, :, self.units.target]

    @property
    def scaled_target(self) -> Tensor:
        return self.units.scaled_target(torch.tensor(self.target))

    @cached_property
    def latest(self) -> np.ndarray:
        """[T, V] each node's latest reading at each step; before its first, the training mean."""
        return np.nan_to_num(_filled(self.target), nan=self.units.mean[self.units.target])

    def frame(
        self,
        last: np.ndarray,
        node: np.ndarray,
        ahead: np.ndarray,
        window: int | None,
        **values: np.ndarray,
    ) -> pd.DataFrame:
        """Forecasts in the user's names, each with the readings that it was made from."""
        labels = self.readings.step_labels
        names = {"node": _named(node, self.readings.node_ids), "step": _named(last + ahead, labels)}
        source = {"ahead": ahead}
        if window is not None:
            source["first_reading"] = _named((last + 1 - window).clip(min=0), labels)
        return pd.DataFrame(names | values | source | {"last_reading": _named(last, labels)})


def _filled(values: np.ndarray) -> np.ndarray:
    if not np.isnan(values).any():
        return values
    filled = pd.DataFrame(values.reshape(len(values), -1)).ffill()
    return filled.to_numpy(copy=True).reshape(values.shape)


def _named(numbers: np.ndarray, names_of: Any) -> Any:
    """Each distinct number is named once: there are millions of forecasts, and few names."""
    place, distinct = pd.factorize(numbers)
    return pd.Series(names_of(distinct)).array.take(place) if len(numbers) else numbers
