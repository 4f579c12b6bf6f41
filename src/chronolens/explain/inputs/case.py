"""A batch of GCN-GRU's predictions, to be explained by its inputs: nodes at steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from chronolens.explain.events.case import keyed_noise
from chronolens.graph.movable import Movable
from chronolens.graph.snapshots import Slots, Snapshots
from chronolens.graph.window import Window
from chronolens.models.gcn_gru import GCNGRU

CASE_SIZE = 256  # targets in a case, at most
CASE_VALUES = 2**24  # and about this many values in its widest tensor


@dataclass(frozen=True, eq=False)
class Targets(Movable):
    """Links or nodes whose prediction is to be explained."""

    node: Tensor  # [Q, 2] for links, [Q, 1] for nodes
    last: Tensor  # [Q] the last step that each prediction sees

    def __len__(self) -> int:
        return len(self.node)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.node[index], self.last[index])


@dataclass(frozen=True, eq=False)
class InputCase:
    """Q targets, each with its own copy of its receptive field. The n inputs lie target by
    target, and every score is a flat [n]."""

    model: GCNGRU
    snapshots: Snapshots
    targets: Targets
    seed: int = 0

    @cached_property
    def window(self) -> Window:
        node, count = self.targets.node, self.targets.node.shape[1]
        query = torch.arange(len(node), device=node.device).repeat_interleave(count)
        ends = Slots(query, self.targets.last[query], node.flatten())
        return self.model.window_of(ends, self.snapshots)

    @property
    def inputs(self) -> Slots:
        return self.window.inputs

    @cached_property
    def output(self) -> Tensor:
        return self.predict(None)

    @torch.no_grad()
    def predict(self, kept: Tensor | None) -> Tensor:
        """[Q] with the features of the inputs that are not `kept` set to zero."""
        return self.decode(self.model.encode(replace(self.window, kept=kept)).embeddings)

    def decode(self, embeddings: Tensor) -> Tensor:
        return self.model.decode(embeddings.unflatten(0, self.targets.node.shape))

    @property
    def lag(self) -> Tensor:
        """[n] 0 at the last step seen."""
        return self.targets.last[self.inputs.query] - self.inputs.step

    @property
    def age(self) -> Tensor:
        """[n] the latest step first, then the fewest hops from the target."""
        return self.lag + self.window.distance.double() / (len(self.window.hops) + 1)

    def key(self, group: Tensor) -> Tensor:
        """[n] tells apart the inputs of each `group[Q]` of targets, whatever the graph."""
        return (
            (group[self.inputs.query] + 1) * self.model.window - 1 - self.lag
        ) << 31 | self.inputs.node

    def noise(self, purpose: int) -> Tensor:
        """[n] uniform draws that follow from the seed, the target and the input alone."""
        ends = self.targets.node[self.inputs.query].unbind(1)
        return keyed_noise(self.seed, purpose, *ends, self.inputs.step, self.inputs.node)

    def shares(self, score: Tensor) -> Tensor:
        """[n] the share of its target's inputs that rank above each. A draw breaks ties."""
        return shares_above(score, self.inputs.query, self._shuffled)

    def scaled(self, score: Tensor) -> Tensor:
        """[n] from 0 for a target's lowest score to 1 for its highest; 0 where all are equal."""
        query, empty = self.inputs.query, score.new_zeros(len(self.targets))
        low, high = (
            empty.scatter_reduce(0, query, score, end, include_self=False)[query]
            for end in ("amin", "amax")
        )
        return (score - low) / (high - low).masked_fill(high == low, 1)

    @cached_property
    def sizes(self) -> Tensor:
        """[Q] the inputs in each receptive field."""
        return self.inputs.query.bincount(minlength=len(self.targets))

    def mean(self, values: Tensor) -> Tensor:
        """[n] -> [Q]; 0 for a target that reads nothing."""
        return self.total(values.double()) / self.sizes.clamp(min=1)

    def total(self, values: Tensor) -> Tensor:
        """[n] -> [Q]."""
        return values.new_zeros(len(self.targets)).index_add(0, self.inputs.query, values)

    @cached_property
    def _shuffled(self) -> Tensor:
        return self.noise(purpose=0).argsort()


def shares_above(score: Tensor, group: Tensor, shuffled: Tensor) -> Tensor:
    """The share of its group that ranks above each score. Ties keep the order of `shuffled`."""
    order = shuffled[score[shuffled].argsort(descending=True, stable=True)]
    order = order[group[order].argsort(stable=True)]
    _, member, size = group[order].unique_consecutive(return_inverse=True, return_counts=True)
    place = torch.arange(len(order), device=order.device) - (size.cumsum(0) - size)[member]
    share = place.double() / size[member]
    return torch.empty_like(share).index_copy(0, order, share)


def input_cases(
    model: GCNGRU, snapshots: Snapshots, targets: Targets, seed: int = 0
) -> Iterator[InputCase]:
    """The targets in order, as many at a time as the size of the fields so far allows."""
    width = max(model.width, model.spec.num_node_features)
    start, count = 0, 8
    while start < len(targets):
        case = InputCase(model, snapshots, targets[start : start + count], seed)
        yield case
        start += count
        values = width * max(len(case.window.hops[0].row), 1) / count
        count = max(1, min(int(CASE_VALUES / values), 4 * count, CASE_SIZE))
