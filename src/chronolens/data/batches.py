"""Batches of link queries, built as they are needed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
import torch
from torch import Tensor

from chronolens.data.base import Shard
from chronolens.data.negatives import Sampler, with_negatives
from chronolens.graph import History, Links, Queries
from chronolens.graph.movable import Movable

MAX_REPEATS = 3  # of an event within an epoch, on a short stream


@dataclass(frozen=True, eq=False)
class LinkBatch(Movable):
    """P positives with K negatives each. Only `queries` and `history` reach the model."""

    queries: Queries  # P x (1 + K), each positive before its negatives
    history: History
    labels: Tensor  # [P, 1 + K]
    item: Tensor  # [P] which of the split's positives these are

    @classmethod
    def of(cls, links: Links, history: History, item: Tensor) -> "LinkBatch":
        labels = torch.zeros(links.src.shape)
        labels[:, 0] = 1
        return cls(Queries.of(links.flatten()), history, labels, item)


@dataclass(frozen=True, eq=False)
class LabelledLinks:
    """Fixed queries for evaluation: column 0 holds true events, the others their negatives."""

    links: Links  # [P, 1 + K]
    position: np.ndarray  # [P] of the true events in the table
    kinds: tuple[str, ...] = ()  # of the negatives, where each column is one kind

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, rows: slice | np.ndarray) -> "LabelledLinks":
        return LabelledLinks(self.links[rows], self.position[rows], self.kinds)


@dataclass
class EvaluationBatches:
    links: Links  # [P, 1 + K]
    history: History
    batch_size: int
    shard: Shard

    def __len__(self) -> int:
        return len(self.shard.bounds(len(self.links), self.batch_size))

    def __iter__(self) -> Iterator[LinkBatch]:
        for item in self.shard.batches(torch.arange(len(self.links)), self.batch_size):
            yield LinkBatch.of(self.links[item], self.history, item)


@dataclass
class TrainingBatches:
    """The order and the negatives follow from the seed and the epoch alone, so a resumed run and
    a run on several devices see the batches of an uninterrupted single one."""

    positives: Links
    history: History
    sampler: Sampler
    num_negatives: int
    batch_size: int
    shuffle: bool
    seed: int
    epoch: Callable[[], int]
    shard: Shard
    keep_together: bool = False  # a shuffled batch holds neighbouring times, so few snapshots
    events_per_epoch: int | None = None  # a shuffled epoch is a sample of this size

    def __len__(self) -> int:
        return len(self.shard.bounds(self._count, self.batch_size))

    @property
    def _count(self) -> int:
        if self.events_per_epoch is None:
            return len(self.positives)
        return min(self.events_per_epoch, MAX_REPEATS * len(self.positives))

    def __iter__(self) -> Iterator[LinkBatch]:
        yield from self._of_epoch(self.epoch())

    def endless(self) -> Iterator[LinkBatch]:
        """One epoch after another."""
        for epoch in count(self.epoch()):
            yield from self._of_epoch(epoch)

    def _of_epoch(self, epoch: int) -> Iterator[LinkBatch]:
        rng = np.random.default_rng([self.seed, epoch])
        order = torch.from_numpy(self._order(epoch, rng))
        bounds = self.shard.bounds(self._count, self.batch_size)
        if self.shuffle and self.keep_together:
            order = order[self.positives.time[order].argsort(stable=True)]
            rng.shuffle(bounds)
        for start, end in bounds:
            item = order[start:end]
            positives = self.positives[item]
            negatives = self.sampler.draw(positives, self.num_negatives, rng)
            links = with_negatives(positives, negatives)
            yield LinkBatch.of(links[self.shard.rows], self.history, item[self.shard.rows])

    def _order(self, epoch: int, rng: np.random.Generator) -> np.ndarray:
        total = len(self.positives)
        if self.events_per_epoch is None:
            return rng.permutation(total) if self.shuffle else np.arange(total)
        start = epoch * self._count  # each epoch goes on where the last one ended
        return self._cycle[(start + rng.permutation(self._count)) % total]

    @cached_property
    def _cycle(self) -> np.ndarray:
        return np.random.default_rng([self.seed, 0, 1]).permutation(len(self.positives))
