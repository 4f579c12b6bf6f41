"""Frozen dataclasses that Lightning can move between devices."""

from dataclasses import dataclass, fields, replace
from typing import Self

import torch


@dataclass(frozen=True, eq=False)
class Movable:
    def to(self, device: torch.device | str) -> Self:
        """A copy with every tensor, and every field that has a `to`, on `device`."""
        moved = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, torch.Tensor):
                # A copy to the host must have finished before it is read.
                moved[field.name] = value.to(device, non_blocking=value.is_cpu)
            elif hasattr(value, "to"):
                moved[field.name] = value.to(device)
        return replace(self, **moved)
