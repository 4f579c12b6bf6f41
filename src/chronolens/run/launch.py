"""Hydra's entry point, behind `train.py` and `chronolens train`."""

import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from chronolens.errors import ChronolensError
from chronolens.run.config import resolved
from chronolens.run.terminal import say


@hydra.main("pkg://chronolens.conf", "config", version_base="1.3")
def launch(config: DictConfig) -> None:
    try:
        values = resolved(config)
        from chronolens.run.train import train

        train(values, Path(HydraConfig.get().runtime.output_dir))
    except ChronolensError as error:
        say(f"Error: {error}", error=True)
        sys.exit(1)


def main(arguments: list[str]) -> None:
    sys.argv[1:] = arguments  # where Hydra reads them
    launch()
