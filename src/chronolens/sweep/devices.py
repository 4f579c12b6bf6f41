"""Lending each of a sweep's parallel jobs devices that no other job is using."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_POLL_SECONDS = 0.1


@contextmanager
def borrowed(locks: Path, among: Sequence[int], count: int) -> Iterator[list[int]]:
    """Waits for `count` of the devices `among`. A lock ends with its process, so a job that is
    killed frees its devices."""
    locks.mkdir(parents=True, exist_ok=True)
    taken: list[int] = []
    with ExitStack() as held:
        # One job collects at a time: two that each held half of what they need would wait forever.
        with FileLock(locks / "queue"):
            while len(taken) < count:
                for device in among:
                    if device not in taken and len(taken) < count:
                        with suppress(Timeout):
                            held.enter_context(FileLock(locks / str(device), blocking=False))
                            taken.append(device)
                if len(taken) < count:
                    time.sleep(_POLL_SECONDS)
        yield sorted(taken)
