"""Why some predictions came out as they did, in the user's own ids and times."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from chronolens.errors import require
from chronolens.explain.words.reasons import LinkReasons
from chronolens.explain.words.teller import Wording

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TEXT_BLOCK = 16  # queries whose reasons are worked out together, as more of them may be asked for
COLUMNS = {
    "events": ["query", "row", "src", "dst", "time", "score", "added", "kept"],
    "nodes": ["query", "node", "step", "feature", "score"],
}


def no_rows(kind: str) -> pd.DataFrame:
    return pd.DataFrame(columns=COLUMNS[kind])


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """One explainer's scores for a set of queries. A higher score means more important."""

    explainer: str
    #: query, src, dst, time, logit; and label, where the truth is known.
    queries: pd.DataFrame
    #: Best first within each query. Each has its `age` too, and its `event` id in the history.
    events: pd.DataFrame = field(default_factory=lambda: no_rows("events"))
    nodes: pd.DataFrame = field(default_factory=lambda: no_rows("nodes"))
    #: Of links, for the rows of `queries`. They come from the model, not the explainer.
    reasons: LinkReasons | None = None

    @property
    def is_by_inputs(self) -> bool:
        """Whether it scores a model's inputs, which are in `nodes`, and no events."""
        return self.events.empty and not self.nodes.empty

    def to_frame(self, kind: str = "events") -> pd.DataFrame:
        """The scored "events", the scored "nodes" or the "reasons", one row each."""
        kinds = "'events' or 'nodes' for their scores, or 'reasons'"
        require(kind in (*COLUMNS, "reasons"), f"to_frame takes {kinds}, not {kind!r}")
        if kind == "reasons":
            assert self.reasons is not None
            found = self.reasons.frame()
            return found.assign(query=self.queries["query"].to_numpy()[found["query"]])
        frame: pd.DataFrame = getattr(self, kind)
        wanted = dict.fromkeys([*COLUMNS[kind], "type", "kept"])
        return frame[[name for name in wanted if name in frame]].reset_index(drop=True)

    def to_text(self, query: int | None = None, *, verb: str | None = None) -> str:
        """A few sentences on one query, by default the first.

        `verb` says what an event is, such as "wrote to" or "paid". By default it is the run's
        `report.verb`.
        """
        if self.reasons is not None:
            start = self.place(query) // TEXT_BLOCK * TEXT_BLOCK
            self.reasons.weighed(range(start, min(start + TEXT_BLOCK, len(self.queries))))
        return self.texts([query], verb)[0]

    def texts(self, queries: Sequence[int | None], verb: str | None = None) -> list[str]:
        assert self.reasons is not None
        return self.reasons.texts(map(self.place, queries), verb)

    def plot(self, query: int | None = None, sparsity: float = 0.2) -> "Figure":
        """One query's subgraph and timeline, with the top `sparsity` share of its events in colour.

        `query` is a value of `queries["query"]`, by default the first.
        """
        from chronolens.explain.plots.link import plot_link  # matplotlib is slow to import

        require(0 <= sparsity <= 1, f"sparsity must be a share from 0 to 1, not {sparsity}")
        return plot_link(self, query, sparsity)

    def asked(self, query: int | None = None) -> dict[Any, Any]:
        """The row of `queries` with this number, or else the first."""
        return self.queries.iloc[[self.place(query)]].to_dict("records")[0]

    def place(self, query: int | None) -> int:
        """Of that row."""
        if query is None:
            return 0
        numbers = self.queries["query"].to_numpy()
        some = ", ".join(map(str, numbers[:5])) + (", ..." if len(numbers) > 5 else "")
        require(query in numbers, f"Query {query!r} was not explained: choose one of {some}")
        return int((numbers == query).argmax())

    def __repr__(self) -> str:
        return (
            f"<Explanation by {self.explainer} of {len(self.queries)} queries: "
            f"{len(self.events)} events, {len(self.nodes)} node scores>"
        )


@dataclass(frozen=True, eq=False)
class Findings:
    """What a study of explainers found."""

    metrics: dict[str, float] = field(default_factory=dict)
    #: The chosen explainers first, then the controls. `query` is the row of predictions.parquet.
    explanations: dict[str, Explanation] = field(default_factory=dict)
    caveat: str | None = None  # to be shown beside the figures

    def worded(self, wording: Wording) -> "Findings":
        """With the user's verb and nouns in the sentences of its links."""
        explanations = dict(self.explanations)
        for name, why in self.explanations.items():
            if why.reasons is not None:
                explanations[name] = replace(why, reasons=replace(why.reasons, wording=wording))
        return replace(self, explanations=explanations)
