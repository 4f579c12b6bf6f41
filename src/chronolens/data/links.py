"""The DataModule for link prediction on a stream."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from chronolens.data.base import Shard
from chronolens.data.batches import EvaluationBatches, LabelledLinks, TrainingBatches
from chronolens.data.evaluation import EvaluationSets
from chronolens.data.negatives import WithEarlierPairs
from chronolens.data.pairs import DistinctPairs
from chronolens.data.split_stream import SplitStream
from chronolens.errors import require

WATCHED_EVENTS = 1000  # for the AP of each epoch, where a ranking chooses the checkpoint


@dataclass(frozen=True)
class TrainingNegatives:
    per_positive: int = 1
    historical_share: float = 0.0

    def __post_init__(self) -> None:
        require(1 <= self.per_positive <= 100, "negatives.per_positive must be from 1 to 100")
        require(0 <= self.historical_share <= 1, "negatives.historical_share must be from 0 to 1")


class LinkData(SplitStream):
    """Serves a split stream's events in batches, each event with its negatives.

    `options` are those of `SplitStream`, such as `protocol` and `split`, and the reader's.
    """

    def __init__(
        self,
        reader: Callable[..., Any],
        *,
        negatives: TrainingNegatives | None = None,
        seed: int = 0,
        batch_size: int = 200,
        **options: Any,
    ) -> None:
        require(batch_size >= 1, "data.batch_size must be positive")
        super().__init__(reader, **options)
        require(
            self.protocol.val_rank_queries != 0 or "ranks" not in self.traits,
            "protocol.val_rank_queries cannot be 0: this model's checkpoint is chosen by ranking",
        )
        self.negatives = negatives or TrainingNegatives()
        self.seed, self.batch_size = seed, batch_size
        self.events_per_epoch: int | None = None  # by default, each training event once

    @cached_property
    def evaluation(self) -> EvaluationSets:
        return EvaluationSets(self)

    def describe(self) -> list[tuple[str, str]]:
        lines = super().describe()
        if self.protocol.both_directions:
            lines.append(("Candidates", "all nodes, for both ends of each event"))
        elif self.evaluation.lists:
            lines.append(("Candidates", "each event's stored list, from TGB's files"))
        elif self.protocol.stored_rivals:
            lines.append(("Candidates", "all destinations: this data has no stored lists"))
        sampled = [part for part in ("val", "test") if self.evaluation.is_sampled(part)]
        if sampled:
            count = len(self.examples(sampled[0]))
            lines.append(("Sampled", f"AP and AUC use {count:,} events of {' and '.join(sampled)}"))
        return lines

    def examples(self, part: str) -> LabelledLinks:
        return self.evaluation.examples(part)

    @property
    def is_frozen(self) -> bool:
        """Whether the model sees only the events before each block of a split."""
        return self.protocol.freeze_lookup and "lookup" in self.traits

    def training_batches(self, batch_size: int, epoch: Callable[[], int]) -> TrainingBatches:
        """Shuffled, with one random negative, in one process."""
        return TrainingBatches(
            self.links(self.scored("train")),
            self.training_history,
            self.sampler("train"),
            num_negatives=1,
            batch_size=batch_size,
            shuffle=True,
            seed=self.seed,
            epoch=epoch,
            shard=Shard(),
        )

    def train_dataloader(self) -> Any:
        batches = self.training_batches(self.batch_size, self.current_epoch)
        batches.num_negatives, batches.shard = self.negatives.per_positive, self.shard
        batches.shuffle = "time_order" not in self.traits
        batches.events_per_epoch = self.events_per_epoch
        batches.keep_together = "periods" in self.traits
        if self.negatives.historical_share:
            table, train = self.table, self.split.train
            pairs = DistinctPairs(table.src[train], table.dst[train], table.time[train])
            share = self.negatives.historical_share
            batches.sampler = WithEarlierPairs(batches.sampler, share, pairs, self.true_events)
        return self.resumable(batches)

    def val_dataloader(self) -> EvaluationBatches:
        examples, cap = self.examples("val"), self.validation_cap
        if cap is None and "ranks" in self.traits:
            cap = WATCHED_EVENTS
        if cap is not None and cap < len(examples):
            examples = examples[np.arange(cap) * len(examples) // cap]
        return self._batches(examples)

    def test_dataloader(self) -> list[EvaluationBatches]:
        return [self._batches(examples) for examples in self.evaluation.final_examples.values()]

    def predict_dataloader(self) -> EvaluationBatches:
        return self._batches(self.examples("test"))

    def _batches(self, examples: LabelledLinks) -> EvaluationBatches:
        links, history = examples.links, self.past.history
        if self.is_frozen:
            frozen = self.evaluation.block_starts(examples.position)[:, None]
            links, history = replace(links, time=frozen.minimum(links.time)), self.training_history
        batch_size = max(2 * self.batch_size // links.src.shape[1], 1)  # as many queries as usual
        return EvaluationBatches(links, history, batch_size, self.shard)
