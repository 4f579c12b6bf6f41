"""Hands a sweep's jobs to one of Hydra's launchers, and keeps it going when a process is killed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext
from joblib.externals.loky.process_executor import TerminatedWorkerError
from omegaconf import DictConfig

from chronolens.errors import ChronolensError
from chronolens.io.terminal import say
from chronolens.store.config import hydra_session, quoted
from chronolens.store.folder import RunFolder
from chronolens.sweep.job import Demand, run_job
from chronolens.training.signals import stopping_jobs


@dataclass(eq=False)
class Job:
    overrides: list[str]
    config: dict[str, Any]
    name: str  # of its folder, inside the sweep's


def launch_jobs(jobs: list[Job], master: DictConfig, path: Path) -> dict[str, str]:
    """Returns why each job failed, where that is known."""
    options, master.hydra.sweep.dir = master.hydra.launcher, str(path)
    kind = options._target_.rpartition(".")[2]
    if kind == "JoblibLauncher":
        options.batch_size = "1"  # a job in a batch would wait while a device is free
        if options.n_jobs == -1:
            options.n_jobs = min(Demand.at_once([job.config for job in jobs]), len(jobs))
    place = _this_machine() if kind in ("JoblibLauncher", "LocalLauncher") else nullcontext()
    with hydra_session() as hydra, place as locks:
        callbacks, name = Callbacks(master), master.hydra.job.config_name
        launcher = Plugins.instance().instantiate_launcher(
            HydraContext(hydra.config_loader, callbacks), partial(run_job, path, locks), master
        )
        callbacks.on_multirun_start(config=master, config_name=name)
        if kind == "JoblibLauncher":
            reasons = _with_joblib(launcher, jobs, path)
        elif "submitit_folder" in options:
            reasons = _with_submitit(launcher, jobs, path, is_local=kind == "LocalLauncher")
        else:
            reasons = _launch(launcher, jobs, path)
        callbacks.on_multirun_end(config=master, config_name=name)
    return reasons


def _launch(launcher: Any, jobs: Sequence[Job], path: Path) -> dict[str, str]:
    folder = f"hydra.sweep.dir={quoted(path)}"
    batch = [[*job.overrides, folder, f"hydra.sweep.subdir={quoted(job.name)}"] for job in jobs]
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
    reasons: dict[str, str] = {}
    for batch in filter(None, [*batches, [job for job in jobs if job not in begun]]):
        reasons |= _with_joblib(launcher, batch, path)
    return reasons


def _with_submitit(launcher: Any, jobs: list[Job], path: Path, is_local: bool) -> dict[str, str]:
    """The launcher stops waiting at the first job that was killed, while the others go on."""
    from submitit import SlurmJob

    folder = launcher.params["submitit_folder"]
    logs = Path(folder.partition("%")[0] + "_").parent
    say(f"The jobs' own output goes to {logs}")

    def submitted() -> set[str]:
        return {file.name.rpartition("_")[0] for file in logs.rglob("*_submitted.pkl")}

    before = submitted()
    try:
        return _launch(launcher, jobs, path)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        if submitted() == before:
            raise ChronolensError(f"The jobs could not be submitted: {reason}") from None
        say(f"A job was lost, and the others go on: {reason}", error=True)
    for job_id in submitted() - before:
        if is_local:  # then the id is that of a child process
            with suppress(ChildProcessError):
                os.waitpid(int(job_id), 0)
        else:
            SlurmJob(folder, job_id).wait()
    return {}


@contextmanager
def _this_machine() -> Iterator[Path]:
    """A folder for the locks of jobs that run side by side."""
    with (
        TemporaryDirectory(prefix="chronolens-", ignore_cleanup_errors=True) as locks,
        stopping_jobs(Path(locks)),
    ):
        yield Path(locks)
