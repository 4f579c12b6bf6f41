"""The charts of training, and of a forecast's error by how far ahead it looks."""

from collections.abc import Iterable

import pandas as pd

from chronolens.report.charts import Chart
from chronolens.report.scores import Score


def training_charts(curves: pd.DataFrame | None) -> list[Chart]:
    if curves is None or curves.empty:
        return []
    done = curves["progress"] if "progress" in curves else curves["epoch"] + 1
    epochs, charts = [int(at) if at % 1 == 0 else at for at in done.tolist()], []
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


def step_chart(scores: Iterable[Score], model: str, control: str) -> Chart | None:
    steps = {
        int(score.key.removeprefix("step_").partition("/")[0]): score
        for score in scores
        if score.group == "step" and score.measure == "mae"
    }
    if len(steps) < 2:
        return None
    lines = {model: "test", "the best simple rule": "rule", control: "control"}
    series = {
        name: [(step, value) for step, of in steps.items() if (value := vars(of)[who]) is not None]
        for name, who in lines.items()
    }
    note = "The mean absolute error. Lower is better."
    return Chart.of("Further ahead", note, "steps ahead", series, list(lines)[1:])
