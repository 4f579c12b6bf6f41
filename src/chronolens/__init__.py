"""Predict links and signals on graphs that change over time, and explain each prediction."""

from pathlib import Path
from typing import TYPE_CHECKING

from chronolens.errors import ChronolensError
from chronolens.released import keep_importable

if TYPE_CHECKING:
    from chronolens.inference.run import Run

__all__ = ["ChronolensError", "load"]

keep_importable()


def load(folder: str | Path, device: str = "cpu") -> "Run":
    """Opens a finished run folder, to predict, recommend and explain with its best checkpoint."""
    from chronolens.inference.load import (
        load_run,  # imports torch, which `--help` must not wait for
    )

    return load_run(folder, device)
