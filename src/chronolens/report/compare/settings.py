"""Sorts runs into settings, whose runs differ only in their seed, and settings into trials, whose
settings were tested on the same events."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from chronolens.errors import require

T = TypeVar("T")
Labels = dict[str, Any]

#: Options that say how a run is carried out, and not what it is.
INCIDENTAL = re.compile(
    r"logger\..*|compile|experiment"
    r"|trainer\.(accelerator|devices|strategy|num_nodes|enable_.*|log_.*)"
)
#: Data options that change what a model is given, and not what it is tested on.
_INPUTS = re.compile(r"data\.(batch_size|landmarks|features|node_features|period|window)")
_FILES = ("data.path", "data.node_features", "data.graph")


@dataclass(frozen=True, eq=False)
class Result:
    """A finished run."""

    name: str
    config: dict[str, Any]  # flat, with dotted names
    metrics: dict[str, float]
    data_hash: str
    predictions: Callable[[], pd.DataFrame]


@dataclass(frozen=True)
class Estimate:
    mean: float
    spread: float | None = None  # the standard deviation over seeds, if there are several

    @classmethod
    def of(cls, values: Sequence[float]) -> Self | None:
        if not values:
            return None
        spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return cls(float(np.mean(values)), spread)


@dataclass(frozen=True, eq=False)
class Explained:
    """One explainer's figures for a setting, with a run for each seed."""

    labels: Labels  # its name, and those of its options that differ between runs
    runs: list[Result]

    def estimate(self, measure: str) -> Estimate | None:
        return _estimate(self.runs, f"explain/{self.labels['explainer']}/{measure}")


@dataclass(frozen=True, eq=False)
class Setting:
    labels: Labels  # what sets it apart from the other settings
    runs: list[Result]  # one for each seed
    explainers: list[Explained]

    @property
    def named(self) -> Labels:
        """Its labels, or its model where there is no other setting to tell it from."""
        return self.labels or {"model": self.runs[0].config.get("model.name")}

    def estimate(self, key: str) -> Estimate | None:
        return _estimate(self.runs, key)


@dataclass(frozen=True, eq=False)
class Trial:
    labels: Labels  # its data and protocol, as far as they differ between trials
    settings: list[Setting]
    metric: str  # such as "ap", which follows "val/" and "test/"

    @property
    def title(self) -> str:
        return described(self.labels) or "plain" * bool(self.labels)

    def best_of(self, settings: Iterable[Setting]) -> Setting:
        """On validation, by the mean over seeds."""
        sign = -1 if self.metric.endswith(("mae", "rmse")) else 1

        def merit(setting: Setting) -> float:
            found = setting.estimate(f"val/{self.metric}")
            return sign * found.mean if found and np.isfinite(found.mean) else -np.inf

        return max(settings, key=merit)

    @property
    def best(self) -> Setting:
        return self.best_of(self.settings)


