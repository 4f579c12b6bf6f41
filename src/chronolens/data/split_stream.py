"""A stream that is read, split by time and prepared on its training split."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from chronolens.data import shift as shifting
from chronolens.data.base import TemporalData
from chronolens.data.event_log import EventLog
from chronolens.data.events import HISTORY_FILE, EventTable
from chronolens.data.generated.table import GeneratedTable
from chronolens.data.negatives import RandomDestinations, RandomTimes, Sampler
from chronolens.data.nodes import Side
from chronolens.data.pairs import TrueEvents, distinct_nodes
from chronolens.data.periods import checked_period, default_period
from chronolens.data.preparation import Preparation, fit_spec
from chronolens.data.protocol import Protocol
from chronolens.data.schema import Schema
from chronolens.data.splits import (
    PARTS,
    Split,
    SplitOption,
    check_split,
    divide,
    without_held_out_nodes,
)
from chronolens.errors import NoEffect, require
from chronolens.graph import History, Links
from chronolens.wording import counted


class SplitStream(TemporalData):
    """`reader(**options).read()` gives the events. `traits` are the model's."""

    kind = "stream"
    _as_read: EventTable  # before any gathering into snapshots
    #: What `scored` leaves out.
    unscored_events = "events that the generator does not ask about"
    no_effect: ClassVar[tuple[NoEffect, ...]] = (
        NoEffect(
            "data.period",
            "this model reads single events",
            when=lambda options: options["kind"] == "stream" and "periods" not in options["traits"],
        ),
        NoEffect(
            "protocol.freeze_lookup",
            "it holds back only a model that is a table of the past, such as edgebank",
            when=lambda options: "lookup" not in options["traits"],
        ),
        NoEffect(
            "protocol.stored_rivals",
            "only data=tgb comes with lists of negatives",
            when=lambda options: options.get("data.name") != "tgb",
        ),
        NoEffect(
            "protocol.split_by",
            "data.split gives a column or two times, not shares",
            when=lambda options: np.shape(options["data.split"]) != (3,),
        ),
        NoEffect(
            "protocol.negatives_from protocol.check_negatives",
            "this data's negatives are the same pair at other times",
            when=lambda options: options.get("data.name") == "hawkes",
        ),
    )

    def __init__(
        self,
        reader: Callable[..., Any],
        *,
        protocol: Protocol | None = None,
        traits: frozenset[str] = frozenset(),
        split: SplitOption = (0.7, 0.15, 0.15),
        shift: float | None = None,
        shift_training: bool = False,
        landmarks: int = 0,
        period: float | str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        check_split(split)
        require(0 <= (shift or 0) <= 1, "data.shift must be a share from 0 to 1")
        require(shift or not shift_training, "data.shift_training needs data.shift")
        require(0 <= landmarks <= 1000, "data.landmarks must be from 0 to 1000")
        require(
            not (landmarks and options.get("node_features")),
            "data.landmarks stands in for data.node_features: choose one",
        )
        self.reader, self.reader_options = reader(**options), sorted(options)
        self.protocol = protocol or Protocol()
        self.traits = traits
        self.split_option, self.shift, self.shift_training = split, shift, shift_training
        self.num_landmarks, self.period = landmarks, period
        self._saved_preparation: Preparation | None = None

    def load(self) -> None:
        column = self.split_option if isinstance(self.split_option, str | int) else None
        table = self.read(column)
        self.table, self.digest = table, table.digest
        self.split, keep = without_held_out_nodes(
            table, self.divide(table), self.protocol.held_out_nodes
        )
        self.preparation = self._saved_preparation or Preparation.fit(
            table, self.split.train, self.num_landmarks
        )
        self.table = table = table.narrowed(self.preparation.widths)
        self._as_read = self._as_read.narrowed(self.preparation.widths)
        self.past = self._past(None)
        self.training_history = (self.past if keep is None else self._past(keep)).history
        self.spec = fit_spec(self.past.history.stream, table, self.split.train)
        self.spec = replace(self.spec, period=self.fit_period(), bipartite=self._is_bipartite())
        self.past = replace(self.past, tick=self.spec.tick)

    def read(self, split_column: str | int | None) -> EventTable:
        if self.restored and (kept := self.restored[0] / HISTORY_FILE).exists():
            self._as_read = EventTable.read(kept, Schema.load(kept.parent))
        else:
            self._as_read = self.reader.read(split_column)
        return self._as_read

    def fit_period(self) -> float | None:
        clock, reads_periods = self.table.schema.clock, "periods" in self.traits
        if self.period is not None:
            period = checked_period(self.table, self.period)
            ends_in_training = period <= self.table.time[self.split.train[-1]]
            require(
                ends_in_training or not reads_periods or self.restored,
                f"data.period={self.period} is longer than the training split "
                f"({clock.describe(self.spec.span)}), so this model would have no snapshot to "
                "learn from. Give a shorter one, or null for one that suits the data",
            )
            return period
        if reads_periods:
            return default_period(clock, self.spec.span, self.spec.tick)
        return None

    def divide(self, table: EventTable) -> Split:
        return divide(table, self.split_option, self.protocol.split_by)

    def describe(self) -> list[tuple[str, str]]:
        lines = self.table.describe()
        for part in PARTS:
            scored = self.scored(part)
            first, last = self.table.frame(scored[[0, -1]])["time"]
            lines.append((part, f"{len(scored):,} events, from {first} to {last}"))
        in_splits = sum(len(self.split[part]) for part in PARTS)
        if held_out := len(self.table) - in_splits:
            reason = "which touch a held-out node (protocol.held_out_nodes)"
            lines.append(("Held out", f"{held_out:,} training events, {reason}"))
        if unscored := in_splits - sum(len(self.scored(part)) for part in PARTS):
            lines.append(("History only", f"{unscored:,} {self.unscored_events}"))
        if self.kind == "stream" and "periods" in self.traits and self.spec.period:
            lines.append(("Period", self.table.schema.clock.describe(self.spec.period)))
        if self.shift:
            added = len(self.past.history.stream) - len(self.table)
            lines.append(("shift", f"{added:,} added events"))
        return lines

    def save(self, folder: Path) -> dict[str, Any]:
        self.table.schema.save(folder)
        if "path" in self.reader_options:  # a named or generated set can be had again
            self._as_read.write(folder / HISTORY_FILE)
        return {
            "preparation": asdict(self.preparation),
            "training_end": float(self.table.time[self.split.train[-1]]),
            "reader_options": self.reader_options,
        }

    def restore(self, folder: Path, saved: dict[str, Any]) -> None:
        self.restored = folder, saved
        self._saved_preparation = Preparation.from_dict(saved["preparation"])

    def require_unseen(self, trained_under: Protocol) -> None:
        """Refuses a protocol that would score a model on what it has learned from."""
        split = divide(self.table, self.split_option, trained_under.split_by)
        split, _ = without_held_out_nodes(self.table, split, trained_under.held_out_nodes)
        seen = np.union1d(
            np.setdiff1d(split.train, self.split.train), np.intersect1d(split.val, self.split.test)
        )
        require(
            not len(seen),
            f"This run was trained or validated on {counted(len(seen), 'event')} that this "
            f"protocol hides from it. Train anew under this protocol, or add "
            f"protocol.split_by={trained_under.split_by} "
            f"protocol.held_out_nodes={trained_under.held_out_nodes}",
        )

    def scored(self, part: str) -> np.ndarray:
        """The positions of the events that are predicted; the others are only history."""
        positions = self.split[part]
        if isinstance(self.table, GeneratedTable) and self.table.scored is not None:
            return positions[self.table.scored[positions]]
        return positions

    def links(self, positions: np.ndarray) -> Links:
        return self.past.links(positions)

    def pool(self, side: Side, part: str) -> np.ndarray:
        """The ascending nodes that compete to be that end of a split's events: those that have been
        one by its end, and those that the user's node table lists. A run recommends among the
        listed ones too, so it has to learn, and be tested on, how many of them stay idle."""
        schema = self.table.schema
        end = int(self.split[part][-1]) + 1  # nothing later may change how the split is scored
        events = self.split.train if part == "train" else slice(end)
        is_on_side = schema.is_item == (schema.bipartite and side == "dst")
        nodes = [getattr(self.table, side)[events]]
        for table, rows in schema.table_rows.items():
            if table.id_column is not None:  # a benchmark's array of features names no candidates
                nodes.append(np.flatnonzero(is_on_side & (rows >= 0)))
        return distinct_nodes(*nodes)

    def sampler(self, part: str) -> Sampler:
        """Of random negatives."""
        table = self.table
        if isinstance(table, GeneratedTable) and table.negatives_move_in_time:
            return RandomTimes(*table.time[self.split[part][[0, -1]]])
        if isinstance(table, GeneratedTable) and table.training_negatives and part == "train":
            return table.training_negatives
        pool = self.pool("dst", part)
        if self.protocol.negatives_from == "nodes":
            pool = distinct_nodes(pool, self.pool("src", part))
        return RandomDestinations(pool, self.true_events if self.protocol.check_negatives else None)

    def subsets(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Named masks of the events at `positions` that get figures of their own."""
        src, dst, train = self.table.src, self.table.dst, self.split.train
        seen = np.zeros(self.spec.num_nodes, dtype=bool)
        seen[src[train]] = seen[dst[train]] = True
        return {"new_node": ~(seen[src[positions]] & seen[dst[positions]])}

    @cached_property
    def true_events(self) -> TrueEvents:
        return TrueEvents(self.table.src, self.table.dst, self.table.time)

    def _is_bipartite(self) -> bool:
        """Where the reader told by the ids, a model goes by those of training alone."""
        table, train = self.table, self.split.train
        if table.schema.bipartite or getattr(self.reader, "bipartite", False) is not None:
            return table.schema.bipartite
        sources, destinations = distinct_nodes(table.src[train]), distinct_nodes(table.dst[train])
        return self.kind == "stream" and not np.isin(sources, destinations).any()

    def _past(self, keep: np.ndarray | None) -> EventLog:
        stream = self.preparation.stream(self.table, keep)
        if not self.shift:
            return EventLog(History.of(stream), self.table, self.preparation)
        train = self.split.train if keep is None else np.arange(len(self.split.train))
        start = self.table.time[0 if self.shift_training else self.split.test[0]]
        added = shifting.added_events(stream, train, self.table.schema.is_item, self.shift, start)
        stream, position = shifting.merged(stream, added)
        return EventLog(History.of(stream), self.table, self.preparation, position=position)
