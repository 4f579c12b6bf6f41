"""Interleaved stories, in which some events cause others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from numbers import Real

import numpy as np
import torch

from chronolens.data.generated.table import GeneratedTable, StreamGenerator
from chronolens.errors import require
from chronolens.graph import Links
from chronolens.io.clock import HOUR, MINUTE

TRAINING, TEST = 0.7, 0.85  # the quantiles of time at which the default split cuts
MAX_PERIODS = 100
COLOURS = (
    "amber azure beige black blue brown coral cream gold green "
    "grey indigo ivory jade lilac olive pink red teal white"
)
ANIMALS = (
    "ant bat bear crab crow deer eel elk fox frog hare hawk lynx mole moth newt owl seal swan wolf"
)
NAMES = np.array(["-".join(words) for words in product(COLOURS.split(), ANIMALS.split())])


class Script:
    """Events as they are written, each with up to two causes."""

    def __init__(self) -> None:
        self.parts: list[np.ndarray] = []  # [n, 5]: src, dst, time, cause, cause

    def add(
        self, src: np.ndarray, dst: np.ndarray, time: np.ndarray, *causes: np.ndarray
    ) -> np.ndarray:
        """Returns the new events' numbers, by which later ones name them as causes."""
        first = sum(map(len, self.parts))
        padding = [np.full(len(src), -1)] * (2 - len(causes))
        self.parts.append(np.stack([src, dst, time, *causes, *padding], axis=1))
        return first + np.arange(len(src))

    def until(self, end: int) -> tuple[np.ndarray, np.ndarray]:
        """The events before `end` in time order, and the position of each event by number."""
        events = np.concatenate(self.parts)
        order = np.argsort(events[:, 2], kind="stable")
        position = np.argsort(order)
        events = events[order]
        events[:, 3:] = np.where(events[:, 3:] < 0, -1, position[events[:, 3:]])
        return events[events[:, 2] < end], position


