"""Checkpoints that survive a kill, and stopping on Ctrl-C or SIGTERM."""

import math
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.utilities import rank_zero_warn

from chronolens.errors import ConfigError, Interrupted


class Checkpoints(Checkpoint):
    """Writes `best` when the task's validation figure improves, and `last` after every epoch. On
    a signal it ends the step, writes `last` and raises `Interrupted`.

    Lightning's ModelCheckpoint forgets the best figure when the folder has moved, and trains on
    after resuming a run that had stopped early.
    """

    def __init__(self, best: Path, last: Path) -> None:
        self.best, self.last = best, last
        self.score: float | None = None  # of `best`, with the sign that makes higher better
        self.batches_done = 0  # of an epoch that was interrupted
        self._stopped_early = False
        self._signal = 0

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        trainer.should_stop = self._stopped_early

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.strategy.broadcast(trainer.global_step) != trainer.global_step:
            raise ConfigError(f"Every machine must see the same {self.last} to resume from it")
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):  # Lightning puts the old ones back
                signal.signal(number, self._note)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        stepped = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        if stepped and not trainer.is_last_batch and self._must_stop(trainer):
            self.batches_done = batch_idx + 1
            trainer.save_checkpoint(self.last, weights_only=False)
            raise Interrupted(self._signal or signal.SIGTERM)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        figure = trainer.callback_metrics.get(pl_module.monitor)
        score = None if figure is None else float(figure) * (1 if pl_module.mode == "max" else -1)
        # The AP of logits that are all NaN is a number, so the weights are checked as well.
        weights_hold = all(weight.isfinite().all() for weight in pl_module.parameters())
        if not (weights_hold and math.isfinite(score or 0)):
            if self.score is None:
                raise ConfigError("Training diverged: try a lower optimizer.lr")
            rank_zero_warn("Training diverged, so it stops here and the best epoch is tested")
            trainer.should_stop = True
        elif score is not None and (self.score is None or score > self.score):
            self.score = score
            trainer.save_checkpoint(self.best, weights_only=True)
        self._stopped_early = trainer.should_stop
        trainer.save_checkpoint(self.last, weights_only=False)
        if self._must_stop(trainer):
            raise Interrupted(self._signal or signal.SIGTERM)

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "done": self.batches_done, "stopped": self._stopped_early}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.score, self.batches_done = state_dict["score"], state_dict["done"]
        self._stopped_early = state_dict["stopped"]

    def _note(self, number: int, frame: object) -> None:
        if number == self._signal == signal.SIGINT:  # a second Ctrl-C does not wait
            raise Interrupted(number)
        self._signal = number

    def _must_stop(self, trainer: Trainer) -> bool:
        if trainer.world_size == 1:
            return bool(self._signal)
        return trainer.strategy.reduce_boolean_decision(bool(self._signal), all=False)


@dataclass
class RemainingBatches:
    """Training batches, less those that an interrupted epoch had already learned from."""

    batches: Any
    checkpoints: Checkpoints

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        done, self.checkpoints.batches_done = self.checkpoints.batches_done, 0
        yield from islice(self.batches, done, None)
