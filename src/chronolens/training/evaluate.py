"""Scoring a finished run again, into a new folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from chronolens.data.protocol import Protocol
from chronolens.data.split_stream import SplitStream
from chronolens.errors import DataError, RunFolderError, require
from chronolens.graph import DataSpec
from chronolens.store.building import build_data
from chronolens.store.config import absolute_paths, composed
from chronolens.store.files import plain_faults
from chronolens.store.folder import RunFolder
from chronolens.store.overrides import apply, parsed, quoting_hint
from chronolens.store.parts import DATA_FILES, Config, built_in, call, without
from chronolens.store.trust import check_saved
from chronolens.tasks.base import Task
from chronolens.training.loggers import Loggers
from chronolens.training.plan import Plan
from chronolens.training.process import contained
from chronolens.training.publish import assess, publish
from chronolens.training.settings import warn_of_idle
from chronolens.training.trainers import Trainers

_GROUPS = ("protocol", "explainer", "explain", "logger")
_SECTIONS = (*_GROUPS, "report")
_KEYS = (
    *(f"data.{key}" for key in (*DATA_FILES, "shift", "batch_size")),
    *(f"trainer.{key}" for key in ("accelerator", "devices", "enable_progress_bar")),
    *("trainer.limit_test_batches", "trainer.profiler"),
)
_OF_TRAINING = ("max_epochs", "limit_train_batches")  # kept, since `compare` reads them
_WANDB_KEPT = ("project", "name", "group", "tags", "private", "pictures", "report")


def evaluate_run(source: RunFolder, overrides: Sequence[str], path: Path) -> dict[str, float]:
    folder, manifest = RunFolder(path.absolute()), source.manifest()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise RunFolderError(f"{path} is not empty: choose a new folder")
    config = _overridden(source.config(), overrides)
    check_saved(config, source.path)
    with contained(), plain_faults("evaluate into a new folder"):
        plan = Plan.of(config)
        trainers = Trainers.of(without(config["trainer"], *_OF_TRAINING))
        chosen_loggers = Loggers.of(config["logger"])
        warn_of_idle(plan, [override.key_or_group for override in parsed(overrides)])
        task = _trained_task(plan, source)

        # Added rows are no part of the test. `run` is a class to import, so the task names it.
        kept = without(manifest, "format", "versions", "history", "run")
        with folder.held():
            folder.begin(config, plan.described_task() | kept | {"evaluates": str(source.path)})
            plan.data.save(folder.path)
            for file in (source.best, source.last, source.curves):
                if file.exists():
                    shutil.copyfile(file, folder.path / file.name)
            with chosen_loggers.opened(config, folder.path) as loggers:
                tester = trainers.for_testing([], loggers, folder.path)
                findings = assess(plan, task, tester, folder)
                for key, value in source.metrics().items():
                    if key.startswith(("train/", "speed/train")):
                        task.results[key] = value
                return publish(plan, task, findings, folder, loggers)


def _trained_task(plan: Plan, source: RunFolder) -> Task:
    """Loads the data too, and refuses any that is not what the model was trained on."""
    manifest, saved = source.manifest(), source.config()
    with source.reading("run.json"):
        spec, data_hash = DataSpec(**manifest["spec"]), manifest["data_hash"]
        plan.data.restore(source.path, manifest["fitted"])
    task = plan.task(plan.new_model(spec))
    source.load_weights(task.model)
    loaded = [plan.data]
    if any(plan.config["data"].get(key) != saved["data"].get(key) for key in DATA_FILES):
        loaded.append(build_data(plan.config, plan.model.kind))  # from the files that are named
    for data in loaded:
        data.load()
        if data.digest != data_hash:
            raise DataError(f"The data has changed since {source.path} was trained: train anew")
    plan.data.spec = spec
    if isinstance(plan.data, SplitStream) and plan.data.kind == "stream" and task.learns:
        plan.data.require_unseen(call(Protocol, saved["protocol"], "protocol"))
    return task


def _overridden(config: Config, overrides: Sequence[str]) -> Config:
    """A saved configuration with what can change without training again."""
    trained = {key: value for key, value in config["trainer"].items() if key in _OF_TRAINING}
    shown = {"enable_progress_bar": bool(config["trainer"].get("enable_progress_bar"))}
    # The rest of the Trainer's options do not carry over, since this may be another machine.
    config["trainer"] = built_in("trainer", "default") | trained | shown
    config["logger"] = _own_logger(config["logger"])
    groups, others = {}, []
    for override in parsed(overrides):
        key, line = override.key_or_group, str(override.input_line)
        require(
            not override.is_sweep_override(),
            f"{key} takes one value, or a list in brackets. {quoting_hint(line)}",
        )
        if key in _GROUPS:
            groups[key] = line
        else:
            others.append(override)
    if groups:
        chosen = composed(list(groups.values()))
        config |= {group: chosen[group] for group in groups}
    for override in others:
        key = override.key_or_group
        require(
            key in _KEYS or ("." in key and key.partition(".")[0] in _SECTIONS),
            f"evaluate cannot change {key}: see chronolens evaluate --help",
        )
        apply(override, config)
    return absolute_paths(config)


def _own_logger(saved: Config) -> Config:
    """The folder chooses between CSV and your own W&B account, and no other place to write to."""
    if saved.get("kind") != "wandb":
        return built_in("logger", "csv")
    offline = {"mode": saved["mode"]} if saved.get("mode") in ("offline", "disabled") else {}
    kept = {key: it for key, it in saved.items() if key in _WANDB_KEPT and not isinstance(it, dict)}
    return built_in("logger", "wandb") | kept | offline
