"""One forecast with its drivers, as a text, matplotlib or a browser shows it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch

from chronolens.data.forecasting import Series
from chronolens.data.step_words import amount, decimals, lead_time, moments, node_name
from chronolens.explain.inputs.drivers import Driver, forecast_drivers, moment, with_rest
from chronolens.explain.inputs.named_targets import NamedTargets
from chronolens.models.audit import device_of, evaluating
from chronolens.wording import escaped

MAX_OTHER_LINES, MAX_HISTORY = 2, 120


class ReadingMark(NamedTuple):
    """A reading that a driver names, with that driver's score."""

    step: int
    value: float
    score: float
    label: str


@dataclass(frozen=True, eq=False)
class NodeLine:
    """One node's readings of the channel that is forecast, over the view's `steps`."""

    name: str
    values: np.ndarray
    marks: list[ReadingMark]


@dataclass(frozen=True, eq=False)
class ForecastView:
    series: Series
    node: int
    first: int  # step of the window that was read
    last: int
    ahead: int  # steps from `last` to the one that is explained
    path: list[np.ndarray]  # [S] the forecasts and, if they are known, the intervals' ends
    reference: float  # the forecast had every node read as usual
    drivers: list[Driver]  # which lead from there to the forecast

    @classmethod
    @torch.inference_mode(False)  # drivers are found by a gradient
    def of_each(cls, subject: NamedTargets) -> list[Self]:
        forecaster, targets = subject.forecaster, subject.targets
        assert forecaster is not None and targets.ahead is not None
        series, last, node = forecaster.series, targets.last.numpy(), targets.node[:, 0].numpy()
        with evaluating(subject.model):
            paths = replace(forecaster, device=device_of(subject.model)).paths(last, node)
            found = [one for case in subject.cases() for one in forecast_drivers(case, series)]
        first = (last + 1 - (forecaster.window or len(series.readings))).clip(min=0)
        views = []
        for number, (reference, drivers) in enumerate(found):
            path = [part[number].numpy() for part in paths if part is not None]
            place = int(targets.ahead[number])
            drivers = with_rest(drivers, reference, float(path[0][place]), series.units.spread)
            own, start, end = int(node[number]), int(first[number]), int(last[number])
            ahead = int(series.ahead[place])
            views.append(cls(series, own, start, end, ahead, path, reference, drivers))
        return views

    @property
    def name(self) -> str:
        return node_name(self.series.readings, self.node)

    @property
    def when(self) -> str:
        return moments(self.series.readings, np.array([self.last + self.ahead]), with_day=True)[0]

    @property
    def asked(self) -> list[float]:
        """The forecast that is explained, then its interval's ends if they are known."""
        return [float(part[self.ahead - self.series.ahead[0]]) for part in self.path]

    @property
    def truth(self) -> float:
        """NaN if the reading is missing, or still to come."""
        step, target = self.last + self.ahead, self.series.target
        return float(target[step, self.node]) if step < len(target) else np.nan

    def amount(self, value: float, with_unit: bool = False) -> str:
        text, unit = amount(value, self.series.units.spread), self.series.readings.unit
        return f"{text} {escaped(unit)}" if with_unit and unit else text

    @property
    def heading(self) -> str:
        start, end = self.amount(self.reference), self.amount(self.asked[0], with_unit=True)
        return f"From {start}, the forecast with every node reading as usual, to {end}"

    @property
    def text(self) -> str:
        return f"{self.summary} {self._why()}"

    @property
    def summary(self) -> str:
        """The text without the drivers."""
        series, (prediction, *ends) = self.series, self.asked
        sentences = [
            f"The forecast for {self.name} at {self.when} is {self.amount(prediction, True)}, made "
            f"{lead_time(series.readings, self.ahead)} before, from the readings up to "
            f"{moment(series, self.last, self.last)}."
        ]
        if 0 <= (latest := int(series.latest_step[self.last, self.node])) < self.last:
            sentences.append(f"Its own last reading was at {moment(series, latest, self.last)}.")
        if ends:
            low, high = map(self.amount, ends)
            sentences.append(f"Its 90% interval runs from {low} to {high}.")
        if not np.isnan(self.truth):
            sentences.append(f"The reading turned out to be {self.amount(self.truth)}.")
        usual = None if series.usual is None else series.usual[self.last + self.ahead, self.node]
        if usual is not None and not usual.isnan():
            value = self.amount(float(series.units.unscaled(usual)))
            sentences.append(f"Its usual reading at that time is {value}.")
        return " ".join(sentences)

    @cached_property
    def steps(self) -> np.ndarray:
        """Those that are drawn, which may run past the last reading."""
        end, furthest = self.last + 1, int(self.series.ahead[-1])
        history = min(max(2 * (end - self.first), furthest, 16), MAX_HISTORY)
        return np.arange(np.clip(end - history, 0, self.first), end + furthest)

    @property
    def usual(self) -> np.ndarray:
        """The node's usual readings at `steps`. Without a season, its mean up to each."""
        series = self.series
        usual = series.usual_inputs[self.steps.clip(max=self.last), self.node, series.units.target]
        if series.usual is not None:
            seasonal = series.usual[self.steps, self.node]
            usual = seasonal.where(~seasonal.isnan(), usual)
        return series.units.unscaled(usual).numpy()

    @cached_property
    def lines(self) -> list[NodeLine]:
        """The forecast's own node first. Only that runs past `last`."""
        channel = self.series.units.target
        nodes = [
            self.node,
            *(one.node for one in self.drivers if one.steps and one.channel == channel),
        ]
        return [self._line(node) for node in dict.fromkeys(nodes)][: 1 + MAX_OTHER_LINES]

    def _why(self) -> str:
        digits = decimals(self.series.units.spread)
        distance = round(self.asked[0], digits) - round(self.reference, digits)
        usual = f"Had every node read as usual, the forecast would be {self.amount(self.reference)}"
        gap = f"It is {self.amount(abs(distance))} {'above' if distance > 0 else 'below'} that"
        if len(self.drivers) == 1:
            return (
                f"{usual}. {gap}, and no one reading stands out." if distance else f"{usual} too."
            )
        told = [one for one in self.drivers if one.label.strip("+0.")] or self.drivers  # no +0.0
        *parts, last = (f"{one.text} ({one.label})" for one in told)
        listed = "; ".join([*parts, f"and {last}"]) if parts else last
        if not distance:
            return f"{usual} too, since these cancel: {listed}."
        return f"{usual}. {gap}, from {listed}."

    def _line(self, node: int) -> NodeLine:
        column = self.series.target[:, node]
        if node != self.node:
            column = column[: self.last + 1]
        values = np.where(self.steps < len(column), column.take(self.steps, mode="clip"), np.nan)
        marks = [
            ReadingMark(step, float(column[step]), driver.score, self.amount(column[step]))
            for driver in self.drivers
            if (driver.node, driver.channel) == (node, self.series.units.target)
            for step in driver.steps
        ]
        return NodeLine(node_name(self.series.readings, node), values, marks)
