"""Long work shows a bar on a terminal, and now and then a line in a log."""

import sys
from collections.abc import Iterator, Sequence
from time import monotonic
from typing import TypeVar

from tqdm import tqdm

from chronolens.io.terminal import say

Step = TypeVar("Step")
BAR_SECONDS, LINE_SECONDS = 2, 15  # shorter work shows nothing


def progress(steps: Sequence[Step], label: str) -> Iterator[Step]:
    if len(steps) > 1 and sys.stderr.isatty():
        yield from tqdm(steps, label, leave=False, delay=BAR_SECONDS)
        return
    shown = monotonic()
    for done, step in enumerate(steps):
        if monotonic() - shown > LINE_SECONDS:
            say(f"{label}: {done / len(steps):.0%}", error=True)
            shown = monotonic()
        yield step
