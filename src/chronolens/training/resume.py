"""Continuing a run that was interrupted."""

import shlex
from collections.abc import Sequence
from typing import Any

from chronolens.errors import ConfigError, RunFolderError, require
from chronolens.store.config import absolute_paths, apply, composed, flat, no_such_option, parsed
from chronolens.store.folder import RunFolder

Config = dict[str, Any]
# What can change without making the checkpoint a different run's. Files may have moved: the data's
# hash is checked.
_FREE_SECTIONS = ("trainer", "callbacks", "logger", "explain", "explainer", "compile", "experiment")
_FREE_KEYS = ("data.path", "data.node_features", "data.graph")
_PLACEMENT = ("accelerator", "devices", "strategy", "num_nodes")


def resume_command(folder: RunFolder) -> str:
    return f"chronolens train {shlex.quote(f'resume={folder.path}')}"


def resumed_config(folder: RunFolder, overrides: Sequence[str]) -> Config:
    """The saved configuration, with the overrides that may change. The others must agree with it,
    so that `resume=` can be added to the command that started the run."""
    config = folder.config()
    is_training = folder.is_finished or "evaluates" not in folder.manifest()
    require(is_training, f"{folder.path} is an evaluation: run chronolens evaluate again")
    last = {override.key_or_group: override for override in parsed(overrides)}
    groups_first = sorted(last.values(), key=lambda override: "." in override.key_or_group)
    for override in groups_first:
        key, value, line = override.key_or_group, override.value(), str(override.input_line)
        require(not override.is_sweep_override(), f"{key} takes one value when a run is resumed")
        if key == "experiment":
            _require_same(folder, config, composed(overrides))
        elif key in ("logger", "explainer", "callbacks"):
            config[key] = composed([line])[key]
        elif key == "trainer":
            chosen = {"strategy": "auto", "num_nodes": 1} | composed([line])[key]
            config[key] |= {name: chosen[name] for name in _PLACEMENT}
        elif _is_free(key):
            apply(override, config)
        else:
            saved = flat(config)
            name = f"{key}.name" if f"{key}.name" in saved else key
            if name not in saved:
                raise no_such_option(key, saved)
            _require_same(folder, {name: saved[name]}, {name: value})
    return absolute_paths(config)


def check_continues(folder: RunFolder, config: Config, data_hash: str) -> None:
    _require_same(folder, folder.config(), config)
    if folder.manifest()["data_hash"] != data_hash:
        raise RunFolderError(f"The data has changed since {folder.path} began: choose a new folder")


def _is_free(key: str) -> bool:
    return key.split(".")[0] in _FREE_SECTIONS or key in _FREE_KEYS


def _require_same(folder: RunFolder, saved: Config, asked: Config) -> None:
    before, now = flat(saved), flat(asked)
    for key in sorted(before.keys() | now.keys(), key=lambda key: (key[-5:] != ".name", key)):
        if not _is_free(key) and before.get(key) != now.get(key):
            raise ConfigError(
                f"{folder.path} holds an unfinished run with {key}={before.get(key)}, not "
                f"{now.get(key)}. Choose another folder, or go on with: {resume_command(folder)}"
            )
