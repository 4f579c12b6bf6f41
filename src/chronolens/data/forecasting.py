"""Turning readings into a model's inputs, and its outputs back, as fitted on the training split."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.readings import Readings, SensorGraph
from chronolens.errors import DataError
from chronolens.graph.adjacency import Adjacency
from chronolens.graph.snapshots import Signal


@dataclass(frozen=True)
class Units:
    """Each channel's mean and standard deviation. A constant channel has a deviation of 0."""

    mean: list[float]
    deviation: list[float]
    target: int  # the channel that is forecast

    @classmethod
    def fit(cls, readings: Readings, end: int, target: int) -> Self:
        """On the steps before `end`."""
        mean, deviation = [], []
        for channel, name in enumerate(readings.channels):
            values = readings.values[:end, :, channel]
            values = values[~np.isnan(values)]
            if not len(values):
                raise DataError(f"{readings.name}: every training reading of {name!r} is missing")
            mean.append(float(values.mean(dtype=np.float64)))
            deviation.append(float(values.std(dtype=np.float64)) if np.ptp(values) else 0.0)
        return cls(mean, deviation, target)

    def scaled(self, values: np.ndarray) -> Tensor:
        """[..., D]; NaN stays NaN."""
        factor = [1 / deviation if deviation else 0.0 for deviation in self.deviation]
        return (torch.from_numpy(values) - torch.tensor(self.mean)).mul_(torch.tensor(factor))

    def restored(self, output: Tensor) -> Tensor:
        """Scaled forecasts in the data's units."""
        return output.float() * self.deviation[self.target] + self.mean[self.target]


@dataclass(frozen=True, eq=False)
class Series:
    """Readings together with what a model reads of them."""

    readings: Readings
    graph: SensorGraph
    units: Units
    horizon: int  # a forecast of step t sees the steps up to t - horizon

    @cached_property
    def signal(self) -> Signal:
        """A gap takes the node's last reading or, before its first, the training mean."""
        values = self.readings.values
        if np.isnan(values).any():
            filled = pd.DataFrame(values.reshape(len(values), -1)).ffill()
            values = filled.to_numpy(copy=True).reshape(values.shape)
        src, dst, weight = map(torch.tensor, (self.graph.src, self.graph.dst, self.graph.weight))
        # Each edge is listed once, and Adjacency halves a link that has no reverse.
        adjacency = Adjacency.of(src, dst, torch.zeros_like(src), 2 * weight, num_snapshots=1)
        return Signal(adjacency, self.units.scaled(values).nan_to_num_(0.0).contiguous())

    @property
    def target(self) -> np.ndarray:
        """[T, V] in the data's units, NaN where missing."""
        return self.readings.values[:, :, self.units.target]

    def last_value(self, step: np.ndarray, node: np.ndarray) -> np.ndarray:
        """The control: the latest reading that a forecast of each step may see."""
        latest = pd.DataFrame(self.target).ffill().fillna(self.units.mean[self.units.target])
        return latest.to_numpy(np.float32)[step - self.horizon, node]

    def frame(self, step: np.ndarray, node: np.ndarray) -> pd.DataFrame:
        names = {"node": self.readings.node_ids(node), "step": self.readings.step_labels(step)}
        return pd.DataFrame(names)
