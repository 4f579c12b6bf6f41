"""The end of a run: test, explain, and write the results."""

import pandas as pd
from lightning.pytorch.loggers import Logger

from chronolens.callbacks.explain import Explain
from chronolens.explain.explanation import Findings, no_rows
from chronolens.io.terminal import say
from chronolens.io.write import write_table
from chronolens.report.html import write_report
from chronolens.report.summary import show_results
from chronolens.store.folder import RunFolder, replacing
from chronolens.store.plan import Plan
from chronolens.tasks.base import Task
from chronolens.training.tracking import log_media, log_results
from chronolens.training.trainers import build_trainer


def assess(
    plan: Plan, task: Task, folder: RunFolder, logger: Logger, trained: dict[str, float]
) -> dict[str, float]:
    """Works in one process at full precision, however the task was trained, so that the scores
    are those that `load` gives."""
    explain, options = Explain(plan.explainers, plan.study), plan.config["trainer"]
    devices = options["devices"]
    tester = build_trainer(
        {name: options[name] for name in ("accelerator", "enable_progress_bar")},
        devices=devices[:1] if isinstance(devices, list) else 1,
        callbacks=[explain],
    )
    say(f"Testing on {tester.strategy.root_device}")
    tester.test(task, plan.data, verbose=False)
    for checkpoint in (folder.best, folder.last):
        if not checkpoint.exists():  # a model with nothing to learn
            tester.save_checkpoint(checkpoint, weights_only=True)

    findings = explain.findings
    metrics = task.results | findings.metrics | trained
    write_table(task.predictions, folder.path / "predictions.parquet")
    write_explanations(findings, folder)
    with replacing(folder.report) as page:
        write_report(
            page,
            config=plan.config,
            metrics=metrics,
            findings=findings,
            curves=pd.read_csv(folder.curves) if folder.curves.exists() else None,
            description=plan.data.describe(),
            control=task.control,
        )
    log_results(logger, metrics)
    folder.finish(metrics)

    show_results(metrics, plan.config["model"].get("name", "model"), task.control)
    if findings.caveat:
        say(findings.caveat)
    say(f"Saved in {folder.path}: open {folder.report.name}")
    log_media(logger, findings, folder)
    return metrics


def write_explanations(findings: Findings, folder: RunFolder) -> None:
    """explanations.parquet holds the scored events, or the scored inputs where those are what was
    explained; node_explanations.parquet holds the nodes that go with events."""
    tables = {}
    for kind in ("events", "nodes"):
        frames = [
            why.to_frame(kind).assign(explainer=name) for name, why in findings.explanations.items()
        ]
        if frames := [frame for frame in frames if len(frame)]:
            tables[kind] = pd.concat(frames, ignore_index=True)
    found = list(tables.values()) or [no_rows("events").assign(explainer="")]
    for name, table in zip(("explanations", "node_explanations"), found, strict=False):
        write_table(table, folder.path / f"{name}.parquet")
