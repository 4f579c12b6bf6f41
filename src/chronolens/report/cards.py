"""The explained predictions of a report, one card each."""

import base64
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from chronolens.data.event_log import EventLog
from chronolens.data.features import Feature
from chronolens.explain.events.controls import EVENT_CONTROLS
from chronolens.explain.explanation import Explanation, Findings
from chronolens.explain.names import named
from chronolens.explain.plots.evidence import ShownEvent, ShownLink
from chronolens.explain.plots.figure import Picture
from chronolens.explain.plots.scene import NarrowLayout, Scene, WideLayout
from chronolens.report.charts import ChartAxis
from chronolens.report.selection import in_words, outcomes, showcase

#: All cards together list about this many events at most, which keeps the page small.
MAX_EVENTS = 1600
_NODES_SHOWN, _LAST_KEPT = 10, 5
_COLUMNS_SHOWN, _VALUES_SHOWN = 6, 3  # of an event's own; and of one vector


@dataclass(frozen=True, eq=False)
class Card:
    """A link that is explained by events has scenes, and one explained by inputs a picture."""

    why: Explanation
    log: EventLog
    number: int
    outcome: str
    words: str
    most: int  # events that are listed

    @cached_property
    def query(self) -> dict[Any, Any]:
        row = self.why.queries.iloc[[self.why.place(self.number)]]
        return named(row, self.log.schema).to_dict("records")[0]

    @property
    def is_right(self) -> bool:
        return bool(self.query.get("label") == (self.query["logit"] > 0))

    @cached_property
    def picture(self) -> str | None:
        """A PNG in base 64."""
        if not self.why.is_by_inputs:
            return None
        picture = self.why.plot(self.number)
        assert isinstance(picture, Picture)
        return base64.b64encode(picture.png()).decode()

    @cached_property
    def shown(self) -> ShownLink:
        return ShownLink.of(self.why, self.number)

    @property
    def scenes(self) -> dict[str, Scene]:
        layouts = {"wide": WideLayout(), "narrow": NarrowLayout()}
        return {name: Scene.of(self.shown, layout) for name, layout in layouts.items()}

    @cached_property
    def listed(self) -> list[tuple[ShownEvent, dict[Any, Any]]]:
        """With their rows of the file. The last ranks hold the evidence against the decision."""
        events = self.shown.events
        if len(events) > self.most:
            events = events[: self.most - _LAST_KEPT] + events[-_LAST_KEPT:]
        rows = self.why.events[self.why.events["query"] == self.number]
        rows = named(rows.iloc[[event.rank for event in events]], self.log.schema)
        rows["columns"] = [_own_columns(self.log, event) for event in rows["event"]]
        return list(zip(events, rows.to_dict("records"), strict=True))

    @property
    def timeline(self) -> tuple[ChartAxis, ChartAxis]:
        """For the logarithm of an age, in percent so that it fits any screen; and for a score."""
        ages = [math.log(event.age) for event in self.shown.events]
        scores = [0, *(event.height for event in self.shown.events)]
        y = ChartAxis.over(scores, 120, 12, bins=4).cropped(min(scores), max(scores))
        return ChartAxis(max(ages) + 0.14, min(ages) - 0.14, 3, 97), y

    @cached_property
    def nodes(self) -> list[dict[Any, Any]]:
        nodes = self.why.nodes[self.why.nodes["query"] == self.number]
        nodes = nodes.sort_values("score", key=abs, ascending=False).head(_NODES_SHOWN)
        nodes = nodes[["node", "step", "feature", "score"]].dropna(axis="columns", how="all")
        return nodes.to_dict("records")


def cards(findings: Findings, count: int) -> dict[str, list[Card]]:
    """By explainer: the same links for each, and a control only if there is no other."""
    found = {name: why for name, why in findings.explanations.items() if why.reasons}
    names = [name for name in found if name not in EVENT_CONTROLS] or list(found)[:1]
    if not names or not count:
        return {}
    first = found[names[0]]
    assert first.reasons is not None
    # matplotlib takes far longer over a picture than a scene needs
    numbers = showcase(first, math.ceil(count / 2) if first.is_by_inputs else count)
    outcome = outcomes(first.queries)["outcome"][numbers]
    told = list(zip(numbers, outcome, in_words(first, numbers), strict=True))
    log, most = first.reasons.log, max(MAX_EVENTS // (len(names) * count), 4 * _LAST_KEPT)
    return {name: [Card(found[name], log, *one, most) for one in told] for name in names}


def _own_columns(log: EventLog, event: int) -> dict[str, str]:
    """The event's type and features, back in the values that the file has."""
    table, position = log.table, int(log.positions(np.array([event]))[0])
    if position < 0:
        return {}
    own, start = {}, 0
    if table.type is not None:
        own["type"] = log.schema.types[table.type[position]]
    for feature in log.schema.features[:_COLUMNS_SHOWN]:
        end = start + feature.width
        own[feature.name] = _written(feature, table.features[position, start:end])
        start = end
    return own


def _written(feature: Feature, values: np.ndarray) -> str:
    if feature.kind == "category":
        return feature.categories[int(values.argmax())] if values.any() else ""
    digits = 3 if len(values) > 1 else None  # None: as many as tell one float32 from the next
    numbers = [
        "" if np.isnan(value) else np.format_float_positional(value, digits, trim="-")
        for value in values[:_VALUES_SHOWN]
    ]
    return ", ".join([*numbers, "…"] if len(values) > _VALUES_SHOWN else numbers)
