"""The end of a run: testing and explaining, and the tables, report and summary of both."""

from collections.abc import Sequence

import pandas as pd
from lightning import Trainer
from lightning.pytorch.loggers import Logger

from chronolens.answers.links import LinkRun
from chronolens.answers.load import own_run
from chronolens.answers.signals import SignalRun
from chronolens.callbacks.explain import Explain
from chronolens.data.links import LinkData
from chronolens.explain.explanation import Findings, no_rows
from chronolens.explain.inputs.relevance import Relevance
from chronolens.io.terminal import say
from chronolens.io.write import write_table
from chronolens.report.answers import gather
from chronolens.report.forecasts import forecast_section
from chronolens.report.html import model_name, write_report
from chronolens.report.selection import showcase
from chronolens.report.summary import show_example, show_results
from chronolens.store.files import replacing
from chronolens.store.folder import RunFolder
from chronolens.tasks.base import Task
from chronolens.tasks.signals.module import NodeRegression
from chronolens.training.plan import Plan
from chronolens.training.tracking import WandbRun, log_results
from chronolens.wording import joined


def assess(plan: Plan, task: Task, tester: Trainer, folder: RunFolder) -> Findings:
    """Tests and explains, and saves the tables. The test figures are then in `task.results`."""
    explain = Explain(plan.explainers, plan.study)
    tester.callbacks.append(explain)  # type: ignore[attr-defined]
    task.sends_results = False
    say(f"Testing on {tester.strategy.root_device}")
    tester.test(task, plan.data, verbose=False)
    for key, value in tester.callback_metrics.items():  # with those of the user's callbacks
        task.results.setdefault(key, float(value))
    for checkpoint in (folder.best, folder.last):
        if not checkpoint.exists():  # a model with nothing to learn
            tester.save_checkpoint(checkpoint, weights_only=True)
    tables = {"predictions": task.predictions, **task.tables, **_explanations(explain.findings)}
    for name, table in tables.items():
        write_table(table, folder.path / f"{name}.parquet")
    return explain.findings.worded(plan.report.wording)


def publish(
    plan: Plan,
    task: Task,
    findings: Findings,
    folder: RunFolder,
    loggers: Sequence[Logger],
    in_sweep: bool = False,
) -> dict[str, float]:
    """Returns the metrics. Writing them marks the run as finished, so whatever fails before that
    can be resumed."""
    metrics, answers, forecasts = task.results | findings.metrics, None, None
    if isinstance(task, NodeRegression):
        run = own_run(folder, str(task.device), metrics=metrics, data=plan.data)
        if isinstance(run, SignalRun):
            forecasts = forecast_section(run, task.forecasts, explains=bool(plan.explainers))
    if plan.report.has_answers(in_sweep) and isinstance(plan.data, LinkData):
        run = own_run(folder, str(task.device), metrics=metrics, data=plan.data)
        if isinstance(run, LinkRun):
            say("Gathering the report's answers")
            answers = gather(run, plan.report)
            if plan.report.horizon is not None and answers.outlook is None:
                say(f"report.horizon gave no outlook. {answers.gaps['outlook']}", error=True)
    with replacing(folder.report) as page:
        write_report(
            page,
            config=plan.config,
            metrics=metrics,
            findings=findings,
            curves=folder.curves_table(),
            description=plan.data.describe(),
            control=task.control,
            rules=task.rule_names,
            warnings=plan.data.warnings,
            forecasts=forecasts,
            answers=answers,
            settings=plan.report,
        )
    pictures = _draw_example(findings, folder) if plan.study.picture else []
    for logger in loggers:
        log_results(logger, metrics, task.rule_names)
    folder.amend(caveat=findings.caveat)
    folder.finish(metrics)

    rule = task.rule_names.get("overall")
    show_results(metrics, model_name(plan.config), task.control, rule, findings.caveat)
    if not in_sweep:
        show_example(findings)
    say(f"\nSaved in {folder.path}: open {joined([folder.report.name, *pictures])}")
    for logger in loggers:
        if isinstance(logger, WandbRun):
            logger.log_media(findings, folder)
    return metrics


def _explanations(findings: Findings) -> dict[str, pd.DataFrame]:
    """`explanations` has the scored events, or the scored inputs where those are what was
    explained. `node_explanations` has the nodes that go with events."""
    tables = []
    for kind in ("events", "nodes"):
        explained = findings.explanations.items()
        frames = [why.to_frame(kind).assign(explainer=name) for name, why in explained]
        if frames := [frame for frame in frames if len(frame)]:
            tables.append(pd.concat(frames, ignore_index=True))
    tables = tables or [no_rows("events").assign(explainer="")]
    return dict(zip(("explanations", "node_explanations"), tables, strict=False))


def _draw_example(findings: Findings, folder: RunFolder) -> list[str]:
    """The prediction that the terminal tells of. Returns the files' names."""
    why = next(iter(findings.explanations.values()), None)
    if why is None:
        return []
    (query,) = showcase(why, 1)
    if isinstance(why, Relevance):
        figures = {"explanation.png": why.plot(query, graph=True)}
    else:  # the two halves of the SIG paper's figure 5
        figures = {
            "explanation.png": why.plot(query),
            "explanation_wider.png": why.plot(query, 0.6),
        }
    for name, figure in figures.items():
        with replacing(folder.path / name) as file:
            figure.savefig(file, format="png")
    return list(figures)
