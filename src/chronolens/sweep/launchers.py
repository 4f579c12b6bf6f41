"""Hands a sweep's jobs to one of Hydra's launchers, and keeps it going when a process is killed."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from traceback import walk_tb
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from joblib.externals.loky.process_executor import TerminatedWorkerError
from omegaconf import DictConfig

from chronolens.errors import ChronolensError, ConfigError
from chronolens.io.terminal import say
from chronolens.store.config import hydra_context, hydra_session
from chronolens.store.folder import RunFolder
from chronolens.store.overrides import spelled, uninterpolated
from chronolens.sweep.job import device_demand, run_job
from chronolens.training.signals import stopping_jobs


@dataclass(eq=False)
class Job:
    overrides: list[str]
    config: dict[str, Any]
    name: str  # of its folder, inside the sweep's
    own: list[str] = field(default_factory=list)  # the overrides that set it apart


def launch_jobs(jobs: list[Job], master: DictConfig, path: Path) -> dict[str, str]:
    """Returns why each job failed, where that is known."""
    master.hydra.sweep.dir = uninterpolated(path)
    options = master.hydra.launcher
    kind = options._target_.rpartition(".")[2]
    if kind == "JoblibLauncher":
        if options.batch_size == "auto":  # a job in a batch would wait while a device is free
            options.batch_size = "1"
        if options.n_jobs == -1:
            options.n_jobs = min(_most_at_once(jobs), len(jobs))
    place = stopping_jobs() if kind in ("JoblibLauncher", "LocalLauncher") else nullcontext()
    with hydra_session(), place as locks:
        context, name = hydra_context(master), master.hydra.job.config_name
        task = partial(run_job, path, locks, {job.name: job.own for job in jobs})
        launcher = Plugins.instance().instantiate_launcher(context, task, master)
        context.callbacks.on_multirun_start(config=master, config_name=name)
        if kind == "JoblibLauncher":
            reasons = _with_joblib(launcher, jobs, path)
        elif "submitit_folder" in options:
            reasons = _with_submitit(launcher, jobs, path)
        else:
            reasons = _launch(launcher, jobs, path)
        context.callbacks.on_multirun_end(config=master, config_name=name)
    return reasons


def _launch(launcher: Any, jobs: Sequence[Job], path: Path) -> dict[str, str]:
    folder = f"hydra.sweep.dir={spelled(path)}"
    batch = [[*job.overrides, folder, f"hydra.sweep.subdir={spelled(job.name)}"] for job in jobs]
    results = launcher.launch(batch, initial_job_idx=0)
    return {
        job.name: result.return_value
        for job, result in zip(jobs, results, strict=True)
        if result.status == JobStatus.COMPLETED and result.return_value
    }


def _with_joblib(launcher: Any, jobs: list[Job], path: Path) -> dict[str, str]:
    """When one worker is killed, joblib kills the rest and drops its queue. The jobs that were
    running then go on one at a time, which also shows which was at fault."""

    def touched() -> dict[Job, int]:
        folders = {job: path / job.name for job in jobs}
        return {job: at.stat().st_mtime_ns for job, at in folders.items() if at.exists()}

    before = touched()
    try:
        return _launch(launcher, jobs, path)
    except TerminatedWorkerError:
        if len(jobs) == 1:
            return {jobs[0].name: "its process was killed, perhaps for lack of memory"}
    say("A job's process was killed, perhaps for lack of memory. The sweep goes on.", error=True)
    after = touched()
    begun = [job for job in jobs if after.get(job) != before.get(job)] or jobs[:1]
    batches = [[job] for job in begun if not RunFolder(path / job.name).is_finished]
    if waiting := [job for job in jobs if job not in begun]:
        batches.append(waiting)
    reasons: dict[str, str] = {}
    for batch in batches:
        reasons |= _with_joblib(launcher, batch, path)
    return reasons


def _with_submitit(launcher: Any, jobs: list[Job], path: Path) -> dict[str, str]:
    """The launcher stops waiting at the first job that was killed, while the others go on."""
    import submitit

    pattern = launcher.params["submitit_folder"]  # such as sweep/.submitit/%j
    logs = Path(pattern.partition("%")[0] + "job").parent
    say(f"The jobs' own output goes to {logs}")
    try:
        return _launch(launcher, jobs, path)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        # The launcher keeps its jobs nowhere but in a local variable.
        lists = [frame.f_locals.get("jobs", []) for frame, _ in walk_tb(error.__traceback__)]
        submitted = [job for some in lists for job in some if isinstance(job, submitit.Job)]
    if not submitted:
        raise ChronolensError(f"The jobs could not be submitted: {reason}")
    say(f"A job was lost, and the others go on: {reason}", error=True)
    for job in submitted:
        job.wait()
    return {}


def _most_at_once(jobs: list[Job]) -> int:
    most = 1
    for job in {str(job.config["trainer"]): job for job in jobs}.values():
        with suppress(ConfigError):  # that job will report it
            _, count, among = device_demand(job.config)
            most = max(most, len(among) // count)
    return most
