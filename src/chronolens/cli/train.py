"""`train.py` and `chronolens train`: one run, a resumed run, or a sweep."""

import argparse
import gc
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobStatus, run_job
from omegaconf import DictConfig

from chronolens.errors import RunFolderError, require
from chronolens.store.config import (
    check_additions,
    hydra_context,
    hydra_session,
    is_named_by_clock,
    job_values,
    output_folder,
    resumed_folder,
    set_runtime,
    with_hydra,
)
from chronolens.store.files import making
from chronolens.store.folder import RunFolder
from chronolens.store.overrides import given_keys, parsed, spelled
from chronolens.sweep.grid import jobs_of
from chronolens.training.process import Process, prepare_process


def train_command(arguments: Sequence[str]) -> None:
    flags = _flags(arguments)
    resumed, overrides = resumed_folder(flags.overrides)
    if flags.config_dir:
        require(flags.config_dir.is_dir(), f"--config-dir: {flags.config_dir} is not a folder")
        overrides.append(f"hydra.searchpath=[{spelled(f'file://{flags.config_dir.absolute()}')}]")
    is_the_command = sys.argv[1:] in (list(arguments), ["train", *arguments])
    can_rerun = is_the_command and not hasattr(sys, "ps1")
    if resumed and resumed.is_begun:
        _resume(resumed, overrides, flags, can_rerun)
        return

    sys.path.append(str(Path.cwd()))  # for a user's own model; last, so that it shadows nothing
    with hydra_session() as hydra:
        jobs, is_sweep = jobs_of(overrides, flags.config_name, flags.multirun)
        config = with_hydra(jobs[0], flags.config_name)
        check_additions(config)
        if flags.cfg:
            hydra.show_cfg(flags.config_name, jobs[0], flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, flags.config_name, jobs[0])
        elif is_sweep:
            from chronolens.sweep.sweep import planned, sweep

            planned_jobs = planned(jobs, flags.config_name)
            named = {override.key_or_group for override in parsed(overrides)}
            key = "run" if "hydra.run.dir" in named and "hydra.sweep.dir" not in named else "sweep"
            with making(resumed.path) if resumed else output_folder(config, key) as path:
                sweep(planned_jobs, config, path)
        else:
            require("BasicLauncher" in config.hydra.launcher._target_, "hydra/launcher needs -m")
            if resumed and (not overrides or any(resumed.path.glob("*/run.json"))):
                raise RunFolderError(
                    f"{resumed.path} holds no run to resume. To go on with a sweep, or a run that "
                    "had saved nothing, add resume= to the command that started it"
                )
            with making(resumed.path) if resumed else _run_folder(config) as path:
                _run(config, path, can_rerun)


def _run(config: DictConfig, path: Path, can_rerun: bool) -> None:
    """As a job of Hydra's, for its callbacks and `hydra.job.env_set`."""
    values, given = job_values(config, path), given_keys(config.hydra)
    context, name = hydra_context(config), config.hydra.job.config_name

    def task(_: object) -> None:
        set_runtime(HydraConfig.get(), output_dir=path)
        _train(values, path, given=given, can_rerun=can_rerun)

    context.callbacks.on_run_start(config=config, config_name=name)
    result = run_job(task, config, "hydra.run.dir", None, context)
    context.callbacks.on_run_end(config=config, config_name=name, job_return=result)
    if result.status == JobStatus.FAILED:
        raise result._return_value  # `return_value` would print a line of its own first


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


def _run_folder(config: DictConfig) -> AbstractContextManager[Path]:
    """Of the processes that a launcher has started, only the first makes one named by the clock."""
    process = Process.this()
    if is_named_by_clock(config) and process.machines and not process.is_first:
        return making(Path(gettempdir(), "chronolens"), new=True)  # it writes nothing there
    return output_folder(config)


def _resume(
    folder: RunFolder, overrides: list[str], flags: argparse.Namespace, can_rerun: bool
) -> None:
    from chronolens.training.resume import has_same_files, resumed_config

    require(not flags.multirun, f"{folder.path} is one run, not a sweep: leave out -m")
    overrides = [line for line in overrides if not line.startswith("hydra")]
    config = resumed_config(folder, overrides)
    if flags.cfg or flags.info:
        print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    elif folder.is_finished:
        print(f"{folder.path} has finished: there is nothing to resume.")
    else:
        given = frozenset(override.key_or_group for override in parsed(overrides))
        reads_folder = has_same_files(folder, config)
        _train(config, folder.path, given=given, can_rerun=can_rerun, reads_folder=reads_folder)


def _train(config: dict[str, Any], path: Path, **invocation: Any) -> None:
    is_first = "lightning" not in sys.modules
    gc.disable()  # each collection would walk through all that the libraries have made so far
    from chronolens.training.settings import Invocation
    from chronolens.training.train import train

    if is_first:
        gc.freeze()
    gc.enable()
    prepare_process()
    train(config, path, Invocation(**invocation))
