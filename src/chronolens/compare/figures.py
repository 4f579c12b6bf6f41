"""The figures of a comparison."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from chronolens.compare.options import Labels, grouped
from chronolens.compare.result import curve_points
from chronolens.compare.settings import (
    SeedMean,
    Setting,
    Trial,
    as_text,
    described,
    is_number,
    one_line,
    order,
    short,
)
from chronolens.compare.tables import SPEED
from chronolens.explain.events.controls import SEARCH
from chronolens.explain.plots.figure import FOR, INK, MUTED

#: For `matplotlib.rc_context`. A user's names are never read as TeX; a PDF's text stays text.
STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.dpi": 150,
}
MAX_PANELS, MAX_LINES, MAX_ROWS = 24, 8, 40
_DASHES = {"control": ":", "rule": "--", "recent": "--", "random": ":", "pair_first": "-."}
_MARKERS = "osD^"  # one for each round of the ten colours
_X_NAMES = {"sparsity": "threshold", "fall": "events removed", "flipped": "events removed"}
_X_NAMES |= {"agreement": "sparsity: the share that is kept"}
Point = tuple[Trial, Setting]


def figures_of(trials: list[Trial]) -> Iterator[tuple[str, Figure]]:
    """Each with the stem of its file."""
    points = [(trial, setting) for trial in trials for setting in trial.settings]
    numeric = [key for key in _labels(points[0]) if _is_numeric(points, key)]
    yield "accuracy", _accuracy(trials)
    choices = [key for key in numeric if key not in trials[0].labels]
    pair = sorted(choices, key=lambda key: ("lambda" not in key, key.endswith("_i")))[:2]
    if len(pair) == 2:
        for split in ("val", "test"):
            yield f"heatmap_{split}", _heat_maps(points, pair, split)
    for key in numeric:
        yield f"against_{short(key)}", _against(points, key, numeric)
    yield from _curves(trials)


def _accuracy(trials: list[Trial]) -> Figure:
    rows = min(max(len(trial.settings) for trial in trials), MAX_ROWS)
    figure, panels = _panels(len(trials), (6.5, 1.3 + 0.24 * rows), columns=2)
    for trial, axes in zip(trials, panels, strict=False):
        best, key = trial.best, f"test/{trial.metric}"
        shown = trial.settings[:MAX_ROWS]
        if best not in shown:
            shown[-1] = best
        for row, setting in enumerate(shown):
            (mean,), (spread,) = _unzipped([setting.mean_of(key)])
            axes.errorbar(mean, row, xerr=spread, fmt="o", color=FOR if setting is best else INK)
        axes.set_yticks(range(len(shown)), [_wrapped(_row_name(trial, one), 60) for one in shown])
        for who in ("control", "rule"):
            if baseline := trial.baseline(f"{who}/{trial.metric}"):
                axes.axvline(baseline.mean, color=MUTED, linestyle=_DASHES[who])
        title = trial.title
        if len(shown) < len(trial.settings):
            title += f" ({len(shown)} of {len(trial.settings)})"
        axes.set(xlabel=key, ylim=(len(shown) - 0.5, -0.5), title=_wrapped(title, 60))
        axes.grid(axis="y", alpha=0.25)
    lines = "Dotted: the control. "
    if any(trial.baseline(f"rule/{trial.metric}") for trial in trials):
        lines += "Dashed: the best rule. "
    _caption(figure, f"Red: the best on validation. {lines}Bars: one sd over seeds.")
    return figure


def _row_name(trial: Trial, setting: Setting) -> str:
    """With its sample's size, where the points beside it are on other samples."""
    sizes = {run.num_ranked("test") for run in trial.runs}
    if len(sizes) < 2 or not trial.metric.startswith("rank/"):
        return described(setting.named)
    return f"{described(setting.named)} (on {setting.runs[0].num_ranked('test'):,} events)"


