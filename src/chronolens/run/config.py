"""From Hydra's configuration to plain values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from chronolens.errors import ConfigError

_PATHS = ("path", "node_features", "graph")


def resolved(config: DictConfig) -> dict[str, Any]:
    """Plain values, with the data's paths made absolute so that they hold from anywhere."""
    try:
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise ConfigError(f"The option {error.full_key} needs a value") from None
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    for key in _PATHS:
        if isinstance(values["data"].get(key), str):
            values["data"][key] = str(Path(values["data"][key]).expanduser().absolute())
    return values


def composed(overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The configuration that `train.py` would run with these overrides."""
    try:
        if GlobalHydra.instance().is_initialized():
            return resolved(compose("config", list(overrides)))
        with initialize_config_module("chronolens.conf", version_base="1.3"):
            return resolved(compose("config", list(overrides)))
    except HydraException as error:
        raise ConfigError(str(error).partition("Config search path")[0].strip()) from None
