"""Training speed."""

from time import perf_counter
from typing import Any

import torch
from lightning import Callback, Trainer


class Throughput(Callback):
    """Logs `speed/train_events_per_s`: the first axis of `batch.item` over the time of the steps,
    batching included and validation left out."""

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._events, self._start = 0, perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._events += len(batch.item) * trainer.world_size
        if trainer.is_last_batch:
            if pl_module.device.type == "cuda":
                torch.cuda.synchronize(pl_module.device)
            rate = self._events / (perf_counter() - self._start)
            pl_module.log(
                "speed/train_events_per_s", rate, on_step=False, on_epoch=True, batch_size=1
            )
