"""Checks a configuration and builds its parts, all before any data is loaded."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from importlib.resources import files
from typing import Any, Self, TypeVar

import torch
import yaml
from lightning import Trainer

from chronolens.data.base import TemporalData
from chronolens.data.links import TrainingNegatives
from chronolens.data.protocol import Protocol
from chronolens.errors import ChronolensError, ConfigError, require
from chronolens.explain.base import Explainer
from chronolens.explain.settings import StudySettings
from chronolens.explain.studies import check_study
from chronolens.graph import DataSpec
from chronolens.models.base import Model
from chronolens.tasks.base import Task
from chronolens.tasks.stage import Stage

Config = dict[str, Any]
T = TypeVar("T")
_NOT_ARGUMENTS = ("_target_", "_partial_")
_SMALL = DataSpec(num_nodes=2, period=1.0)


@dataclass(frozen=True, eq=False)
class Plan:
    config: Config
    data: TemporalData
    explainers: dict[str, Explainer]
    study: StudySettings
    stages: dict[str, Stage]

    @classmethod
    def of(cls, config: Config) -> Self:
        seed = config["seed"]
        require(isinstance(seed, int) and 0 <= seed < 2**32, "seed must be a whole number from 0")
        model = class_of(config["model"], Model, "model")
        kind = class_of(config["data"], TemporalData, "data").kind
        if kind not in model.accepts:  # first, since the data may refuse this model's settings
            suitable = _shipped("model", Model, lambda other: kind in other.accepts)
            raise ConfigError(
                f"model={config['model'].get('name', model.__name__)} cannot run on "
                f"data={config['data']['name']}, which holds {kind}. It takes "
                f"{' or '.join(sorted(model.accepts))}; for this data choose model={suitable}"
            )
        stages = config["stages"].items()
        plan = cls(
            config,
            build_data(config, model),
            build_explainers(config["explainer"], model),
            call(StudySettings, config["explain"], "explain"),
            {name: build(node, Stage, f"stages.{name}") for name, node in stages},
        )
        check_study(model, kind, plan.explainers, plan.study)
        with torch.random.fork_rng(devices=[]):
            plan.task(build_model(config, _SMALL))  # constructors check their own options
        check_names(Trainer, config["trainer"], "trainer")
        return plan

    def task(self, model: Model) -> Task:
        kind = class_of(self.config["data"]["task"], Task, "data.task")
        check_names(Task, self.config["optimizer"], "optimizer")
        return call(
            partial(kind, model, seed=self.config["seed"]), self.config["optimizer"], "optimizer"
        )


def build_model(config: Config, spec: DataSpec) -> Model:
    return build(_without(config["model"], "name"), Model, "model", spec)


def build_data(config: Config, model: type[Model]) -> TemporalData:
    options = _without(config["data"], "name", "task")
    reader = class_of(options["reader"], object, "data.reader")
    is_ours = any(base.__module__.startswith("chronolens.data.") for base in reader.__mro__)
    require(
        is_ours and hasattr(reader, "read"),  # many a class has a `read`: ZipFile, for one
        f"data.reader: {reader.__name__} does not extend one of chronolens's readers",
    )
    fixed = _without(options["reader"], *_NOT_ARGUMENTS)
    options |= {
        "reader": lambda **given: call(reader, fixed | given, "data"),
        "protocol": call(Protocol, config["protocol"], "protocol"),
        "negatives": call(TrainingNegatives, config["negatives"], "negatives"),
        "seed": config["seed"],
        "traits": model.traits,
    }
    return build(options, TemporalData, "data")


def build_explainers(nodes: Config, model: type[Model]) -> dict[str, Explainer]:
    explainers = {name: build(node, Explainer, f"explainer.{name}") for name, node in nodes.items()}
    for name, explainer in explainers.items():
        if not explainer.needs <= model.offers:
            suitable = _shipped("explainer", Explainer, lambda other: other.needs <= model.offers)
            raise ConfigError(
                f"explainer={name} cannot explain {model.__name__}: choose explainer={suitable}"
            )
    return explainers


def class_of(node: Any, base: type[T], key: str) -> type[T]:
    """Only a subclass of `base` is accepted, so a run folder's config cannot call just anything."""
    target = node.get("_target_") if isinstance(node, Mapping) else None
    require(isinstance(target, str), f"{key} is unknown, or names no class in `_target_`")
    module, _, name = str(target).rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{key}: cannot import {target} ({error})") from None
    require(
        inspect.isclass(found) and issubclass(found, base),
        f"{key}: {target} is not a subclass of {base.__name__}",
    )
    return found


def build(node: Config, base: type[T], key: str, *args: Any) -> T:
    return call(partial(class_of(node, base, key), *args), _without(node, *_NOT_ARGUMENTS), key)


def call(function: Callable[..., T], options: Config, key: str) -> T:
    """Calls a constructor, and blames the options under `key` for what it cannot take."""
    check_names(function, options, key)
    try:
        return function(**options)
    except ChronolensError:
        raise
    except (TypeError, ValueError) as error:
        plain = [
            f"{key}.{name}={value}"
            for name, value in options.items()
            if isinstance(value, str | float)
        ]
        raise ConfigError(
            f"An option under {key} has the wrong type or value ({error}): {' '.join(plain)}"
        ) from None


def check_names(function: Callable[..., Any], options: Config, key: str) -> None:
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in options:
        if name not in parameters:
            close = get_close_matches(name, parameters, n=1)
            hint = f"; did you mean {key}.{close[0]}?" if close else ""
            raise ConfigError(f"There is no option {key}.{name}{hint}")


def _without(node: Config, *names: str) -> Config:
    return {name: value for name, value in node.items() if name not in names}


def _shipped(group: str, base: type[T], fits: Callable[[Any], bool]) -> str:
    """The choices of a config group whose class fits, for an error message."""
    names = []
    for path in (files("chronolens.conf") / group).iterdir():
        if path.name.endswith(".yaml"):
            name, content = path.name.removesuffix(".yaml"), yaml.safe_load(path.read_text()) or {}
            node = content.get(group) or content.get(name) or content
            if "_target_" in node and fits(class_of(node, base, group)):
                names.append(name)
    return ", ".join(sorted(names))
