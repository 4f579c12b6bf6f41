"""A model's forecasts and intervals, in the data's units."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from chronolens.data.forecasting import Units
from chronolens.graph.snapshots import Signal
from chronolens.models.forecast_head import Forecast, ForecastHead

LEVEL = 0.9  # of the intervals that are tested and saved


class Band(NamedTuple):
    """[..., S]. A model without intervals has only the prediction."""

    prediction: Tensor
    low: Tensor | None = None
    high: Tensor | None = None

    @classmethod
    def cat(cls, bands: list["Band"]) -> "Band":
        columns = zip(*bands, strict=True)
        return cls(*(torch.cat(parts) for parts in columns if parts[0] is not None))

    def cpu(self) -> "Band":
        return Band(*(part.cpu() for part in self if part is not None))


def head_of(model: Any) -> ForecastHead | None:
    head = getattr(model, "head", None)
    return head if isinstance(head, ForecastHead) else None


def forecast(model: Any, last: Tensor, signal: Signal) -> Tensor | Forecast:
    """[B, V, S] in scaled units. A model of one step may leave the last axis out."""
    found = model.forecast(last, signal)
    return found if isinstance(found, Forecast) else torch.atleast_3d(found)


def medians(found: Tensor | Forecast) -> Tensor:
    return found.value if isinstance(found, Forecast) else found


def band(model: Any, found: Tensor | Forecast, units: Units, level: float = LEVEL) -> Band:
    prediction, head = units.restored(medians(found)), head_of(model)
    if head is None or not isinstance(found, Forecast):
        return Band(prediction)
    factor = head.calibration.at(level) * units.deviation[units.target]
    low, high = prediction - factor * found.below, prediction + factor * found.above
    return Band(prediction, units.low_end(low, prediction), high)