class Planted(StreamGenerator):
    """A third of the events are answers (v to u causes u to v) with their questions, a half are
    triangles (u to w and w to v cause u to v), and the rest are noise. About three unrelated
    events of the two ends come between a cause and its effect."""

    def __init__(
        self, num_events: int = 18_000, num_nodes: int = 400, stream_seed: int = 0
    ) -> None:
        super().__init__(num_events, stream_seed)
        require(10 <= num_nodes <= len(NAMES), f"data.num_nodes must be from 10 to {len(NAMES)}")
        self.num_nodes = num_nodes
        self.end = num_events * MINUTE
        self.beat = HOUR * num_nodes // 400  # fewer nodes are busier, so their stories run faster

    def generate(self, rng: np.random.Generator) -> GeneratedTable:
        script, count = Script(), self.num_events // 6
        u, v, _, start = self.cast(count, rng)
        question = script.add(v, u, start)
        script.add(u, v, start + self.delay(count, rng), question)
        self.add_triangles(script, count, rng)
        u, v, _, time = self.cast(count, rng)
        script.add(u, v, time)
        return self.finish(script.until(self.end)[0])

    def add_triangles(self, script: Script, count: int, rng: np.random.Generator) -> np.ndarray:
        u, v, w, start = self.cast(count, rng)
        middle = start + rng.integers(self.beat // 2, 4 * self.beat, count)
        first, second = script.add(u, w, start), script.add(w, v, middle)
        return script.add(u, v, middle + self.delay(count, rng), first, second)

    def cast(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Three different nodes and a starting time for each story."""
        u = rng.integers(self.num_nodes, size=count)
        to_v = rng.integers(1, self.num_nodes, count)
        to_w = rng.integers(1, self.num_nodes - 1, count)
        v, w = (u + to_v) % self.num_nodes, (u + to_w + (to_w >= to_v)) % self.num_nodes
        return u, v, w, rng.integers(self.end, size=count)

    def delay(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(2 * self.beat, 8 * self.beat, count)

    def other_destinations(self, events: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        steps = rng.integers(1, self.num_nodes, len(events))
        return np.mod(events[:, 1] + steps, self.num_nodes)

    def finish(self, events: np.ndarray) -> GeneratedTable:
        names = np.append(NAMES[: self.num_nodes], "bridge")
        table = self.table(names[events[:, 0]], names[events[:, 1]], events[:, 2])
        schema = replace(table.schema, clock=replace(table.schema.clock, in_seconds=True))
        return replace(table, schema=schema, causes=events[:, 3:])

    def numbers(self, events: np.ndarray, table: GeneratedTable) -> np.ndarray:
        """The table's number for each node of `events`."""
        node = np.zeros(self.num_nodes + 1, dtype=np.int64)
        node[events[:, 0]], node[events[:, 1]] = table.src, table.dst
        return node


class Shortcut(Planted):
    """Triangles, of which the closing links are scored (SIG, figure 4). Minutes before each, the
    node `bridge` contacts its destination; in the last 15% of the stream, it contacts the
    negative's destination instead."""

    def generate(self, rng: np.random.Generator) -> GeneratedTable:
        script, count = Script(), self.num_events // 5
        closing = self.add_triangles(script, count, rng)
        _, v, time = script.parts[-1][:, :3].T
        bridge = np.full(count, self.num_nodes)
        bridging = script.add(bridge, v, time - rng.integers(MINUTE, 10 * MINUTE, count))
        noise_src, noise_dst, _, noise_time = self.cast(count, rng)
        script.add(noise_src, noise_dst, noise_time)

        events, position = script.until(self.end)
        happens = position[closing] < len(events)
        closing, bridging = position[closing[happens]], position[bridging[happens]]
        decoy = self.other_destinations(events, rng)
        in_test = events[closing, 2] > np.quantile(events[:, 2], TEST)
        events[bridging[in_test], 1] = decoy[closing[in_test]]

        table = self.finish(events)
        return replace(table, scored=events[:, 3] >= 0, decoy=self.numbers(events, table)[decoy])


class Decoys:
    """Gives each event its own fixed false destination."""

    def __init__(self, table: GeneratedTable, decoy: np.ndarray) -> None:
        self.num_nodes = table.schema.num_nodes
        self.keys, first = np.unique(table.time * self.num_nodes + table.src, return_index=True)
        self.decoy = decoy[first]

    def draw(self, positives: Links, count: int, rng: np.random.Generator) -> Links:
        place = self.keys.searchsorted((positives.time * self.num_nodes + positives.src).numpy())
        false = replace(positives, dst=torch.from_numpy(self.decoy[place]))
        return Links.cat([false[:, None]] * count, dim=1)


class VaryingShortcut(Planted):
    """Two thirds of the scored links close a triangle, and the rest have no cause. Each has one
    negative. Minutes before, the node `bridge` contacts the destination of one of the two.

    Training is cut into as many periods as `reliability` has shares, and in each the bridge picks
    the true link that often. Validation has their mean, and the test `test_reliability`.
    """

    def __init__(
        self,
        num_events: int = 18_000,
        num_nodes: int = 400,
        stream_seed: int = 0,
        reliability: Sequence[float] = (0.95, 0.75),
        test_reliability: float = 0.1,
    ) -> None:
        super().__init__(num_events, num_nodes, stream_seed)
        require(
            isinstance(reliability, Sequence)
            and 1 <= len(reliability) <= MAX_PERIODS
            and all(map(_is_share, reliability)),
            f"data.reliability must be a list of 1 to {MAX_PERIODS} shares, such as [0.95,0.75]",
        )
        require(_is_share(test_reliability), "data.test_reliability must be a share from 0 to 1")
        self.reliability = np.array([*reliability, np.mean(reliability), test_reliability])

    def generate(self, rng: np.random.Generator) -> GeneratedTable:
        script, count = Script(), self.num_events // 5
        closing = self.add_triangles(script, count, rng)
        u, v, _, time = self.cast(count // 2, rng)
        scored = np.concatenate([closing, script.add(u, v, time)])
        _, v, time = np.concatenate(script.parts)[scored, :3].T
        bridge, lead = np.full(len(v), self.num_nodes), rng.integers(MINUTE, 10 * MINUTE, len(v))
        bridging = script.add(bridge, v, time - lead)

        events, position = script.until(self.end)
        happens = position[scored] < len(events)
        scored, bridging = position[scored[happens]], position[bridging[happens]]
        decoy = self.other_destinations(events, rng)
        ends = [*np.linspace(0, TRAINING, len(self.reliability) - 1)[1:], TEST]
        period = np.quantile(events[:, 2], ends).searchsorted(events[scored, 2])
        misleads = rng.random(len(scored)) >= self.reliability[period]
        events[bridging[misleads], 1] = decoy[scored[misleads]]

        table = self.finish(events)
        decoy = self.numbers(events, table)[decoy]
        is_scored = np.isin(np.arange(len(events)), scored)
        negatives = Decoys(table, decoy)
        return replace(table, scored=is_scored, decoy=decoy, training_negatives=negatives)


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1
