"""One run, from a configuration to a finished folder."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from chronolens.data.readers.scan import unlogged_warnings
from chronolens.errors import Interrupted
from chronolens.io.terminal import say, show
from chronolens.store.folder import RunFolder
from chronolens.store.plan import Config, Plan, build_model
from chronolens.training.assess import assess
from chronolens.training.distributed import Machine, fit_in_processes
from chronolens.training.fit import early_stopping, fit, initial_task
from chronolens.training.process import prepare_process
from chronolens.training.resume import check_continues, resume_command
from chronolens.training.signals import on_signals
from chronolens.training.tracking import check_logger, tracking
from chronolens.training.trainers import checked_trainer, is_distributed


def train(config: Config, path: Path, gpus: list[int] | None = None) -> dict[str, float]:
    """Trains, tests and explains into the folder `path`, and returns the metrics. An unfinished
    run there is continued. `gpus` are those that a sweep has lent to this job."""
    prepare_process()
    placed = config | {"trainer": config["trainer"] | {"devices": gpus}} if gpus else config
    plan, folder = Plan.of(placed), RunFolder(path.absolute())
    devices, machine = checked_trainer(placed), Machine.of(config)
    early_stopping(plan)
    check_logger(config["logger"])
    if machine.rank:  # the first machine keeps the folder, tests and explains
        plan.data.load()
        if list(build_model(config, plan.data.spec).parameters()):
            fit_in_processes(placed, folder, devices.num_devices, machine, logger=None)
        return {}

    with folder.held(), on_signals():
        try:
            _begin(plan, config, folder)
            task = initial_task(plan, folder)
            with tracking(config, folder.path) as logger:
                if list(task.parameters()):
                    kind, count = devices.strategy.root_device.type, devices.num_devices
                    if is_distributed(devices):
                        say(f"Training on {kind} in {count * devices.num_nodes} processes")
                        fit_in_processes(placed, folder, count, machine, logger)
                    else:
                        say(f"Training on {devices.strategy.root_device}")
                        fit(plan, task, folder, logger)
                    _keep_best(task.model, folder)
                return assess(plan, task, folder, logger, _trained(folder))
        except Interrupted:
            if folder.is_begun and not folder.is_finished:
                say(f"Stopped. To go on: {resume_command(folder)}", error=True)
            raise


def _begin(plan: Plan, config: Config, folder: RunFolder) -> None:
    data = plan.data
    with unlogged_warnings():
        data.load()
    show(None, data.describe())
    for warning in data.warnings:
        say(f"Warning: {warning}", error=True)
    if folder.last.exists():
        check_continues(folder, config, data.digest)
        say(f"Continuing from {folder.last}")
    described = {"kind": data.kind, "data_hash": data.digest, "spec": asdict(data.spec)}
    folder.begin(config, described)
    for stale in [] if folder.last.exists() else [folder.best, folder.curves]:
        stale.unlink(missing_ok=True)  # of an attempt that died before its first checkpoint
    (folder.path / "error.txt").unlink(missing_ok=True)
    folder.begin(config, described | {"fitted": data.save(folder.path)})


def _keep_best(model: object, folder: RunFolder) -> None:
    if folder.best.exists():
        folder.load_weights(model)
        return
    say("Warning: validation never ran, so the last weights are tested", error=True)
    if folder.last.exists():
        folder.load_weights(model, folder.last.name)


def _trained(folder: RunFolder) -> dict[str, float]:
    if not folder.curves.exists():
        return {}
    speeds = pd.read_csv(folder.curves)["speed/train_events_per_s"]
    return {"train/epochs": len(speeds), "speed/train_events_per_s": float(speeds.median())}
