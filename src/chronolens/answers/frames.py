"""The tables that answers come in: the user's columns beside ours, in the user's types."""

from typing import Any

import numpy as np
import pandas as pd

from chronolens.data.nodes import ids_like
from chronolens.data.schema import Schema
from chronolens.errors import DataError, require

_OURS, _HORIZON = "answer_columns", "chance_horizon"  # among a DataFrame's attrs


def with_answers(table: pd.DataFrame, **answers: np.ndarray) -> pd.DataFrame:
    """A column may be replaced only where nothing is lost: an earlier answer put it there, or it
    holds these values already."""
    ours = table.attrs.get(_OURS, [])
    for name, values in answers.items():
        if name in table and name not in ours and not _holds(table[name], values):
            raise DataError(
                f"The queries have a column called {name}, which the answer would overwrite: "
                "rename it or leave it out"
            )
    answered = table.assign(**answers)
    answered.attrs = table.attrs | {_OURS: sorted({*ours, *answers})}
    return answered


def with_chances(table: pd.DataFrame, chance: np.ndarray, horizon: float) -> pd.DataFrame:
    answered = with_answers(table, chance=chance)
    answered.attrs[_HORIZON] = horizon
    return answered


def horizon_of(table: pd.DataFrame) -> float | None:
    """That of the table's chances, if it has any, in the unit that a model reads."""
    if "chance" not in table:
        return None
    require(
        _HORIZON in table.attrs,
        'The queries have a chance whose horizon is not known: give it, as in horizon="7d". '
        "For the reasons of the logit, leave the column chance out",
    )
    return float(table.attrs[_HORIZON])


def with_blanks(values: Any, is_blank: np.ndarray) -> pd.Series:
    """Ids or times, some of them missing. Whole numbers stay whole."""
    column = pd.Series(values)
    return (column.astype("Int64") if column.dtype.kind == "i" else column).mask(is_blank)


def _holds(column: Any, values: np.ndarray) -> bool:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return np.allclose(numbers, values, rtol=1e-3, atol=1e-3)


def typed_like(answers: pd.DataFrame, like: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """`answers`, with ids and times in the types of the matching columns of `like`."""
    names = {str(name).lower(): name for name in like.columns}
    own = {role: column.name.lower() for role, column in schema.columns.items()}
    if own["src"] not in names and own["dst"] not in names:
        own = {role: role for role in own}
    found = {role: like[names[name]] for role, name in own.items() if name in names}
    require(
        "src" in found or "dst" in found,
        f"like needs a column of ids, called {schema.columns['src'].name}, "
        f"{schema.columns['dst'].name}, src or dst",
    )
    any_ids = found.get("src", found.get("dst"))
    for column, role in {"src": "src", "node": "src", "dst": "dst", "rival": "dst"}.items():
        if column in answers:
            typed = ids_like(answers[column], found.get(role, any_ids))
            answers = answers.assign(**{column: typed})
    if "time" in answers and "time" in found and found["time"].dtype.kind == "M":
        answers = answers.assign(time=_dates_like(answers["time"], found["time"], schema))
    return answers


def _dates_like(times: pd.Series, like: pd.Series, schema: Schema) -> pd.Series:
    dates = pd.Series(schema.clock.dates(schema.clock.parse(times)), times.index)
    if dates.dt.tz and like.dt.tz:
        return dates.dt.tz_convert(like.dt.tz)
    return dates.dt.tz_localize(like.dt.tz)
