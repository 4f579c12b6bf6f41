"""What a run needs from any kind of data."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import torch
from lightning import LightningDataModule
from torch import Tensor

from chronolens.graph import DataSpec


@dataclass(frozen=True)
class Shard:
    """One process's part of every batch. All processes take the same number of steps, and nothing
    is padded or shuffled, which Lightning's own distributed sampler would do."""

    rank: int = 0
    world_size: int = 1

    @property
    def rows(self) -> slice:
        return slice(self.rank, None, self.world_size)

    def bounds(self, count: int, batch_size: int) -> list[tuple[int, int]]:
        """A last batch too small to give each process a row joins the one before."""
        step = max(batch_size, self.world_size)
        return list(pairwise([*range(0, max(count - self.world_size + 1, 1), step), count]))

    def batches(self, items: Tensor, batch_size: int) -> Iterator[Tensor]:
        for start, end in self.bounds(len(items), batch_size):
            yield items[start:end][self.rows]


class TemporalData(LightningDataModule):
    """The constructor checks the options and touches no file; `load` reads the data."""

    #: "stream", "snapshots" or "signals": see `Model.accepts`.
    kind: ClassVar[str]
    #: Set by `load`.
    spec: DataSpec
    digest: str
    warnings: tuple[str, ...] = ()

    def load(self) -> None:
        raise NotImplementedError

    def describe(self) -> list[tuple[str, str]]:
        """What was understood, as labelled lines to print before training."""
        raise NotImplementedError

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes the schema into a run folder, and returns the plain values that go with it."""
        raise NotImplementedError

    def restore(self, folder: Path, saved: dict[str, Any]) -> None:
        """Makes `load` use what a run had fitted, as `save` left it, rather than fit it again."""
        raise NotImplementedError

    @property
    def shard(self) -> Shard:
        if self.trainer is None:
            return Shard()
        return Shard(self.trainer.global_rank, self.trainer.world_size)

    def current_epoch(self) -> int:
        return 0 if self.trainer is None else self.trainer.current_epoch

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch if device.type == "cpu" else batch.to(device)
