"""From a configuration's `_target_` nodes to classes and objects."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import yaml

from chronolens.errors import ConfigError, require

Config = dict[str, Any]
T = TypeVar("T")
IN_MEMORY = "(a table in memory)"  # what a configuration has in place of its path
_PACKAGE = Path(__file__).parents[1]
#: A wheel holds a copy of the checkout's conf/.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
#: The options under `data` that name a file of the user's.
DATA_FILES = ("path", "node_features", "src_table", "dst_table", "graph")
_HYDRAS_KEYS = ("_target_", "_args_", "_partial_", "_convert_", "_recursive_")
#: Their constructors fail on bad options. Anywhere else it may be a bug, and needs its traceback.
_LIBRARIES = ("chronolens", "torch", "lightning")


def built_in(group: str, choice: str) -> Config:
    """A file of conf/ that stands alone. Composing it would take Hydra a third of a second."""
    return dict(yaml.safe_load((CONF / group / f"{choice}.yaml").read_bytes()))


@dataclass(frozen=True)
class Part(Generic[T]):
    """A class that is known to be of the right kind, and the options for it under `key`."""

    kind: type[T]
    options: Config
    key: str
    builds_nested: bool = True

    @classmethod
    def of(cls, node: Any, base: Callable[..., T], key: str, *others: str) -> "Part[T]":
        """`others` are keys of the node that are not for the constructor."""
        kind, options = class_of(node, base, key), without(node, *_HYDRAS_KEYS, *others)
        require("_args_" not in node, f"{key} takes its arguments by name, and no _args_")
        check_names(kind, options, key)
        return cls(kind, options, key, node.get("_recursive_", True))

    def bound(self, **more: Any) -> Callable[..., T]:
        options = instantiated(self.options, self.key) if self.builds_nested else self.options
        return partial(self.kind, **(options | more))

    def build(self, *args: Any, **more: Any) -> T:
        return call(partial(self.bound(**more), *args), {}, self.key)


def locate(target: str, key: str) -> Any:
    """A name in a module or in a class. What goes wrong inside the module keeps its traceback."""
    place, _, name = target.rpartition(".")
    require(place and target[0] != ".", f"{key}: cannot import {target}: write module.Class")
    try:
        owner = import_module(place)
    except ModuleNotFoundError as error:
        if not f"{place}.".startswith(f"{error.name}."):
            raise
        require("." in place, f"{key}: cannot import {target} ({error})")
        owner = locate(place, key)
    require(hasattr(owner, name), f"{key}: cannot import {target} ({place} has no {name})")
    return getattr(owner, name)


def class_of(node: Any, base: Callable[..., T], key: str) -> type[T]:
    target = node.get("_target_") if isinstance(node, Mapping) else None
    require(isinstance(target, str), f"{key} is unknown, or names no class in `_target_`")
    found: type[T] = locate(str(target), key)
    require(
        inspect.isclass(found) and issubclass(found, cast(type, base)),
        f"{key}: {target} is not a subclass of {base.__name__}",
    )
    return found


def instantiated(node: Any, key: str) -> Any:
    """With an object for each node that has a `_target_`, by Hydra's rules. Hydra's own function
    would resolve the values a second time, and so misread a `${` in a path."""
    if isinstance(node, list):
        return [instantiated(child, key) for child in node]
    if not isinstance(node, dict):
        return node
    options = without(node, *_HYDRAS_KEYS)
    if node.get("_recursive_", True):
        options = {name: instantiated(child, f"{key}.{name}") for name, child in options.items()}
    if "_target_" not in node:
        return options
    arguments = instantiated(node.get("_args_", []), key)
    make = partial(locate(str(node["_target_"]), key), *arguments, **options)
    return make if node.get("_partial_") else call(make, {}, key)


def call(function: Callable[..., T], options: Config, key: str) -> T:
    """Calls a constructor, and blames the options under `key` for what it cannot take."""
    if options:
        check_names(function, options, key)
    try:
        return function(**options)
    except (TypeError, ValueError) as error:
        made_by = str(getattr(function, "func", function).__module__)
        was_entered = error.__traceback__ and error.__traceback__.tb_next
        if was_entered and made_by.partition(".")[0] not in _LIBRARIES:
            raise
        given = getattr(function, "keywords", {}) | options
        plain = [f"{key}.{name}={it}" for name, it in given.items() if isinstance(it, str | float)]
        raise ConfigError(
            f"An option under {key} has the wrong type or value ({error}): {' '.join(plain)}"
        ) from None


def check_names(function: Callable[..., Any], options: Config, key: str) -> None:
    parameters = dict(inspect.signature(function).parameters)
    base = getattr(function, "__base__", None)
    if base and function.__module__.startswith("chronolens.models.") and "options" in parameters:
        del parameters["options"]  # they are passed on to the model that it extends
        parameters |= inspect.signature(base).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in options:
        if name not in parameters:
            close = get_close_matches(name, parameters, n=1)
            hint = f"; did you mean {key}.{close[0]}?" if close else ""
            raise ConfigError(f"There is no option {key}.{name}{hint}")


def without(node: Config, *names: str) -> Config:
    return {name: value for name, value in node.items() if name not in names}
