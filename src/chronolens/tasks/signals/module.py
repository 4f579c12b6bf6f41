"""Forecasting each node's next reading."""

from typing import Any, cast

import torch
from torch import Tensor
from torchmetrics import MeanAbsoluteError
from torchmetrics.functional import mean_absolute_error, mean_squared_error

from chronolens.data.signals import SignalData, WindowBatch
from chronolens.tasks.base import Task


class NodeRegression(Task):
    """The model's `forecast(last, signal)` gives [B, V] in scaled units. Errors are reported in
    the data's units, and missing readings count nowhere."""

    monitor, mode, control = "val/mae", "min", "last value"
    calls = "forecast"

    def __init__(self, model: Any, **settings: Any) -> None:
        super().__init__(model, **settings)
        self.val_mae = MeanAbsoluteError()
        self._tested: tuple[list[Tensor], list[Tensor]] = ([], [])

    @property
    def data(self) -> SignalData:
        return cast(SignalData, self.trainer.datamodule)  # type: ignore[attr-defined]

    def forecast(self, batch: WindowBatch) -> Tensor:
        scaled = self.model.forecast(batch.last, self.data.signal_on(self.device))
        return self.data.series.units.restored(scaled.flatten().index_select(0, batch.item))

    def training_step(self, batch: WindowBatch, batch_idx: int) -> Tensor:
        units = self.data.series.units
        error = (self.forecast(batch) - batch.target).abs().mean()
        return self.total_loss({"mae": error / (units.deviation[units.target] or 1.0)}, {})

    def validation_step(self, batch: WindowBatch, batch_idx: int) -> None:
        self.val_mae.update(self.forecast(batch), batch.target)

    def on_validation_epoch_end(self) -> None:
        self.log("val/mae", self.val_mae.compute(), prog_bar=True, sync_dist=True)
        self.val_mae.reset()

    def on_test_start(self) -> None:
        self._tested = ([], [])

    def test_step(self, batch: WindowBatch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._tested[dataloader_idx].append(self.forecast(batch).cpu())

    def on_test_epoch_end(self) -> None:
        self.results, series = {}, self.data.series
        val, test = map(torch.cat, self._tested)
        step, node = self.data.examples("test")
        control = torch.from_numpy(series.last_value(step, node))
        self._score("val", val, series.target[self.data.examples("val")])
        self._score("test", test, series.target[step, node])
        self._score("control", control, series.target[step, node])
        frame = self.data.frame(step, node).rename_axis("query").reset_index()
        self.predictions = frame.assign(prediction=test.numpy(), control=control.numpy())

    def _score(self, prefix: str, forecast: Tensor, target: Any) -> None:
        pair = forecast.double(), torch.from_numpy(target).double()
        self.results[f"{prefix}/mae"] = float(mean_absolute_error(*pair))
        self.results[f"{prefix}/rmse"] = float(mean_squared_error(*pair, squared=False))
