"""What the history says about pairs, as numbers. Nothing here is learned.

An inverse question sees the graph with every event turned round, so one network answers both.
"""

import math
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from chronolens.graph import DataSpec, History, Links, Questions
from chronolens.graph.pairs import CandidatePairs
from chronolens.graph.timeline import ReadTimes
from chronolens.graph.walks import WalkStep, walks_from

WIDE_FEATURES = 32  # with more event features than this, fewer events' features are read
FEATURE_LIMIT = 5.0  # deviations


@dataclass(frozen=True, eq=False)
class Askers:
    """B questions, and the walks that start from their nodes."""

    questions: Questions
    when: ReadTimes
    steps: list[WalkStep]
    history: History

    @classmethod
    def of(
        cls, questions: Questions, history: History, depth: int, breadth: int, length: int = 3
    ) -> Self:
        steps = walks_from(questions.node, questions.time, history, depth, breadth, length)
        if questions.inverse is not None:
            for step in steps:
                turned = step.events.outgoing ^ (
                    questions.inverse[:, None, None] & step.events.real
                )
                step.events.outgoing.copy_(turned)
        return cls(questions, ReadTimes.of(questions.time, history), steps, history)

    def __len__(self) -> int:
        return len(self.questions)

    def links(self, pairs: CandidatePairs, rows: Tensor | slice = slice(None)) -> Links:
        return self.questions[pairs.question[rows]].answered(pairs.candidate[rows])


@dataclass(frozen=True, eq=False)
class TimelineProfile:
    """Rows that each describe two timelines, such as what a node received and what it sent."""

    values: Tensor  # [N, width]; the first 2 x (K + 1) are the freshness of the nth last events
    events: list[Tensor]  # twice [N, K + 1] their ids
    ranks: tuple[int, ...]  # K
    pair: Tensor | None = None  # [N], where only some pairs have a row


@dataclass(frozen=True, eq=False)
class EventTerms:
    """H things that each speak of a pair and end in one event: walks, meetings or votes."""

    pair: Tensor  # [H] in the order of their questions
    event: Tensor  # [H]
    values: Tensor  # [H, width]
    weight: Tensor  # [H]
    slot: Tensor | None = None  # [H] for a walk, into its step's flat slots
    type_cells: Tensor | None = None  # [H, events] into the table of `TypeAffinity`


@dataclass(frozen=True, eq=False)
class AddedEvidence:
    """What one of the types, the clock and taste adds."""

    terms: list[EventTerms]
    profiles: list[TimelineProfile] = field(default_factory=list)
    values: Tensor | None = None  # a row for each pair


@dataclass(frozen=True, eq=False)
class TallyEvidence:
    askers: Askers
    pairs: CandidatePairs
    asker: TimelineProfile  # a row for each question
    candidate: TimelineProfile  # a row for each pair, or for each of `shared_by`'s equal runs
    meetings: TimelineProfile  # a row for each pair that has met
    walks: list[EventTerms]  # of one, two and three steps
    added: dict[str, AddedEvidence] = field(default_factory=dict)

    @property
    def shared_by(self) -> int:
        """The questions of one moment that are paired with the same candidates, or 1."""
        return len(self.pairs) // len(self.candidate.values) if len(self.pairs) else 1

    @property
    def met(self) -> Tensor:
        assert self.meetings.pair is not None
        return self.meetings.pair


class AgeScale:
    """Ages and counts go in as logarithms, so that the file's unit of time does not matter."""

    def __init__(self, spec: DataSpec) -> None:
        self.tick, self.log_span = spec.tick, math.log1p(spec.span / spec.tick)

    def freshness(self, age: Tensor) -> Tensor:
        """4 for no time at all, falling with log age to 0.5 at the training split's span."""
        ticks = age.to(torch.float32, copy=True).abs_().div_(self.tick)
        return ticks.add_(1).log_().mul_(-3.5 / self.log_span).add_(4)


def facing(first: Tensor, second: Tensor, inverse: Tensor | None) -> tuple[Tensor, Tensor]:
    """The two as they are, but changing places in the rows of inverse questions."""
    if inverse is None:
        return first, second
    inverse = inverse.view(-1, *[1] * (first.dim() - 1))
    return torch.where(inverse, second, first), torch.where(inverse, first, second)


def log_count(count: Tensor) -> Tensor:
    return (count + 1.0).log_().mul_(0.5)


def signed(flag: Tensor) -> Tensor:
    return flag.float().mul_(2).sub_(1)


def limited(features: Tensor) -> Tensor:
    return features.clamp(-FEATURE_LIMIT, FEATURE_LIMIT)


def constant(values: tuple[float, ...], like: Tensor) -> Tensor:
    return torch.tensor(values).to(like.device, non_blocking=True)
