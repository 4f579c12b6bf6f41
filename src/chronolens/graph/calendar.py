"""What is known in advance about the steps of a signal."""

from dataclasses import dataclass

import torch
from torch import Tensor

from chronolens.graph.movable import Movable


@dataclass(frozen=True, eq=False)
class Calendar(Movable):
    """The time of day and week, and each node's usual reading at that time."""

    clock: Tensor  # [T, C]
    #: [T + the furthest step ahead, V], scaled. NaN where no earlier season has that time.
    usual: Tensor | None
    offsets: Tensor  # [O] the steps, from the last one seen, whose usual readings are read
    #: The share of forecasts that get none, so that training prepares for a short history.
    dropout: float = 0.0

    def at(self, last: Tensor, node: Tensor) -> Tensor:
        """[M, K] the usual readings, the share of them that are missing, then the clock."""
        if self.usual is None:
            return self.clock[last]
        usual = self.usual[last[:, None] + self.offsets, node[:, None]]
        if self.dropout:
            hidden = torch.rand(len(usual), 1, device=usual.device) < self.dropout
            usual = usual.masked_fill(hidden, torch.nan)
        missing = usual.isnan().to(usual.dtype).mean(1, keepdim=True)
        return torch.cat([usual.nan_to_num(), missing, self.clock[last]], dim=1)
