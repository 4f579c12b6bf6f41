"""Lightning's Trainer, as chronolens sets it up, and the checks on `trainer.*`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.plugins.io import TorchCheckpointIO
from lightning.fabric.utilities.exceptions import MisconfigurationException

from chronolens.callbacks.heap import TrimHeap
from chronolens.errors import ConfigError, require
from chronolens.models.base import Model
from chronolens.store.folder import replacing
from chronolens.store.plan import Config, class_of

_FIXED = (
    *("logger", "callbacks", "plugins", "default_root_dir", "enable_checkpointing"),
    *("inference_mode", "use_distributed_sampler", "barebones", "fast_dev_run"),
)
# With their least values, where -1 is "no limit". Lightning would trip over them only in training.
_COUNTS = {"max_epochs": -1, "max_steps": -1, "min_epochs": 0, "num_sanity_val_steps": -1}
_COUNTS |= {"log_every_n_steps": 1, "accumulate_grad_batches": 1, "num_nodes": 1}
_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")  # the others would cast the times as well
_STRATEGIES = ("auto", "ddp", "ddp_spawn", "ddp_find_unused_parameters_true")


class _WholeFiles(TorchCheckpointIO):
    """Lightning's own moves the file from the temp folder, which is not atomic across disks."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)


def build_trainer(options: Config, callbacks: Sequence[Callback] = (), **arguments: Any) -> Trainer:
    """The environment is Lightning's plain one also under Slurm, since `distributed` starts the
    processes and submitit requeues the jobs."""
    plain: Config = {"logger": False, "enable_checkpointing": False}
    return Trainer(
        **(plain | options | arguments),
        callbacks=[*callbacks, TrimHeap()],
        plugins=[LightningEnvironment(), _WholeFiles()],
        inference_mode=False,  # explainers need gradients
        use_distributed_sampler=False,  # the DataModule shards
    )


def checked_trainer(config: Config) -> Trainer:
    """A Trainer that is never run: it tells which devices `config` means."""
    options = config["trainer"]
    for name in _FIXED:
        require(name not in options, f"trainer.{name} cannot be set: chronolens sets it")
    require(
        options.get("strategy", "auto") in _STRATEGIES,
        f"trainer.strategy must be one of {', '.join(_STRATEGIES)}",
    )
    for name, least in _COUNTS.items():
        value = options.get(name, least)
        valid = (type(value) is int and value >= least) or (value is None and name[-6:] == "epochs")
        require(valid, f"trainer.{name} must be a whole number from {max(least, 0)}")
    require(isinstance(config["compile"], bool), "compile must be true or false")
    try:
        trainer = build_trainer(options, strategy="auto", enable_progress_bar=False)
    except (MisconfigurationException, TypeError, ValueError) as error:
        given = " ".join(f"trainer.{name}={value}" for name, value in options.items())
        raise ConfigError(f"Lightning cannot use these options: {error}\n{given}") from None
    require(
        trainer.precision in _PRECISIONS,
        f"trainer.precision must be one of {', '.join(_PRECISIONS)}",
    )
    if is_distributed(trainer):
        require(
            "time_order" not in class_of(config["model"], Model, "model").traits,
            f"model={config['model'].get('name')} learns from its batches in time order, in one "
            "process: use trainer.devices=1, and a sweep to fill more devices",
        )
    require(
        int(os.environ.get("LOCAL_WORLD_SIZE", 1)) == 1
        and int(os.environ.get("SLURM_LOCALID", 0)) == 0,
        "chronolens starts a process for each device itself: run one command on each machine, "
        "without torchrun, and set trainer.devices",
    )
    return trainer


def is_distributed(trainer: Trainer) -> bool:
    return trainer.num_devices * trainer.num_nodes > 1
