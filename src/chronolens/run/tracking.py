"""The run's logger."""

import netrc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger


@contextmanager
def tracking(config: dict[str, Any], folder: Path) -> Iterator[Logger]:
    options = dict(config["logger"])
    if options.pop("kind") == "csv":
        logger = CSVLogger(folder, name="csv", version="")
        yield logger
        logger.save()
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    logged_in = bool(os.environ.get("WANDB_API_KEY"))
    if not logged_in and (Path.home() / ".netrc").exists():
        logged_in = netrc.netrc().authenticators("api.wandb.ai") is not None
    options["mode"] = options["mode"] or ("online" if logged_in else "offline")
    exit_code = 1
    try:
        yield WandbLogger(save_dir=folder, config=config, settings={"silent": True}, **options)
        exit_code = 0
    finally:
        wandb.finish(exit_code)
