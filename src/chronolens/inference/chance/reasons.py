"""Why a pair's chance is what it is: the kinds of evidence that raise it most, in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chronolens.data.schema import Schema
from chronolens.inference.chance.evidence import evidence
from chronolens.inference.chance.model import CHUNK, Hazard

KINDS = ("pair", "reverse", "partners", "source", "destination")
MAX_REASONS = 3
MIN_EFFECT = 0.1  # on the log of the hazard, for any reason but the first
WINDOW = 4  # the horizons that a reason counts back over


@dataclass(frozen=True, eq=False)
class Reasons:
    hazard: Hazard
    schema: Schema
    time: float

    def of(self, src: np.ndarray, dst: np.ndarray) -> list[str]:
        lines = []
        for start in range(0, len(src), CHUNK):
            ends = src[start : start + CHUNK], dst[start : start + CHUNK]
            effects, phrases = self.effects(*ends), self._phrases(*ends)
            for effect, phrase in zip(effects, phrases, strict=True):
                first, *others = np.argsort(-effect, kind="stable")[:MAX_REASONS]
                kinds = [first, *(kind for kind in others if effect[kind] >= MIN_EFFECT)]
                lines.append("; ".join(phrase[kind] for kind in kinds))
        return lines

    def effects(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """[Q, kinds] the fall of the log hazard without each kind, or with an ordinary node's
        activity in place of a node's own. It is -inf for evidence that a pair lacks."""
        ledger = self.hazard.ledger
        known = evidence(ledger, src, dst, np.full(len(src), self.time))
        edges = np.cumsum([part.shape[1] for part in known.values()])[:-1]
        ordinary = dict(zip(known, np.split(self.hazard.network.mean.numpy(), edges), strict=True))
        whole, effects = self.hazard.total(known), []
        for kind in KINDS:
            is_node = kind in ("source", "destination")
            blank = np.broadcast_to(ordinary[kind] * is_node, known[kind].shape)
            effect = np.log(whole / self.hazard.total(known | {kind: blank}))
            is_said = known[kind].any(axis=1)
            if kind in ("reverse", "partners"):
                is_said &= (src != dst) & (ledger.directed or kind == "partners")
            effects.append(np.where(is_said, effect, -np.inf))
        return np.column_stack(effects)

    def _phrases(self, src: np.ndarray, dst: np.ndarray) -> list[tuple[str, ...]]:
        """For each pair, a phrase for each of `KINDS`."""
        a, b = self.schema.node_ids(src), self.schema.node_ids(dst)
        sent, received = self._recent_counts
        out, into = ("from", "to") if self.hazard.ledger.directed else ("of", "of")
        columns = (
            self._between(src, dst, a, b),
            self._between(dst, src, b, a),
            self._partners(src, dst, a, b),
            [
                f"{_events(n)} {out} {id_} {self._lately}"
                for n, id_ in zip(sent[src], a, strict=True)
            ],
            [
                f"{_events(n)} {into} {id_} {self._lately}"
                for n, id_ in zip(received[dst], b, strict=True)
            ],
        )
        return list(zip(*columns, strict=True))

    def _between(self, src: np.ndarray, dst: np.ndarray, a: np.ndarray, b: np.ndarray) -> list[str]:
        ledger, (start, end) = self.hazard.ledger, self._window
        pair = ledger.pair(src, dst)
        last, total = ledger.of_pair.last(pair, end, np.array([1]))
        recent = total - ledger.of_pair.last(pair, start, np.array([1]))[1]
        ends = "from {} to {}" if ledger.directed else "between {} and {}"
        phrases = []
        for row, age in enumerate(self.time - ledger.time[last[:, 0]]):
            count, period = (recent[row], self._lately) if recent[row] else (total[row], "in all")
            latest = "the latest " * int(count > 1) + self.schema.clock.describe(age)
            phrases.append(f"{_events(count)} {ends.format(a[row], b[row])} {period}, {latest} ago")
        return phrases

    def _partners(
        self, src: np.ndarray, dst: np.ndarray, a: np.ndarray, b: np.ndarray
    ) -> list[str]:
        ledger, count = self.hazard.ledger, self._window[1]
        steps, width = ledger.walk_shape
        first_walk = (ledger.walks(src, count) == dst[:, None]).argmax(axis=1)
        contacts = ledger.partners(src, count)
        via = contacts[np.arange(len(src)), first_walk // width ** (steps - 1)].clip(min=0)
        phrase = "{} and {} both dealt with {}"
        if ledger.bipartite:
            phrase = "{0} dealt with {2}, and others who did also dealt with {1}"
        return list(map(phrase.format, a, b, self.schema.node_ids(via)))

    @cached_property
    def _window(self) -> tuple[int, int]:
        start, end = self.hazard.ledger.count_before(self.time - np.array([self._length, 0]))
        return int(start), int(end)

    @cached_property
    def _recent_counts(self) -> list[np.ndarray]:
        ledger, events = self.hazard.ledger, slice(*self._window)
        ends = (ledger.src, ledger.dst)
        return [np.bincount(end[events], minlength=ledger.num_nodes) for end in ends]

    @cached_property
    def _lately(self) -> str:
        return f"in the last {self.schema.clock.describe(self._length)}"

    @cached_property
    def _length(self) -> float:
        """About `WINDOW` horizons, but exactly what its rounded label says."""
        clock = self.schema.clock
        return clock.duration(clock.describe(WINDOW * self.hazard.horizon).replace(",", ""))


def _events(count: int) -> str:
    return f"{count:,} event{'s' * int(count != 1)}"
