"""The jobs that a command stands for: one for each combination of the swept values."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, product
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.types import RunMode

from chronolens.errors import require
from chronolens.store.config import hydra_session, with_hydra
from chronolens.store.overrides import names_in, parsed, quoting_hint

MAX_JOBS = 10_000
_FOLDERS = ("hydra.run.dir=", "hydra.sweep.dir=")
Axes = dict[str, list[str]]  # for each key, the overrides that it takes in turn


def jobs_of(overrides: Sequence[str], name: str, multirun: bool) -> tuple[list[list[str]], bool]:
    """Each job's overrides, and whether they are a sweep.

    An experiment adds its `hydra.sweeper.params`, where the command line does not set those keys.
    Among them, `experiment` lists variants, which are added to it and may have params of their own.
    """
    given = parsed(overrides)
    chosen = [override for override in given if override.key_or_group == "experiment"]
    own = [override for override in given if override not in chosen]
    fixed = [str(override.input_line) for override in own if override.is_hydra_override()]
    asked = _axes(own)

    @cache
    def hydra_of(*experiments: str) -> Any:
        return with_hydra([*fixed, *_choosing(experiments)], name).hydra

    def sweeper(experiments: list[str]) -> tuple[list[Override], bool]:
        hydra = hydra_of(*experiments)
        require("BasicSweeper" in hydra.sweeper._target_, "hydra/sweeper can only be basic")
        params = (hydra.sweeper.params or {}).items()
        return parsed(f"{key}={value}" for key, value in params), hydra.mode == RunMode.MULTIRUN

    jobs: list[list[str]] = []
    for experiments in _experiments(chosen):
        # Composing takes time, so it is left out where nothing could have set up a sweep.
        only_folders = all(line.startswith(_FOLDERS) for line in fixed)
        may_sweep = experiments or name != "config" or not only_folders
        params, is_sweep = sweeper(experiments) if may_sweep else ([], False)
        multirun |= is_sweep
        params = params if multirun else []
        for variant in _experiments([p for p in params if p.key_or_group == "experiment"]):
            names = list(dict.fromkeys(experiments + variant))
            if variant and "model" in asked:  # it would run under the name of the variant's model
                models = {hydra_of(*each).runtime.choices.model for each in (experiments, names)}
                require(
                    len(models) == 1,
                    f"experiment={','.join(experiments)} chooses its models, so leave out model=. "
                    "For one of the SIG paper's, write such as 'experiment=[sig_paper,with/tgn]'",
                )
            swept = sweeper(names)[0] if variant else params
            axes = _axes([p for p in swept if p.key_or_group != "experiment"]) | asked
            count = len(jobs) + math.prod(map(len, axes.values()))
            require(count <= MAX_JOBS, f"A sweep can have up to {MAX_JOBS:,} jobs")
            jobs += [[*_choosing(names), *job] for job in product(*axes.values())]

    for override in given:
        key = override.key_or_group
        require(
            multirun or not override.is_sweep_override(),
            f"{override.input_line} gives several values. To sweep over them add -m; for a list "
            f"write {key}=[a,b]. {quoting_hint(override.input_line)}",
        )
    require(jobs, "The sweep has no jobs")
    return jobs, multirun


def _experiments(overrides: list[Override]) -> Iterator[list[str]]:
    """Each combination, where every override is a name, a list or a sweep over those."""
    choices = [[names_in(one.value()) for one in parsed(_lines(each))] for each in overrides]
    for combination in product(*choices):
        yield [name for names in combination for name in names]


def _choosing(experiments: Sequence[str]) -> list[str]:
    return [f"experiment=[{','.join(experiments)}]"] if experiments else []


def _axes(overrides: list[Override]) -> Axes:
    return {override.key_or_group: _lines(override) for override in overrides}


def _lines(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    require(override.is_discrete_sweep(), f"{override.input_line}: list the values, or use range()")
    require(
        not override.is_hydra_override(),
        f"{override.key_or_group} takes one value. {quoting_hint(override.input_line)}",
    )
    with hydra_session() as hydra:
        override.config_loader = hydra.config_loader  # for glob(), which lists a group's choices
    values: Any = islice(override.sweep_string_iterator(), MAX_JOBS + 1)
    return [f"{override.get_key_element()}={value}" for value in dict.fromkeys(values)]
