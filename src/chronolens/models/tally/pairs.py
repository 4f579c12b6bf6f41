"""The pairs that are scored together: a few for each source, or every destination."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from chronolens.graph.index import pair_code

TABLE_CELLS = 8  # for each slot and pair: up to here, a table is faster than a binary search


@dataclass(frozen=True, eq=False)
class Pairs:
    """R distinct pairs of one of B sources and a destination, in ascending order."""

    source: Tensor  # [R] from 0 to B
    dst: Tensor  # [R]

    @classmethod
    def of(cls, source: Tensor, dst: Tensor) -> tuple[Self, Tensor]:
        """And where each of the given ones is among them."""
        code, place = pair_code(source, dst).unique(return_inverse=True)
        return cls(code >> 31, code & (2**31 - 1)), place

    @classmethod
    def every(cls, num_sources: int, destinations: Tensor) -> Self:
        source = torch.arange(num_sources, device=destinations.device)
        return cls(source.repeat_interleave(len(destinations)), destinations.repeat(num_sources))

    def __len__(self) -> int:
        return len(self.dst)

    def locate(self, node: Tensor) -> tuple[Tensor, Tensor]:
        """Of each source's [B, L] nodes: the flat slots that complete a pair, and those pairs."""
        source = torch.arange(len(node), device=node.device)[:, None]
        width = int(self.dst.max()) + 3  # with a column for padding, and one for later nodes
        if width * len(node) <= TABLE_CELLS * (node.numel() + len(self)):
            table = node.new_full((len(node) * width,), -1)
            table[self.source * width + self.dst + 1] = torch.arange(len(self), device=node.device)
            pair = table.take(source * width + (node + 1).clamp_(max=width - 1)).flatten()
            found = pair >= 0
        else:
            codes, wanted = pair_code(self.source, self.dst), pair_code(source, node).flatten()
            pair = torch.searchsorted(codes, wanted).clamp_(max=len(self) - 1)
            found = codes.take(pair) == wanted
        slot = found.nonzero().squeeze(1)
        return slot, pair.take(slot)
