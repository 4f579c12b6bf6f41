"""A causal subgraph: the top-k of a sequence, pooled by attention."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from chronolens.graph.sets import top_share
from chronolens.models.layers import normalised, weighted_softmax, weighted_sum


@dataclass(frozen=True, eq=False)
class Subgraph:
    """S sequences for each query, each of K events or nodes."""

    id: Tensor  # [Q, S, K]; -1 is padding
    attention: Tensor  # [Q, S, K] M, equations 10 and 12
    kept: Tensor  # [Q, S, K] the top k
    summary: Tensor  # [Q, S x d] H, equations 11 and 13
    values: Tensor | None = None  # [Q, S, K, d]

    @classmethod
    def extract(
        cls, ids: Tensor, score: Tensor, weight: Tensor, values: Tensor, keep_ratio: float
    ) -> Self:
        """A plain mean of the top k would leave the scores without a gradient, so the chosen
        values are weighted by their renormalised attention."""
        attention = weighted_softmax(score, weight)
        kept = top_share(attention, weight > 0, keep_ratio)
        summary = weighted_sum(values, normalised(attention * kept)).flatten(1)
        return cls(ids, attention, kept, summary, values)

    def contributions(self, slope: Tensor) -> Tensor:
        """[Q, S, K] each member's attention times its value along `slope`.

        Members outside the top k count too: they take over when those inside are removed.
        """
        assert self.values is not None
        slope = slope.view(*self.id.shape[:2], 1, -1).to(self.values.dtype)
        return self.attention * (slope @ self.values.mT).squeeze(-2)
