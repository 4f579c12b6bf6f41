"""The event store: who met whom and when, sorted by time."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from chronolens.graph.movable import Movable


@dataclass(frozen=True, eq=False)
class Features(Movable):
    """A table that is scaled as it is read, so that a memory-mapped one is never copied."""

    values: Tensor  # [R, F]
    mean: Tensor  # [F]
    scale: Tensor  # [F], multiplies

    @classmethod
    def unscaled(cls, values: Tensor) -> Self:
        return cls(values, torch.zeros(values.shape[1]), torch.ones(values.shape[1]))

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, row: Tensor) -> Tensor:
        """[...] -> [..., F]. Padding (-1) reads row 0, and is the caller's to mask."""
        rows = self.values.index_select(0, row.flatten().clamp(min=0).to(self.values.device))
        scaled = torch.addcmul(-self.mean * self.scale, rows.to(row.device), self.scale)
        return scaled.view(*row.shape, self.width)

    def to(self, device: torch.device | str) -> Self:
        """A table that would take over half of a GPU's free memory stays on the host."""
        on_gpu = torch.device(device).type == "cuda"
        if on_gpu and self.values.nbytes > torch.cuda.mem_get_info(device)[0] / 2:
            return replace(replace(self, values=self.values[:0]).to(device), values=self.values)
        return super().to(device)


@dataclass(frozen=True, eq=False)
class NodeFeatures(Movable):
    """K tables of node features. Each holds from its time on; fixed features have one."""

    table: Features  # [K * V, D]
    since: Tensor  # [K] float64, ascending from -inf

    @classmethod
    def fixed(cls, table: Features) -> Self:
        return cls(table, torch.tensor([-torch.inf], dtype=torch.float64))

    def at(self, node: Tensor, time: Tensor) -> Tensor:
        """[...] -> [..., D]; zero for padding and for nodes that the table lacks."""
        num_nodes = len(self.table.values) // len(self.since)
        version = torch.searchsorted(self.since, time.contiguous(), right=True) - 1
        listed = (node >= 0) & (node < num_nodes)
        return self.table[version * num_nodes + node * listed] * listed.unsqueeze(-1)


@dataclass(frozen=True, eq=False)
class Stream(Movable):
    """Events in time order. An event's id is its place in that order."""

    src: Tensor  # [E] int64
    dst: Tensor  # [E] int64
    time: Tensor  # [E] float64
    features: Features
    feature_row: Tensor  # [E] into `features`, which streams cut from one file share
    node_features: NodeFeatures | None = None
    type: Tensor | None = None  # [E] int64, each event's kind, where the data has kinds

    @classmethod
    def of(
        cls,
        src: Tensor,
        dst: Tensor,
        time: Tensor,
        features: Features | None = None,
        node_features: NodeFeatures | None = None,
        type: Tensor | None = None,
    ) -> Self:
        if not len(src) == len(dst) == len(time):
            raise ValueError("src, dst and time must have one length")
        if time.dtype != torch.float64 or (time.diff() < 0).any():
            raise ValueError("time must be float64 and sorted")
        if type is not None and len(type) != len(src):
            raise ValueError("type must have one value for each event")
        if features is None:
            features = Features.unscaled(torch.zeros(len(src), 0))
        return cls(src, dst, time, features, torch.arange(len(src)), node_features, type)

    def __len__(self) -> int:
        return len(self.src)

    def select(self, event: Tensor) -> Self:
        """The stream of the events that a mask or an ascending index picks."""
        return replace(
            self,
            src=self.src[event],
            dst=self.dst[event],
            time=self.time[event],
            feature_row=self.feature_row[event],
            type=None if self.type is None else self.type[event],
        )
