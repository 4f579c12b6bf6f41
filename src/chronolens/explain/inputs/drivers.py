"""A forecast's few main drivers, in words. With the rest, they add up to what they explain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.forecasting import Series
from chronolens.data.step_words import amount, decimals, moments, node_name
from chronolens.explain.inputs.case import InputCase
from chronolens.io.clock import DAY
from chronolens.wording import escaped

NUM_NAMED = 4  # drivers, beside the rest
_WORTH_NAMING = 0.05  # of the size of all drivers together
_CHANGE = 0.5  # standard deviations that count as a rise or a fall
_ONE_READING = 0.6  # of a driver's effect, on one earlier step, makes that reading the driver


@dataclass(frozen=True)
class Driver:
    """One node's readings of one channel, or all that is left."""

    text: str
    score: float
    steps: tuple[int, ...] = ()  # those that the text speaks of
    node: int = -1
    channel: int = -1
    label: str = ""  # the score, rounded so that the labels add up too


def with_rest(drivers: list[Driver], start: float, end: float, deviation: float) -> list[Driver]:
    """The largest drivers and the rest, which together lead from `start` to `end`."""
    size = sum(abs(driver.score) for driver in drivers)
    least = max(_WORTH_NAMING * size, 10.0 ** -decimals(deviation))
    drivers = sorted(drivers, key=lambda driver: -abs(driver.score))
    named = [driver for driver in drivers[:NUM_NAMED] if abs(driver.score) >= least]
    rest = Driver("all other readings", end - start - sum(driver.score for driver in named))
    on_the_way = start + np.cumsum([driver.score for driver in named])
    stops = [round(float(stop), decimals(deviation)) for stop in (start, *on_the_way, end)]
    return [
        replace(driver, label=amount(part, deviation, "+"))
        for driver, part in zip([*named, rest], np.diff(stops), strict=True)
    ]


def forecast_drivers(case: InputCase, series: Series) -> Iterator[tuple[float, list[Driver]]]:
    """For each target: its forecast had every node read as usual, and the leading nodes' parts in
    the distance from there to the real forecast.

    From the usual readings, inputs that are as usual have no part, and so there are no large parts
    that merely cancel. The model is asked again as each driver's readings are put in, once with
    the leading driver first and once with it last, and a part is the mean of the two changes.
    """
    slots, real = case.inputs, case.model.read(case.field)
    usual = series.usual_inputs[slots.step.cpu(), slots.node.cpu()].to(real)
    inputs = _ranked_inputs(case, (real - usual) * _slope(case, (real + usual) / 2))
    rank = torch.tensor(inputs["rank"].to_numpy(), device=real.device).view_as(real)

    def forecasts(is_real: Tensor) -> np.ndarray:
        return series.units.restored(case.output_on(real.where(is_real, usual))).cpu().numpy()

    first = [forecasts(rank < count) for count in range(NUM_NAMED + 1)]
    last = [forecasts(rank >= count) for count in range(NUM_NAMED + 1)]
    parts = (np.diff(first, axis=0) - np.diff(last, axis=0)) / 2  # [NUM_NAMED, Q]

    for query, of_query in inputs[inputs["rank"] < NUM_NAMED].groupby("query"):
        target = case.targets[query]
        drivers = [
            _reading_driver(
                series, rows, int(target.node[0]), int(target.last), parts[place, query]
            )
            for place, rows in of_query.groupby("rank")
        ]
        yield float(first[0][query]), drivers


def _slope(case: InputCase, inputs: Tensor) -> Tensor:
    with torch.enable_grad():
        inputs = inputs.requires_grad_()
        output = case.decode(case.model.represent(case.field, inputs))
        return torch.autograd.grad(output.sum(), inputs)[0]


def _ranked_inputs(case: InputCase, effect: Tensor) -> pd.DataFrame:
    """A row for each of the [n, D] inputs, with the `rank` of its node and channel among those of
    its query, by their estimated `effect`."""
    slots, num_channels = case.inputs, effect.shape[1]
    columns = {"query": slots.query, "node": slots.node, "step": slots.step}
    columns["hops"] = case.field.distance
    inputs = pd.DataFrame(
        {name: values.cpu().numpy().repeat(num_channels) for name, values in columns.items()}
    )
    inputs["channel"] = np.tile(np.arange(num_channels), len(slots))
    inputs["effect"] = effect.cpu().numpy().ravel()
    sources = inputs.groupby(["query", "node", "channel"])
    size = sources["effect"].sum().abs()
    rank = size.groupby("query").rank(method="first", ascending=False).to_numpy(np.int64) - 1
    return inputs.assign(rank=rank[sources.ngroup()])


def _reading_driver(
    series: Series, rows: pd.DataFrame, own: int, last: int, score: float
) -> Driver:
    node, channel, hops = (int(rows[name].min()) for name in ("node", "channel", "hops"))
    what, steps = _what_was_read(series, rows, node, channel, last)
    name = node_name(series.readings, node)
    if node == own:
        text = f"its own {what}"
    elif hops > 1:
        text = f"the {what} at {name}, {hops} edges away"
    elif series.graph.directed:
        text = f"the {what} at the node before it, {name}"
    else:
        text = f"the {what} at its neighbour {name}"
    if steps:
        deviation = series.units.deviation[channel]
        scaled = float(series.usual_inputs[steps[-1], node, channel])
        usual = amount(series.units.mean[channel] + deviation * scaled, deviation)
        text += f", where {usual} is usual"
    return Driver(text, float(score), steps, node, channel)


def _what_was_read(
    series: Series, rows: pd.DataFrame, node: int, channel: int, last: int
) -> tuple[str, tuple[int, ...]]:
    """Such as "fall from 61 to 33 since 02:10", and the steps of the readings that it names."""
    readings, deviation = series.readings, series.units.deviation[channel]
    noun = escaped(readings.channels[channel]) if len(readings.channels) > 1 else ""
    noun = f"channel {noun}" if noun.isdigit() else noun
    values, steps = readings.values[:, node, channel], np.sort(rows["step"].to_numpy())
    steps = steps[~np.isnan(values[steps])]
    if not len(steps):
        return f"missing {noun or 'readings'}, as filled in", ()

    def value_at(step: int) -> str:
        return amount(values[step], deviation)

    size = rows["effect"].abs().to_numpy()
    top, now = int(rows["step"].iloc[size.argmax()]), int(steps[-1])
    if top != last and top in steps and size.max() > _ONE_READING * size.sum():
        return f"{noun or 'reading'} of {value_at(top)} at {moment(series, top, last)}", (top,)
    away = np.abs(values[steps] - values[now])
    start = int(steps[away >= 0.9 * away.max()][-1])  # where the change set in
    change = values[now] - values[start]
    is_above = series.signal.readings[now, node, channel] > series.usual_inputs[now, node, channel]
    # A fall that ends above the usual reading is not why the node counts.
    if abs(change) <= _CHANGE * deviation or (change > 0) != bool(is_above):
        return f"{noun or 'reading'} of {value_at(now)}", (now,)
    what = "rise" if change > 0 else "fall"
    if noun:
        what += f" in {noun}"
    since = moment(series, start, last)
    return f"{what} from {value_at(start)} to {value_at(now)} since {since}", (start, now)


def moment(series: Series, step: int, last: int) -> str:
    """With its day, if it lies far before the `last` step seen."""
    is_far = (last - step) * (series.readings.step_seconds or 0) >= DAY / 2
    return moments(series.readings, np.array([step]), is_far)[0]
