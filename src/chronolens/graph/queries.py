"""The questions put to a link model."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from chronolens.graph.movable import Movable


@dataclass(frozen=True, eq=False)
class Links(Movable):
    """Possible events, true or false, in tensors of one shape."""

    src: Tensor
    dst: Tensor
    time: Tensor  # float64

    @classmethod
    def cat(cls, parts: list[Self], dim: int = 0) -> Self:
        return cls(
            torch.cat([part.src for part in parts], dim),
            torch.cat([part.dst for part in parts], dim),
            torch.cat([part.time for part in parts], dim),
        )

    def __len__(self) -> int:
        return len(self.src)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.src[index], self.dst[index], self.time[index])

    def flatten(self) -> Self:
        return type(self)(self.src.flatten(), self.dst.flatten(), self.time.flatten())


@dataclass(frozen=True, eq=False)
class Queries(Movable):
    """Q links over M endpoints, so that a source is encoded once for a link and its negatives."""

    node: Tensor  # [M]
    time: Tensor  # [M] float64
    pair: Tensor  # [Q, 2], the endpoints of the source and the destination

    @classmethod
    def of(cls, links: Links) -> Self:
        """Queries that share every endpoint that they can."""
        times, moment = links.time.unique(return_inverse=True)
        ends = torch.stack([links.src, links.dst], dim=1)
        endpoint, pair = ((moment[:, None] << 31) | ends).unique(return_inverse=True)
        return cls(endpoint & (2**31 - 1), times[endpoint >> 31], pair)

    @classmethod
    def separate(cls, links: Links) -> Self:
        """Queries with two endpoints each, in order, as an edited history needs them."""
        node = torch.stack([links.src, links.dst], dim=1).flatten()
        pair = torch.arange(len(node), device=node.device).view(-1, 2)
        return cls(node, links.time.repeat_interleave(2), pair)

    def __len__(self) -> int:
        return len(self.pair)

    @property
    def links(self) -> Links:
        src, dst = self.pair.unbind(dim=1)
        return Links(self.node[src], self.node[dst], self.time[src])
