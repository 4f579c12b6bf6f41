"""What a run answered for its report, as plain tables in the user's ids."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from chronolens.explain.plots.scene import shortened

Part = Literal["next_links", "outlook", "surprises", "importances"]
NAME_LENGTH = 200
#: In a reason, these stand for the link's source and destination. No shown text holds either.
_SOURCE, _DESTINATION = "\t", "\n"


@dataclass(eq=False)
class Answers:
    """A part is None where it is missing, and `gaps` then says why."""

    last_time: str = ""  # of the data's last event
    num_sources: int = 0
    #: The events of the most active sources, by id, the most active first.
    activity: pd.Series = field(default_factory=lambda: pd.Series(dtype=int))
    #: src, dst, logit, first_time, reasons (or None), in the order of `activity`, the best first.
    next_links: pd.DataFrame | None = None
    horizon: str = ""
    outlook: pd.DataFrame | None = None
    surprises: pd.DataFrame | None = None
    importances: pd.DataFrame | None = None
    gaps: dict[Part, str] = field(default_factory=dict)
    #: The parts that more time would make whole.
    cut: set[Part] = field(default_factory=set)


@dataclass(frozen=True)
class Search:
    """The next links as the page's script reads them: for each source its name, its number of
    events, and its links as [destination, score, is first time, reasons]."""

    sources: list[list[Any]]
    #: The sources that had to be left out for the page's size.
    num_dropped: int

    @classmethod
    def of(cls, answers: Answers, room: int) -> "Search":
        """Within `room` bytes."""
        links: dict[Any, list[list[Any]]] = {}
        if answers.next_links is not None:
            for src, dst, logit, is_first, reasons in answers.next_links.itertuples(index=False):
                told = _abridged(reasons, src, dst) if isinstance(reasons, str) else ""
                link = [shortened(dst, NAME_LENGTH), round(logit, 2), int(is_first), told]
                links.setdefault(src, []).append(link)
        sources = []
        for src, own in links.items():
            source = [shortened(src, NAME_LENGTH), int(answers.activity.loc[src]), own]
            room -= len(in_script(source).encode(errors="backslashreplace")) + 1
            if room < 0:
                break
            sources.append(source)
        return cls(sources, len(links) - len(sources))


def in_script(value: object) -> str:
    """JSON that cannot end its script element, or open a comment in it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _abridged(reasons: str, src: object, dst: object) -> str:
    """The two names make up much of a text, and all the more if they are long."""
    if not reasons.isprintable():
        reasons = shortened(reasons, 10 * len(reasons))
    for name, mark in ((src, _SOURCE), (dst, _DESTINATION)):
        if whole := shortened(name, 10 * len(str(name))):
            reasons = reasons.replace(whole, mark)
    return reasons
