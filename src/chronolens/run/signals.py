"""Ctrl-C and SIGTERM, outside the training loop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from chronolens.errors import Interrupted


def interrupt(number: int, frame: object) -> None:
    raise Interrupted(number)


@contextmanager
def on_signals(handler: Callable[[int, object], None] = interrupt) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
