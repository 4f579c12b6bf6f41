"""A sweep: a folder for each job, Hydra's launcher to run them, and a comparison at the end."""

import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from chronolens.compare.comparison import COMPARISON, compare, finished_runs
from chronolens.compare.options import INCIDENTAL
from chronolens.errors import ChronolensError, Interrupted, RunFolderError, require
from chronolens.io.terminal import as_typed, say
from chronolens.progress import progress
from chronolens.store.config import hydra_resolvers, job_values, with_hydra
from chronolens.store.folder import RunFolder
from chronolens.store.overrides import flat, overrides_of
from chronolens.sweep.launchers import Job, launch_jobs
from chronolens.sweep.tracking import log_sweep
from chronolens.training.plan import Plan
from chronolens.training.process import Process, prepare_process
from chronolens.training.signals import on_signals
from chronolens.wording import counted

_NAME_BYTES = 150


def planned(grid: list[list[str]], config_name: str) -> list[Job]:
    """Composes every job, so that a misspelt option stops the sweep before it starts."""
    shared = set(grid[0]).intersection(*grid)
    jobs = []
    for number, overrides in enumerate(progress(grid, "Planning the jobs")):
        config = with_hydra(overrides, config_name)
        config.hydra.job.num = config.hydra.job.id = number
        # A launcher composes each job again, without what `with_hydra` adds.
        lines = list(dict.fromkeys([*overrides, *overrides_of(config.hydra)]))
        with hydra_resolvers(config):
            jobs.append(Job(lines, job_values(config), str(config.hydra.sweep.subdir)))
    common = set.intersection(*(set(job.config["experiment"]) for job in jobs))
    for job, overrides in zip(jobs, grid, strict=True):
        variants = [name for name in job.config["experiment"] if name not in common]
        own = [it for it in overrides if it not in shared and not it.startswith("experiment=")]
        job.name = job.name or _name([*variants, *own])
        job.own = [f"experiment=[{','.join(variants)}]", *own] if variants else own
    return jobs


def sweep(jobs: list[Job], master: DictConfig, path: Path) -> None:
    """Runs the jobs that have not finished in `path`, and compares all that have."""
    if (path / "run.json").exists():
        raise RunFolderError(f"{path} holds a single run: choose another folder for the sweep")
    require(
        Process.this().per_machine <= 1,
        "Under torchrun or srun every process would run the whole sweep: start it once, with "
        "trainer.devices or hydra/launcher=submitit_slurm",
    )
    prepare_process()
    _place(jobs, path)
    todo = _unfinished(jobs, path)
    done = f", of which {len(jobs) - len(todo)} have finished" if todo != jobs else ""
    say(f"A sweep of {counted(len(jobs), 'job')}{done}, in {path}")
    reasons = _refusals(todo)
    todo = [job for job in todo if job.name not in reasons]
    again = f"run the same command with {as_typed(f'resume={path}')}"
    try:
        with on_signals():
            reasons |= launch_jobs(todo, master, path) if todo else {}
    except Interrupted:
        say(f"To go on with the whole sweep, {again}", error=True)
        raise
    finally:
        for job in todo:
            with suppress(OSError):  # only an empty one goes
                (path / job.name).rmdir()
    if Process.this().machine and jobs[0].config["trainer"].get("num_nodes", 1) > 1:
        return
    failed = _unfinished(jobs, path)
    if len(failed) < len(jobs):
        results = compare(finished_runs([path]), path / COMPARISON)
        log_sweep([job.config for job in jobs], path, results)
    if failed:
        lines = [f"  {job.name}: {reasons.get(job.name) or 'it did not finish'}" for job in failed]
        if any(path.iterdir()):
            lines.append(f"To try them again, {again}")
        raise ChronolensError("\n".join([f"{len(failed)} of {len(jobs)} jobs failed", *lines]))


def _refusals(jobs: list[Job]) -> dict[str, str]:
    """Why some jobs' options cannot work, told now rather than hours from now."""
    reasons: dict[str, str] = {}
    for job in progress(jobs, "Checking the jobs"):
        try:
            plan = Plan.of(job.config)
            plan.training_task(plan.small_model)
        except ChronolensError as error:
            reasons[job.name] = str(error)
    if len(reasons) < len(jobs):
        for name, reason in reasons.items():
            say(f"Job {name} cannot run: {reason}", error=True)
    return reasons


def _name(overrides: list[str]) -> str:
    text = ",".join(line.lstrip("+") for line in overrides)
    name = re.sub(r"[^\w.,=+-]+", "_", re.sub(r"[\[\]'\"]", "", text))
    return name.encode()[:_NAME_BYTES].decode(errors="ignore") or "job"


def _place(jobs: list[Job], path: Path) -> None:
    """A job goes to the folder that has its settings, or else to one that no run has. So a sweep
    can be widened, or run with another option, in the same folder."""
    settings = [flat(job.config) for job in jobs]
    swept = {key for one in settings for key in one if one[key] != settings[0].get(key)}

    def essence(leaves: dict[str, Any]) -> dict[str, Any]:
        return {key: leaves[key] for key in leaves if key in swept or not INCIDENTAL.fullmatch(key)}

    taken, unclaimed = {COMPARISON}, {}
    for file in sorted(path.rglob("config.yaml")):
        taken.add(name := str(file.parent.relative_to(path)))
        with suppress(RunFolderError):
            unclaimed[name] = essence(flat(RunFolder(file.parent).config()))
    for job, wanted in zip(jobs, map(essence, settings), strict=True):
        if same := [name for name, saved in unclaimed.items() if saved == wanted]:
            job.name = same[0]
            del unclaimed[job.name]
        else:
            numbered = (f"{job.name}-{n}" if n > 1 else job.name for n in count(1))
            job.name = next(name for name in numbered if name not in taken)
            taken.add(job.name)


def _unfinished(jobs: list[Job], path: Path) -> list[Job]:
    return [job for job in jobs if not RunFolder(path / job.name).is_finished]
