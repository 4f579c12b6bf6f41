"""From the command line's overrides, through Hydra, to plain values."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module, version
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from chronolens.errors import ConfigError, require

_PATHS = ("path", "node_features", "graph")
_NEEDED = (
    *("seed", "compile", "optimizer.lr"),
    *("trainer.accelerator", "trainer.devices", "trainer.enable_progress_bar"),
)
_GROUPS = (
    *("model", "data", "protocol", "explainer", "optimizer", "scheduler"),
    *("trainer", "logger", "callbacks", "experiment"),
)
_OTHER_NAMES = {
    "epochs": "trainer.max_epochs",
    "device": "trainer.accelerator",
    "out": "hydra.run.dir",
}
_OWN_FILE = "For a file of your own, write data=events data.path=FILE"
_sessions: list[Any] = []
OmegaConf.register_new_resolver(
    "lookup", lambda table, key, default: table.get(key, default), replace=True
)


@contextmanager
def hydra_session() -> Iterator[Any]:
    """Hydra, reading the package's conf/. A caller's own Hydra is set aside meanwhile."""
    if _sessions:
        yield _sessions[0]
        return
    theirs, base, job = GlobalHydra.instance().hydra, version.getbase(), JobRuntime().conf.copy()
    GlobalHydra.instance().clear()
    try:
        initialize_config_module("chronolens.conf", "train", "1.3")
        _sessions.append(GlobalHydra.instance().hydra)
        yield _sessions[0]
    finally:
        _sessions.clear()
        GlobalHydra.instance().hydra, JobRuntime().conf = theirs, job
        version.VersionBase.instance().version_base = base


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
    set_runtime(config.hydra, cwd=Path.cwd())
    return config


def check_additions(config: DictConfig) -> None:
    """A plus lets Hydra add any key, and nothing would read a new one at the top."""
    require(not config.hydra.job.chdir, "hydra.job.chdir must stay false")
    overrides = overrides_of(config.hydra)
    added = [o.key_or_group for o in parsed(overrides) if o.is_add() or o.is_force_add()]
    known = [*composed(), "hydra"] if added else []
    for key in added:
        if key.replace("/", ".").split(".")[0] not in known:
            raise no_such_option(key, known)


def overrides_of(hydra: DictConfig, part: str = "task") -> list[str]:
    """As they were written: reading the list would resolve the interpolations in them."""
    lines: Any = OmegaConf.to_container(hydra.overrides[part])
    return list(lines)


def set_runtime(hydra: DictConfig, **paths: object) -> None:
    with read_write(hydra):
        for name, path in paths.items():
            hydra.runtime[name] = escaped(path)


def job_values(config: DictConfig, folder: Path | None = None) -> dict[str, Any]:
    """The plain values of what `with_hydra` gave, for a run in `folder`."""
    set_runtime(config.hydra, output_dir=folder or ".")
    if folder:
        config.hydra.run.dir = escaped(folder)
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
    for section in (*_GROUPS[:-1], "negatives", "stages", "explain", "report"):
        require(isinstance(values.get(section), dict), f"The option {section} needs a value")
    leaves = flat(values)
    for key in _NEEDED:
        require(leaves.get(key) is not None, f"The option {key} needs a value")
    chosen = [override for override in parsed(overrides) if override.key_or_group == "experiment"]
    values["experiment"] = [name for override in chosen for name in names_in(override.value())]
    return absolute_paths(values)


def absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
    """So that the data's paths hold from anywhere."""
    for key in _PATHS:
        if isinstance(path := values["data"].get(key), list):
            written = f"data.{key}=[{','.join(map(str, path))}]"
            raise ConfigError(f"data.{key} is one file, not a list. {quoting_hint(written)}")
        if isinstance(path, str):
            values["data"][key] = str(Path(path).expanduser().absolute())
    return values


def parsed(overrides: Iterable[str]) -> list[Override]:
    """A value that Hydra's grammar refuses, such as `données (1).csv`, is taken as text."""
    parser, found = OverridesParser.create(), []
    for line in overrides:
        key, _, value = line.partition("=")
        as_text = [f"{key}={quoted(value)}"] if value[:1] not in "[{'\"" else []
        for spelling in (line, *as_text):
            with suppress(HydraException):
                found.extend(parser.parse_overrides([spelling]))
                break
        else:
            hint = f". {quoting_hint(line)}" if value else ""
            raise ConfigError(f"Cannot read '{line}': options are written KEY=VALUE{hint}")
    return found


