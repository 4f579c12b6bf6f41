"""Sorts a run's flat metrics into the report's tables and charts."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from chronolens.explain.events.controls import CONTROLS
from chronolens.report.charts import Chart

Metrics = Mapping[str, float]

#: Words for the parts of a metric's key. A part that is not listed stands as it is.
WORDS = {
    "ap": "Average precision",
    "auc": "ROC AUC",
    "mrr": "Mean reciprocal rank",
    "mae": "Mean absolute error",
    "rmse": "Root mean squared error",
    "historical": "against pairs that linked earlier",
    "inductive": "against pairs first seen in the same split",
    "new_node": "on events with a node unseen in training",
    "new_link": "on pairs that link for the first time",
    "absorbed": "Share that reached no input",
    "aufsc": "Area under fidelity",
    "best_fidelity": "Best fidelity",
    "best_sparsity": "at sparsity",
    "precision": "True causes found",
    "stability": "Stability (lower is better)",
    "seconds_per_query": "Seconds per query",
}
_NOTES = {
    "fidelity": "The accuracy lost when the explanation is removed. Higher is better.",
    "agreement": "The share of decisions that hold on the explanation alone. Higher is better.",
    "change": "How far the output moves when the explanation is removed. Higher is better.",
    "sparsity": "The share of inputs whose scaled importance lies below a threshold.",
}


@dataclass(frozen=True)
class Score:
    key: str  # without its split
    test: float
    control: float | None
    validation: float | None

    @property
    def of_head(self) -> bool:
        return self.key.startswith("head/")

    @property
    def words(self) -> list[str]:
        """The measure, then what it is measured on."""
        *subset, measure = self.key.split("/")
        if self.of_head:
            subset = [f"of the {subset[1]} head"]
        return [WORDS.get(part, part) for part in (measure, *subset)]


@dataclass(frozen=True)
class Margin:
    explainer: str
    control: str
    measure: str
    value: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        return "higher" if self.low > 0 else "lower" if self.high < 0 else "no clear difference"


def scores(metrics: Metrics) -> list[Score]:
    keys = [key.removeprefix("test/") for key in metrics if key.startswith("test/")]
    return [
        Score(key, metrics[f"test/{key}"], metrics.get(f"control/{key}"), metrics.get(f"val/{key}"))
        for key in sorted(keys, key=lambda key: "/" in key)
    ]


def training_charts(curves: pd.DataFrame | None) -> list[Chart]:
    if curves is None or curves.empty:
        return []
    epochs, charts = [int(epoch) + 1 for epoch in curves["epoch"]], []
    for prefix, title, note in (
        ("train/loss", "Training loss", "The mean of each epoch, and of each of its terms."),
        ("val/", "Validation", "The best epoch's weights are the ones that are tested."),
    ):
        series = {
            name.partition("/")[2]: list(zip(epochs, curves[name].tolist(), strict=True))
            for name in curves.columns
            if name.startswith(prefix)
        }
        if series:
            charts.append(Chart.of(title, note, "epoch", series))
    return charts


def faithfulness_charts(metrics: Metrics) -> list[Chart]:
    """One for each measure that has keys such as explain/self/fidelity@0.2."""
    curves: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for key, value in metrics.items():
        if match := re.fullmatch(r"explain/([^/]+)/(\w+)@([\d.]+)", key):
            curves[match[2]][match[1]].append((float(match[3]), value))
    charts = []
    for measure, series in curves.items():
        x_name = "threshold" if measure == "sparsity" else "sparsity: the share that is chosen"
        note = _NOTES.get(measure, "")
        charts.append(Chart.of(measure.capitalize(), note, x_name, series, CONTROLS))
    return charts


def faithfulness_table(metrics: Metrics) -> dict[str, dict[str, float]]:
    """By explainer, the measures that are one number."""
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for key, value in metrics.items():
        if match := re.fullmatch(r"explain/([^/]+)/(\w+)", key):
            table[match[1]][match[2]] = value
    return dict(table)


def margins(metrics: Metrics) -> list[Margin]:
    found = []
    for key, value in metrics.items():
        match = re.fullmatch(r"explain/([^/]+)/over_([^/]+)/([^/]+)", key)
        if match and f"{key}/low" in metrics:
            interval = metrics[f"{key}/low"], metrics[f"{key}/high"]
            found.append(Margin(match[1], match[2], match[3], value, *interval))
    return found
