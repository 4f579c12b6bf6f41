"""Sorts runs into settings, whose runs differ only in their seed, and settings into trials, whose
settings were tested on the same events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chronolens.compare.options import Labels, grouped, options_of, telling_keys
from chronolens.compare.result import RunResult, on_one_validation_sample
from chronolens.errors import require
from chronolens.metrics import higher_is_better


@dataclass(frozen=True)
class SeedMean:
    mean: float
    spread: float | None = None  # the standard deviation over seeds, if there are several


@dataclass(frozen=True, eq=False)
class Setting:
    labels: Labels  # what sets it apart from the others
    runs: list[RunResult]  # one for each seed
    #: Each is labelled by its name, and by those of its options that differ between runs.
    explainers: Sequence["Setting"] = ()
    prefix: str = ""  # of its figures' keys

    @property
    def named(self) -> Labels:
        """Its labels, or its model where there is no other setting to tell it from."""
        return self.labels or {"model": self.runs[0].config.get("model.name")}

    def mean_of(self, key: str, factor: float = 1) -> SeedMean | None:
        figures = [run.metrics.get(self.prefix + key) for run in self.runs]
        values = [factor * figure for figure in figures if figure is not None]
        if not values:
            return None
        spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return SeedMean(float(np.mean(values)), spread)


@dataclass(frozen=True, eq=False)
class Trial:
    labels: Labels  # its data and protocol, as far as they differ between trials
    settings: list[Setting]
    metric: str  # such as "ap", which follows "val/" and "test/"
    higher_is_better: bool

    @property
    def runs(self) -> list[RunResult]:
        return [run for setting in self.settings for run in setting.runs]

    @property
    def title(self) -> str:
        """A trial whose labels are all null, such as the one without a shift, is "plain"."""
        return (described(self.labels) or "plain") if self.labels else ""

    def baseline(self, key: str) -> SeedMean | None:
        """A figure of the rule or the control, from the setting that ranked the most events."""
        having = [one for one in (self.best, *self.settings) if one.mean_of(key)]
        most = max(having, key=lambda one: one.runs[0].num_ranked("test"), default=self.best)
        return most.mean_of(key)

    def best_of(self, settings: Iterable[Setting]) -> Setting:
        """On validation, by the mean over seeds."""
        sign = 1 if self.higher_is_better else -1

        def merit(setting: Setting) -> float:
            found = setting.mean_of(f"val/{self.metric}")
            return sign * found.mean if found and np.isfinite(found.mean) else -np.inf

        return max(settings, key=merit)

    @property
    def best(self) -> Setting:
        return self.best_of(self.settings)


def trials_of(results: Sequence[RunResult], metric: str | None = None) -> list[Trial]:
    options = {result: options_of(result) for result in results}
    conditions, choices, of_explainers = telling_keys(list(options.values()))

    def split(runs: Iterable[RunResult], keys: list[str]) -> list[tuple[Labels, list[RunResult]]]:
        found = grouped(runs, lambda run: tuple(options[run].get(key) for key in keys))
        ordered = sorted(found, key=lambda values: [order(value) for value in values])
        return [(dict(zip(keys, values, strict=True)), found[values]) for values in ordered]

    def explainers(runs: list[RunResult]) -> list[Setting]:
        found = []
        for name in _explainer_names(runs):
            prefixes = ("explain.", f"explainer.{name}.")
            own = [key for key in of_explainers if key.startswith(prefixes)]
            having = [run for run in runs if name in _explainer_names([run])]
            for labels, some in split(having, own):
                named = {"explainer": name} | labels
                found.append(Setting(named, _one_per_seed(some), prefix=f"explain/{name}/"))
        return found

    trials = []
    for condition, given in split(results, conditions):
        tested = on_one_validation_sample(given)
        options |= {run: options[same] for run, same in zip(tested, given, strict=True)}
        settings = [
            Setting(labels, _one_per_seed(runs), explainers(runs))
            for labels, runs in split(tested, choices)
        ]
        trials.append(Trial(condition, settings, *_metric(tested, metric)))
    return trials


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def order(value: Any) -> tuple[int, Any]:
    """Sorts null before numbers, and those before text."""
    if value is None:
        return 0, 0
    return (1, value) if is_number(value) else (2, str(value))


def short(key: str) -> str:
    return key.removeprefix("model.")


def as_text(value: Any, null: str = "–") -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if is_number(value):
        return str(value).removesuffix(".0")
    return null if value is None else str(value)


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def described(labels: Labels) -> str:
    """Such as "uci, sig, num_recent=10": the name of a choice from a group speaks for itself."""
    return ", ".join(
        value if isinstance(value, str) and "." not in key else f"{short(key)}={as_text(value)}"
        for key, value in labels.items()
        if value is not None
    )


def _one_per_seed(runs: list[RunResult]) -> list[RunResult]:
    """A sweep over explainers trains the same model again, which is no new evidence."""
    repeats = grouped(runs, lambda run: run.config["seed"]).values()
    return [max(same, key=lambda run: run.num_ranked("test")) for same in repeats]


def _explainer_names(runs: list[RunResult]) -> list[str]:
    """The chosen ones first, then the controls."""
    names = [key.split("/")[1] for run in runs for key in run.metrics if key.startswith("explain/")]
    chosen = {
        key.split(".")[1] for run in runs for key in run.config if key.startswith("explainer.")
    }
    return sorted(dict.fromkeys(names), key=lambda name: name not in chosen)


def _metric(runs: list[RunResult], asked: str | None) -> tuple[str, bool]:
    """The figure that decides, and whether higher is better. Every run must have it."""

    def usable(run: RunResult) -> dict[str, bool]:
        ways = {}
        for key in run.metrics:
            name = key.removeprefix("val/")
            if name == key or f"test/{name}" not in run.metrics:
                continue
            if (way := higher_is_better(name)) is not None:
                ways[name] = way
            elif key == run.monitor:  # a task of the user's
                ways[name] = run.mode == "max"
        return ways

    found = [usable(run) for run in runs]
    shared = [name for name in found[0] if all(name in of_run for of_run in found)]
    require(shared, f"{runs[0].name} and its like share no validation figure to choose by")
    monitored = {run.monitor.removeprefix("val/") for run in runs if run.monitor}
    # AP is the monitor of a link model that has no other, so any other says more.
    usual = min(shared, key=lambda key: (key not in monitored - {"ap"}, key not in ("ap", "mae")))
    name = (asked or usual).removeprefix("test/")
    for run, of_run in zip(runs, found, strict=True):
        require(name in of_run, f"{run.name} has no metric={name}: choose {', '.join(shared)}")
    return name, found[0][name]
