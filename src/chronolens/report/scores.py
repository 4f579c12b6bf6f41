"""Each test figure beside the best simple rule's, and whether the model is ahead."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from chronolens.metrics import higher_is_better
from chronolens.report.glossary import MEANINGS, is_share, part_in_words

Metrics = Mapping[str, float]
Standing = Literal["better", "worse", "unclear", "same"]
_BESIDE = ("rule", "control", "val")


@dataclass(frozen=True)
class Lead:
    """A difference with its paired 95% interval. Above 0 is better, also for an error."""

    value: float
    low: float
    high: float
    digits: int = 3  # a lead that rounds to 0 at these is none, however sure the interval is

    @classmethod
    def of(cls, metrics: Metrics, key: str, digits: int = 3) -> Self | None:
        if f"{key}/low" not in metrics:
            return None
        return cls(metrics[key], metrics[f"{key}/low"], metrics[f"{key}/high"], digits)

    @property
    def standing(self) -> Standing:
        if self.low <= 0 <= self.high and self.low != self.high:
            return "unclear"
        if round(self.value, self.digits) == 0:
            return "same"
        if self.low > 0:
            return "better"
        return "worse" if self.high < 0 else "unclear"


@dataclass(frozen=True)
class Score:
    key: str  # without its split
    test: float
    rule: float | None
    control: float | None
    validation: float | None
    lead: Lead | None
    interval: tuple[float, float] | None  # of `test`
    digits: int  # after the point

    @classmethod
    def of(cls, metrics: Metrics, key: str) -> Self:
        rule, control, validation = (metrics.get(f"{who}/{key}") for who in _BESIDE)
        test = metrics[f"test/{key}"]
        digits = _digits(key, max(abs(test), abs(rule or 0)))
        own, lead = Lead.of(metrics, f"test/{key}"), Lead.of(metrics, f"lead/{key}", digits)
        interval = (own.low, own.high) if own else None
        return cls(key, test, rule, control, validation, lead, interval, digits)

    @property
    def standing(self) -> Standing | None:
        """Against the rule; None without one, or where neither way is better."""
        has_direction = higher_is_better(self.key) is not None
        return self.lead.standing if self.lead and has_direction else None

    @property
    def is_below_control(self) -> bool:
        higher = higher_is_better(self.key)
        if self.control is None or higher is None:
            return False
        gap = round(self.test - self.control, self.digits)
        return gap < 0 if higher else gap > 0

    @property
    def group(self) -> str:
        """The table that it stands in."""
        subset = self.key.rpartition("/")[0]
        if subset in ("rank", "rank/first_time"):
            return subset
        if subset.startswith(("head/", "step_")):
            return "head" if subset.startswith("head/") else "step"
        return "pairs" if self.measure in ("ap", "auc") else "errors"

    @property
    def measure(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def name(self) -> str:
        return part_in_words(self.measure)

    @property
    def meaning(self) -> str:
        return MEANINGS.get(self.measure, "")

    @property
    def measured_on(self) -> str:
        subset = self.key.split("/")[:-1]
        if self.group == "head":
            return f"of the {subset[1]} head"
        return ", ".join(part_in_words(part) for part in subset if part != "rank")


def _digits(key: str, size: float) -> int:
    """Three for a share, and about three significant ones for a figure that has a unit."""
    if higher_is_better(key) or is_share(key) or not 0 < size < math.inf:
        return 3
    return max(2 - math.floor(math.log10(size)), 1)


def scores(metrics: Metrics) -> dict[str, Score]:
    """By key, the figures of the whole test split before those of its parts."""
    tested = [key.removeprefix("test/") for key in metrics if key.startswith("test/")]
    keys = [key for key in tested if not key.endswith(("/low", "/high"))]
    return {key: Score.of(metrics, key) for key in sorted(keys, key=lambda key: "/" in key)}
