"""Scoring a finished run again, into a new folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from chronolens.errors import DataError, RunFolderError, require
from chronolens.inference.run import saved_config, saved_model
from chronolens.io.terminal import say
from chronolens.store.config import absolute_paths, apply, composed, parsed
from chronolens.store.folder import RunFolder
from chronolens.store.moved import DATA_FILES
from chronolens.store.plan import Config, Plan
from chronolens.training.assess import assess
from chronolens.training.process import prepare_process
from chronolens.training.tracking import check_logger, tracking
from chronolens.training.trainers import checked_trainer

_GROUPS = ("protocol", "explainer", "logger")
_SECTIONS = (*_GROUPS, "explain")
_KEYS = (
    *(f"data.{key}" for key in (*DATA_FILES, "shift", "batch_size")),
    *(f"trainer.{key}" for key in ("accelerator", "devices", "enable_progress_bar")),
)
_DECIDE_TRAINING = ("split_by", "held_out_nodes")  # of the protocol's options


def evaluate_run(source: RunFolder, overrides: Sequence[str], path: Path) -> dict[str, float]:
    prepare_process()
    manifest, folder = source.manifest(), RunFolder(path.absolute())
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise RunFolderError(f"{path} is not empty: choose a new folder")
    config = saved_config(source)
    spec, model = saved_model(source, config)
    trained_under = dict(config["protocol"])
    plan = Plan.of(overridden(config, overrides))
    checked_trainer(plan.config)
    check_logger(plan.config["logger"])
    with source.reading("run.json"):
        plan.data.restore(source.path, manifest["fitted"])
        data_hash = manifest["data_hash"]
    plan.data.load()
    if plan.data.digest != data_hash:
        raise DataError(f"The data has changed since {source.path} was trained: train on it anew")
    plan.data.spec = spec
    for key in _DECIDE_TRAINING:
        if plan.config["protocol"][key] != trained_under[key]:
            warning = f"this run was trained with protocol.{key}={trained_under[key]}"
            say(f"Warning: {warning}, and may have seen what this protocol hides", error=True)

    metrics = source.metrics()
    trained = {key: metrics[key] for key in metrics if key.startswith(("train/", "speed/train"))}
    del manifest["format"], manifest["versions"]
    with folder.held():
        folder.begin(plan.config, manifest | {"evaluates": str(source.path)})
        plan.data.save(folder.path)
        for file in (source.best, source.last, source.curves):
            if file.exists():
                shutil.copyfile(file, folder.path / file.name)
        with tracking(plan.config, folder.path) as logger:
            return assess(plan, plan.task(model), folder, logger, trained)


def overridden(config: Config, overrides: Sequence[str]) -> Config:
    """A saved configuration with what can change without training again."""
    kept = ("enable_progress_bar", "max_epochs", "limit_train_batches")  # `compare` reads these
    trained = {key: value for key, value in config["trainer"].items() if key in kept}
    config["trainer"] = composed()["trainer"] | trained  # this may be another machine
    for override in sorted(parsed(overrides), key=lambda it: it.key_or_group not in _GROUPS):
        key = override.key_or_group
        require(not override.is_sweep_override(), f"{key} takes one value, or a list in brackets")
        if key in _GROUPS:
            config[key] = composed([str(override.input_line)])[key]
            continue
        require(
            key in _KEYS or ("." in key and key.partition(".")[0] in _SECTIONS),
            f"evaluate cannot change {key}: see chronolens evaluate --help",
        )
        apply(override, config)
    return absolute_paths(config)
