"""False links: random, historical and inductive ones."""

from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator

from chronolens.data.pairs import DistinctPairs, TrueEvents, distinct_nodes
from chronolens.graph import Links
from chronolens.graph.index import pair_code

REDRAWS = 50  # only a source that links to nearly everything at one time needs them all


def as_links(src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> Links:
    return Links(*(torch.from_numpy(np.ascontiguousarray(part)) for part in (src, dst, time)))


def with_negatives(positives: Links, *negatives: Links) -> Links:
    """[P] and each [P, K] -> [P, 1 + all K]. A negative is asked with its true event's type."""
    links = Links.cat([positives[:, None], *negatives], dim=1)
    if positives.type is None:
        return links
    return replace(links, type=positives.type[:, None].expand_as(links.src).contiguous())


class Sampler(Protocol):
    def draw(self, positives: Links, count: int, rng: Generator) -> Links:
        """[P] positives -> [P, count] negatives."""


def _repeated(positives: Links, count: int) -> list[np.ndarray]:
    parts = (positives.src, positives.dst, positives.time)
    return [np.repeat(part.numpy()[:, None], count, axis=1) for part in parts]


class RandomDestinations:
    """The same source and time, and a destination drawn uniformly from `pool`."""

    def __init__(self, pool: np.ndarray, avoid: TrueEvents | None) -> None:
        self.pool, self.avoid = pool, avoid

    def draw(self, positives: Links, count: int, rng: Generator) -> Links:
        src, dst, time = (part.ravel() for part in _repeated(positives, count))
        todo = np.arange(len(dst))
        for attempt in range(2 * REDRAWS):
            dst[todo] = self.pool[rng.integers(len(self.pool), size=len(todo))]
            if attempt >= REDRAWS:  # this source has no false link at this time
                src[todo] = rng.choice(positives.src.numpy(), len(todo))
            if self.avoid is not None:
                todo = todo[self.avoid.contain(src[todo], dst[todo], time[todo])]
            if self.avoid is None or not len(todo):
                break
        return as_links(*(part.reshape(-1, count) for part in (src, dst, time)))


class RandomTimes:
    """The same pair at a uniform time in [start, end]."""

    def __init__(self, start: float, end: float) -> None:
        self.start, self.end = start, end

    def draw(self, positives: Links, count: int, rng: Generator) -> Links:
        src, dst, time = _repeated(positives, count)
        return as_links(src, dst, rng.uniform(self.start, self.end, time.shape))


class WithEarlierPairs:
    """For training: replaces a share of another sampler's negatives by pairs seen before."""

    def __init__(
        self, base: Sampler, share: float, pairs: DistinctPairs, avoid: TrueEvents
    ) -> None:
        self.base, self.share, self.pairs, self.avoid = base, share, pairs, avoid

    def draw(self, positives: Links, count: int, rng: Generator) -> Links:
        drawn = self.base.draw(positives, count, rng)
        time = drawn.time.numpy()
        seen = self.pairs.count_before(time)
        pair = (rng.random(time.shape) * seen).astype(np.int64)
        src, dst = self.pairs.src[pair], self.pairs.dst[pair]
        use = (rng.random(time.shape) < self.share) & (seen > 0)
        use &= ~self.avoid.contain(src, dst, time)
        src, dst = np.where(use, src, drawn.src.numpy()), np.where(use, dst, drawn.dst.numpy())
        return as_links(src, dst, time)


class HistoricalPairs:
    """For each block of positives: distinct pairs seen up to its first time, less those that
    occur within its time span."""

    def __init__(self, src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> None:
        self.time = time
        self.pairs = DistinctPairs(src, dst, time)
        self.sources, self.destinations = distinct_nodes(src), distinct_nodes(dst)

    def draw(
        self, positives: Links, blocks: np.ndarray, rng: Generator, since: float = -np.inf
    ) -> Links:
        """[P] -> [P, 1]. `blocks` is [P, 2]: the first and the last event of each one's block.
        Leaving out the pairs first seen before `since` makes them inductive."""
        time = positives.time.numpy()
        src, dst = np.empty((2, len(time)), dtype=np.int64)
        low = int(self.pairs.first_time.searchsorted(since))
        _, starts, counts = np.unique(blocks[:, 0], return_index=True, return_counts=True)
        span = None
        for start, count in zip(starts, counts, strict=True):
            if span != tuple(self.time[blocks[start]]):  # many blocks may share one moment
                span = tuple(self.time[blocks[start]])
                events = slice(
                    self.time.searchsorted(span[0]), self.time.searchsorted(span[1], "right")
                )
                busy = np.unique(self.pairs.of_event[events])
                high = int(self.pairs.first_time.searchsorted(span[0], "right"))
                gaps = busy[(low <= busy) & (busy < high)] - low
                free_before_gap = gaps - np.arange(len(gaps))
                busy_codes = np.sort(pair_code(self.pairs.src[busy], self.pairs.dst[busy]))
            free = max(high - low - len(gaps), 0)
            rank = rng.choice(free, min(free, count), replace=False)
            pair = low + rank + free_before_gap.searchsorted(rank, "right")
            fill_src, fill_dst = self._outside(busy_codes, count - len(pair), rng)
            src[start : start + count] = np.concatenate([self.pairs.src[pair], fill_src])
            dst[start : start + count] = np.concatenate([self.pairs.dst[pair], fill_dst])
        return as_links(src[:, None], dst[:, None], time[:, None])

    def _outside(self, codes: np.ndarray, count: int, rng: Generator) -> tuple[np.ndarray, ...]:
        """Random pairs whose codes are not among the sorted `codes`."""
        src, dst = np.empty((2, count), dtype=np.int64)
        todo = np.arange(count)
        for _ in range(REDRAWS):
            if not len(todo):
                break
            src[todo] = rng.choice(self.sources, len(todo))
            dst[todo] = rng.choice(self.destinations, len(todo))
            drawn = pair_code(src[todo], dst[todo])
            todo = todo[codes.take(codes.searchsorted(drawn), mode="clip") == drawn]
        return src, dst
