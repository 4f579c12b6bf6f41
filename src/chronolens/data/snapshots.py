"""The DataModule for link prediction on a sequence of snapshots."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from chronolens.data.events import EventTable
from chronolens.data.links import LinkData
from chronolens.data.negatives import RandomDestinations, as_links
from chronolens.data.pairs import DistinctPairs, TrueEvents
from chronolens.data.periods import MAX_PERIODS, Gathering, checked_period
from chronolens.data.splits import Split, SplitOption, are_counts, check_split, divide, first_steps
from chronolens.errors import DataError, NoEffect, require
from chronolens.graph import Links
from chronolens.io.format import as_list, check_column, check_switch
from chronolens.io.table import simplified
from chronolens.wording import counted

MAX_UNCUT_SNAPSHOTS = 10_000  # more distinct times than this are a stream that lacks its period


class NonEdges:
    """Pairs drawn uniformly among those that a snapshot lacks, as snapshot papers draw them."""

    def __init__(self, sources: np.ndarray, destinations: np.ndarray, true: TrueEvents) -> None:
        self.sources = sources
        self.destinations = RandomDestinations(destinations, _EdgesAndLoops(true))

    def draw(self, positives: Links, count: int, rng: Generator) -> Links:
        time = positives.time.numpy().repeat(count)
        src = rng.choice(self.sources, len(time))
        drawn = self.destinations.draw(as_links(src, src, time), 1, rng)
        return Links(*(part.view(-1, count) for part in (drawn.src, drawn.dst, drawn.time)))


class _EdgesAndLoops(TrueEvents):
    def __init__(self, true: TrueEvents) -> None:
        self.true = true

    def contain(self, src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> np.ndarray:
        return np.logical_or(src == dst, self.true.contain(src, dst, time))


class SnapshotData(LinkData):
    """A stream whose events share their snapshot's time, split between snapshots.
    `conf/data/base/snapshots.yaml` describes the options."""

    kind = "snapshots"
    unscored_events = "edges that are in the first snapshot, repeated in theirs, or self-loops"
    no_effect = (
        NoEffect(
            "data.window",
            "this model reads single events, not a window of snapshots",
            when=lambda options: "periods" not in options["traits"],
        ),
    )

    def __init__(
        self,
        reader: Callable[..., Any],
        *,
        split: SplitOption = (0.7, 0.15, 0.15),
        period: float | str | None = None,
        num_snapshots: int | None = None,
        directed: bool = True,
        fixed_nodes: bool = False,
        weight: str | int | None = None,
        window: int = 4,
        **options: Any,
    ) -> None:
        if not are_counts(split):
            check_split(split)
        check_switch("directed", directed)
        check_switch("fixed_nodes", fixed_nodes)
        check_column("weight", weight)
        require(directed or not options.get("bipartite"), "a bipartite graph needs data.directed")
        require(type(window) is int and window >= 1, "data.window must be a whole number from 1")
        require(
            num_snapshots is None
            or (type(num_snapshots) is int and 4 <= num_snapshots < MAX_PERIODS),
            f"data.num_snapshots must be a whole number from 4 to under {MAX_PERIODS:,}",
        )
        require(
            period is None or num_snapshots is None,
            "data.period and data.num_snapshots both set a snapshot's length: make one null",
        )
        if weight is not None:
            others = [column for column in as_list(options.get("features")) if column != weight]
            options["features"] = [weight, *others]
        super().__init__(reader, period=period, **options)
        self.protocol.require_default("snapshots")
        require(not (self.shift or self.num_landmarks), "shift and landmarks apply to streams only")
        self.split_option, self.num_snapshots = split, num_snapshots
        self.directed, self.fixed_nodes = directed, fixed_nodes
        self.weight, self.window = weight, window

    def read(self, split_column: str | int | None) -> EventTable:
        table = super().read(split_column)
        period = None
        if self.period is not None:
            period = checked_period(table, self.period)
        elif self.num_snapshots is not None:
            period = float(table.time[-1] or 1) * (1 + 1e-8) / self.num_snapshots
        self.gathering = Gathering(period, self.directed, self._weight_feature(table))
        table = self.gathering(table)
        self.steps = self.gathering.steps(table.time)
        if period is None and self.steps[-1] >= MAX_UNCUT_SNAPSHOTS:
            raise DataError(
                f"{table.name} has {self.steps[-1] + 1:,} distinct times, too many for each to be "
                "a snapshot: set data.period or data.num_snapshots"
            )
        return table

    def load(self) -> None:
        super().load()
        self.spec = replace(
            self.spec,
            tick=self.gathering.period or self.spec.tick,
            window=self.window,
            weight_feature=self.gathering.weight_feature,
        )
        self.past = replace(self.past, tick=self.spec.tick, gathering=self.gathering)
        for part, words in (("train", "training"), ("val", "validation"), ("test", "test")):
            if not len(self.scored(part)):
                raise DataError(
                    f"{self.table.name} has no {words} link to predict: the first snapshot is "
                    "only history, and self-loops are not predicted. Change data.split"
                )

    def fit_period(self) -> float | None:
        return self.gathering.period

    def divide(self, table: EventTable) -> Split:
        option, count = self.split_option, int(self.steps[-1]) + 1
        if count < 4:
            raise DataError(
                f"{table.name} has {counted(count, 'snapshot')}. It needs at least 4: "
                "one as history, and one each for training, validation and testing"
            )
        if isinstance(option, str | int) or len(option) == 2:
            split = divide(table, option, "time")
            starts = np.array([split.val[0], split.test[0]])
            if (self.steps[starts] == self.steps[[split.train[-1], split.val[-1]]]).any():
                raise DataError(f"{table.name}: data.split={option} cuts through a snapshot")
            return split
        part = np.searchsorted(first_steps(option, count), self.steps, side="right")
        return divide(replace(table, part=part), f"{list(option)}", "time")

    def describe(self) -> list[tuple[str, str]]:
        period, count = self.gathering.period, int(self.steps[-1]) + 1
        words = [f"{count:,}", "directed" if self.directed else "undirected"]
        if period is not None:
            words.insert(1, f"each {self.table.schema.clock.describe(period)} long")
        if empty := count - len(np.unique(self.steps)):
            words.append(f"{empty:,} without edges")
        return [*super().describe(), ("Snapshots", ", ".join(words))]

    def scored(self, part: str) -> np.ndarray:
        positions = self.split[part]
        return positions[self._predicted[positions]]

    def sampler(self, part: str) -> NonEdges:
        """Training knows only its own split's nodes, unless all exist from the start."""
        nodes, train = np.arange(self.spec.num_nodes), self.split.train
        if part == "train" and not self.fixed_nodes:
            nodes = np.union1d(self.table.src[train], self.table.dst[train])
        is_item = self.table.schema.is_item[nodes]
        destinations = nodes[is_item] if is_item.any() else nodes
        return NonEdges(nodes[~is_item], destinations, self.true_events)

    def subsets(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        table = self.table
        pairs = DistinctPairs(table.src, table.dst, table.time)
        is_new = pairs.first_time[pairs.of_event[positions]] == table.time[positions]
        return {"new_link": is_new, **super().subsets(positions)}

    @cached_property
    def _predicted(self) -> np.ndarray:
        """Each edge once, from the second snapshot on."""
        table = self.table
        edges = pd.DataFrame({"src": table.src, "dst": table.dst, "step": self.steps})
        predicted: np.ndarray = ~edges.duplicated().to_numpy() & (self.steps > 0)
        return np.logical_and(predicted, table.src != table.dst)

    def _weight_feature(self, table: EventTable) -> int | None:
        if self.weight is None:
            return None
        first = table.schema.features[0]  # the weight, unless it is text, which is put last
        is_named = simplified(first.name) == simplified(self.weight)
        is_weight = is_named or first.position == self.weight
        if first.kind != "number" or not is_weight:
            raise DataError(f"{table.name}: data.weight={self.weight} must hold one number a row")
        return 0
