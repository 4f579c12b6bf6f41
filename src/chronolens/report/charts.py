"""The report's line charts, in pixels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Self

import pandas as pd
from matplotlib.ticker import MaxNLocator

from chronolens.report.glossary import part_in_words
from chronolens.report.scores import Score

_COLOURS = ("var(--accent)", "var(--for)", "var(--win)", "var(--caution)", "var(--noticed)")
_CONTROL_COLOURS = ("var(--ink)", "var(--muted)", "var(--faint)")
#: The title and the note of each chart, by the start of its curves' keys.
_OF_TRAINING = {
    "train/loss": ("Training loss", "The mean of each epoch, and of each of its terms."),
    "val/": (
        "Validation",
        "The best epoch is tested, or a later one that is as good within the noise.",
    ),
}
PointsByLine = Mapping[str, Sequence[tuple[float, float]]]


@dataclass(frozen=True)
class ChartAxis:
    """Maps values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    ticks: tuple[float, ...] = ()

    @classmethod
    def over(
        cls, values: Iterable[float], start: float, end: float, bins: int = 5, whole: bool = False
    ) -> Self:
        """With round ticks, which are `whole` numbers on request."""
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        if math.isclose(low, high, abs_tol=1e-12):
            room = 1 if whole else 0.05
            low, high = low - room, high + room
        locator = MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole)
        ticks = tuple(round(float(tick), 14) + 0.0 for tick in locator.tick_values(low, high))
        return cls(ticks[0], ticks[-1], start, end, ticks)

    def cropped(self, low: float, high: float) -> Self:
        ticks = tuple(tick for tick in self.ticks if low <= tick <= high)
        return replace(self, low=low, high=high, ticks=ticks) if len(ticks) > 1 else self

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)


@dataclass(frozen=True)
class ChartLine:
    name: str
    points: list[tuple[float, float]]
    colour: str
    is_control: bool


@dataclass(frozen=True)
class LineChart:
    title: str
    note: str
    x_name: str
    x: ChartAxis
    y: ChartAxis
    lines: list[ChartLine]

    @classmethod
    def of(
        cls, title: str, note: str, x_name: str, series: PointsByLine, controls: Iterable[str] = ()
    ) -> Self:
        colours, control_colours = cycle(_COLOURS), cycle(_CONTROL_COLOURS)
        lines = []
        for name, points in series.items():
            finite = sorted(point for point in points if math.isfinite(point[1]))
            is_control = name in controls
            colour = next(control_colours if is_control else colours)
            lines.append(ChartLine(name, finite, colour, is_control))
        xs = [x for line in lines for x, _ in line.points]
        ys = [y for line in lines for _, y in line.points]
        x = ChartAxis.over(xs, 54, 484, whole=all(isinstance(value, int) for value in xs))
        return cls(title, note, x_name, x, ChartAxis.over(ys, 206, 10), lines)


def training_charts(curves: pd.DataFrame | None) -> list[LineChart]:
    if curves is None or curves.empty:
        return []
    done = curves["progress"] if "progress" in curves else curves["epoch"] + 1
    epochs = [int(at) if at % 1 == 0 else at for at in done.tolist()]
    charts = []
    for prefix, (title, note) in _OF_TRAINING.items():
        series = {}
        for key in curves.columns[curves.columns.str.startswith(prefix)]:
            *subsets, measure = key.removeprefix("val/rank").split("/")[1:]
            name = " ".join(map(part_in_words, [measure, *subsets]))
            series[name] = list(zip(epochs, curves[key].tolist(), strict=True))
        if series:
            charts.append(LineChart.of(title, note, "epoch", series))
    return charts


def step_chart(scores: Iterable[Score], model: str, control: str, unit: str) -> LineChart | None:
    """A forecast's error by how far ahead it looks."""
    rule = "the best simple rule"
    series: dict[str, list[tuple[float, float]]] = {model: [], rule: [], control: []}
    for score in scores:
        if score.group == "step" and score.measure == "mae":
            step = int(score.key.removeprefix("step_").partition("/")[0])
            for name, value in ((model, score.test), (rule, score.rule), (control, score.control)):
                if value is not None:
                    series[name].append((step, value))
    if len(series[model]) < 2:
        return None
    note = f"The mean absolute error{f', in {unit}' if unit else ''}. Lower is better."
    return LineChart.of("Further ahead", note, "steps ahead", series, [rule, control])
