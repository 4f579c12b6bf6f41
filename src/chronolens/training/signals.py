"""Ctrl-C and the other signals to stop, outside the training loop."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from chronolens.callbacks.checkpoints import STOP_SIGNALS
from chronolens.errors import Interrupted

_SAVING_SECONDS = 60


def interrupt(number: int, frame: object) -> None:
    raise Interrupted(number)


@contextmanager
def on_signals(handler: Callable[[int, object], None] = interrupt) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    numbers = STOP_SIGNALS if is_main else []
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


@contextmanager
def stoppable(locks: Path) -> Iterator[None]:
    """Lets `stopping_jobs` reach this process, for as long as the lock is held."""
    if not (locks / "open").exists():
        raise Interrupted(signal.SIGTERM)
    with on_signals(), FileLock(locks / f"{os.getpid()}.job"):
        yield


@contextmanager
def stopping_jobs(locks: Path) -> Iterator[None]:
    """On a signal, gives parallel jobs the time to save. joblib would kill them at once, and
    submitit would leave them running."""

    def stop(number: int, frame: object) -> None:
        if (locks / "open").exists():  # a second signal does not wait
            (locks / "open").unlink()
            jobs = list(locks.glob("*.job"))
            for job in jobs:
                with suppress(ProcessLookupError):
                    if not _is_released(job, within=0):
                        os.kill(int(job.stem), signal.SIGTERM)
            for job in jobs:
                _is_released(job, within=_SAVING_SECONDS)
        raise Interrupted(number)

    (locks / "open").touch()
    with on_signals(stop):
        yield


def _is_released(lock: Path, within: float) -> bool:
    with suppress(Timeout), FileLock(lock, timeout=within):
        return True
    return False