def trials_of(results: Sequence[Result], metric: str | None = None) -> list[Trial]:
    options = {result: _options(result) for result in results}
    conditions, choices, of_explainers = _telling_keys(list(options.values()))

    def split(runs: Iterable[Result], keys: list[str]) -> list[tuple[Labels, list[Result]]]:
        found = grouped(runs, lambda run: tuple(options[run].get(key) for key in keys))
        ordered = sorted(found, key=lambda values: [order(value) for value in values])
        return [(dict(zip(keys, values, strict=True)), found[values]) for values in ordered]

    def explainers(runs: list[Result]) -> list[Explained]:
        found = []
        for name in _explainer_names(runs):
            own = [
                key for key in of_explainers if key.startswith(("explain.", f"explainer.{name}."))
            ]
            for labels, some in split(
                [run for run in runs if name in _explainer_names([run])], own
            ):
                found.append(Explained({"explainer": name} | labels, _one_per_seed(some)))
        return found

    trials = []
    for condition, tested in split(results, conditions):
        settings = [
            Setting(labels, _one_per_seed(runs), explainers(runs))
            for labels, runs in split(tested, choices)
        ]
        trials.append(Trial(condition, settings, _metric(tested[0], metric)))
    return trials


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    groups: dict[Any, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def order(value: Any) -> tuple[int, Any]:
    """Sorts null before numbers, and those before text."""
    return (0, 0) if value is None else (1, value) if is_number(value) else (2, str(value))


def short(key: str) -> str:
    return key.removeprefix("model.")


def as_text(value: Any, null: str = "–") -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return null if value is None else str(value).removesuffix(".0" * is_number(value))


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def described(labels: Labels) -> str:
    """Such as "uci, sig, num_recent=10": the name of a choice from a group speaks for itself."""
    return ", ".join(
        value if isinstance(value, str) and "." not in key else f"{short(key)}={as_text(value)}"
        for key, value in labels.items()
        if value is not None
    )


def _options(result: Result) -> Labels:
    options = {
        key: f"[{', '.join(map(str, value))}]" if isinstance(value, list) else value
        for key, value in result.config.items()
        if not key.startswith("logger.")
    }
    for key in _FILES:  # a file may have moved: the hash tells whether it is the same
        if options.get(key):
            options[key] = PurePath(options[key]).name
    names = {group: options.pop(f"{group}.name", None) for group in ("data", "protocol", "model")}
    return options | {
        "data": options.pop("data.path", None) or names["data"],
        "protocol": names["protocol"],
        "model": names["model"] or options["model._target_"].rpartition(".")[2],
        "experiment": tuple(result.config.get("experiment") or ()),
        "data.hash": result.data_hash[:8],
    }


def _telling_keys(runs: list[Labels]) -> tuple[list[str], list[str], list[str]]:
    """The options that tell trials, settings and explainers apart. One that follows from the name
    of the data, the model or the experiment is left out."""
    shared = set(runs[0]["experiment"]).intersection(*(run["experiment"] for run in runs))
    for run in runs:
        run["experiment"] = "+".join(n for n in run["experiment"] if n not in shared) or None
    keys = list(dict.fromkeys(key for run in runs for key in run if key != "data.hash"))

    def varying(candidates: Iterable[str], within: list[str]) -> list[str]:
        groups = grouped(runs, lambda run: tuple(map(run.get, within))).values()
        return [
            key
            for key in candidates
            if any(len({run.get(key) for run in group}) > 1 for group in groups)
        ]

    def under(*prefixes: str) -> list[str]:
        return [key for key in keys if key.startswith(prefixes)]

    tested = [key for key in under("data.", "protocol.") if not _INPUTS.fullmatch(key)]
    conditions = varying(["data", "protocol"], [])
    conditions += varying([key for key in tested if key != "protocol.mrr_queries"], conditions)
    conditions += varying(["data.hash"], [*conditions, *filter(_INPUTS.fullmatch, keys)])

    others = {"data", "protocol", "model", "seed", *tested, *under("explain", "stages.")}
    chosen = [key for key in keys if key not in others and not INCIDENTAL.fullmatch(key)]
    choices = varying(["model"], [])
    if varying([*chosen, *under("stages.")], conditions + choices):
        choices += varying(["experiment"], conditions + choices)
    chosen.sort(key=lambda key: not key.startswith("model."))
    choices += varying(chosen, conditions + choices)
    choices += varying(under("stages."), conditions + choices)
    incidental = [key for key in keys if INCIDENTAL.fullmatch(key) and key != "experiment"]
    choices += varying(incidental, [*conditions, *choices, "seed", *under("explain")])

    of_explainers = [
        key for key in under("explain") if len({run[key] for run in runs if key in run}) > 1
    ]
    return conditions, choices, of_explainers


def _one_per_seed(runs: list[Result]) -> list[Result]:
    """A sweep over explainers trains the same model again, which is no new evidence."""
    return [same[0] for same in grouped(runs, lambda run: run.config["seed"]).values()]


def _explainer_names(runs: list[Result]) -> list[str]:
    """The chosen ones first, then the controls."""
    names = [key.split("/")[1] for run in runs for key in run.metrics if key[:8] == "explain/"]
    chosen = {key.split(".")[1] for run in runs for key in run.config if key[:10] == "explainer."}
    return sorted(dict.fromkeys(names), key=lambda name: name not in chosen)


def _estimate(runs: list[Result], key: str) -> Estimate | None:
    return Estimate.of([run.metrics[key] for run in runs if run.metrics.get(key) is not None])


def _metric(run: Result, asked: str | None) -> str:
    both = [
        key[4:] for key in run.metrics if key[:4] == "val/" and f"test/{key[4:]}" in run.metrics
    ]
    require(both, f"{run.name} has no validation figure to choose by")
    name = (asked or min(both, key=lambda key: key not in ("ap", "mae"))).removeprefix("test/")
    require(name in both, f"{run.name} has no metric={name}: choose {', '.join(both)}")
    return name
