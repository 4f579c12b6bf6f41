"""Draws a forecast: the readings over time, its band, what happened, and what drove it."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from chronolens.data.step_words import lead_time, moments
from chronolens.explain.inputs.forecast_view import ForecastView, NodeLine
from chronolens.explain.names import shortened
from chronolens.explain.plots import figure
from chronolens.explain.plots.figure import INK, MARGIN, MUTED, PLAIN, UNCHOSEN, Picture

FORECAST, OTHERS, READ = "#6a45b8", ("#8a93a3", "#3f9c8a"), "#f1f2f5"
_HEADER, _CHART, _ROW, _LEFT = 96, 270, 32, 72  # in pixels


def plot_forecast(view: ForecastView) -> Picture:
    drivers, top = view.drivers, _HEADER + _CHART + 64
    picture = Picture(top + 12 + _ROW * len(drivers), *headings(view))
    chart = picture.axes_at(_LEFT, _HEADER, _CHART)
    _draw_forecast(chart, view)
    for line, colour in zip(view.lines[1:], OTHERS, strict=False):
        chart.plot(
            view.steps, line.values, color=colour, lw=1.2, label=f" {shortened(line.name, 24)}"
        )
    for line in view.lines:
        _draw_marks(chart, line)
    _frame(chart, view)

    picture.write(MARGIN, top - 16, view.heading, 9.4, color=INK, weight="bold")
    for number, driver in enumerate(drivers):
        told = textwrap.fill(shortened(driver.text, 170), 84, max_lines=2, placeholder="…")
        picture.write(MARGIN, top + _ROW * (number + 0.5), told, 8.8, color=INK)
    _draw_drivers(picture.axes_at(0.66 * figure.WIDTH, top, _ROW * len(drivers)), view)
    return picture


def headings(view: ForecastView) -> tuple[str, str]:
    prediction, *ends = view.asked
    parts = [view.when, f"forecast {view.amount(prediction, with_unit=True)}"]
    if ends:
        parts[-1] += f" ({' to '.join(map(view.amount, ends))})"
    if not np.isnan(view.truth):
        parts.append(f"it read {view.amount(view.truth)}")
    name = f"Node {view.name}" if view.name.isdecimal() else view.name
    title = f"{shortened(name, 50)}, {lead_time(view.series.readings, view.ahead)} ahead"
    return title, "  ·  ".join(parts)


def _draw_forecast(axes: Axes, view: ForecastView) -> None:
    own, is_past, is_later = view.lines[0].values, view.steps <= view.last, view.steps >= view.last
    name = f" {shortened(view.name, 24)}"  # a legend would pass over a name that starts with _
    axes.plot(view.steps[is_past], own[is_past], ".-", color=INK, ms=4, label=name)
    axes.plot(view.steps, view.usual, color=UNCHOSEN, lw=1.2, ls="--", label="usual")
    if not np.isnan(own[~is_past]).all():
        happened = view.steps[is_later], own[is_later]
        axes.plot(*happened, ".:", color=INK, ms=4, lw=1, label="what happened")
    steps, (prediction, *ends) = view.last + view.series.ahead, view.path
    axes.plot(steps, prediction, color=FORECAST, lw=2.2, marker="o", ms=3.5, label="forecast")
    if ends:
        across = steps if len(steps) > 1 else steps + np.array([-0.2, 0.2])
        low, high = (np.broadcast_to(end, across.shape) for end in ends)
        axes.fill_between(across, low, high, color=FORECAST, alpha=0.14, lw=0, label="90% interval")
    asked = view.last + view.ahead, view.asked[0]
    axes.plot(*asked, "D", color=FORECAST, ms=8, mec="white", zorder=5)


def _draw_marks(axes: Axes, line: NodeLine) -> None:
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": 8.5, "weight": "bold"}
    style |= {"textcoords": "offset points", "bbox": figure.CLEARING, "zorder": 7}
    for number, mark in enumerate(sorted(line.marks, key=lambda mark: -mark.step)):
        colour, at = _colour(mark.score), (mark.step, mark.value)
        axes.plot(*at, "o", ms=8, color=colour, mec="white", zorder=6)
        axes.annotate(mark.label, at, (0, -13 if number % 2 else 11), color=colour, **style)


def _frame(axes: Axes, view: ForecastView) -> None:
    readings = view.series.readings
    axes.axvspan(view.first - 0.5, view.last + 0.5, color=READ, zorder=0, label="read")
    axes.set_xlim(view.steps[0] - 0.5, view.steps[-1] + 0.8)
    axes.margins(y=0.14)
    ticks = view.steps[(view.steps - view.last) % math.ceil(len(view.steps) / 8) == 0]
    axes.set_xticks(ticks, moments(readings, ticks), **PLAIN)
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.set_ylabel(shortened(readings.unit or "", 30), color=MUTED, size=8.5, **PLAIN)
    axes.spines[["top", "right"]].set_visible(False)
    for text in axes.legend(loc=(0, 1.02), ncols=8, frameon=False, fontsize=8.5).get_texts():
        text.set(color=MUTED, **PLAIN)


def _draw_drivers(axes: Axes, view: ForecastView) -> None:
    scores = np.array([driver.score for driver in view.drivers])
    bars = axes.barh(np.arange(len(scores)), scores, 0.5, color=list(map(_colour, scores)))
    labels = [driver.label for driver in view.drivers]
    axes.bar_label(bars, labels, padding=4, size=8.5, color=MUTED)
    low, high = min(scores.min(), 0), max(scores.max(), 0)
    room = 0.25 * (high - low) or 1
    axes.axvline(0, color=UNCHOSEN, lw=0.8)
    axes.set(xlim=(low - room, high + room), ylim=(len(scores) - 0.5, -0.5))
    axes.set_axis_off()


def _colour(score: float) -> str:
    return figure.AGAINST if score < 0 else figure.FOR
