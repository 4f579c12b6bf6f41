"""What the tasks share: the optimiser, seeding and the logging of losses."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from lightning import LightningModule
from torch import Tensor

from chronolens.errors import require


class Task(LightningModule):
    """A model and the way it is trained and scored. Testing runs in one process."""

    #: The validation figure that chooses the checkpoint, and whether "max" or "min" is better.
    monitor: ClassVar[str]
    mode: ClassVar[str]
    #: What the figures under `control/` belong to.
    control: ClassVar[str]
    #: The method of the model that it trains.
    calls: ClassVar[str] = "forward"
    #: Set by testing: the flat figures of metrics.json, and the rows of predictions.parquet.
    results: dict[str, float]
    predictions: pd.DataFrame

    def __init__(
        self,
        model: Any,
        seed: int = 0,
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        lr_decay: float = 1.0,
    ) -> None:
        super().__init__()
        require(lr > 0, "optimizer.lr must be positive")
        require(weight_decay >= 0, "optimizer.weight_decay must not be negative")
        require(0 < lr_decay <= 1, "optimizer.lr_decay must be above 0 and at most 1")
        self.model = model
        self.seed, self.lr, self.weight_decay, self.lr_decay = seed, lr, weight_decay, lr_decay
        self._losses: list[Tensor] = []
        self._loss_names: list[str] = []

    def configure_optimizers(self) -> Any:
        # In mixed precision, Lightning refuses to clip the gradients of a fused optimiser.
        fused = not (self.trainer.gradient_clip_val and "mixed" in self.trainer.precision)
        optimizer = torch.optim.Adam(
            self.parameters(), lr=self.lr, weight_decay=self.weight_decay, fused=fused
        )
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, self.lr_decay)]

    def on_train_epoch_start(self) -> None:
        self._reseed(step=0)
        self._losses.clear()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        self._reseed(step=batch_idx + 1)

    def _reseed(self, step: int) -> None:
        """Checkpoints hold no random state, so a run resumed at any step derives the same one."""
        entropy = np.random.SeedSequence([self.seed, self.current_epoch, self.global_rank, step])
        seed = int(entropy.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)  # torch.manual_seed takes a millisecond
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def total_loss(self, terms: dict[str, Tensor], weights: dict[str, float]) -> Tensor:
        """The weighted sum. Logs it and each term, as means since they were last logged."""
        loss = torch.stack([weights.get(name, 1.0) * term for name, term in terms.items()]).sum()
        self._loss_names = ["train/loss", *(f"train/loss_{name}" for name in terms)]
        self._losses.append(torch.stack([loss, *terms.values()]).detach())
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if (self.global_step + 1) % every == 0:
            self.log_dict(self._mean_losses(every), on_step=True, on_epoch=False, batch_size=1)
        return loss

    def epoch_losses(self) -> dict[str, float]:
        """The means over this epoch's steps so far."""
        if not self._losses:
            return {}
        return {name: float(mean) for name, mean in self._mean_losses(len(self._losses)).items()}

    def on_train_epoch_end(self) -> None:
        for logger in self.loggers:  # an epoch may be shorter than the logging interval
            logger.log_metrics(self.epoch_losses(), step=self.global_step - 1)

    def _mean_losses(self, steps: int) -> dict[str, Tensor]:
        return dict(zip(self._loss_names, torch.stack(self._losses[-steps:]).mean(0), strict=True))
