"""An explained link as a picture shows it: which events speak for it, and how strongly."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from chronolens.explain.explanation import Explanation
from chronolens.explain.names import named

#: Their scores are positive where an event supports the decision, and negative where it opposes it.
SIGNED = frozenset({"self", "pbone"})
#: They put what supports the decision first, but a low score means only "not needed".
SUPPORTING = frozenset({"tgnnexplainer", "pgexplainer"})
NOTABLE = 0.2  # of the strongest event's strength
MAX_OPPOSING, AGE_TICKS = 3, 7
SIDE_WORDS = {
    "for": "evidence for it",
    "against": "evidence against it",
    "idle": "no effect by itself",
    "noticed": "ranked highest, whether for or against",
}


@dataclass(frozen=True)
class ShownEvent:
    rank: int  # from 0
    src: str
    dst: str
    age: float
    age_label: str
    #: Its score, turned so that up is for the link where the explainer can tell.
    height: float
    side: str  # a key of `SIDE_WORDS`
    #: From 0 (the median score, or no effect) to 1. A sparsity may well choose events that score no
    #: more than the rest, and those must not look like reasons.
    strength: float
    #: The strongest evidence against the decision ranks last, and is shown at every sparsity.
    is_opposing: bool

    def is_shown(self, chosen: int) -> bool:
        return self.rank < chosen or self.is_opposing

    @property
    def stands_out(self) -> bool:
        return self.strength >= NOTABLE

    @property
    def opacity(self) -> float:
        return 0.4 + 0.6 * self.strength

    @property
    def width(self) -> float:
        return 1.3 + 2.7 * self.strength


@dataclass(frozen=True)
class ShownLink:
    """With names for ids. The age of an event that `data.shift` added has a star."""

    src: str
    dst: str
    events: list[ShownEvent]  # best first
    bipartite: bool  # then a source and a destination of one name are two nodes
    is_signed: bool

    @classmethod
    def of(cls, why: Explanation, query: int | None) -> Self:
        assert why.reasons is not None
        asked, schema = why.asked(query), why.reasons.log.schema
        rows = why.events[why.events["query"] == asked["query"]]
        ends = pd.DataFrame({end: [asked[end], *rows[end]] for end in ("src", "dst")})
        (src, dst), *pairs = named(ends, schema, brief=True).to_numpy().tolist()
        unit = "" if schema.clock.in_seconds else " units"
        weighed = _weighed(rows["score"].to_numpy(float), why.explainer, asked["logit"] > 0)
        events = []
        for rank, (age, is_added) in enumerate(zip(rows["age"], rows["added"], strict=True)):
            label = schema.clock.describe(age) + unit + ("*" if is_added else "")
            sender, receiver = pairs[rank]
            events.append(ShownEvent(rank, sender, receiver, age, label, **weighed[rank]))
        return cls(src, dst, events, schema.bipartite, why.explainer in SIGNED)

    @property
    def strongest_first(self) -> list[ShownEvent]:
        """Evidence against the decision is among the first only if it `is_opposing`."""

        def weakness(event: ShownEvent) -> float:
            return -event.strength if event.is_opposing or event.side == self.events[0].side else 0

        return sorted(self.events, key=weakness)

    def chosen(self, sparsity: float) -> int:
        """As in the faithfulness measures: the top ceil(s x candidates)."""
        return math.ceil(len(self.events) * sparsity - 1e-9)

    def age_ticks(self) -> dict[str, float]:
        """The ages of some of the events by their labels, well apart on a logarithmic axis."""
        by_age = sorted(self.events, key=lambda event: event.age)
        ratio, ticks = (by_age[-1].age / by_age[0].age) ** (1 / AGE_TICKS), by_age[:1]
        for event in by_age:
            if event.age > ratio * ticks[-1].age:
                ticks.append(event)
        return {event.age_label.rstrip("*"): event.age for event in ticks}


def _weighed(score: np.ndarray, explainer: str, is_expected: bool) -> list[dict[Any, Any]]:
    """The fields of each `ShownEvent` that follow from the scores."""
    if not len(score):
        return []
    score, is_signed = np.nan_to_num(score), explainer in SIGNED
    typical, opposes = float(np.median(score)), (score < 0) & is_signed
    lead = np.where(opposes, min(typical, 0) - score, score - typical).clip(min=0)
    if is_signed:
        lead = lead.clip(max=np.abs(score))
    is_best = (score == score[0]) & (score != 0)
    strength = lead / lead.max() if lead.any() else np.where(is_best, 1.0, 0.0)
    side = np.where(opposes != is_expected, "for", "against")
    side = np.where((score == 0) & is_signed, "idle", side)
    if not is_signed and explainer not in SUPPORTING:
        side = np.full(len(score), "noticed")
    is_last = np.arange(len(score)) >= len(score) - MAX_OPPOSING
    height = -score if is_signed and not is_expected else score
    is_opposing = opposes & is_last & (strength >= NOTABLE)
    fields = {"height": height, "side": side, "strength": strength, "is_opposing": is_opposing}
    return pd.DataFrame(fields).to_dict("records")
