"""Scoring a finished run again, into a new folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from chronolens.errors import ConfigError, DataError, RunFolderError, require
from chronolens.graph import DataSpec
from chronolens.run.assess import assess
from chronolens.run.config import composed
from chronolens.run.folder import RunFolder
from chronolens.run.moved import DATA_FILES, relocated
from chronolens.run.plan import Config, Plan, build_model
from chronolens.run.process import prepare_process
from chronolens.run.terminal import say
from chronolens.run.tracking import tracking

_GROUPS = ("protocol", "explainer", "logger")
_SECTIONS = (*_GROUPS, "explain", "trainer")
_PATHS = tuple(f"data.{key}" for key in DATA_FILES)
_KEYS = (*_PATHS, "data.shift", "data.batch_size")


def evaluate_run(source: RunFolder, overrides: Sequence[str], path: Path) -> dict[str, float]:
    prepare_process()
    manifest, folder = source.manifest(), RunFolder(path.absolute())
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise RunFolderError(f"{path} is not empty: choose a new folder")
    plan = Plan.of(overridden(relocated(source.config(), source.path), overrides))
    with source.reading("run.json"):
        spec = DataSpec(**manifest["spec"])
        plan.data.restore(source.path, manifest["fitted"])
    model = build_model(plan.config, spec)
    source.load_weights(model)
    plan.data.load()
    if plan.data.digest != manifest["data_hash"]:
        raise DataError(f"The data has changed since {source.path} was trained: train on it anew")
    plan.data.spec = spec
    if plan.config["protocol"]["held_out_nodes"] != source.config()["protocol"]["held_out_nodes"]:
        say("Warning: this run was trained with other nodes held out than this protocol's", True)

    path.mkdir(parents=True, exist_ok=True)
    plan.data.save(path)
    del manifest["format"], manifest["versions"]
    folder.begin(plan.config, manifest | {"evaluates": str(source.path)})
    for file in (source.best, source.last, source.curves):
        if file.exists():
            shutil.copyfile(file, path / file.name)
    metrics = source.metrics()
    trained = {key: metrics[key] for key in metrics if key.startswith(("train/", "speed/train"))}
    with tracking(plan.config, folder.path) as logger:
        return assess(plan, plan.task(model), folder, logger, trained)


def overridden(config: Config, overrides: Sequence[str]) -> Config:
    """A saved configuration with what can change without training again."""
    config["trainer"] |= {"accelerator": "auto", "devices": 1}  # this may be another machine
    try:
        parsed = OverridesParser.create().parse_overrides(list(overrides))
    except HydraException as error:
        raise ConfigError(f"Cannot read an option: {str(error).splitlines()[0]}") from None
    for override in sorted(parsed, key=lambda override: override.key_or_group not in _GROUPS):
        key = override.key_or_group
        require(not override.is_sweep_override(), f"{key} takes one value, or a list in brackets")
        if key in _GROUPS:
            config[key] = composed([str(override.input_line)])[key]
            continue
        *parents, name = key.split(".")
        require(
            key in _KEYS or (parents and parents[0] in _SECTIONS),
            f"evaluate cannot change {key}: see chronolens evaluate --help",
        )
        node = config
        for parent in parents:
            node = node.get(parent, {}) if isinstance(node, dict) else {}
        require(isinstance(node, dict) and name in node, f"There is no option {key}")
        value = override.value()
        node[name] = str(Path(str(value)).expanduser().absolute()) if key in _PATHS else value
    return config
