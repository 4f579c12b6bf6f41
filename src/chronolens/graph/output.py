"""What a link model returns."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from chronolens.graph.sets import find


@dataclass(frozen=True, eq=False)
class Scores:
    """Scores that a model gave to events or nodes. An id may repeat; its scores then add up."""

    id: Tensor  # [Q, K]; -1 is padding
    score: Tensor  # [Q, K]

    @classmethod
    def cat(cls, parts: list[Self]) -> Self:
        return cls(
            torch.cat([part.id.flatten(1) for part in parts], dim=1),
            torch.cat([part.score.flatten(1) for part in parts], dim=1),
        )

    def of(self, wanted: Tensor) -> Tensor:
        """[Q, C] distinct ids -> [Q, C] total scores; 0 for an id that has none."""
        slot, found = find(self.id, wanted)
        total = torch.zeros_like(wanted, dtype=torch.float32)
        return total.scatter_add(1, slot, self.score.float() * found)


@dataclass(frozen=True, eq=False)
class Output:
    logit: Tensor  # [Q]
    heads: dict[str, Tensor] = field(default_factory=dict)  # further logits, [Q] each
    events: Scores | None = None  # the model's own explanation
    nodes: Scores | None = None
    attention: Scores | None = None  # attention weights on events
