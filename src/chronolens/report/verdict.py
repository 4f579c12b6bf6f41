"""One sentence on whether the model is worth more than a simple rule."""

import math
from dataclasses import dataclass
from typing import Self

from chronolens.metrics import higher_is_better
from chronolens.report.scores import Metrics, Score, Standing, scores

#: The figures that can decide, the preferred one first, and what each measures.
_DECIDING = {
    "rank/mrr": "at predicting who links next",
    "mae": "at forecasting",
    "ap": "at telling true links from random ones",
}


@dataclass(frozen=True)
class Verdict:
    standing: Standing | None
    claim: str
    grounds: str

    @classmethod
    def of(cls, metrics: Metrics, model: str, rule: str | None, control: str) -> Self:
        found = scores(metrics)
        key = next((key for key in (*_DECIDING, *found) if key in found), None)
        if key is None:
            return cls(None, f"There is no verdict on {model}:", "it has no test figure.")
        score, skill = found[key], _DECIDING.get(key, "in this test")
        digits, name = _digits(score), score.name[0].lower() + score.name[1:]

        def written(value: float | None, sign: str = "") -> str:
            return "unknown" if value is None else f"{value:{sign},.{digits}f}"

        if score.lead is None or score.standing is None:
            beside = f", against {written(score.control)} for {control}"
            grounds = f"its {name} is {written(score.test)}{beside * (score.control is not None)}."
            return cls(None, f"No simple rule was measured beside {model}:", grounds)
        rival, lead = f"the best simple rule{f', {rule},' if rule else ''} {skill}", score.lead
        figures = f"its {name} is {written(score.test)} against {written(score.rule)}"
        if score.standing == "same":
            grounds = f"both have a {name} of {written(score.test)}."
            return cls("same", f"{model} is exactly as good as {rival}:", grounds)
        if score.standing == "unclear":
            claim = f"This test cannot tell whether {model} is better than {rival}:"
            way = 1 if higher_is_better(key) else -1  # so that it is the model's less the rule's
            low, high = (written(end, "+") for end in sorted([way * lead.low, way * lead.high]))
            gap = f"a difference of {written(way * lead.value, '+')}"
        else:
            claim = f"{model} is {score.standing} than {rival}:"
            low, high = map(written, sorted([abs(lead.low), abs(lead.high)]))
            gap = f"{score.standing} by {written(abs(lead.value))}"
        return cls(score.standing, claim, f"{figures}, {gap} (95% interval {low} to {high}).")

    def __str__(self) -> str:
        return f"{self.claim} {self.grounds}"


def _digits(score: Score) -> int:
    """About three significant ones, and more where an end of the interval would read as 0."""
    size = max(abs(score.test), abs(score.rule or 0))
    digits = max(2 - math.floor(math.log10(size)), 1) if 0 < size < math.inf else 3
    ends = [abs(end) for end in (score.lead.low, score.lead.high) if end] if score.lead else []
    return digits + sum(any(round(end, digits + more) == 0 for end in ends) for more in range(2))
