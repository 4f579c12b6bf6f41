"""What a graph convolution reads: the receptive field of some nodes over a few steps."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from chronolens.graph.snapshots import Signal, Slots, Snapshots


@dataclass(frozen=True, eq=False)
class Hop:
    """Some rows of V = D^-1/2 (A + I) D^-1/2, over the columns that they touch."""

    start: Tensor  # [R] where each row begins; its first entry is the self-loop
    row: Tensor  # [K]
    column: Tensor  # [K]
    weight: Tensor  # [K]
    num_columns: int

    @classmethod
    def into(cls, rows: Slots, snapshots: Snapshots) -> tuple[Self, Slots]:
        """The hop that ends in `rows`, and the slots that it starts from."""
        near = snapshots.neighbours(rows)
        columns, column = replace(rows[near.row], node=near.node).distinct()
        scale = snapshots.degree(columns).rsqrt().index_select(0, column)
        weight = near.weight * scale * scale[near.start].index_select(0, near.row)
        return cls(near.start, near.row, column, weight, len(columns)), columns

    @property
    def own(self) -> Tensor:
        """[R] the column that is each row's own node."""
        return self.column[self.start]

    def __matmul__(self, x: Tensor) -> Tensor:
        """V x. With c consecutive rows of x for each column, c graphs are convolved at once."""
        if not self.num_columns:
            return x
        table, weight = x.reshape(self.num_columns, -1), self.weight.to(x.dtype)
        rows = F.embedding_bag(
            self.column, table, self.start, mode="sum", per_sample_weights=weight
        )
        return rows.view(-1, x.shape[1])

    def transposed(self, y: Tensor) -> Tensor:
        """V^T y."""
        if y.shape[1] == 1:  # scattering a vector is several times faster
            parts = y.flatten().index_select(0, self.row).mul_(self.weight)
            return y.new_zeros(self.num_columns).scatter_add_(0, self.column, parts)[:, None]
        parts = y.index_select(0, self.row).mul_(self.weight[:, None])
        return y.new_zeros(self.num_columns, y.shape[1]).index_add_(0, self.column, parts)


@dataclass(frozen=True, eq=False)
class Window:
    """The n inputs on which M nodes depend over W steps, and the hops from those to these."""

    inputs: Slots  # [n]
    features: Tensor | None  # [n, D]; None where nodes are one-hot
    hops: tuple[Hop, ...]
    real: Tensor  # [W, M] false before the first step, where a window is shorter
    output: Tensor  # for each real (step, node): its row of the last hop
    own: Tensor  # and its own input
    kept: Tensor | None = None  # [n] false where an input's features are zeroed

    @classmethod
    def around(cls, ends: Slots, snapshots: Snapshots, length: int, num_hops: int) -> Self:
        """Each of `ends` gives a node, and the last step of its window."""
        step = ends.step + torch.arange(1 - length, 1, device=ends.step.device)[:, None]
        real = step >= snapshots.first_step
        slots, output = replace(ends[real.nonzero()[:, 1]], step=step[real]).distinct()
        hops: list[Hop] = []
        own = output
        for _ in range(num_hops):
            hop, slots = Hop.into(slots, snapshots)
            hops.insert(0, hop)
            own = hop.own[own]
        return cls(slots, snapshots.features(slots), tuple(hops), real, output, own)

    @classmethod
    def whole(cls, last: Tensor, signal: Signal, length: int, num_hops: int) -> Self:
        """Of every node, for each of B last steps: M is B x V. The graph is held only once."""
        node = torch.arange(signal.readings.shape[1], device=last.device)
        hop, _ = Hop.into(Slots(torch.zeros_like(node), torch.zeros_like(node), node), signal)
        step = last + torch.arange(1 - length, 1, device=last.device)[:, None]  # [W, B]
        nodes, steps = torch.meshgrid(node, step.clamp(min=0).flatten(), indexing="ij")
        inputs = Slots(torch.zeros_like(nodes).flatten(), steps.flatten(), nodes.flatten())
        real = (step >= 0).repeat_interleave(len(node), dim=1)
        own = torch.arange(len(inputs), device=last.device).view_as(nodes).T.reshape_as(real)[real]
        return cls(inputs, signal.features(inputs), (hop,) * num_hops, real, own, own)

    def by_step(self, values: Tensor) -> Tensor:
        """[real (step, node) pairs, d] -> [W, M, d], with zeros for the others."""
        if len(values) < self.real.numel():
            place = self.real.flatten().nonzero().flatten()
            values = values.new_zeros(self.real.numel(), values.shape[1]).index_copy(
                0, place, values
            )
        return values.unflatten(0, self.real.shape)

    @property
    def distance(self) -> Tensor:
        """[n] each input's hops from the nearest of the M nodes."""
        distance = torch.full_like(self.inputs.node, len(self.hops))
        within = torch.arange(len(distance), device=distance.device)
        for hop in self.hops:
            within = within[hop.own]
            distance[within] -= 1
        return distance
