import pandas as pd

from chronolens.explain.explanation import Explanation
from chronolens.report.selection import outcomes, showcase


def explained(queries, empty=()):
    queries = pd.DataFrame(queries).rename_axis("query").reset_index()
    return Explanation("any", queries, queries.drop(index=list(empty))[["query"]])


def test_a_rare_mistake_is_shown_among_many_successes():
    why = explained({"label": [1] * 50 + [0] * 50, "logit": [-1] + [2] * 49 + [-2] * 49 + [1]})
    shown = showcase(why, 8)
    assert list(outcomes(why.queries).loc[shown[:4], "outcome"]) == [
        *("found", "false alarm", "ruled out", "missed")
    ]
    assert {0, 99} < set(shown) and len(set(shown)) == 8


def test_empty_explanations_come_last_and_none_is_shown_twice():
    why = explained({"label": [1, 1, 1], "logit": [3, 2, 1]}, empty=[0])
    assert showcase(why, 8) == [1, 2, 0]


def test_forecasts_are_shown_from_both_sides_of_the_mean_error():
    why = explained({"target": [0.0] * 5, "prediction": [1, -9, 0, 3, 2]})
    assert showcase(why, 2) == [2, 1]