def quoting_hint(line: object) -> str:
    key, _, value = str(line).partition("=")
    return f'To quote a path or other text with , or [ in it, write "{key}={quoted(value)}"'


def given_keys(hydra: DictConfig) -> frozenset[str]:
    """The options that the user set: by overrides, and in YAML files of their own."""
    overrides = parsed([*overrides_of(hydra), *overrides_of(hydra, "hydra")])
    keys = {override.key_or_group for override in overrides}
    chosen = [*hydra.runtime.choices.items()]
    chosen += [
        (it.key_or_group, name)
        for it in overrides
        for name in names_in(it.value())
        if it.key_or_group in _GROUPS
    ]
    for source in hydra.searchpath:
        for group, name in chosen:
            file = Path(source.removeprefix("file://"), group, f"{name}.yaml")
            if file.is_file():
                text = file.read_text(encoding="utf-8")
                prefix = "" if "@package _global_" in text else f"{group}."
                keys |= flat(yaml.safe_load(text) or {}, prefix).keys()
    return frozenset(keys)


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def spelled(value: Any) -> str:
    """A Python value as the right side of an override."""
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelled, value))}]"
    if value is None or isinstance(value, int | float):
        return "null" if value is None else str(value)
    return quoted(escaped(value))


def escaped(text: object) -> str:
    """So that OmegaConf does not read `${` in it as an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", str(text))


def names_in(value: Any) -> list[str]:
    """Of one choice from a group, a list of them, or null."""
    return [str(name) for name in (value if isinstance(value, list) else [value]) if name]


def flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves, under their dotted names."""
    leaves: dict[str, Any] = {}
    for key, value in config.items():
        name = f"{prefix}{key}"
        leaves |= flat(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return leaves


def apply(override: Override, config: dict[str, Any]) -> None:
    """Sets one option of a saved configuration. As in Hydra, a new one needs a plus."""
    *parents, name = override.key_or_group.split(".")
    node: Any = config
    for parent in parents:
        node = node.get(parent) if isinstance(node, dict) else None
    if not isinstance(node, dict) or not (name in node or override.is_add()):
        raise no_such_option(override.key_or_group, flat(config))
    node[name] = override.value()


def no_such_option(key: str, known: Iterable[str]) -> ConfigError:
    known = [*known, *_GROUPS, "resume"]
    close = (
        [name for other, name in _OTHER_NAMES.items() if other == key]
        or [name for name in known if name.endswith(f".{key}")]
        or get_close_matches(key, known, n=1, cutoff=0.75)
    )
    hint = f"; did you mean {close[0]}?" if close else ". `--cfg job` lists them"
    if key.startswith("trainer."):
        hint += f" To add one of Lightning's arguments, write +{key}=..."
    return ConfigError(f"There is no option {key}{hint}")


def _explained(error: Exception, overrides: Sequence[str], name: str) -> ConfigError:
    message = str(error).partition("Config search path")[0].strip()
    cause = str(error.__cause__ or "").partition("\n")[0]
    if "${" in str(Path.cwd()) and "${" not in str(overrides) and "at input" in message + cause:
        return ConfigError(f"Hydra cannot read the ${{ in {Path.cwd()}: run from another folder")
    given = {key: value for key, _, value in (line.partition("=") for line in overrides)}
    if isinstance(error, MissingConfigException):
        if "." in given.get("data", ""):
            return ConfigError(f"There is no data={given['data']}. {_OWN_FILE}")
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        with hydra_session() as hydra:
            known = ", ".join(error.options or hydra.config_loader.get_group_options(group))
        extra = ", or install the sweeps extra" * (known == "basic")
        if group and known:
            return ConfigError(f"There is no {group}={choice}: choose {known}{extra}")
    unknown = re.match(r"Could not override '([^']*)'\.\s+To append to your config", message)
    if unknown:
        groups = [line for line in overrides if line.partition("=")[0] in _GROUPS]
        config: Any = OmegaConf.to_container(with_hydra(groups, name))
        if "data.path" in given and "path" not in config["data"]:
            return ConfigError(f"data={config['data']['name']} takes no data.path. {_OWN_FILE}")
        return no_such_option(unknown[1], flat(config))
    return ConfigError(f"{message}: {cause}" if message and cause else message or cause)
