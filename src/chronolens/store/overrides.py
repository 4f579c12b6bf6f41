"""The command line's `key=value` overrides: reading, writing and applying them."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from chronolens.errors import ConfigError

GROUPS = (
    *("model", "data", "protocol", "explainer", "optimizer", "scheduler"),
    *("trainer", "logger", "callbacks", "experiment"),
)
_OTHER_NAMES = {
    "epochs": "trainer.max_epochs",
    "device": "trainer.accelerator",
    "out": "hydra.run.dir",
}


def overrides_of(hydra: DictConfig, part: str = "task") -> list[str]:
    """As they were written: reading the list would resolve the interpolations in them."""
    lines: Any = OmegaConf.to_container(hydra.overrides[part])
    return list(lines)


def parsed(overrides: Iterable[str]) -> list[Override]:
    """A value that Hydra's grammar refuses, such as `données (1).csv`, is taken as text."""
    parser, found = OverridesParser.create(), []
    for line in overrides:
        key, _, value = line.partition("=")
        as_text = [f"{key}={quoted(value)}"] if value[:1] not in "[{'\"" else []
        for spelling in (line, *as_text):
            with suppress(HydraException):
                found.extend(parser.parse_overrides([spelling]))
                break
        else:
            hint = f". {quoting_hint(line)}" if value else ""
            raise ConfigError(f"Cannot read '{line}': options are written KEY=VALUE{hint}")
    return found


def quoting_hint(line: object) -> str:
    key, _, value = str(line).partition("=")
    return f'To quote a path or other text with , or [ in it, write "{key}={quoted(value)}"'


def given_keys(hydra: DictConfig) -> frozenset[str]:
    """The options that the user set: by overrides, and in YAML files of their own."""
    overrides = parsed([*overrides_of(hydra), *overrides_of(hydra, "hydra")])
    keys = {override.key_or_group for override in overrides}
    chosen = [*hydra.runtime.choices.items()]
    for override in overrides:  # Hydra records no choice that is a list
        if override.key_or_group in GROUPS:
            chosen += [(override.key_or_group, name) for name in names_in(override.value())]
    for source in hydra.searchpath:
        for group, name in chosen:
            file = Path(source.removeprefix("file://"), group, f"{name}.yaml")
            if file.is_file():
                text = file.read_text(encoding="utf-8")
                prefix = "" if "@package _global_" in text else f"{group}."
                keys |= flat(yaml.safe_load(text) or {}, prefix).keys()
    return frozenset(keys)


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def spelled(value: Any) -> str:
    """A Python value as the right side of an override."""
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelled, value))}]"
    if value is None or isinstance(value, int | float):
        return "null" if value is None else str(value)
    return quoted(uninterpolated(value))


def uninterpolated(text: object) -> str:
    """So that OmegaConf does not read `${` in it as an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", str(text))


def names_in(value: Any) -> list[str]:
    """Of one choice from a group, a list of them, or null."""
    return [str(name) for name in (value if isinstance(value, list) else [value]) if name]


def flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves, under their dotted names."""
    leaves: dict[str, Any] = {}
    for key, value in config.items():
        name = f"{prefix}{key}"
        leaves |= flat(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return leaves


def apply(override: Override, config: dict[str, Any]) -> None:
    """Sets one option of a saved configuration. As in Hydra, a new one needs a plus."""
    *parents, name = override.key_or_group.split(".")
    node: Any = config
    for parent in parents:
        node = node.get(parent) if isinstance(node, dict) else None
    if not isinstance(node, dict) or not (name in node or override.is_add()):
        raise no_such_option(override.key_or_group, flat(config))
    node[name] = override.value()


def no_such_option(key: str, known: Iterable[str]) -> ConfigError:
    known = [*known, *GROUPS, "resume"]
    close = (
        [name for other, name in _OTHER_NAMES.items() if other == key]
        or [name for name in known if name.endswith(f".{key}")]
        or get_close_matches(key, known, n=1, cutoff=0.75)
    )
    hint = f"; did you mean {close[0]}?" if close else ". `--cfg job` lists them"
    if key.startswith("trainer."):
        hint += f" To add one of Lightning's arguments, write +{key}=..."
    return ConfigError(f"There is no option {key}{hint}")