def _heat_maps(points: list[Point], pair: list[str], split: str) -> Figure:
    facets = grouped(points, lambda point: _without(_labels(point), pair))
    facets = {rest: some for rest, some in facets.items() if len(some) > 1} or facets
    figure, panels = _panels(len(facets), (3.3, 2.9))
    for (rest, some), axes in zip(facets.items(), panels, strict=False):
        trial = some[0][0]
        key = f"{split}/{trial.metric}"
        ys, xs = (_values(some, name) for name in pair)
        grid, best = np.full((len(ys), len(xs)), np.nan), trial.best
        for _, setting in some:
            y, x = ys.index(setting.labels[pair[0]]), xs.index(setting.labels[pair[1]])
            if found := setting.mean_of(key):
                grid[y, x] = found.mean
            if setting is best:
                frame = Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, ec=FOR, lw=2.5, zorder=3)
                axes.add_patch(frame).set_clip_on(False)
        scale, _ = _unzipped([setting.mean_of(key) for setting in trial.settings])
        limits = {"vmin": np.nanmin(scale), "vmax": np.nanmax(scale)}  # one scale for a trial
        image = axes.imshow(grid, cmap="Blues", origin="lower", aspect="auto", **limits)
        if max(grid.shape) > 8:  # too many cells to write in
            figure.colorbar(image, ax=axes)
        else:
            size = min(9, 40 / len(xs))
            for y, x in np.argwhere(np.isfinite(grid)):
                colour = "white" if np.asarray(image.norm(grid[y, x])) > 0.55 else INK
                axes.text(x, y, f"{grid[y, x]:.4f}", ha="center", va="center", c=colour, size=size)
        axes.set_xticks(range(len(xs)), map(as_text, xs))
        axes.set_yticks(range(len(ys)), map(as_text, ys))
        axes.set(xlabel=short(pair[1]), ylabel=short(pair[0]), title=_title(dict(rest), key))
    _caption(figure, "Red frame: the best on validation.")
    return figure


