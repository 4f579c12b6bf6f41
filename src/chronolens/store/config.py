"""From the command line's overrides, through Hydra, to plain values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from chronolens.errors import ConfigError, require
from chronolens.store.files import making
from chronolens.store.folder import RunFolder
from chronolens.store.overrides import (
    GROUPS,
    flat,
    names_in,
    no_such_option,
    overrides_of,
    parsed,
    quoting_hint,
    uninterpolated,
)
from chronolens.store.parts import CONF, DATA_FILES, IN_MEMORY

_NEEDED = (
    *("seed", "compile", "optimizer.lr"),
    *("trainer.accelerator", "trainer.devices", "trainer.enable_progress_bar"),
)
_SECTIONS = [group for group in GROUPS if group != "experiment"]
_SECTIONS += ["negatives", "stages", "explain", "report"]
_OWN_FILE = "For a file of your own, write data=events data.path=FILE"
_sessions: list[Any] = []
OmegaConf.register_new_resolver(
    "lookup", lambda table, key, default: table.get(key, default), replace=True
)


class _UsersFirst(ConfigSearchPathImpl):
    """Hydra takes the first file that matches, and would search the user's folders last."""

    def append(self, provider: str, path: str, anchor: Any = None) -> None:
        if provider.startswith("hydra.searchpath"):
            self.prepend(provider, path, anchor="main")
        else:
            super().append(provider, path, anchor)


@contextmanager
def hydra_session() -> Iterator[Any]:
    """Hydra, reading the package's conf/. A caller's own Hydra is set aside meanwhile."""
    if _sessions:
        yield _sessions[0]
        return
    theirs, base, job = GlobalHydra.instance().hydra, version.getbase(), JobRuntime().conf.copy()
    GlobalHydra.instance().clear()
    try:
        version.setbase("1.3")
        search_path = _UsersFirst()
        search_path.config_search_path = list(create_config_search_path(str(CONF)).get_path())
        Hydra.create_main_hydra2("train", search_path)
        _sessions.append(GlobalHydra.instance().hydra)
        yield _sessions[0]
    finally:
        _sessions.clear()
        GlobalHydra.instance().hydra, JobRuntime().conf = theirs, job
        version.VersionBase.instance().version_base = base


def hydra_context(config: DictConfig) -> HydraContext:
    """What Hydra's launchers and jobs are given, with the callbacks under `hydra.callbacks`."""
    with hydra_session() as hydra:
        return HydraContext(hydra.config_loader, Callbacks(config))


