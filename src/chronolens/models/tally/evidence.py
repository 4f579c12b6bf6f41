"""What the history says about pairs, as numbers. Nothing here is learned."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from chronolens.graph import DataSpec, History
from chronolens.graph.milestones import Moments
from chronolens.models.tally.pairs import Pairs
from chronolens.models.tally.walks import Step

WIDE_FEATURES = 32  # with more event features than this, fewer events' features are read
FEATURE_LIMIT = 5.0  # deviations


@dataclass(frozen=True, eq=False)
class Sources:
    """B nodes that are about to act, each at its own time, and the walks that start from them."""

    node: Tensor
    when: Moments
    steps: list[Step]
    history: History

    def __len__(self) -> int:
        return len(self.node)


@dataclass(frozen=True, eq=False)
class Profile:
    """Rows that each describe two timelines, such as what a node received and what it sent."""

    values: Tensor  # [N, width]; the first 2 x (K + 1) are the freshness of the milestones
    milestones: list[Tensor]  # twice [N, K + 1] event ids
    ranks: tuple[int, ...]  # K


@dataclass(frozen=True, eq=False)
class Walks:
    """The H walks of one length that join a pair."""

    pair: Tensor  # [H]
    slot: Tensor  # [H] into the step's flat slots
    values: Tensor  # [H, width]
    weight: Tensor  # [H]


@dataclass(frozen=True, eq=False)
class Evidence:
    pairs: Pairs
    source: Profile  # a row for each source
    destination: Profile  # a row for each pair, or for each of `shared_by`'s equal runs of pairs
    shared_by: int  # the sources of one moment that are paired with the same destinations
    met: Tensor  # the pairs that have a row of `meetings`
    meetings: Profile
    walks: list[Walks]  # of one, two and three steps


class Scales:
    """Ages and counts go in as logarithms, so that the file's unit of time does not matter."""

    def __init__(self, spec: DataSpec) -> None:
        self.tick, self.log_span = spec.tick, math.log1p(spec.span / spec.tick)

    def freshness(self, age: Tensor) -> Tensor:
        """4 for no time at all, falling with log age to 0.5 at the training split's span."""
        return 4 - (age.float().abs_() / self.tick + 1).log_().mul_(3.5 / self.log_span)


def log_count(count: Tensor) -> Tensor:
    return (count + 1.0).log_() / 2


def limited(features: Tensor) -> Tensor:
    return features.clamp(-FEATURE_LIMIT, FEATURE_LIMIT)


def constant(values: tuple[float, ...], like: Tensor) -> Tensor:
    return torch.tensor(values).to(like.device, non_blocking=True)
