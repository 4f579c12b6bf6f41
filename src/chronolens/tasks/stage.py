"""Whatever is fitted before training, once for all the jobs that need the same result."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from chronolens import data as data_package
from chronolens import graph, models
from chronolens.data.base import TemporalData
from chronolens.errors import NoEffect
from chronolens.io.cache import cached, code_digest
from chronolens.io.terminal import say


class Stage:
    """Named under `stages` in a model's YAML; its tensors go into the submodule of that name.

    It runs on the CPU before the first step, with its own random stream. The result is cached by
    the data and its options, the seed, the stage's own attributes and the code.
    """

    no_effect: ClassVar[tuple[NoEffect, ...]] = ()

    def __call__(self, data: Any) -> dict[str, Tensor]:
        raise NotImplementedError

    @classmethod
    def suiting(cls, module: nn.Module) -> Self | None:
        """The stage for this submodule where no configuration names one, if it is of this kind."""
        return None


def default_stages(model: nn.Module) -> dict[str, Stage]:
    return {
        name: stage
        for name, module in model.named_modules()
        for kind in Stage.__subclasses__()
        if (stage := kind.suiting(module))
    }


def apply_stages(
    stages: Mapping[str, Stage], model: nn.Module, data: TemporalData, seed: int
) -> None:
    for name, stage in stages.items():
        model.get_submodule(name).load_state_dict(_tensors(name, stage, data, seed))


def _tensors(name: str, stage: Stage, data: TemporalData, seed: int) -> dict[str, Tensor]:
    def fitted() -> dict[str, Tensor]:
        say(f"Fitting the {name}")
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed + 2**32)
            return stage(data)

    if not hasattr(inspect.getmodule(stage), "__file__"):  # in a notebook, its code has no hash
        return fitted()
    task_package = sys.modules[__package__]
    code = code_digest(stage, data, graph, data_package, models, task_package)
    key = ["stages", name, type(stage).__name__, repr(vars(stage)), _identity(data), seed, code]
    folder = cached(key, lambda folder: torch.save(fitted(), folder / "tensors.pt"))
    tensors: dict[str, Tensor] = torch.load(folder / "tensors.pt", weights_only=True)
    return tensors


def _identity(data: TemporalData) -> list[str]:
    """What a stage can see of the data. The digest stands for the reader and its files."""
    options = data.arguments[1]
    unread = ["batch_size", "path", *([] if options.get("shift_training") else ["shift"])]
    plain = str | int | float | list | tuple
    return [data.digest, repr(data.spec)] + [
        f"{name}={value!r}"
        for name, value in sorted(options.items())
        if name not in unread and (isinstance(value, plain) or is_dataclass(value))
    ]
