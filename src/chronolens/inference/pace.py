"""Long work shows its progress, and can be given a time limit."""

import math
import time
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import TypeVar

from tqdm import tqdm

from chronolens.errors import ChronolensError, require

Step = TypeVar("Step")
QUIET_SECONDS = 2  # work that ends sooner shows no bar


class TimeLimitError(ChronolensError):
    """An answer that cannot be given in part did not fit in its `time_limit`."""


class Pace:
    """A time limit in seconds, counted from when this is made. None is no limit."""

    def __init__(self, time_limit: float | None = None) -> None:
        require(
            time_limit is None or (isinstance(time_limit, Real) and time_limit >= 0),
            f"time_limit must be a number of seconds, not {time_limit!r}",
        )
        self._end = math.inf if time_limit is None else time.monotonic() + time_limit

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._end

    def some(self, steps: Sequence[Step], label: str) -> Iterator[Step]:
        """The steps that can start in time."""
        with _bar(steps, label) as bar:
            for step in bar:
                if self.is_over:
                    return
                yield step

    def all(self, steps: Sequence[Step], label: str) -> Iterator[Step]:
        """Every step, or `TimeLimitError`."""
        with _bar(steps, label) as bar:
            for step in bar:
                if self.is_over:
                    raise TimeLimitError(f"{label} did not finish within time_limit")
                yield step


def _bar(steps: Sequence[Step], label: str) -> tqdm:
    return tqdm(steps, label, leave=False, delay=QUIET_SECONDS, disable=None)
