"""Figures with 95% intervals, by the delta method: no resampling, and so no seed."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from scipy.special import stdtrit
from torch import Tensor
from torch.nn import functional as F

from chronolens.data.protocol import BLOCK

Z = 1.959964


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure over N events, and how far it moves with each event's weight."""

    value: float
    influence: Tensor  # [N]

    @classmethod
    def mean(cls, values: Tensor) -> Self:
        mean = values.double().mean()
        return cls(float(mean), (values.double() - mean) / len(values))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The two are over the same events, so what those have in common cancels."""
        return Estimate(self.value - other.value, self.influence - other.influence)

    def interval(self, lowest: float = 0.0) -> tuple[float, float]:
        """Student's, within what a figure from `lowest` to 1 can be."""
        count = len(self.influence)
        if count < 2:
            return lowest, 1.0
        margin = float(stdtrit(count - 1, 0.975) * self.influence.std() * math.sqrt(count))
        return max(self.value - margin, lowest), min(self.value + margin, 1.0)

    def share_interval(self) -> tuple[float, float]:
        """Wilson's, for a mean of zeros and ones. It has a width even if all are the same."""
        share, pull = self.value, Z**2 / len(self.influence)
        margin = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
        low, high = ((share + pull / 2 + sign * margin) / (1 + pull) for sign in (-1, 1))
        return min(max(low, 0.0), share), max(min(high, 1.0), share)


def rank_values(rank: Tensor) -> dict[str, Tensor]:
    """What each event adds to each figure."""
    return {"mrr": 1 / rank, "hits@1": (rank <= 1).double(), "hits@10": (rank <= 10).double()}


def of_ranks(rank: Tensor) -> dict[str, Estimate]:
    return {name: Estimate.mean(values) for name, values in rank_values(rank).items()}


def of_pairs(logit: Tensor, by_block: bool = False) -> dict[str, Estimate]:
    """AP and AUC of [P, 2] logits: each true event and its negative. They are pooled, or else the
    unweighted mean over blocks."""
    size = BLOCK if by_block else len(logit)
    whole = len(logit) // size * size
    groups = [logit[:whole].reshape(-1, size, 2), logit[None, whole:]]
    ends = [group.double().permute(2, 0, 1).contiguous() for group in groups if group.numel()]
    estimates = {}
    for name, measure in (("ap", _average_precision), ("auc", _roc_auc)):
        values, influences = zip(*(measure(true, false) for true, false in ends), strict=True)
        value, influence = torch.cat(values), torch.cat([of.flatten() for of in influences])
        estimates[name] = Estimate(float(value.mean()), influence / len(value))
    return estimates


def _average_precision(true: Tensor, false: Tensor) -> tuple[Tensor, Tensor]:
    """[B, P] each -> B values, and [B, P] derivatives by the weight of each pair of them."""
    count, ascending = true.shape[1], true.sort().values
    hits = (count - torch.searchsorted(ascending, ascending)).double()
    misses = count - torch.searchsorted(false.sort().values, ascending)
    precision = hits / (hits + misses)
    value = precision.mean(1, keepdim=True)
    influence = precision.gather(1, torch.searchsorted(ascending, true).clamp(max=count - 1))
    for logit, change in ((true, misses), (false, -hits)):  # to each precision at or below it
        total = F.pad((change / (hits + misses) ** 2).cumsum(1), (1, 0))
        influence += total.gather(1, torch.searchsorted(ascending, logit, right=True))
    return value.squeeze(1), (influence - value) / count


def _roc_auc(true: Tensor, false: Tensor) -> tuple[Tensor, Tensor]:
    """As `_average_precision`. The derivatives are DeLong's."""

    def share_below(logit: Tensor, others: Tensor) -> Tensor:
        ascending = others.sort().values
        counts = [torch.searchsorted(ascending, logit, right=right) for right in (False, True)]
        return (counts[0] + counts[1]).double() / (2 * others.shape[1])

    beats = share_below(true, false)
    value = beats.mean(1, keepdim=True)
    return value.squeeze(1), (beats + 1 - share_below(false, true) - 2 * value) / true.shape[1]
