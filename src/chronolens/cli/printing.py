"""A table of answers, shown in the terminal or written to a file."""

from pathlib import Path
from typing import TYPE_CHECKING

from chronolens.io.terminal import say, show

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 50
_COMPUTED = ("logit", "probability", "prediction", "score", "absorbed", "low", "high")
_ROUGH = ("chance", "surprise", "ratio", "brier_skill")


def deliver(frame: "pd.DataFrame", out: Path | None) -> None:
    """Every row into `out`, or else the first few onto the screen."""
    if out:
        from chronolens.io.write import write_table

        write_table(frame, out)
        say(f"Wrote {len(frame):,} rows to {out}")
        return
    show_frame(frame.head(SHOWN_ROWS))
    if len(frame) > SHOWN_ROWS:
        say(f"These are the first {SHOWN_ROWS} of {len(frame):,}: pass out=FILE for all.")


def show_frame(frame: "pd.DataFrame") -> None:
    names, rows = list(frame.columns), frame.astype(object).fillna("").to_numpy()
    show(names, [list(map(cell, names, row)) for row in rows])


def cell(column: object, value: object) -> str:
    """Our own numbers are rounded, and the user's never are."""
    if isinstance(value, float) and column in (*_COMPUTED, *_ROUGH):
        return f"{value:.{5 if column in _COMPUTED else 3}g}"
    return str(value)
