"""The explained predictions of a report, one card each."""

import base64
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Self

import numpy as np
import pandas as pd

from chronolens.explain.events.controls import CONTROLS
from chronolens.explain.explanation import Explanation, Findings
from chronolens.explain.plots.scene import WIDTH, Scene, age_ticks
from chronolens.report.charts import Axis
from chronolens.report.selection import outcomes, showcase

NUM_SCENES, NUM_PICTURES = 8, 4  # matplotlib takes far longer over a picture than a scene needs
_NODES_SHOWN = 10


@dataclass(frozen=True)
class Timeline:
    """Each event's score, over its age on a logarithmic axis that ends at the query."""

    marks: list[tuple[float, float]]
    ages: list[tuple[float, str]]
    score: Axis

    @classmethod
    def of(cls, events: pd.DataFrame) -> Self:
        log_age, scores = np.log(events["age"].to_numpy(float)), np.nan_to_num(events["score"])
        x = Axis(log_age.max() + 0.14, log_age.min() - 0.14, 84, WIDTH - 30)
        y = Axis.over([0, *scores], 120, 12, bins=4).cropped(min(0, *scores), max(0, *scores))
        return cls(
            [(x(age), y(score)) for age, score in zip(log_age, scores, strict=True)],
            [(x(np.log(age)), label) for age, label in age_ticks(events)],
            y,
        )


@dataclass(frozen=True)
class Card:
    """A link explained by events has a scene. An explanation by relevance has a picture."""

    explainer: str
    query: dict[str, Any]
    outcome: str
    right: bool | None
    events: list[dict[Any, Any]]
    nodes: list[dict[Any, Any]]
    scene: Scene | None = None
    timeline: Timeline | None = None
    picture: str | None = None  # a PNG in base 64


def cards(findings: Findings) -> dict[str, list[Card]]:
    """By explainer: the same predictions for each, and the controls only if there is no other."""
    found = findings.explanations
    names = [name for name in found if name not in CONTROLS] or list(found)[:1]
    if not names:
        return {}
    first = found[names[0]]
    numbers = showcase(first, NUM_PICTURES if _is_relevance(first) else NUM_SCENES)
    return {name: [_card(found[name], number) for number in numbers] for name in names}


def _is_relevance(why: Explanation) -> bool:
    return why.events.empty and not why.nodes.empty


def _card(why: Explanation, number: int) -> Card:
    query, outcome = why.asked(number), outcomes(why.queries).loc[number]
    events = why.events[why.events["query"] == number]
    nodes = why.nodes[why.nodes["query"] == number]
    nodes = nodes.sort_values("score", key=abs, ascending=False).head(_NODES_SHOWN)
    nodes = nodes[["node", "step", "feature", "score"]].dropna(axis="columns", how="all")
    drawn: dict[str, Any]
    if _is_relevance(why):
        png = BytesIO()
        why.plot(number).savefig(png, format="png", metadata={"Software": None})
        drawn = {"picture": base64.b64encode(png.getvalue()).decode()}
    else:
        drawn = {
            "scene": Scene.of(query["src"], query["dst"], events, why.bipartite),
            "timeline": Timeline.of(events) if len(events) else None,
        }
    right = None if outcome["right"] is None else bool(outcome["right"])
    rows = events.to_dict("records"), nodes.to_dict("records")
    return Card(why.explainer, query, outcome["outcome"], right, *rows, **drawn)
