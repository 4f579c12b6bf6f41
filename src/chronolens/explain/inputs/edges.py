"""The edges of a receptive field, each at one step, and the field without some of them."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from chronolens.graph.snapshots import Snapshots
from chronolens.graph.window import Window


@dataclass(frozen=True, eq=False)
class FieldEdges:
    """The E edges that a window's hops cross, target by target. An undirected one stands once."""

    window: Window
    src: Tensor  # [E] among the window's inputs. If undirected, the end further from the target
    dst: Tensor  # [E]
    weight: Tensor  # [E] in the graph
    degree: Tensor  # [n] of each input, with its self-loop
    directed: bool
    #: For each hop, [K] each entry's edge, which is E for a self-loop; and its two inputs.
    entries: tuple[tuple[Tensor, Tensor, Tensor], ...]

    @classmethod
    def of(cls, window: Window, snapshots: Snapshots) -> Self:
        """The first hop has every entry that a later one has."""
        count, directed = len(window.inputs), snapshots.adjacency.directed
        place, distance = torch.arange(count, device=window.own.device), window.distance
        entries, keys, weight = [], None, None
        degree = snapshots.degree(window.inputs).double()
        for hop in window.hops:
            column, place = place[hop.column], place[hop.own]
            row = place[hop.row]
            is_inward = (distance[column] - distance[row]) * count + column > row
            if directed:
                key = row * count + column
            else:
                key = torch.where(is_inward, row * count + column, column * count + row)
            key = key.masked_fill(row == column, count * count)
            if keys is None:
                keys, edge = key.unique(return_inverse=True)
                scale = degree[row] if directed else (degree[row] * degree[column]).sqrt()
                weight = degree.new_zeros(len(keys)).scatter(0, edge, hop.weight * scale)
            else:
                edge = torch.searchsorted(keys, key)
            entries.append((edge, row, column))
        assert keys is not None and weight is not None
        dst, src = keys[:-1] // max(count, 1), keys[:-1] % max(count, 1)
        return cls(window, src, dst, weight[:-1], degree, directed, tuple(entries))

    def __len__(self) -> int:
        return len(self.src)

    @property
    def query(self) -> Tensor:
        return self.window.inputs.query[self.dst]

    def totals(self, hop: int, values: Tensor) -> Tensor:
        """[K] of one hop's entries -> [E]."""
        return values.new_zeros(len(self) + 1).index_add_(0, self.entries[hop][0], values)[:-1]

    def scaled_by(self, factor: Tensor) -> Window:
        """The window on a graph whose edges weigh `factor[E]` times as much: 0 deletes one, and
        the degrees of its ends fall with it."""
        lost = self.weight * (1 - factor)
        degree = self.degree.index_add(0, self.dst, -lost)
        if not self.directed:
            degree = degree.index_add(0, self.src, -lost)
        dtype = self.window.hops[0].weight.dtype
        gain = (self.degree / degree.clamp(min=1 - 1e-6)).sqrt().to(dtype)
        factor = torch.cat([factor.to(dtype), gain.new_ones(1)])
        hops = []
        for hop, (edge, row, column) in zip(self.window.hops, self.entries, strict=True):
            other = row if self.directed else column
            gains = gain.index_select(0, row) * gain.index_select(0, other)
            hops.append(replace(hop, weight=hop.weight * factor.index_select(0, edge) * gains))
        return replace(self.window, hops=tuple(hops))
