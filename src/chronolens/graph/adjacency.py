"""The sparse adjacency matrices of many snapshots, in one sorted index."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from chronolens.graph.movable import Movable

_LAST_KEY = 2**63 - 1  # ends every index, so that a search always lands on an entry


@dataclass(frozen=True, eq=False)
class AdjacencyRows:
    """R ragged rows. Each starts with its own node, at weight 1: the self-loop of A + I."""

    start: Tensor  # [R] where each row begins
    row: Tensor  # [K]
    entry: Tensor  # [K] into the adjacency; -1 for the self-loop
    node: Tensor  # [K]
    weight: Tensor  # [K]


@dataclass(frozen=True, eq=False)
class _Changes(Movable):
    """What each query's edits add to some entries."""

    key: Tensor  # query << 32 | entry, ascending
    amount: Tensor

    @classmethod
    def of(cls, entry: Tensor, amount: Tensor) -> Self:
        """Both are [Q, C]."""
        query = torch.arange(len(entry), device=entry.device)[:, None]
        key, place = (query << 32 | entry).flatten().unique(return_inverse=True)
        return cls(key, amount.new_zeros(len(key)).index_add(0, place, amount.flatten()))

    def at(self, query: Tensor, entry: Tensor) -> Tensor:
        wanted = query << 32 | entry
        place = torch.searchsorted(self.key, wanted).clamp(max=len(self.key) - 1)
        return self.amount.index_select(0, place) * (self.key[place] == wanted)


@dataclass(frozen=True, eq=False)
class Adjacency(Movable):
    """A = (D + D^T) / 2 for each snapshot, where D sums the weights of the links from row to
    column. Where it is `directed`, A = D^T: a node's neighbours are those that link to it.
    Entries are sorted by node, snapshot and neighbour."""

    num_snapshots: int
    key: Tensor  # [K + 1] node * num_snapshots + snapshot
    neighbour: Tensor  # [K + 1]
    weight: Tensor  # [K + 1]
    row_sum: Tensor  # [K + 1] the degree, at the first entry of each node in each snapshot
    link_entry: Tensor  # [E, 2] seen from each link's source and destination; K for a self-loop
    link_weight: Tensor  # [E] what it adds to each of those
    directed: bool = False
    edited_weight: _Changes | None = None
    edited_sum: _Changes | None = None
    unlisted: float = 1.0  # how often a link counts that the edits do not list

    @classmethod
    def of(
        cls,
        src: Tensor,
        dst: Tensor,
        snapshot: Tensor,
        weight: Tensor,
        num_snapshots: int,
        directed: bool = False,
    ) -> Self:
        """Links from a node to itself are left out, as every node gets a self-loop."""
        ends, end = torch.stack([src, dst], dim=1), src.new_tensor([_LAST_KEY])
        key = (ends * num_snapshots + snapshot[:, None]).masked_fill(
            (src == dst)[:, None], _LAST_KEY
        )
        if directed:
            key[:, 0], weight = _LAST_KEY, 2 * weight
        keys, row = torch.cat([key.flatten(), end]).unique(return_inverse=True)
        neighbour = torch.cat([ends.flip(1).flatten(), end]) * (row < len(keys) - 1)
        codes, entry = (row << 31 | neighbour).unique(return_inverse=True)
        key, entry, half = keys[codes >> 31], entry[:-1], weight * (src != dst) / 2
        total = half.new_zeros(len(key)).index_add(0, entry, half.repeat_interleave(2))
        row_sum = torch.zeros_like(total).index_add(0, torch.searchsorted(key, key), total)
        neighbour, entry = codes & (2**31 - 1), entry.view(-1, 2)
        return cls(num_snapshots, key, neighbour, total, row_sum, entry, half, directed)

    def weighted(self, links: Tensor, weight: Tensor, unlisted: float = 1.0) -> Self:
        """As `History.weighted`: query q's `links[q]` count `weight[q]` times."""
        entry = self.link_entry[links].flatten(1)
        amount = (weight - unlisted) * self.link_weight[links] * (links >= 0)
        amount = amount.repeat_interleave(2, 1)
        return replace(
            self,
            edited_weight=_Changes.of(entry, amount),
            edited_sum=_Changes.of(torch.searchsorted(self.key, self.key[entry]), amount),
            unlisted=unlisted,
        )

    def neighbours(self, query: Tensor, node: Tensor, first: Tensor, end: Tensor) -> AdjacencyRows:
        """Each node's neighbours in the snapshots from `first` to before `end`; all are [R]."""
        low, high = self.entries(node, first, end)
        count = high - low + 1
        start, row = count.cumsum(0) - count, torch.repeat_interleave(count)
        entry = torch.arange(len(row), device=row.device) + (low - start - 1)[row]
        entry[start] = -1
        weight = self.weight[entry]
        if self.edited_weight is not None:
            weight = (self.unlisted * weight + self.edited_weight.at(query[row], entry)).clamp(
                min=0
            )
        neighbour = self.neighbour[entry].index_copy(0, start, node)
        return AdjacencyRows(start, row, entry, neighbour, weight.index_fill(0, start, 1))

    def degree(self, query: Tensor, node: Tensor, first: Tensor, end: Tensor) -> Tensor:
        """In one snapshot, or in none where `first` is `end`. The self-loop counts."""
        low, high = self.entries(node, first, end)
        total = self.row_sum[low]
        if self.edited_sum is not None:
            total = (self.unlisted * total + self.edited_sum.at(query, low)).clamp(min=0)
        return 1 + total * (high > low)

    def entries(self, node: Tensor, first: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
        base = node * self.num_snapshots
        return torch.searchsorted(self.key, base + first), torch.searchsorted(self.key, base + end)

    def with_random_edges(self, share: float, num_nodes: int, seed: int) -> Self:
        """Each added edge joins two random nodes, and copies the snapshot and weight of another."""
        node, snapshot = self.key // self.num_snapshots, self.key % self.num_snapshots
        edge = (
            (self.key < _LAST_KEY if self.directed else node < self.neighbour).nonzero().flatten()
        )
        generator, count = torch.Generator().manual_seed(seed), round(share * len(edge))
        copied = torch.randperm(len(edge), generator=generator)[:count].to(edge.device)
        src, dst = torch.randint(num_nodes, (2, count), generator=generator).to(edge.device)
        both = torch.cat([edge, edge[copied]])
        return self.of(
            torch.cat([self.neighbour[edge], src]),
            torch.cat([node[edge], dst]),
            snapshot[both],
            (1 if self.directed else 2) * self.weight[both],
            self.num_snapshots,
            self.directed,
        )
