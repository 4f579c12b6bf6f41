"""What a run prints. Nothing here reads markup or escape codes in the user's text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MEASURES = ("fidelity@0.2", "aufsc", "agreement@0.2", "precision", "change@0.1", "stability")


def plain(value: object) -> Text:
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(value)))


def say(message: object, error: bool = False) -> None:
    Console(stderr=error).print(plain(message), soft_wrap=True)


def show(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD if header else None, show_header=bool(header))
    for name in header or ("", ""):
        table.add_column(plain(name), overflow="fold")
    for row in rows:
        table.add_row(*(plain(f"{cell:.4f}" if isinstance(cell, float) else cell) for cell in row))
    Console(width=_width()).print(table)


def columns_that_fit(rows: Sequence[Sequence[str]]) -> int:
    ends = accumulate(3 + max(map(len, column)) for column in zip(*rows, strict=True))
    return sum(end < _width() for end in ends)


def _width() -> int:
    console = Console()
    return console.width if console.is_terminal else 1000  # a log has no right edge


def show_results(metrics: Mapping[str, float], model: str, control: str) -> None:
    """The test figures beside the control's, and the explainers beside theirs."""
    tested = [key[5:] for key in metrics if key.startswith("test/") and "/head/" not in key]
    show(
        ("test", model, control),
        [(key, metrics[f"test/{key}"], metrics.get(f"control/{key}", "")) for key in tested],
    )
    explainers = list(
        dict.fromkeys(key.split("/")[1] for key in metrics if key.startswith("explain/"))
    )
    if explainers:
        measures = [name for name in _MEASURES if f"explain/{explainers[0]}/{name}" in metrics]
        show(
            ("explainer", *measures),
            [(name, *(metrics[f"explain/{name}/{m}"] for m in measures)) for name in explainers],
        )
