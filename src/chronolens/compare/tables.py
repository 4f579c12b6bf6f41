"""The tables of a comparison."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from chronolens.compare.differences import differences
from chronolens.compare.options import Labels
from chronolens.compare.result import RunResult
from chronolens.compare.settings import SeedMean, Setting, Trial
from chronolens.compare.table import ResultTable
from chronolens.explain.events.controls import SEARCH

SPEED, _PREDICTION = "speed/train_events_per_s", "speed/predict_seconds_per_query"
_SPREAD = "The mean, and over several seeds ± the standard deviation."
_ALSO_SHOWN = (
    *("test/rank/mrr", "rule/rank/mrr", "test/ap", "test/auc", "test/historical/ap"),
    *("test/mae", "test/rmse"),
)
_LEADS = ("rank/mrr", "rank/first_time/hits@10", "ap")
_MEASURES = (
    *("fall@5", "flipped@5", "first_time/fall@5", "beside_search/fall@5"),
    *("fidelity@0.2", "best_fidelity", "best_sparsity", "aufsc"),
    *("agreement@0.2", "change@0.1", "precision", "stability"),
)
_BASELINES = {"rule": {"model": "(best rule)"}, "control": {"model": "(control)"}}


def tables_of(trials: list[Trial]) -> list[ResultTable]:
    """Those that have something to show. The first holds the main result."""
    tables = [make(trials) for make in (_accuracy, _leads, _differences, _explainers, _speed)]
    return [table for table in tables + _side_by_side(trials) if table.figures]


def every_run(results: Sequence[RunResult], trials: list[Trial]) -> ResultTable:
    keys = [*trials[0].labels, *trials[0].settings[0].labels]
    own = [key for key in keys if any(key in result.config for result in results)]
    named = [f"{group}.name" for group in ("data", "protocol", "model")]
    rows = []
    for run in results:
        labels = {key: run.config.get(key) for key in (*named, *own, "seed")}
        rows.append(({"run": run.name} | labels, run.metrics))
    return ResultTable("runs", "Every run", "", rows)


def _accuracy(trials: list[Trial]) -> ResultTable:
    rows, is_mixed = [], len({trial.metric for trial in trials}) > 1
    for trial in trials:
        best = trial.best
        main = [f"{part}/{trial.metric}" for part in ("val", "test", "rule", "control")]
        columns = {key.partition("/")[0] if is_mixed else key: key for key in main}
        columns |= {key: key for key in _ALSO_SHOWN if key not in main}
        metric = {"metric": trial.metric} if is_mixed else {}
        for setting in trial.settings:
            mark = "*" if setting is best and len(trial.settings) > 1 else None
            found = {column: setting.mean_of(key) for column, key in columns.items()}
            figures = {"best": mark, **found, "seeds": len(setting.runs)}
            rows.append((trial.labels | setting.labels | metric, figures))
    return ResultTable("accuracy", "Accuracy", f"{_SPREAD} * marks the best on validation.", rows)


def _leads(trials: list[Trial]) -> ResultTable:
    rows = []
    for trial in trials:
        for name in dict.fromkeys([trial.metric, *_LEADS]):
            for setting in trial.settings:
                runs = [run for run in setting.runs if f"lead/{name}/low" in run.metrics]
                if runs:  # a folder of format 1 has no rule
                    labels = trial.labels | {"figure": name} | setting.named
                    rows.append((labels, _lead(replace(setting, runs=runs), name)))
    note = (
        "Each model less the best simple rule, on the same events, with a paired 95% interval. "
        "Its ends are means over the seeds."
    )
    return ResultTable("leads", "Lead over the rule", note, rows)


def _lead(setting: Setting, name: str) -> dict[str, Any]:
    figures = {part: setting.mean_of(f"{part}/{name}") for part in ("test", "rule", "lead")}
    low = fmean(run.metrics[f"lead/{name}/low"] for run in setting.runs)
    high = fmean(run.metrics[f"lead/{name}/high"] for run in setting.runs)
    row = figures | _interval(low, high)
    counted = "ranked/first_time_events" if "first_time" in name else "ranked/events"
    if name.startswith("rank/") and (ranked := setting.mean_of(counted)):
        row["ranked"] = round(ranked.mean)
    return row


def _interval(low: float, high: float) -> dict[str, Any]:
    if low > 0:
        verdict = "higher"
    elif high < 0:
        verdict = "lower"
    else:
        verdict = "same" if low == high else "unclear"
    return {"low": SeedMean(low), "high": SeedMean(high), "is": verdict}


def _differences(trials: list[Trial]) -> ResultTable:
    rows: list[tuple[Labels, dict[str, Any]]] = []
    for trial in trials:
        found, column = differences(trial), f"test/{trial.metric}"
        if found:
            blank = {column: None, "low": None, "high": None, "is": "the best"}
            rows.append((trial.labels | trial.best.labels, blank))
        for setting, (value, low, high) in found.items():
            figures = {column: SeedMean(value)} | _interval(low, high)
            rows.append((trial.labels | setting.labels, figures))
    note = "Paired 95% intervals. They cover the sampling of the test set, and not that of seeds."
    return ResultTable("differences", "Differences from the best on validation", note, rows)


def _explainers(trials: list[Trial]) -> ResultTable:
    rows = []
    for trial in trials:
        for setting in trial.settings:
            for one in setting.explainers:
                figures = {measure: _measured(one, measure) for measure in _MEASURES}
                figures["ms per query"] = one.mean_of("seconds_per_query", 1e3)
                rows.append((trial.labels | setting.labels | one.labels, figures))
    note = f"{_SPREAD} Compare explainers on one model, beside the controls."
    if any(labels["explainer"] == SEARCH for labels, _ in rows):
        note += " search is the ceiling, on the few links of the column beside_search."
    return ResultTable("explainers", "Explainers", note + _caveats(trials), rows)


def _caveats(trials: list[Trial]) -> str:
    """They stand in each table of explainers, which may be copied without the rest."""
    runs = [run for trial in trials for run in trial.runs if run.caveat]
    return "".join(dict.fromkeys(f" {run.config.get('model.name')}: {run.caveat}" for run in runs))


def _measured(one: Setting, measure: str) -> SeedMean | None:
    """The search has a small sample of its own, so it stands only beside figures on that one."""
    if one.labels["explainer"] != SEARCH:
        return one.mean_of(measure)
    prefix, _, name = measure.partition("/")
    return one.mean_of(name) if prefix == "beside_search" else None


def _speed(trials: list[Trial]) -> ResultTable:
    rows = []
    for trial in trials:
        for setting in trial.settings:
            figures = {
                "training events per s": setting.mean_of(SPEED),
                "µs per prediction": setting.mean_of(_PREDICTION, 1e6),
            }
            rows.append((trial.labels | setting.labels, figures))
    note = f"{_SPREAD} Jobs that share a machine slow each other."
    return ResultTable("speed", "Speed", note, rows)


def _side_by_side(trials: list[Trial]) -> list[ResultTable]:
    """As papers print them: a column for each data set, protocol or shift."""

    def of_settings(name: str, title: str, key: str, factor: float = 1) -> ResultTable:
        cells = [
            (setting.named, trial, setting.mean_of(key, factor))
            for trial in trials
            for setting in trial.settings
        ]
        if key.startswith("test/"):
            for who, labels in _BASELINES.items():
                baseline = who + key.removeprefix("test")
                cells += [(labels, trial, trial.baseline(baseline)) for trial in trials]
        return _pivoted(name, title, cells)

    def of_explainers(name: str, title: str, measure: str, factor: float = 1) -> ResultTable:
        cells = [
            (setting.labels | one.labels, trial, one.mean_of(measure, factor))
            for trial in trials
            for setting in trial.settings
            for one in setting.explainers
            if one.labels["explainer"] != SEARCH
        ]
        return replace(_pivoted(name, title, cells), note=_SPREAD + _caveats(trials))

    metrics = dict.fromkeys([*(trial.metric for trial in trials), "rank/mrr", "auc"])
    measures = ("fall@5", "best_fidelity", "best_sparsity", "aufsc", "stability")
    return [
        *(of_settings(metric, f"test/{metric}", f"test/{metric}") for metric in metrics),
        *(of_explainers(measure, f"Explainers' {measure}", measure) for measure in measures),
        of_explainers("explaining_ms", "Milliseconds per explanation", "seconds_per_query", 1e3),
        of_settings("prediction_ms", "Milliseconds per prediction", _PREDICTION, 1e3),
        of_settings("training_speed", "Training events per second", SPEED),
    ]


def _pivoted(
    name: str, title: str, cells: list[tuple[Labels, Trial, SeedMean | None]]
) -> ResultTable:
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for labels, trial, cell in cells:
        if cell is not None:
            column = trial.title or str(trial.runs[0].config.get("data.name"))
            rows.setdefault(tuple(labels.items()), {})[column] = cell
    stem = name.replace("/", "_").replace("@", "_")
    labelled = [(dict(labels), figures) for labels, figures in rows.items()]
    return ResultTable(f"{stem}_by_data", title, _SPREAD, labelled)
