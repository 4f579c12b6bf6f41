"""An explanation by inputs: signed relevance for each step, node, feature and edge."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from chronolens.data.step_words import amount
from chronolens.errors import require
from chronolens.explain.explanation import Explanation
from chronolens.explain.inputs import reasons as words
from chronolens.explain.inputs.account import Account
from chronolens.explain.inputs.named_targets import NamedTargets
from chronolens.models.forecasts import Band

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = ("nodes", "edges", "reasons", "events")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Relevance(Explanation):
    """`nodes` has each query's scores, largest in size first. Those of `lrp` add up to the logit,
    or to the forecast less the training mean, but for the `absorbed` column of `queries`.

    The private tables are by the model's numbers, and sorted by `target`: a row of `queries`.
    """

    subject: NamedTargets
    is_additive: bool
    paths: Band | None  # [Q, S] every step of each forecast
    _drawn: pd.DataFrame  # step, node, feature, score, share, hops: the inputs of the leading nodes
    _context: pd.DataFrame  # step, node, feature, score
    _edges: pd.DataFrame | None  # src, dst, step, score

    def to_frame(self, kind: str = "events") -> pd.DataFrame:
        """`edges` has query, src, dst, step, score; `reasons` has query, reason, score, and in
        `rows` the numbers of the steps that were read."""
        require(kind in KINDS, f"to_frame takes one of {', '.join(KINDS)}, not {kind!r}")
        if kind == "edges":
            return self._edge_frame()
        if kind != "reasons":
            return super().to_frame(kind)
        rows = [
            (query, reason.text, reason.score, reason.steps)
            for target, query in enumerate(self.queries["query"])
            for reason in self.reasons_for(target)
        ]
        return pd.DataFrame(rows, columns=["query", "reason", "score", "rows"])

    def to_text(self, query: int | None = None, *, verb: str | None = None) -> str:
        """A few plain sentences about one query, by default the first."""
        target = self.target_of(query)
        return self.text_of(target, self.reasons_for(target), verb or "linked to")

    def text_of(self, target: int, reasons: list[words.Reason], verb: str = "linked to") -> str:
        asked, subject = self.row(target), self.subject
        if subject.is_link:
            total, unit = asked["logit"], 1.0
            text = f"{asked['src']} → {asked['dst']} scores a logit of {amount(total, unit)}."
        else:
            total, unit = asked["prediction"] - subject.origin, subject.unit
            text = words.forecast_text(asked, target, subject)
            if self.is_additive:
                side, mean = "above" if total >= 0 else "below", amount(subject.origin, unit)
                gap = amount(abs(total), unit, "-")
                text += f" The forecast is {gap} {side} the average training reading, {mean}."
        text += " " + words.because(reasons, total, unit, self.is_additive)
        if subject.is_link and self._edges is not None and len(top := _of(self._edges, target)):
            src, dst = subject.node_ids(top[["src", "dst"]].to_numpy()[0])
            step = subject.step_labels(top["step"].to_numpy()[:1])[0]
            text += f" The edge that matters most is {src} {verb} {dst} in snapshot {step}."
        return text

    def plot(self, query: int | None = None, sparsity: float = 0.2) -> "Figure":
        """A forecast with the readings that drove it, or a link's neighbourhood at each step. Warm
        inputs raise the output and cold ones lower it. Only the top `sparsity` share is marked."""
        from chronolens.explain.plots.forecast import plot_forecast  # matplotlib is slow to import
        from chronolens.explain.plots.relevance import plot_relevance

        require(0 <= sparsity <= 1, f"sparsity must be a share from 0 to 1, not {sparsity}")
        asked, target = self.asked(query), self.target_of(query)
        if not self.subject.is_link:
            return plot_forecast(Account.of(self, target, sparsity))
        inputs = self.inputs_of(target).assign(chosen=lambda rows: rows["share"] < sparsity)
        ends = self.subject.targets.node[target].tolist()
        return plot_relevance(asked, ends, inputs, self.subject, self.explainer, sparsity)

    def target_of(self, query: int | None) -> int:
        return int((self.queries["query"] == self.asked(query)["query"]).argmax())

    def row(self, target: int) -> dict[str, Any]:
        return {str(name): column.iloc[target] for name, column in self.queries.items()}

    def inputs_of(self, target: int) -> pd.DataFrame:
        return _of(self._drawn, target)

    def reasons_for(self, target: int) -> list[words.Reason]:
        inputs, subject = self.inputs_of(target), self.subject
        if subject.is_link:
            return words.link_reasons(inputs, subject.targets.node[target].tolist(), subject)
        return words.forecast_reasons(inputs, _of(self._context, target), target, subject)

    @property
    def has_edges(self) -> bool:
        return self._edges is not None

    def _edge_frame(self) -> pd.DataFrame:
        require(
            self._edges is not None,
            f"explainer={self.explainer} scores no edges of this model: "
            "an event explainer such as pbone scores its links",
        )
        edges, subject = self._edges, self.subject
        assert edges is not None
        return pd.DataFrame(
            {
                "query": self.queries["query"].to_numpy()[edges["target"]],
                "src": subject.node_ids(edges["src"].to_numpy()),
                "dst": subject.node_ids(edges["dst"].to_numpy()),
                "step": subject.step_labels(edges["step"].to_numpy()),
                "score": edges["score"].to_numpy(),
            }
        )


def _of(table: pd.DataFrame, target: int) -> pd.DataFrame:
    start, end = np.searchsorted(table["target"].to_numpy(), [target, target + 1])
    return table.iloc[start:end]
