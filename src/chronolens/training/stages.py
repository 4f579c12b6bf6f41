"""Runs a model's stages, once for all the jobs that need the same result."""

from functools import partial
from pathlib import Path

import torch

from chronolens.io.cache import cached
from chronolens.io.terminal import say
from chronolens.models.base import Model
from chronolens.store.plan import Plan

_VERSION = 2  # raise it when a stage's result changes


def apply_stages(plan: Plan, model: Model) -> None:
    config = plan.config
    unread = ["batch_size", "path", *([] if config["data"].get("shift_training") else ["shift"])]
    data = {key: value for key, value in config["data"].items() if key not in unread}
    for name in plan.stages:
        key = ["stages", _VERSION, name, config["stages"][name], plan.data.digest, data]
        folder = cached([*key, config["protocol"], config["seed"]], partial(_run, plan, name))
        tensors = torch.load(folder / "tensors.pt", weights_only=True)
        model.get_submodule(name).load_state_dict(tensors)


def _run(plan: Plan, name: str, folder: Path) -> None:
    say(f"Fitting the {name}")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(plan.config["seed"] + 2**32)
        torch.save(plan.stages[name](plan.data), folder / "tensors.pt")
