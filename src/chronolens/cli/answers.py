"""A question to a finished run, as a command: the answer is printed, or written to a file."""

import logging
import os
from pathlib import Path
from typing import Any

import pandas as pd

import chronolens
from chronolens.cli.commands import COMMANDS
from chronolens.data.readers import READING_OPTIONS, InputFile, with_options
from chronolens.errors import DataError, require
from chronolens.io.terminal import say, show
from chronolens.io.write import check_suffix, write_table

SHOWN_ROWS, SHOWN_QUERIES, SHOWN_EVENTS = 50, 10, 8
#: The significant digits that our own columns are printed with. The user's are never rounded.
_DIGITS = {
    **dict.fromkeys(["logit", "prediction", "score", "absorbed", "low", "high"], 5),
    **dict.fromkeys(["chance", "surprise", "ratio", "brier_skill", "expected", "importance"], 3),
    **dict.fromkeys(["mrr", "rule_mrr", "hits@10", "rule_hits@10", "lead_low", "lead_high"], 3),
}
_TABLES = ("queries", "events", "add", "history", "src_table", "dst_table")


def answer(question: str, given: dict[str, Any], others: list[str]) -> None:
    """The `others` of its arguments can only say how to read the files."""
    choices = ", ".join(f"{option.name}=..." for option in COMMANDS[question].options)
    reading: dict[str, str] = {}
    for argument in others:
        name, _, text = argument.removeprefix("data.").partition("=")
        is_known = text and name in READING_OPTIONS
        require(is_known, f"Cannot use '{argument}': the options are {choices}")
        require(name not in reading, f"{name}= is given twice")
        reading[name] = text
    out = given.pop("out", None)
    if out and question != "save":
        check_suffix(out)
        require(not os.path.lexists(Path(out).expanduser()), f"{out} exists: choose a new out=")
    _read_files(given, reading)

    logging.basicConfig(format="Warning: %(message)s")  # the readers', spelt as `train` does
    run = _asked_run(question, given)
    if question == "save":
        say(f"Saved in {run.save(out).path}")
    elif question == "explain":
        verb = given.pop("verb", None)
        _deliver_explanation(run.explain(**given), verb, out)
    elif question == "recommend":
        verb = given.pop("verb", None)
        has_reasons = given.pop("reasons", verb is not None)
        best = run.recommend(**given)
        if has_reasons:
            asked = {name: given[name] for name in ("events", "new_nodes") if name in given}
            best["reasons"] = run.reasons(best, verb=verb, **asked)
        _deliver(best, out)
    elif question == "backtest":
        result = run.backtest(**given)
        shown = result.periods[["time", "predicted", "actual", "top", "top_predicted", "top_hits"]]
        _deliver(result.periods if out else shown.round({"predicted": 1, "top_predicted": 1}), out)
        _show(result.summary.round(3).round({"predicted": 1}).reset_index(names="method"))
    else:
        _deliver(getattr(run, question)(**given), out)


def _read_files(given: dict[str, Any], reading: dict[str, str]) -> None:
    """Puts ids in place of their files' names, and gives each table its reading options."""
    if "sources" in given:
        given["src"] = given.get("src", []) + _ids_in(given.pop("sources"))
    if "candidates" in given:
        given["candidates"] = _ids_in(given["candidates"])
    if "events" in given and "add" in given:
        given["events"] += given.pop("add")
    tables = [name for name in _TABLES if name in given]
    require(tables or not reading, f"{', '.join(reading)}: there is no file to read")
    for name in tables:
        files = given[name]
        is_one = isinstance(files, list) and len(files) == 1
        given[name] = with_options(files[0] if is_one else files, **InputFile.parsed(reading))


def _ids_in(file: str) -> list[str]:
    try:
        lines = Path(file).expanduser().read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
        raise DataError(f"Cannot read {file}: {cause}") from None
    return [line.strip() for line in lines if line.strip()]


def _asked_run(question: str, given: dict[str, Any]) -> Any:
    """Takes from `given` what says which run is asked, and on which history."""
    run = chronolens.load(given.pop("run"), given.pop("device", "cpu"))
    wanted = "readings" if question == "forecast" else "events"
    require(hasattr(run, question), f"Only a run that was trained on {wanted} has {question}")
    added: dict[str, Any] = {it: given.pop(it) for it in ("src_table", "dst_table") if it in given}
    if "add" in given:
        added["new_rows"] = given.pop("add")
    if added or "history" in given:
        require(hasattr(run, "with_events"), "A run on readings takes them all, as events=")
    if "history" in given:
        run = run.with_history(given.pop("history"))
    return run.with_events(**added) if added else run


def _deliver(frame: pd.DataFrame, out: str | None) -> None:
    """Every row into `out`, or else the first few onto the screen."""
    if out:
        write_table(frame, out)
        say(f"Wrote {len(frame):,} rows to {out}")
        return
    _show(frame.head(SHOWN_ROWS))
    if len(frame) > SHOWN_ROWS:
        say(f"These are the first {SHOWN_ROWS} of {len(frame):,}: pass out=FILE for all.")


def _deliver_explanation(why: Any, verb: str | None, out: str | None) -> None:
    scores = why.to_frame("nodes" if why.is_by_inputs else "events")
    if out:
        if verb is not None:
            texts = [why.to_text(query, verb=verb) for query in why.queries["query"]]
            scores["reasons"] = scores["query"].map(pd.Series(texts, why.queries["query"]))
        _deliver(scores, out)
        return
    if "added" in scores and not scores["added"].any():
        scores = scores.drop(columns="added")
    if len(scores):
        scores = scores.dropna(axis="columns", how="all")
    for query in why.queries.head(SHOWN_QUERIES).to_dict("records"):
        say(", ".join(f"{name} {_cell(name, value)}" for name, value in query.items()))
        reasons = scores[scores["query"] == query["query"]].drop(columns="query")
        if reasons.empty:
            say("  Nothing in the history bears on it.\n")
            continue
        if why.reasons is not None:
            say(why.to_text(query["query"], verb=verb))
        _show(reasons.head(SHOWN_EVENTS))
    some = f" for the first {SHOWN_QUERIES} queries" if len(why.queries) > SHOWN_QUERIES else ""
    say(f"These are the top scores by explainer={why.explainer}{some}: pass out=FILE for all.")


def _show(frame: pd.DataFrame) -> None:
    names = list(frame.columns)
    rows = frame.astype(object).fillna("").to_numpy()
    show(names, [list(map(_cell, names, row)) for row in rows])


def _cell(column: Any, value: object) -> str:
    if isinstance(value, float) and column in _DIGITS:
        return f"{value:.{_DIGITS[column]}g}"
    return str(value)
