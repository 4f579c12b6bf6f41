"""Training, in one process or as one of several."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import Logger

from chronolens.callbacks.checkpoints import Checkpoints, RemainingBatches
from chronolens.callbacks.curves import Curves
from chronolens.callbacks.explain import Explain
from chronolens.callbacks.throughput import Throughput
from chronolens.errors import require
from chronolens.store.folder import RunFolder
from chronolens.store.plan import Plan, build_model, call, class_of
from chronolens.tasks.base import Task
from chronolens.training.stages import apply_stages
from chronolens.training.trainers import build_trainer


def initial_task(plan: Plan, folder: RunFolder) -> Task:
    """As training finds it, the same in every process. The data must be loaded."""
    torch.manual_seed(plan.config["seed"])
    model = build_model(plan.config, plan.data.spec)
    if folder.last.exists():
        folder.load_weights(model, folder.last.name)  # the stages' tensors are among them
    else:
        apply_stages(plan, model)
    return plan.task(model)


def early_stopping(plan: Plan) -> EarlyStopping:
    for name in plan.config["callbacks"]:
        require(name == "early_stopping", f"There is no option callbacks.{name}")
    task = class_of(plan.config["data"]["task"], Task, "data.task")
    fixed = {"monitor": task.monitor, "mode": task.mode, "strict": False}
    options = plan.config["callbacks"]["early_stopping"]
    for name in ("patience", "min_delta"):
        is_number = isinstance(options.get(name, 0), int | float)
        require(is_number, f"callbacks.early_stopping.{name} must be a number")
    return call(EarlyStopping, options | fixed, "callbacks.early_stopping")


def fit(plan: Plan, task: Task, folder: RunFolder, logger: Logger, strategy: str = "auto") -> None:
    """Goes on from last.ckpt, if there is one."""
    checkpoints = Checkpoints(folder.best, folder.last)
    callbacks = [
        Throughput(),
        Curves(folder.curves),
        Explain(plan.explainers, plan.study),
        early_stopping(plan),
        checkpoints,
    ]
    trainer = build_trainer(
        plan.config["trainer"],
        strategy=strategy,
        logger=logger,
        callbacks=callbacks,
        enable_checkpointing=True,
        default_root_dir=folder.path,
    )
    batches = plan.data.train_dataloader
    method = getattr(task.model, task.calls)
    method = torch.compile(method) if plan.config["compile"] else method
    with (
        _with_method(task.model, task.calls, method),  # wrapping the module would rename its keys
        _with_method(
            plan.data, "train_dataloader", lambda: RemainingBatches(batches(), checkpoints)
        ),
    ):
        last = folder.last if folder.last.exists() else None
        trainer.fit(task, plan.data, ckpt_path=last, weights_only=True)


@contextmanager
def _with_method(instance: object, name: str, method: Any) -> Iterator[None]:
    setattr(instance, name, method)
    try:
        yield
    finally:
        delattr(instance, name)
