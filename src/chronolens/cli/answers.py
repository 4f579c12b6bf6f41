"""The commands that use a finished run. Each checks its arguments before it imports torch."""

import logging
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import chronolens
from chronolens.errors import ConfigError, require
from chronolens.io.terminal import say, show
from chronolens.store.folder import RunFolder, making

if TYPE_CHECKING:
    import pandas as pd

    from chronolens.inference.run import Run

SHOWN_ROWS, SHOWN_QUERIES, SHOWN_REASONS = 50, 10, 8
_COMPUTED = ("logit", "probability", "prediction", "score", "absorbed")


def evaluate(arguments: Sequence[str]) -> None:
    own = [
        argument
        for argument in arguments
        if argument.startswith(("run=", "out=", "hydra.run.dir="))
    ]
    options = _options(own, ["run"], ["out", "hydra.run.dir"])
    source = RunFolder.finished(options["run"])
    given = options.get("out") or options.get("hydra.run.dir")
    default = f"outputs/{datetime.now():%Y-%m-%d_%H-%M-%S}_evaluate"
    with making(Path(given or default), new=not given) as out:
        from chronolens.training.evaluate import evaluate_run

        evaluate_run(source, [argument for argument in arguments if argument not in own], out)


def predict(arguments: Sequence[str]) -> None:
    options = _options(arguments, ["run", "queries"], ["events", "out", "device"])
    out = _new_file(options)
    answers = _load(options).predict(options["queries"], options.get("events"))
    if out:
        _save(answers, out)
        return
    _show(answers.head(SHOWN_ROWS))
    if len(answers) > SHOWN_ROWS:
        say(f"These are the first {SHOWN_ROWS} of {len(answers):,}: pass out=FILE for all.")


def explain(arguments: Sequence[str]) -> None:
    options = _options(arguments, ["run", "queries"], ["events", "explainer", "out", "device"])
    out = _new_file(options)
    why = _load(options).explain(
        options["queries"], options.get("explainer"), options.get("events")
    )
    scores = why.to_frame("nodes" if why.events.empty and not why.nodes.empty else "events")
    if out:
        _save(scores, out)
        return
    if "added" in scores and not scores["added"].any():
        scores = scores.drop(columns="added")
    scores = scores.dropna(axis="columns", how="all") if len(scores) else scores
    for query in why.queries.head(SHOWN_QUERIES).to_dict("records"):
        say(", ".join(f"{name} {_cell(name, value)}" for name, value in query.items()))
        reasons = scores[scores["query"] == query["query"]].drop(columns="query")
        if reasons.empty:
            say("  Nothing in the history bears on it.\n")
        else:
            _show(reasons.head(SHOWN_REASONS))
    some = f" for the first {SHOWN_QUERIES} queries" * (len(why.queries) > SHOWN_QUERIES)
    say(f"These are the top scores by explainer={why.explainer}{some}: pass out=FILE for all.")


def _options(arguments: Sequence[str], required: list[str], optional: list[str]) -> dict[str, str]:
    options = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        if name not in required + optional or not value:
            known = ", ".join(f"{option}=..." for option in required + optional)
            raise ConfigError(f"Cannot use '{argument}': the options are {known}")
        require(name not in options, f"{name}= is given twice")
        is_quoted = len(value) > 2 and value[0] == value[-1] and value[0] in "'\""
        options[name] = value[1:-1] if is_quoted else value  # as train's values may be
    for name in required:
        require(name in options, f"{name}=... is missing: see --help")
    RunFolder.finished(options["run"])
    return options


def _load(options: dict[str, str]) -> "Run":
    logging.basicConfig(format="Warning: %(message)s")  # the readers', spelt as `train` does
    return chronolens.load(options["run"], options.get("device", "cpu"))


def _new_file(options: dict[str, str]) -> Path | None:
    if "out" not in options:
        return None
    out = Path(options["out"]).expanduser()
    require(not os.path.lexists(out), f"{out} exists: choose a new file for out=")
    from chronolens.io.write import check_suffix

    check_suffix(out)
    return out


def _save(frame: "pd.DataFrame", out: Path) -> None:
    from chronolens.io.write import write_table

    write_table(frame, out)
    say(f"Wrote {len(frame):,} rows to {out}")


def _show(frame: "pd.DataFrame") -> None:
    names, rows = list(frame.columns), frame.astype(object).fillna("").to_numpy()
    show(names, [list(map(_cell, names, row)) for row in rows])


def _cell(column: object, value: object) -> str:
    """Our own numbers are rounded, and the user's never are."""
    return f"{value:.5g}" if column in _COMPUTED and isinstance(value, float) else str(value)
