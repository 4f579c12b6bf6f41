"""Facts about the pairs of a stream that the samplers ask for."""

from functools import cached_property

import numpy as np
import pandas as pd

from chronolens.graph.index import pair_code


def distinct_nodes(*nodes: np.ndarray) -> np.ndarray:
    """Ascending, and without sorting the events."""
    present = np.zeros(max(int(part.max(initial=0)) for part in nodes) + 1, dtype=bool)
    for part in nodes:
        present[part] = True
    return np.flatnonzero(present)


class TrueEvents:
    """Tells whether (src, dst, time) happened."""

    def __init__(self, src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> None:
        self._hashes = self._hash(src, dst, time)
        self._hashes.sort()

    def contain(self, src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> np.ndarray:
        wanted = self._hash(src, dst, time)
        found: np.ndarray = self._hashes.take(self._hashes.searchsorted(wanted), mode="clip")
        return np.equal(found, wanted)

    @staticmethod
    def _hash(src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> np.ndarray:
        """64 bits. A collision, about one in 1e12 draws, only makes a sampler draw again."""
        code = pair_code(src, dst).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return np.bitwise_xor(code ^ (code >> np.uint64(32)), (time + 0.0).view(np.uint64))


class DistinctPairs:
    """The ordered pairs of time-sorted events, numbered by first appearance."""

    def __init__(self, src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> None:
        self.of_event, _ = pd.factorize(pair_code(src, dst))
        newest_pair = np.maximum.accumulate(self.of_event)
        first = np.flatnonzero(np.diff(newest_pair, prepend=-1))
        self.src, self.dst, self.first_time = src[first], dst[first], time[first]

    def count_before(self, time: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first_time, time)

    def partners_before(self, src: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The range of `partners` that each source had strictly before `time`."""
        base = src * len(self.src)
        keys = self._by_source
        return keys.searchsorted(base), keys.searchsorted(base + self.count_before(time))

    @cached_property
    def partners(self) -> np.ndarray:
        """Destinations, grouped by source, in the order in which they were first met."""
        return np.take(self.dst, self._by_source % len(self.src))

    @cached_property
    def _by_source(self) -> np.ndarray:
        return np.sort(self.src * len(self.src) + np.arange(len(self.src)))
