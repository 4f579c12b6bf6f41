"""Which explained predictions to show, and what is said of them."""

from itertools import zip_longest

import numpy as np
import pandas as pd

from chronolens.errors import ConfigError
from chronolens.explain.explanation import Explanation

FAR_OFF = 2  # times the model's mean error
_ORDER = ("found", "false alarm", "ruled out", "missed", "close", "far off", "a little off", "")


def outcomes(queries: pd.DataFrame) -> pd.DataFrame:
    """By query number: its `outcome` in words, and how `marked` it was."""
    found = pd.DataFrame({"outcome": "", "marked": 0.0}, index=queries["query"].to_numpy())
    if "target" in queries:
        error = (queries["prediction"] - queries["target"]).abs().to_numpy(float)
        mean = float(np.nanmean(error))
        outcome = [how_near(one, mean) for one in error]
        return found.assign(outcome=outcome, marked=abs(error - mean))
    if "label" in queries:
        happened, logit = queries["label"].to_numpy(bool), queries["logit"].to_numpy(float)
        if_expected = np.where(happened, "found", "false alarm")
        otherwise = np.where(happened, "missed", "ruled out")
        return found.assign(outcome=np.where(logit > 0, if_expected, otherwise), marked=abs(logit))
    return found


def how_near(error: float, mean_error: float) -> str:
    if error <= mean_error:
        return "close"
    return "far off" if error > FAR_OFF * mean_error else "a little off"


def showcase(why: Explanation, count: int) -> list[int]:
    """Up to `count` query numbers, from each outcome in turn, so right and wrong ones alternate.

    Within an outcome they run evenly from the most marked case down. The quality of an
    explanation plays no part, except that empty ones come last.
    """
    table = outcomes(why.queries).sort_values("marked", ascending=False, kind="stable")
    scored = why.nodes if why.is_by_inputs else why.events
    is_empty = ~table.index.isin(scored["query"].unique())
    return [*_in_turn(table[~is_empty], count), *_in_turn(table[is_empty], count)][:count]


def in_words(why: Explanation, numbers: list[int]) -> list[str]:
    """Empty where the model has no reasons to give."""
    try:
        return why.texts(numbers)
    except ConfigError:
        return [""] * len(numbers)


def _in_turn(table: pd.DataFrame, count: int) -> list[int]:
    groups = [table.index[table["outcome"] == outcome].tolist() for outcome in _ORDER]
    groups = [group for group in groups if group]
    spread = []
    for group in groups:
        step = max(len(group) * len(groups) // count, 1)
        spread.append(list(dict.fromkeys(group[::step] + group)))  # evenly spaced ones come first
    return [query for turn in zip_longest(*spread) for query in turn if query is not None]