def _against(points: list[Point], key: str, numeric: list[str]) -> Figure:
    """Accuracy, and beside it the throughput unless `key` only changes the test."""
    is_choice = key not in points[0][0].labels
    facets = grouped(points, lambda point: _without(point[0].labels, [key]))
    width = 2 if is_choice else 1
    figure, panels = _panels(len(facets) * width, (4.2, 3.2), columns=2 if is_choice else 3)
    legend: dict[str, Any] = {}
    tuned: list[str] = []
    if len(grouped(points, lambda point: _without(point[1].labels, [key]))) > MAX_LINES:
        tuned = [name for name in numeric if name != key and name in points[0][1].labels]
    for number, (rest, some) in enumerate(list(facets.items())[: len(panels) // width]):
        measures = [f"test/{some[0][0].metric}", SPEED][:width]
        lines = grouped(some, lambda point: _without(point[1].labels, [key, *tuned]))
        for measure, axes in zip(measures, panels[number * width :], strict=False):
            places = _x_axis(axes, key, _values(some, key))
            for labels, line in lines.items():
                at = grouped(line, lambda point: _labels(point)[key])
                xs = sorted(at, key=order)
                estimates = [_best(at[x]).mean_of(measure) for x in xs]
                _line(axes, legend, described(dict(labels)), [places[x] for x in xs], estimates)
            if measure == SPEED:
                axes.set_ylim(bottom=0)
            elif not is_choice:
                at_x = {trial.labels[key]: trial for trial, _ in some}
                xs = sorted(at_x, key=order)
                for who in ("control", "rule"):
                    baselines = [at_x[x].baseline(f"{who}/{at_x[x].metric}") for x in xs]
                    _line(axes, legend, who, [places[x] for x in xs], baselines)
            axes.set(ylabel=measure, title=_title(dict(rest)))
    _legend(figure, legend)
    caption = "Bars: one sd over seeds."
    if tuned:
        caption += f" {', '.join(map(short, tuned))}: the best on validation at each point."
    _caption(figure, caption)
    return figure


def _best(points: list[Point]) -> Setting:
    trial, _ = points[0]
    return trial.best_of(setting for _, setting in points)


def _curves(trials: list[Trial]) -> Iterator[tuple[str, Figure]]:
    """For each measure, the explainers over each other, on each model's best setting."""
    shown: dict[str, dict[Point, list[float]]] = {}
    for trial in trials:
        explained = [setting for setting in trial.settings if setting.explainers]
        models = grouped(explained, lambda one: tuple(map(one.labels.get, ("model", "experiment"))))
        for setting in map(trial.best_of, models.values()):
            runs = [run for one in setting.explainers for run in one.runs]
            found = curve_points({k: v for run in runs for k, v in run.metrics.items()})
            for measure, rows in found.groupby("measure"):
                shown.setdefault(str(measure), {})[trial, setting] = sorted(set(rows["x"]))
    for measure, facets in shown.items():
        figure, panels = _panels(len(facets), (3.8, 3.1))
        legend: dict[str, Any] = {}
        for (point, xs), axes in zip(facets.items(), panels, strict=False):
            first, *others = explainers = point[1].explainers
            shared = {
                key: value
                for key, value in first.labels.items()
                if key != "explainer" and all(one.labels.get(key) == value for one in others)
            }
            for one in explainers:
                if one.labels["explainer"] == SEARCH:  # it has a sample of its own
                    continue
                estimates = [
                    one.mean_of(f"{measure}@{x}") or one.mean_of(f"{measure}@{x:g}") for x in xs
                ]
                _line(axes, legend, described(dict(_without(one.labels, [*shared]))), xs, estimates)
            axes.set(
                xticks=xs, title=_title(_labels(point) | shared), **_axis_names(measure, point)
            )
        _legend(figure, legend)
        _caption(figure, "Each model's best setting on validation. Bars: one sd over seeds.")
        yield measure, figure


def _axis_names(measure: str, point: Point) -> dict[str, str]:
    """SIG's sparsity is the share that is chosen, and DGExplainer's the share that is not."""
    trial, setting = point
    removed, lost = "sparsity: the share that is removed", "loss in AP"
    if setting.explainers[0].mean_of("change@0.1"):
        removed = f"share of {'edges' if measure.startswith('edge_') else 'inputs'} removed"
        lost = "rise in MAE" if "test/mae" in trial.runs[0].metrics else "loss in AUC"
    y_name = f"{measure}: {lost}" if measure.endswith("fidelity") else measure
    return {"xlabel": _X_NAMES.get(measure, removed), "ylabel": y_name}


def _panels(count: int, size: tuple[float, float], columns: int = 3) -> tuple[Figure, list[Axes]]:
    shown = min(count, MAX_PANELS)
    columns = min(columns, shown)
    rows = math.ceil(shown / columns)
    figure = Figure((max(size[0] * columns, 5), size[1] * rows + 0.4), layout="constrained")
    if shown < count:
        figure.set_label(f" The first {shown} of {count} panels.")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(shown)]


def _line(
    axes: Axes, legend: dict[str, Any], name: str, xs: list[Any], ys: list[SeedMean | None]
) -> None:
    """A name has one style in every panel."""
    if not any(ys):
        return
    style: dict[str, Any]
    if dashes := _DASHES.get(name.partition(",")[0]):
        style = {"color": MUTED, "linestyle": dashes, "marker": "."}
    else:
        named = [other for other in [*legend, name] if other.partition(",")[0] not in _DASHES]
        number = named.index(name)
        marker = _MARKERS[number // 10 % len(_MARKERS)]
        style = {"color": colormaps["tab10"](number % 10), "marker": marker}
    means, spreads = _unzipped(ys)
    legend[name] = axes.errorbar(xs, means, yerr=spreads, markersize=4, **style)
    axes.grid(alpha=0.25, visible=True)


def _x_axis(axes: Axes, key: str, values: list[Any]) -> dict[Any, float]:
    """Where each value stands: to scale, unless one is null or they span two powers of ten."""
    numbers = [0 if value is None and key == "data.shift" else value for value in values]
    least = min((number for number in numbers if number and number > 0), default=1)
    to_scale = None not in numbers and max(numbers) < 100 * least
    places = numbers if to_scale else range(len(values))
    axes.set_xticks(places, [as_text(number, "null") for number in numbers])
    axes.set_xlabel(short(key))
    return dict(zip(values, places, strict=True))


def _legend(figure: Figure, lines: dict[str, Any]) -> None:
    if named := {_wrapped(name, 28): line for name, line in lines.items() if name}:
        figure.set_figwidth(figure.get_figwidth() + 1.6)
        figure.legend(named.values(), named.keys(), loc="outside right center")


def _caption(figure: Figure, text: str) -> None:
    caption = textwrap.fill(text + str(figure.get_label()), int(figure.get_figwidth() * 16))
    figure.supxlabel(caption, color=MUTED, size=8)


def _title(labels: Labels, figure: str = "") -> str:
    return _wrapped(": ".join(filter(None, [figure, described(labels)])), 42)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width, max_lines=3, placeholder="…")


def _unzipped(estimates: Sequence[SeedMean | None]) -> tuple[np.ndarray, np.ndarray]:
    pairs = [(one.mean, one.spread or 0) if one else (np.nan, 0) for one in estimates]
    means, spreads = np.array(pairs, dtype=float).T
    return means, np.nan_to_num(spreads)


def _labels(point: Point) -> Labels:
    return point[0].labels | point[1].labels


def _without(labels: Labels, keys: list[str]) -> tuple[tuple[str, Any], ...]:
    return tuple(item for item in labels.items() if item[0] not in keys)


def _values(points: list[Point], key: str) -> list[Any]:
    return sorted({_labels(point)[key] for point in points}, key=order)


def _is_numeric(points: list[Point], key: str) -> bool:
    values = [value for value in _values(points, key) if value is not None]
    return bool(values) and all(map(is_number, values))
