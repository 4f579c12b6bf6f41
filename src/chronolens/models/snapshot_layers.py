"""The layers that models of snapshots begin and end with."""

import torch
from torch import Tensor, nn

from chronolens.models.layers import MLP


class OneHot(nn.Module):
    """The weights of a linear layer on one-hot nodes, applied without the one-hot matrix.

    They are a fixed random part, which tells even untrained nodes apart, plus a learned part that
    starts at zero. A node added after training has neither.
    """

    fixed: Tensor

    def __init__(self, num_nodes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("fixed", torch.randn(num_nodes, width))
        self.learned = nn.Parameter(torch.zeros(num_nodes, width))

    @property
    def weight(self) -> Tensor:
        return self.fixed + self.learned

    def forward(self, node: Tensor) -> Tensor:
        known = node < len(self.learned)
        row = node * known
        return (self.fixed[row] + self.learned.index_select(0, row)) * known[:, None]


class PairHead(MLP):
    """An MLP on two embeddings side by side and, optionally, their product."""

    def __init__(self, width: int, hidden: int, product: bool) -> None:
        super().__init__((2 + product) * width, hidden, 1)
        self.product = product

    def joined(self, ends: Tensor) -> Tensor:
        """[Q, 2, d] -> [Q, 2d or 3d]."""
        src, dst = ends.unbind(1)
        return torch.cat([src, dst, src * dst] if self.product else [src, dst], dim=1)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.joined(x)).squeeze(1)

    def all_pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        """[B, d], [D, d] -> [B, D]. Given a source, the first layer is linear in the other end."""
        on_src, on_dst, *on_product = self.first.weight.split(src.shape[1], dim=1)
        weight = on_dst + on_product[0] * src[:, None] if self.product else on_dst  # [B, h, d]
        hidden = weight @ dst.T + (src @ on_src.T + self.first.bias)[..., None]
        return (self.second.weight @ hidden.relu_()).squeeze(1) + self.second.bias