def composed(overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The configuration that `train.py` would run with these overrides."""
    return job_values(with_hydra([str(override.input_line) for override in parsed(overrides)]))


def with_hydra(overrides: Sequence[str], name: str = "config") -> DictConfig:
    """One job's unresolved configuration, with Hydra's own node."""
    with hydra_session():
        try:
            config = compose(name, list(overrides), return_hydra_config=True)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise _explained(error, overrides, name) from None
    if correction := _papers_model(config.hydra):
        return with_hydra([*overrides, correction], name)
    set_runtime(config.hydra, cwd=Path.cwd())
    return config


def _papers_model(hydra: DictConfig) -> str | None:
    """The override that keeps SIG the paper's under the paper's settings, where the command line
    or a later experiment has chosen `model=sig`. One that the user names keeps its explainer."""
    choices = hydra.runtime.choices
    is_ours = choices.get("model") == "sig" and "experiment/as_published" not in choices
    if not (hydra.job.name == "sig_paper" and is_ours):
        return None
    is_named = any(line.key_or_group == "model" for line in parsed(overrides_of(hydra)))
    return "+experiment/as_published=sig" if is_named else "model=paper/sig"


def check_additions(config: DictConfig) -> None:
    """A plus lets Hydra add any key, and nothing would read a new one at the top."""
    require(not config.hydra.job.chdir, "hydra.job.chdir must stay false")
    overrides = overrides_of(config.hydra)
    added = [o.key_or_group for o in parsed(overrides) if o.is_add() or o.is_force_add()]
    for key in added:
        if key.replace("/", ".").split(".")[0] not in _top_level_keys():
            raise no_such_option(key, _top_level_keys())


@cache
def _top_level_keys() -> list[str]:
    return [*composed(), "hydra"]


def output_folder(config: DictConfig, key: str = "run") -> AbstractContextManager[Path]:
    """Makes `hydra.run.dir` or `hydra.sweep.dir`. One that is named by the clock is always new."""
    with hydra_resolvers(config):
        return making(Path(str(config.hydra[key].dir)), new=is_named_by_clock(config, key))


def is_named_by_clock(config: DictConfig, key: str = "run") -> bool:
    return "${now:" in str(OmegaConf.to_container(config.hydra[key]))


def resumed_folder(overrides: Sequence[str]) -> tuple[RunFolder | None, list[str]]:
    """What `resume=` names, and the other overrides. It is not left to Hydra, since the names of a
    sweep's folders hold commas and equals signs."""
    others = [line for line in overrides if not line.startswith("resume=")]
    named = [line.removeprefix("resume=").strip("'\"") for line in overrides if line not in others]
    if not named or named[-1] == "null":
        return None, others
    path = Path(named[-1]).expanduser().absolute()
    require(named[-1] and path.is_dir(), f"Cannot resume '{named[-1]}': there is no such folder")
    return RunFolder(path), others


def set_runtime(hydra: Any, **paths: object) -> None:
    with read_write(hydra):
        for name, path in paths.items():
            hydra.runtime[name] = uninterpolated(path)


def job_values(config: DictConfig, folder: Path | None = None) -> dict[str, Any]:
    """The plain values of what `with_hydra` gave, for a run in `folder`."""
    set_runtime(config.hydra, output_dir=folder or ".")
    if folder:
        config.hydra.run.dir = uninterpolated(folder)
    with hydra_resolvers(config):
        job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        return resolved(job, overrides_of(config.hydra))


@contextmanager
def hydra_resolvers(config: DictConfig) -> Iterator[None]:
    """Lets `${hydra:...}` be resolved outside a job."""
    before = HydraConfig.instance().cfg
    HydraConfig.instance().set_config(config)
    try:
        yield
    except MissingMandatoryValue as error:
        raise ConfigError(f"The option {error.full_key} needs a value") from None
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    finally:
        HydraConfig.instance().cfg = before
        OmegaConf.set_readonly(config.hydra, False)


def resolved(config: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """Plain values, and the names of the experiments that went into them."""
    values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    for section in _SECTIONS:
        require(isinstance(values.get(section), dict), f"The option {section} needs a value")
    leaves = flat(values)
    for key in _NEEDED:
        require(leaves.get(key) is not None, f"The option {key} needs a value")
    chosen = [override for override in parsed(overrides) if override.key_or_group == "experiment"]
    values["experiment"] = [name for override in chosen for name in names_in(override.value())]
    return absolute_paths(values)


def absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
    """So that the data's paths hold from anywhere."""
    for key in DATA_FILES:
        if isinstance(path := values["data"].get(key), list):
            written = f"data.{key}=[{','.join(map(str, path))}]"
            raise ConfigError(f"data.{key} is one file, not a list. {quoting_hint(written)}")
        if isinstance(path, str) and path != IN_MEMORY:
            values["data"][key] = str(Path(path).expanduser().absolute())
    return values


def _explained(error: Exception, overrides: Sequence[str], name: str) -> ConfigError:
    message = str(error).partition("Config search path")[0].strip()
    cause = str(error.__cause__ or "").partition("\n")[0]
    given = {key: value for key, _, value in (line.partition("=") for line in overrides)}
    if isinstance(error, MissingConfigException):
        if "." in given.get("data", ""):
            return ConfigError(f"There is no data={given['data']}. {_OWN_FILE}")
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        with hydra_session() as hydra:
            known = ", ".join(error.options or hydra.config_loader.get_group_options(group))
        extra = ", or install the sweeps extra" if known == "basic" else ""
        if group and known:
            return ConfigError(f"There is no {group}={choice}: choose {known}{extra}")
    unknown = re.match(r"Could not override '([^']*)'\.\s+To append to your config", message)
    if unknown:
        groups = [line for line in overrides if line.partition("=")[0] in GROUPS]
        config: Any = OmegaConf.to_container(with_hydra(groups, name))
        if "data.path" in given and "path" not in config["data"]:
            return ConfigError(f"data={config['data']['name']} takes no data.path. {_OWN_FILE}")
        if models := _models_with(unknown[1]):
            return ConfigError(
                f"model={config['model'].get('name')} has no option {unknown[1]}: "
                f"to set it, add {' or '.join(f'model={model}' for model in models)}"
            )
        return no_such_option(unknown[1], flat(config))
    return ConfigError(f"{message}: {cause}" if message and cause else message or cause)


def _models_with(key: str) -> list[str]:
    """The built-in models whose files set this option."""
    if not key.startswith(("model.", "stages.")):
        return []
    files = sorted((CONF / "model").glob("*.yaml"))
    return [file.stem for file in files if key in flat(yaml.safe_load(file.read_text("utf-8")))]
