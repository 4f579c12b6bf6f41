"""One run, from a configuration to a finished folder."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import Logger

from chronolens.callbacks.curves import Curves
from chronolens.callbacks.explain import Explain
from chronolens.callbacks.throughput import Throughput
from chronolens.errors import RunFolderError
from chronolens.run.assess import assess
from chronolens.run.folder import RunFolder
from chronolens.run.plan import Config, Plan, build_model
from chronolens.run.process import prepare_process
from chronolens.run.stages import apply_stages
from chronolens.run.terminal import say, show
from chronolens.run.tracking import tracking
from chronolens.tasks.base import Task


def train(config: Config, path: Path) -> dict[str, float]:
    """Trains, tests and explains into the folder `path`, and returns the metrics."""
    prepare_process()
    plan, folder = Plan.of(config), RunFolder(path)
    if folder.is_finished:
        raise RunFolderError(f"{path} holds a finished run: choose another folder")
    data = plan.data
    data.load()
    show(None, data.describe())
    for warning in data.warnings:
        say(f"Warning: {warning}", error=True)

    torch.manual_seed(config["seed"])
    model = build_model(config, data.spec)
    apply_stages(plan, model)
    task = plan.task(model)
    path.mkdir(parents=True, exist_ok=True)
    described = {"kind": data.kind, "data_hash": data.digest, "spec": asdict(data.spec)}
    folder.begin(config, described | {"fitted": data.save(path)})

    with tracking(config, path) as logger:
        trained = fit(plan, task, folder, logger) if list(model.parameters()) else {}
        return assess(plan, task, folder, logger, trained)


def fit(plan: Plan, task: Task, folder: RunFolder, logger: Logger) -> dict[str, float]:
    """Leaves the best checkpoint's weights in the task."""
    place = {
        "dirpath": folder.path,
        "enable_version_counter": False,
        "save_on_train_epoch_end": True,
    }
    callbacks = [
        Throughput(),
        Curves(folder.curves),
        Explain(plan.explainers, plan.study),
        EarlyStopping(task.monitor, mode=task.mode, **plan.config["callbacks"]["early_stopping"]),
        ModelCheckpoint(filename="best", monitor=task.monitor, mode=task.mode, **place),
        ModelCheckpoint(filename="last", **place),  # `save_last` writes only on improvement
    ]
    trainer = Trainer(
        **plan.config["trainer"],
        logger=logger,
        callbacks=callbacks,
        default_root_dir=folder.path,
        inference_mode=False,
        use_distributed_sampler=False,
    )
    say(f"Training on {trainer.strategy.root_device}")
    trainer.fit(task, plan.data)
    folder.load_weights(task.model)
    curves = pd.read_csv(folder.curves)
    return {
        "train/epochs": len(curves),
        "speed/train_events_per_s": float(curves["speed/train_events_per_s"].median()),
    }
