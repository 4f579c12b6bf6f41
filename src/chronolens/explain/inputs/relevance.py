"""An explanation by inputs: signed relevance for each step, node and feature."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.errors import DataError, require
from chronolens.explain.base import Explainer
from chronolens.explain.explanation import Explanation
from chronolens.explain.inputs.attribution import Attribution, InputExplainer
from chronolens.explain.inputs.case import InputCase
from chronolens.explain.inputs.named_targets import NamedTargets

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NODES_DRAWN = 14
MAX_ROWS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Relevance(Explanation):
    """`nodes` has each query's scores, largest in size first. Those of `lrp` add up to the logit,
    or to the forecast less the training mean, but for the `absorbed` column of `queries`."""

    _subject: NamedTargets
    _drawn: pd.DataFrame  # target, step, node, score, share: the inputs of the leading nodes

    def plot(self, query: int | None = None, sparsity: float = 0.2) -> "Figure":
        """One query's neighbourhood at each step: warm where an input raises the output, cold where
        it lowers it, and ringed if it is among the top `sparsity` share of the inputs."""
        from chronolens.explain.plots.relevance import (
            plot_relevance,  # matplotlib is slow to import
        )

        require(0 <= sparsity <= 1, f"sparsity must be a share from 0 to 1, not {sparsity}")
        asked = self.asked(query)
        target = int((self.queries["query"] == asked["query"]).argmax())
        inputs = self._drawn[self._drawn["target"] == target]
        inputs = inputs.assign(chosen=inputs["share"] < sparsity)
        ends = self._subject.targets.node[target].tolist()
        return plot_relevance(asked, ends, inputs, self._subject, self.explainer, sparsity)


@dataclass(eq=False)
class Collector:
    """Gathers one explainer's attributions, case by case, keeping `limit` scores for each query."""

    name: str
    explainer: Explainer
    subject: NamedTargets
    limit: int | None
    outputs: list[Tensor] = field(default_factory=list)
    absorbed: list[Tensor] = field(default_factory=list)
    _rows: list[pd.DataFrame] = field(default_factory=list)
    _drawn: list[pd.DataFrame] = field(default_factory=list)

    def add(self, case: InputCase, found: Attribution) -> None:
        unit = self.subject.unit if isinstance(self.explainer, InputExplainer) else 1.0
        values, importance = found.values.cpu().numpy(), found.importance.cpu().numpy()
        inputs = pd.DataFrame(
            {
                "target": case.inputs.query.cpu().numpy() + sum(map(len, self.outputs)),
                "step": case.inputs.step.cpu().numpy(),
                "node": case.inputs.node.cpu().numpy(),
            }
        )
        node, width = inputs["node"].to_numpy(), values.shape[1]
        kept, drawn, start = [], [], 0
        for size, ends in zip(case.sizes.tolist(), case.targets.node.tolist(), strict=True):
            own = slice(start, start + size)
            kept.append(start * width + _largest(np.abs(values[own]).ravel(), self.limit))
            drawn.append(start + _of_leading_nodes(node[own], importance[own], ends))
            start += size
        (row, feature), shown = np.divmod(np.concatenate(kept), width), np.concatenate(drawn)
        if len(row) + sum(map(len, self._rows)) > MAX_ROWS:
            raise DataError(f"These explanations have over {MAX_ROWS:,} scores: ask fewer queries")
        is_by_feature = width == len(self.subject.features)
        score = (unit * values[row, feature]).astype(np.float32)
        self._rows.append(
            inputs.iloc[row].assign(feature=feature if is_by_feature else -1, score=score)
        )
        share = case.shares(found.importance).cpu().numpy()[shown]
        self._drawn.append(
            inputs.iloc[shown].assign(score=unit * values[shown].sum(1), share=share)
        )
        self.outputs.append(self.subject.in_units(case.output))
        if found.absorbed is not None:
            self.absorbed.append(unit * found.absorbed.cpu())

    def explanation(self, queries: pd.DataFrame) -> Relevance:
        """`queries` has a row for each target, with its number in `query`."""
        subject, rows = self.subject, pd.concat(self._rows)
        queries = subject.with_outputs(queries, torch.cat(self.outputs)).reset_index(drop=True)
        if self.absorbed:
            queries = queries.assign(absorbed=torch.cat(self.absorbed).numpy())
        nodes = pd.DataFrame(
            {
                "query": queries["query"].to_numpy()[rows["target"]],
                "node": subject.node_ids(rows["node"].to_numpy()),
                "step": subject.step_labels(rows["step"].to_numpy()),
                "feature": np.array([*subject.features, None], object)[rows["feature"]],
                "score": rows["score"].to_numpy(),
            }
        )
        drawn = pd.concat(self._drawn)
        return Relevance(self.name, queries, nodes=nodes, _subject=subject, _drawn=drawn)


def _largest(values: np.ndarray, count: int | None) -> np.ndarray:
    """Their positions, largest first."""
    if count is None or count >= len(values):
        return np.argsort(-values, kind="stable")
    top = np.sort(np.argpartition(-values, count)[:count])
    return top[np.argsort(-values[top], kind="stable")]


def _of_leading_nodes(node: np.ndarray, importance: np.ndarray, ends: list[int]) -> np.ndarray:
    """The positions of the inputs of the target's own nodes, and of the most important others."""
    distinct, place = np.unique(node, return_inverse=True)
    total = np.bincount(place, importance, len(distinct)).astype(float)
    total[np.isin(distinct, ends)] = np.inf
    return np.flatnonzero(np.isin(place, _largest(total, NODES_DRAWN)))
