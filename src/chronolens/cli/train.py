"""`train.py` and `chronolens train`: one run, a resumed run, or a sweep."""

import argparse
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from chronolens.errors import RunFolderError, require
from chronolens.store.config import (
    composed,
    hydra_resolvers,
    hydra_session,
    job_values,
    no_such_option,
    parsed,
    quoted,
    with_hydra,
)
from chronolens.store.folder import RunFolder, making
from chronolens.sweep.grid import jobs_of
from chronolens.training.resume import resumed_config


def main(arguments: Sequence[str]) -> None:
    flags = _flags(arguments)
    # Not left to Hydra, since the names of a sweep's folders hold commas and equals signs.
    resumed = [line[7:].strip("'\"") for line in flags.overrides if line.startswith("resume=")]
    overrides = [line for line in flags.overrides if not line.startswith("resume=")]
    if flags.config_dir:
        require(flags.config_dir.is_dir(), f"--config-dir: {flags.config_dir} is not a folder")
        overrides.append(f"hydra.searchpath=[{quoted(f'file://{flags.config_dir.absolute()}')}]")
    folder = None
    if resumed and resumed[-1] != "null":
        folder = RunFolder(Path(resumed[-1]).expanduser().absolute())
        if not (resumed[-1] and folder.path.is_dir()):
            raise RunFolderError(f"Cannot resume '{resumed[-1]}': there is no such folder")

    with hydra_session() as hydra:
        if folder and folder.is_begun:
            _resume(folder, overrides, flags)
            return
        jobs, is_sweep = jobs_of(overrides, flags.config_name, flags.multirun)
        config = with_hydra(jobs[0], flags.config_name)
        _check_additions(jobs[0], config)
        if flags.cfg:
            hydra.show_cfg(flags.config_name, jobs[0], flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, flags.config_name, jobs[0])
        elif is_sweep:
            from chronolens.sweep.sweep import planned, sweep

            planned_jobs = planned(jobs, flags.config_name)
            named = {override.key_or_group for override in parsed(overrides)}
            key = "run" if "hydra.run.dir" in named and "hydra.sweep.dir" not in named else "sweep"
            with _folder(config, key, folder) as path:
                sweep(planned_jobs, config, path)
        else:
            require("BasicLauncher" in config.hydra.launcher._target_, "hydra/launcher needs -m")
            require(
                not folder or (overrides and not any(folder.path.glob("*/run.json"))),
                f"{resumed and resumed[-1]} holds no run to resume. To go on with a sweep, or a "
                "run that had saved nothing, add resume= to the command that started it",
            )
            values = job_values(config)
            with _folder(config, "run", folder) as path:
                job = [*jobs[0], f"hydra.run.dir={quoted(path)}"]
                task = partial(_train, values, path)
                if error := hydra.run(flags.config_name, task, job).return_value:
                    raise error


def _flags(arguments: Sequence[str]) -> argparse.Namespace:
    """Hydra's own flags, less those that replace conf/ or unpickle a file."""
    parser = argparse.ArgumentParser("chronolens train", "%(prog)s [-m] [KEY=VALUE ...]")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=Path)
    parser.add_argument("-cn", "--config-name", default="config")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    parser.add_argument("-i", "--info", nargs="?", const="all", choices=topics)
    flags = parser.parse_intermixed_args(arguments)
    require(flags.cfg or not (flags.package or flags.resolve), "--package and --resolve need --cfg")
    return flags


def _check_additions(overrides: list[str], config: DictConfig) -> None:
    """A plus lets Hydra add any key, and nothing would read a new one at the top."""
    require(not config.hydra.job.chdir, "hydra.job.chdir must stay false")
    added = [o.key_or_group for o in parsed(overrides) if o.is_add() or o.is_force_add()]
    known = [*composed(), "hydra"] if added else []
    for key in added:
        if key.replace("/", ".").split(".")[0] not in known:
            raise no_such_option(key, known)


def _folder(
    config: DictConfig, key: str, resumed: RunFolder | None
) -> AbstractContextManager[Path]:
    """A folder that is named by the clock is always a new one."""
    if resumed:
        return making(resumed.path)
    with hydra_resolvers(config):
        node = config.hydra[key]
        return making(Path(str(node.dir)), new="${now:" in str(OmegaConf.to_container(node)))


def _resume(folder: RunFolder, overrides: list[str], flags: argparse.Namespace) -> None:
    require(not flags.multirun, f"{folder.path} is one run, not a sweep: leave out -m")
    config = resumed_config(folder, [line for line in overrides if not line.startswith("hydra")])
    if flags.cfg or flags.info:
        print(OmegaConf.to_yaml(config))
    elif folder.is_finished:
        print(f"{folder.path} has finished: there is nothing to resume.")
    elif error := _train(config, folder.path):
        raise error


def _train(config: dict[str, Any], path: Path, _: object = None) -> Exception | None:
    """Returns the error, since Hydra would print a line of its own over one that is raised."""
    from chronolens.training.train import train

    try:
        train(config, path)
    except Exception as error:
        return error
    return None
