"""Sorts the explainers' flat metrics into the report's tables and charts."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

from chronolens.explain.events.controls import EVENT_CONTROLS, SEARCH
from chronolens.report.charts import LineChart
from chronolens.report.glossary import MEANINGS, part_in_words
from chronolens.report.scores import Lead, Metrics

#: The first of these that a study has is what its explainers are judged by.
_DECIDING = ("fall@5", "change@0.1")
LEAST_LINKS = 10  # among fewer, a resampled interval is too narrow to judge by
_BY_COUNT = ("fall", "flipped")


@dataclass(frozen=True)
class BesideControl:
    """One explainer's figure, and its lead over the control that does best on that measure."""

    value: float
    control_value: float
    lead: Lead | None


@dataclass(frozen=True)
class ExplainerFigures:
    #: By explainer, and then by the rest of the key, such as "first_time/fall@5".
    figures: dict[str, dict[str, float]]
    ceiling: dict[str, float]

    @classmethod
    def of(cls, metrics: Metrics) -> Self:
        figures: dict[str, dict[str, float]] = defaultdict(dict)
        for key, value in metrics.items():
            if match := re.fullmatch(r"explain/([^/]+)/(.+)", key):
                figures[match[1]][match[2]] = value
        ceiling = figures.pop(SEARCH, {})
        return cls(dict(figures), ceiling)

    @property
    def explainers(self) -> list[str]:
        return [name for name in self.figures if name not in EVENT_CONTROLS]

    @property
    def deciding(self) -> str | None:
        return next(filter(self.has, _DECIDING), None)

    def has(self, measure: str) -> bool:
        return bool(self.figures) and all(measure in row for row in self.figures.values())

    def judged(self, explainer: str, measure: str | None) -> BesideControl | None:
        controls = [name for name in self.figures if name in EVENT_CONTROLS]
        if measure is None or explainer in controls or not (controls and self.has(measure)):
            return None
        values = {name: row[measure] for name, row in self.figures.items()}
        best = max(controls, key=values.__getitem__)
        own = self.figures[explainer]
        group = measure.rpartition("fall@")[0]  # such as "first_time/"
        is_few = own.get(f"{group}num_links", LEAST_LINKS) < LEAST_LINKS
        lead = None if is_few else Lead.of(own, f"over_{best}/{measure}")
        return BesideControl(values[explainer], values[best], lead)

    @property
    def single_measures(self) -> list[str]:
        """Those that are one number, and no point of a curve."""
        keys = dict.fromkeys(key for row in self.figures.values() for key in row)
        return [key for key in keys if re.fullmatch(r"\w+", key) and key != "num_links"]

    def charts(self, by_count: bool) -> list[LineChart]:
        """One for each measure with keys such as fall@5, or else such as fidelity@0.2."""
        curves: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
        for name, row in self.figures.items():
            for key, value in row.items():
                match = re.fullmatch(r"(\w+)@([\d.]+)", key)
                if match and (match[1] in _BY_COUNT) == by_count:
                    x = int(match[2]) if by_count else float(match[2])
                    curves[match[1]][name].append((x, value))
        x_names = {"sparsity": "threshold"} | dict.fromkeys(_BY_COUNT, "events removed")
        return [
            LineChart.of(
                part_in_words(measure),
                MEANINGS.get(measure, ""),
                x_names.get(measure, "the share that is chosen (sparsity)"),
                series,
                EVENT_CONTROLS,
            )
            for measure, series in curves.items()
        ]
