"""Which options tell runs apart, and in what way."""

import re
from collections.abc import Callable, Hashable, Iterable
from pathlib import PurePath
from typing import Any, TypeVar

from chronolens.compare.result import RunResult
from chronolens.store.parts import DATA_FILES

T = TypeVar("T")
Labels = dict[str, Any]

#: Options that say how a run is carried out, and not what it is.
INCIDENTAL = re.compile(
    r"logger\..*|report\..*|compile|experiment"
    r"|trainer\.(accelerator|devices|strategy|num_nodes|enable_.*|log_.*|timeout_min)"
    r"|trainer\.(profiler|strategy|plugins)\b.*|callbacks\.(?!early_stopping\.|flat\.).*"
)
#: Data options that change what a model is given, and not what it is tested on.
_INPUTS = re.compile(
    r"data\.(batch_size|landmarks|features|node_features|src_table|dst_table|period|window"
    r"|season|fill|zero_floor|fixed_nodes|start|step_length)"
)
#: Options that decide what is tested, given the data's content, which its hash tells.
_TESTED = re.compile(
    r"protocol\..*|data\.task\..*"
    r"|data\.(split|shift|shift_training|steps|horizon|target|num_snapshots|directed)"
)
#: They change only a few figures, so their runs are ranked together, but not pooled.
_OF_FEW_FIGURES = ("protocol.rank_queries", "protocol.val_rank_queries", "protocol.new_nodes_apart")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    groups: dict[Any, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def options_of(result: RunResult) -> Labels:
    options = {
        key: f"[{', '.join(map(str, value))}]" if isinstance(value, list) else value
        for key, value in result.config.items()
        if not key.startswith("logger.")
    }
    for name in DATA_FILES:  # a file may have moved: the hash tells whether it is the same
        if path := options.get(f"data.{name}"):
            options[f"data.{name}"] = PurePath(path).name
    names = {group: options.pop(f"{group}.name", None) for group in ("data", "protocol", "model")}
    return options | {
        "data": options.pop("data.path", None) or names["data"],
        "protocol": names["protocol"],
        "model": names["model"] or options["model._target_"].rpartition(".")[2],
        "experiment": tuple(result.config.get("experiment") or ()),
        "data.hash": result.data_hash[:8],
    }


def telling_keys(runs: list[Labels]) -> tuple[list[str], list[str], list[str]]:
    """The options that tell trials, settings and explainers apart. One that follows from the name
    of the data, the model or the experiment is left out."""
    shared = set(runs[0]["experiment"]).intersection(*(run["experiment"] for run in runs))
    for run in runs:
        own = [name for name in run["experiment"] if name not in shared]
        run["experiment"] = "+".join(own) or None
    keys = list(dict.fromkeys(key for run in runs for key in run if key != "data.hash"))

    def varying(candidates: Iterable[str], within: list[str]) -> list[str]:
        """Those that differ between two runs that agree on all of `within`."""
        groups = grouped(runs, lambda run: tuple(map(run.get, within))).values()
        return [
            key
            for key in candidates
            if any(len({run.get(key) for run in group}) > 1 for group in groups)
        ]

    def under(prefix: str) -> list[str]:
        return [key for key in keys if key.startswith(prefix)]

    inputs = [key for key in keys if _INPUTS.fullmatch(key)]
    tested = [key for key in keys if _TESTED.fullmatch(key) and key not in _OF_FEW_FIGURES]
    if all("data.num_snapshots" in run for run in runs):  # their period decides what a link is
        tested.append("data.period")
    reading = [key for key in under("data.") if key not in inputs + tested]
    conditions = varying(["data", "protocol"], [])
    # A sample of a long split estimates the same figures.
    conditions += varying([key for key in tested if key != "protocol.sample_above"], conditions)
    if varying(["data.hash"], conditions + inputs):  # name the options behind it, if any
        idle = varying(reading, [*conditions, "data.hash"])
        conditions += varying([key for key in reading if key not in idle], conditions)
        conditions += varying(["data.hash"], conditions + inputs)

    others = {"data", "protocol", "model", "seed", *tested, *reading, *under("explain")}
    chosen = [key for key in keys if key not in others and not INCIDENTAL.fullmatch(key)]
    choices = varying(["model"], [])
    if varying(chosen, conditions + choices):
        choices += varying(["experiment"], conditions + choices)
    for section in ("model.", ""):  # those of stages, for one, may follow from the model's
        choices += varying([key for key in chosen if key.startswith(section)], conditions + choices)
    # The rest count only where they were swept, so that nothing else tells two runs apart.
    incidental = [key for key in keys if INCIDENTAL.fullmatch(key) and key != "experiment"]
    choices += varying(incidental + reading, [*conditions, *choices, "seed", *under("explain")])

    of_explainers = [
        key for key in under("explain") if len({run[key] for run in runs if key in run}) > 1
    ]
    return conditions, choices, of_explainers
