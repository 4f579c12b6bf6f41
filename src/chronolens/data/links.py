"""The DataModule for link prediction on a stream."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from chronolens.data import shift as shifting
from chronolens.data.base import Shard, TemporalData
from chronolens.data.batches import EvaluationBatches, Examples, TrainingBatches
from chronolens.data.events import EventTable
from chronolens.data.file_history import FileHistory
from chronolens.data.generated.table import GeneratedTable
from chronolens.data.negatives import (
    HistoricalPairs,
    RandomDestinations,
    RandomTimes,
    Sampler,
    WithEarlierPairs,
    as_links,
)
from chronolens.data.pairs import DistinctPairs, TrueEvents
from chronolens.data.periods import checked_period, default_period
from chronolens.data.preparation import Preparation, fit_spec
from chronolens.data.protocol import BLOCK, EVALUATION_SEED, Protocol
from chronolens.data.splits import (
    PARTS,
    Split,
    SplitOption,
    check_split,
    divide,
    without_held_out_nodes,
)
from chronolens.errors import DataError, require
from chronolens.graph import History, Links


@dataclass(frozen=True)
class TrainingNegatives:
    per_positive: int = 1
    historical_share: float = 0.0

    def __post_init__(self) -> None:
        require(1 <= self.per_positive <= 100, "negatives.per_positive must be from 1 to 100")
        require(0 <= self.historical_share <= 1, "negatives.historical_share must be from 0 to 1")


class LinkData(TemporalData):
    """Splits a stream by time and pairs each event with negatives.

    `reader(**options).read()` gives the events. `traits` are the model's.
    """

    kind = "stream"

    def __init__(
        self,
        reader: Callable[..., Any],
        *,
        protocol: Protocol | None = None,
        negatives: TrainingNegatives | None = None,
        seed: int = 0,
        traits: frozenset[str] = frozenset(),
        batch_size: int = 200,
        split: SplitOption = (0.7, 0.15, 0.15),
        shift: float | None = None,
        shift_training: bool = False,
        landmarks: int = 0,
        period: float | str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        check_split(split)
        require(batch_size >= 1, "data.batch_size must be positive")
        require(0 <= (shift or 0) <= 1, "data.shift must be a share from 0 to 1")
        require(shift or not shift_training, "data.shift_training needs data.shift")
        require(0 <= landmarks <= 1000, "data.landmarks must be from 0 to 1000")
        require(
            not (landmarks and options.get("node_features")),
            "data.landmarks stands in for data.node_features: choose one",
        )
        self.reader = reader(**options)
        self.protocol = protocol or Protocol()
        self.negatives = negatives or TrainingNegatives()
        self.seed, self.traits, self.batch_size = seed, traits, batch_size
        self.split_option, self.shift, self.shift_training = split, shift, shift_training
        self.num_landmarks, self.period = landmarks, period
        self._restored: Preparation | None = None
        self._examples: dict[str, Examples] = {}

    def load(self) -> None:
        column = self.split_option if isinstance(self.split_option, str | int) else None
        table = self.read(column)
        self.table, self.digest, self.split = table, table.digest, self.divide(table)
        self.warnings, keep = table.warnings, None
        if self.period is not None and self.kind == "stream" and "periods" not in self.traits:
            self.warnings += ("data.period has no effect: this model reads single events",)
        if self.protocol.held_out_nodes:
            keep = without_held_out_nodes(table, self.split, self.protocol.held_out_nodes)
            self.split = replace(self.split, train=self.split.train[keep[self.split.train]])
            if not len(self.split.train):
                raise DataError(f"{table.name}: no training event is left without held-out nodes")
        self.preparation = self._restored or Preparation.fit(
            table, self.split.train, self.num_landmarks
        )
        self.past = self._past(None)
        self.training_history = (self.past if keep is None else self._past(keep)).history
        self.spec = fit_spec(
            self.past.history.stream, table.time[self.split.train], table.schema.num_nodes
        )
        self.spec = replace(self.spec, period=self.fit_period(), bipartite=table.schema.bipartite)

    def read(self, split_column: str | int | None) -> EventTable:
        table: EventTable = self.reader.read(split_column)
        return table

    def fit_period(self) -> float | None:
        if self.period is not None:
            return checked_period(self.table, self.period)
        if "periods" in self.traits:
            return default_period(self.table.schema.clock, self.spec.span, self.spec.tick)
        return None

    def divide(self, table: EventTable) -> Split:
        return divide(table, self.split_option, self.protocol.split_by)

    def describe(self) -> list[tuple[str, str]]:
        lines = self.table.describe()
        for part in PARTS:
            scored = self.scored(part)
            first, last = self.table.frame(scored[[0, -1]])["time"]
            lines.append((part, f"{len(scored):,} events, from {first} to {last}"))
        if self.kind == "stream" and "periods" in self.traits and self.spec.period:
            lines.append(("Period", self.table.schema.clock.describe(self.spec.period)))
        if self.shift:
            lines.append(
                ("shift", f"{len(self.past.history.stream) - len(self.table.time):,} added events")
            )
        return lines

    def save(self, folder: Path) -> dict[str, Any]:
        self.table.schema.save(folder)
        training_end = float(self.table.time[self.split.train[-1]])
        return {"preparation": asdict(self.preparation), "training_end": training_end}

    def restore(self, folder: Path, saved: dict[str, Any]) -> None:
        self._restored = Preparation.from_dict(saved["preparation"])

    def scored(self, part: str) -> np.ndarray:
        """The positions of the events that are predicted; the others are only history."""
        positions = self.split[part]
        if isinstance(self.table, GeneratedTable) and self.table.scored is not None:
            return positions[self.table.scored[positions]]
        return positions

    def links(self, positions: np.ndarray) -> Links:
        return as_links(
            self.table.src[positions], self.table.dst[positions], self.table.time[positions]
        )

    def sampler(self, part: str) -> Sampler:
        """Random negatives: from the training split's nodes in training, else the stream's."""
        table = self.table
        if isinstance(table, GeneratedTable) and table.negatives_move_in_time:
            return RandomTimes(*table.time[self.split[part][[0, -1]]])
        among = self.split.train if part == "train" else slice(None)
        pool = np.unique(table.dst[among])
        if self.protocol.negatives_from == "nodes":
            pool = np.union1d(pool, table.src[among])
        return RandomDestinations(pool, self.true_events if self.protocol.check_negatives else None)

    def examples(self, part: str) -> Examples:
        """A split's events, each with one fixed random negative."""
        if part not in self._examples:
            positions = self.scored(part)
            positives = self.links(positions)
            negatives = self.sampler(part).draw(positives, 1, self._rng(part, 0))
            if isinstance(self.table, GeneratedTable) and self.table.decoy is not None:
                negatives = replace(
                    negatives, dst=torch.from_numpy(self.table.decoy[positions, None])
                )
            links = Links.cat([positives[:, None], negatives], dim=1)
            self._examples[part] = Examples(links, positions, ("random",))
        return self._examples[part]

    @cached_property
    def final_examples(self) -> dict[str, Examples]:
        """What the best checkpoint is scored on: every kind of negative, and rankings."""
        pairs = HistoricalPairs(self.table.src, self.table.dst, self.table.time)
        sets = {}
        for part in ("val", "test"):
            base = self.examples(part)
            positives, start = base.links[:, 0], self.table.time[self.split[part][0]]
            historical = pairs.draw(positives, self._rng(part, 1))
            inductive = pairs.draw(positives, self._rng(part, 2), since=start)
            links = Links.cat([base.links, historical, inductive], dim=1)
            sets[part] = Examples(links, base.position, ("random", "historical", "inductive"))
        if self.protocol.mrr_queries != 0:
            rng, positions = self._rng("test", 3), self.scored("test")
            positions = np.sort(rng.permutation(positions)[: self.protocol.mrr_queries])
            rivals, real = pairs.rivals(self.links(positions), self.true_events, rng)
            links = Links.cat([self.links(positions)[:, None], rivals], dim=1)
            sets["ranking"] = Examples(links, positions, real=real)
        return sets

    def frame(self, examples: Examples) -> pd.DataFrame:
        """The true events, then each kind of negative, in the user's ids and times."""
        true, schema = self.table.frame(examples.position), self.table.schema
        parts = [true.assign(kind="true", label=1)]
        for column, kind in enumerate(examples.kinds, start=1):
            links = examples.links[:, column]
            moved = not links.time.equal(examples.links.time[:, 0])
            parts.append(
                true.assign(
                    src=schema.node_ids(links.src.numpy()),
                    dst=schema.node_ids(links.dst.numpy()),
                    time=schema.clock.format(links.time.numpy()) if moved else true["time"],
                    kind=kind,
                    label=0,
                )
            )
        return pd.concat(parts, ignore_index=True).rename_axis("query").reset_index()

    def subsets(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Named masks of the events at `positions` that get figures of their own."""
        src, dst, train = self.table.src, self.table.dst, self.split.train
        seen = np.zeros(self.spec.num_nodes, dtype=bool)
        seen[src[train]] = seen[dst[train]] = True
        return {"new_node": ~(seen[src[positions]] & seen[dst[positions]])}

    @cached_property
    def true_events(self) -> TrueEvents:
        return TrueEvents(self.table.src, self.table.dst, self.table.time)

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

    def train_dataloader(self) -> TrainingBatches:
        batches = self.training_batches(self.batch_size, self.current_epoch)
        batches.num_negatives, batches.shard = self.negatives.per_positive, self.shard
        batches.shuffle = "time_order" not in self.traits
        batches.keep_together = "periods" in self.traits
        if self.negatives.historical_share:
            table, train = self.table, self.split.train
            pairs = DistinctPairs(table.src[train], table.dst[train], table.time[train])
            share = self.negatives.historical_share
            batches.sampler = WithEarlierPairs(batches.sampler, share, pairs, self.true_events)
        return batches

    def val_dataloader(self) -> EvaluationBatches:
        return self._batches(self.examples("val"))

    def test_dataloader(self) -> list[EvaluationBatches]:
        return [self._batches(examples) for examples in self.final_examples.values()]

    def _batches(self, examples: Examples) -> EvaluationBatches:
        links, history = examples.links, self.past.history
        if self.protocol.freeze_lookup and "lookup" in self.traits:
            # A ranking holds only a sample of the split, and the blocks are the split's.
            scored = self.scored("val" if examples.position[0] < self.split.test[0] else "test")
            first = scored[scored.searchsorted(examples.position) // BLOCK * BLOCK]
            frozen = torch.from_numpy(self.table.time[first, None])
            links = replace(links, time=frozen.minimum(links.time))
            history = self.training_history
        batch_size = max(2 * self.batch_size // links.src.shape[1], 1)  # as many queries as usual
        return EvaluationBatches(links, history, batch_size, self.shard)

    def _past(self, keep: np.ndarray | None) -> FileHistory:
        stream = self.preparation.stream(self.table, keep)
        if not self.shift:
            return FileHistory(History.of(stream), self.table)
        train = self.split.train if keep is None else np.arange(len(self.split.train))
        start = self.table.time[0 if self.shift_training else self.split.test[0]]
        added = shifting.added_events(stream, train, self.table.schema.is_item, self.shift, start)
        stream, position = shifting.merged(stream, added)
        return FileHistory(History.of(stream), self.table, position)

    @staticmethod
    def _rng(part: str, purpose: int) -> np.random.Generator:
        return np.random.default_rng([EVALUATION_SEED, PARTS.index(part), purpose])
