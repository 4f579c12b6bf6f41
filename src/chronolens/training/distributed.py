"""Training with DDP: a process for each device, under one that keeps the folder and the logger.

Lightning's own launchers do not fit. `ddp` runs the command, and so a whole sweep, again in each
process, and `ddp_spawn` pickles a copy of the data for each. Here every process opens the same
memory-mapped cache.
"""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Self

import torch
from lightning.fabric.plugins.environments import SLURMEnvironment
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from chronolens.errors import ChronolensError, Interrupted, require
from chronolens.store.folder import RunFolder
from chronolens.store.plan import Config, Plan
from chronolens.training.fit import fit, initial_task
from chronolens.training.process import prepare_process
from chronolens.training.signals import on_signals


@dataclass(frozen=True)
class Machine:
    """This machine's number in a run, and where the first machine listens."""

    rank: int = 0
    address: str = "127.0.0.1"
    port: int | None = None  # any that is free

    @classmethod
    def of(cls, config: Config) -> Self:
        env = os.environ
        if config["trainer"].get("num_nodes", 1) == 1:
            return cls()
        if "SLURM_NODEID" in env and "NODE_RANK" not in env:
            slurm = SLURMEnvironment(auto_requeue=False)
            return cls(slurm.node_rank(), slurm.main_address, slurm.main_port)
        require(
            env.get("NODE_RANK", "").isdigit()
            and env.get("MASTER_PORT", "").isdigit()
            and "MASTER_ADDR" in env,
            "trainer.num_nodes needs Slurm, or NODE_RANK, MASTER_ADDR and MASTER_PORT",
        )
        return cls(int(env["NODE_RANK"]), env["MASTER_ADDR"], int(env["MASTER_PORT"]))


def process_context() -> Any:
    """A fork server imports torch once, for every process of every job."""
    if multiprocessing.get_start_method(allow_none=True) == "loky":  # unknown to a new process
        multiprocessing.set_start_method("spawn", force=True)
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload([__name__, "torch._dynamo"])
    return multiprocessing.get_context("forkserver")


def fit_in_processes(
    config: Config, folder: RunFolder, count: int, machine: Machine, logger: Logger | None
) -> None:
    """Starts this machine's `count` processes, logs what they send, and raises what they raise."""
    context = process_context()
    env = os.environ | {
        "MASTER_ADDR": machine.address,
        "MASTER_PORT": str(machine.port or find_free_network_port()),
        "NODE_RANK": str(machine.rank),
    }
    threads = max(torch.get_num_threads() // count, 1)
    running: dict[Any, Any] = {}
    signals: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in signals:
            raise Interrupted(number)
        signals.append(number)
        for process in running.values():
            process.terminate()  # one that is training saves first

    try:
        for rank in range(count):
            receiver, sender = context.Pipe(duplex=False)
            arguments = (config, folder.path, env | {"LOCAL_RANK": str(rank)}, threads, sender)
            process = context.Process(target=_work, args=arguments)
            process.start()
            sender.close()
            running[receiver] = process
        with on_signals(pass_on):
            error = _listen(running, logger)
    finally:
        for process in running.values():
            process.kill()
            process.join()
    if signals:
        raise Interrupted(signals[0])
    if error:
        raise error


def _listen(running: dict[Any, Any], logger: Logger | None) -> BaseException | None:
    """Until all have ended or one has failed. A pipe's last message is None or an error."""
    while running:
        ready: list[Any] = wait(list(running))
        for pipe in ready:
            try:
                message = pipe.recv()
            except EOFError:
                return ChronolensError("A training process was killed, perhaps for lack of memory")
            if isinstance(message, BaseException):
                return message
            if message is None:
                running.pop(pipe).join()
            elif logger:
                logger.log_metrics(*message)
    return None


class _Relay(Logger):
    """Hands the figures to the process that holds the real logger."""

    name = version = ""

    def __init__(self, pipe: Any) -> None:
        super().__init__()
        self.pipe = pipe

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.pipe.send(({name: float(value) for name, value in metrics.items()}, step))

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The real logger has the whole config already."""


def _work(config: Config, path: Path, env: dict[str, str], threads: int, pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # until training, the parent answers Ctrl-C
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.clear()
    os.environ.update({"OMP_NUM_THREADS": str(threads)} | env)  # Lightning would choose its own
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    outcome: BaseException | None = None
    try:
        prepare_process()
        plan, folder = Plan.of(config), RunFolder(path)
        plan.data.load()
        unused = "find_unused" in config["trainer"].get("strategy", "")
        strategy = "ddp_find_unused_parameters_true" if unused else "ddp"
        fit(plan, initial_task(plan, folder), folder, _Relay(pipe), strategy)
        torch.distributed.destroy_process_group()
    except (ChronolensError, Interrupted) as error:
        outcome = error
    except Exception:
        outcome = RuntimeError(f"A training process failed:\n{traceback.format_exc()}")
    with suppress(BrokenPipeError):
        pipe.send(outcome)


def _end_with_parent() -> None:
    """An orphan would write into a folder that a resumed run has taken over."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
