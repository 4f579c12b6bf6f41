"""The end of a run: the report, metrics.json, the loggers' media and the terminal's summary."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from lightning.pytorch.loggers import Logger

from chronolens.explain.explanation import Findings
from chronolens.inference.load import own_run
from chronolens.inference.run import Run
from chronolens.io.terminal import say
from chronolens.report.html import write_report
from chronolens.report.summary import show_results
from chronolens.store.folder import RunFolder, replacing
from chronolens.store.plan import Plan
from chronolens.tasks.base import Task
from chronolens.training.tracking import log_media, log_results


@dataclass(frozen=True, eq=False)
class Outcome:
    """A tested run. Its folder lacks only the report and metrics.json."""

    plan: Plan
    task: Task
    folder: RunFolder
    findings: Findings
    curves: pd.DataFrame | None
    #: The figures of training, such as its speed.
    trained: dict[str, float]
    #: How long the run has taken so far.
    seconds: float
    in_sweep: bool = False

    @property
    def metrics(self) -> dict[str, float]:
        return self.task.results | self.findings.metrics | self.trained

    @property
    def budget_seconds(self) -> float:
        """What the report may spend on questions to the run."""
        return self.seconds / 5

    def open(self) -> Run:
        """As `chronolens.load` will open it."""
        return own_run(_Finishing(self.folder.path, self.metrics), str(self.task.device))


@dataclass(frozen=True)
class _Finishing(RunFolder):
    figures: dict[str, float]

    def metrics(self) -> dict[str, float]:
        return self.figures


def publish(outcome: Outcome, loggers: Sequence[Logger]) -> None:
    """metrics.json marks the run as finished, so whatever fails before it can be resumed."""
    plan, folder, findings = outcome.plan, outcome.folder, outcome.findings
    metrics, control = outcome.metrics, outcome.task.control
    with replacing(folder.report) as page:
        write_report(
            page,
            config=plan.config,
            metrics=metrics,
            findings=findings,
            curves=outcome.curves,
            description=plan.data.describe(),
            control=control,
        )
    for logger in loggers:
        log_results(logger, metrics, outcome.task.rule_names)
    folder.finish(metrics)

    show_results(metrics, plan.config["model"].get("name", "model"), control)
    if findings.caveat:
        say(findings.caveat)
    say(f"Saved in {folder.path}: open {folder.report.name}")
    for logger in loggers:
        log_media(logger, findings, folder)
