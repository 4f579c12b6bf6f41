"""Explains predictions, and scores the explanations, as part of a run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from lightning import Callback, Trainer

from chronolens.explain.base import Explainer
from chronolens.explain.explanation import Findings
from chronolens.explain.settings import StudySettings
from chronolens.explain.studies import study


class Explain(Callback):
    """Studies the explainers after testing and, on request, on validation every few epochs.

    Those that use gradients need `Trainer(inference_mode=False)`.
    """

    def __init__(self, explainers: Mapping[str, Explainer], settings: StudySettings) -> None:
        self.explainers, self.settings = explainers, settings
        self.findings = Findings()

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.explainers:
            self.findings = self._study(trainer, pl_module, self.settings)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        every = self.settings.every_n_epochs
        due = every and (trainer.current_epoch + 1) % every == 0 and not trainer.sanity_checking
        if due and self.explainers and trainer.is_global_zero:
            found = self._study(trainer, pl_module, replace(self.settings, split="val"))
            metrics = {f"val/{name}": value for name, value in found.metrics.items()}
            for logger in trainer.loggers:
                logger.log_metrics(metrics, step=trainer.global_step - 1)

    def _study(self, trainer: Any, task: Any, settings: StudySettings) -> Findings:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(task.seed)
            return study(task.model, trainer.datamodule, self.explainers, settings, task.device)
