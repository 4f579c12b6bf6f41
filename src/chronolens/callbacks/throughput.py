"""Training speed."""

from time import perf_counter
from typing import Any

import torch
from lightning import Callback, Trainer


class Throughput(Callback):
    """Logs `speed/train_events_per_s`: the first axis of `batch.item` over the time of the steps,
    batching included. Validation is left out, and so is the first step, which warms up."""

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._is_warm = False
        self.on_train_epoch_start(trainer, pl_module)  # an epoch that is resumed midway has none

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._events, self._start = 0, _now(pl_module.device)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._events += len(batch.item) * trainer.world_size
        if not self._is_warm and batch_idx + 1 < trainer.num_training_batches:
            self.on_train_epoch_start(trainer, pl_module)
        self._is_warm = True

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._paused = _now(pl_module.device)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        rate = self._events / (_now(pl_module.device) - self._start)
        pl_module.log("speed/train_events_per_s", rate, sync_dist=True)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._start += perf_counter() - self._paused


def _now(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return perf_counter()
