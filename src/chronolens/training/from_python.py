"""`chronolens.train`: from Python's arguments to a configuration and a folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chronolens.io.write import write_table
from chronolens.store.config import composed, hydra_resolvers, spelled, with_hydra
from chronolens.store.folder import making
from chronolens.training.train import train


def train_folder(
    data: Any, overrides: Sequence[str], out: str | Path | None, options: dict[str, Any]
) -> Path:
    if data is not None and not any(line.startswith("data=") for line in overrides):
        overrides = ["data=events", *overrides]
    config = with_hydra(overrides)
    with hydra_resolvers(config):
        place = making(Path(out or config.hydra.run.dir), new=not out)
    with place as path:
        if data is not None:
            if not isinstance(data, str | os.PathLike):
                write_table(data, path / "rows.parquet")
                data = path / "rows.parquet"
            options = options | {"path": data}
        lines = [f"data.{name}={spelled(value)}" for name, value in options.items()]
        train(composed([*overrides, *lines]), path)
    return path
