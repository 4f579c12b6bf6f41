"""The geometry of the report's line charts, in pixels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Self

from matplotlib.ticker import MaxNLocator

_COLOURS = ("var(--accent)", "var(--for)", "var(--win)", "var(--caution)", "var(--noticed)")
_CONTROL_COLOURS = ("var(--ink)", "var(--muted)", "var(--faint)")
Series = Mapping[str, Sequence[tuple[float, float]]]


@dataclass(frozen=True)
class Axis:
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
            low, high = low - (1 if whole else 0.05), high + (1 if whole else 0.05)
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
class Line:
    name: str
    points: list[tuple[float, float]]
    colour: str
    is_control: bool


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    x_name: str
    x: Axis
    y: Axis
    lines: list[Line]

    @classmethod
    def of(
        cls, title: str, note: str, x_name: str, series: Series, controls: Iterable[str] = ()
    ) -> Self:
        colours = {False: cycle(_COLOURS), True: cycle(_CONTROL_COLOURS)}
        lines = []
        for name, points in series.items():
            finite = sorted(point for point in points if math.isfinite(point[1]))
            lines.append(Line(name, finite, next(colours[name in controls]), name in controls))
        xs, ys = ([point[axis] for line in lines for point in line.points] for axis in (0, 1))
        x = Axis.over(xs, 54, 484, whole=all(isinstance(value, int) for value in xs))
        return cls(title, note, x_name, x, Axis.over(ys, 206, 10), lines)
