"""Chances as they could have been given at any moment, from the events before it alone."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import brentq

from chronolens.errors import DataError
from chronolens.inference import chance as package
from chronolens.inference.chance.evidence import evidence, have_met
from chronolens.inference.chance.ledger import Ledger
from chronolens.inference.chance.moment import Moment
from chronolens.inference.chance.network import Examples, HazardNetwork
from chronolens.inference.pace import Pace
from chronolens.io.cache import cached, code_digest
from chronolens.io.clock import Clock

MIN_HORIZONS, MIN_EVENTS = 3, 50  # in the history before a chance is asked for
LEVEL_WEIGHTS = (1.0, 0.35, 0.12)  # of the last complete horizons, latest first
LEVEL_DRAWS = 3000
LEVEL_PRIOR = 5.0  # links' worth of trust in the network's own level
CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Hazard:
    """The chance of a link within one horizon, for moments that share a day."""

    ledger: Ledger
    network: HazardNetwork
    edges: np.ndarray  # [K]
    levels: np.ndarray  # [2, K] multiply the hazard summed up to each edge: not met, and met
    horizon: float

    def chance(self, src: np.ndarray, dst: np.ndarray, time: np.ndarray | float) -> np.ndarray:
        if not self.ledger.directed:
            src, dst = np.minimum(src, dst), np.maximum(src, dst)
        time, chance = np.broadcast_to(time, src.shape), np.zeros(len(src))
        for start in range(0, len(src), CHUNK):
            rows = slice(start, start + CHUNK)
            known = evidence(self.ledger, src[rows], dst[rows], time[rows])
            chance[rows] = -np.expm1(-self.total(known))
        return chance

    def total(self, known: dict[str, np.ndarray]) -> np.ndarray:
        """The hazard summed over the horizon. It is linear between edges, and never falls."""
        summed = _summed(self.network, known)[:, : self.levels.shape[1]]
        summed = np.maximum.accumulate(summed * self.levels[have_met(known).astype(int)], axis=1)
        summed, edges = np.pad(summed, [(0, 0), (1, 0)]), np.append(0, self.edges)
        upper = min(edges.searchsorted(self.horizon), len(self.edges))
        share = (self.horizon - edges[upper - 1]) / (edges[upper] - edges[upper - 1])
        return summed[:, upper - 1] + share * (summed[:, upper] - summed[:, upper - 1])


class Chances:
    """The network learns the shape: which pairs are likelier, and by how much. Activity drifts, so
    the level is set apart, each day, to match the number of links in the latest horizons."""

    def __init__(self, ledger: Ledger, clock: Clock) -> None:
        self.ledger, self.clock = ledger, clock
        self._networks: dict[float, HazardNetwork] = {}
        self._levels: dict[tuple[float, int], np.ndarray] = {}

    def of(self, src: np.ndarray, dst: np.ndarray, time: np.ndarray, horizon: float) -> np.ndarray:
        chance, order = np.zeros(len(src)), np.argsort(time, kind="stable")
        starts = np.flatnonzero(np.diff(self._day(time[order]), prepend=-np.inf))
        for rows in Pace().all(np.split(order, starts)[1:], "Chances"):
            hazard = self.hazard(float(time[rows[0]]), horizon, Pace())
            chance[rows] = hazard.chance(src[rows], dst[rows], time[rows])
        return chance

    def hazard(self, time: float, horizon: float, pace: Pace) -> Hazard:
        self.check(time, horizon)
        scales, start = self.ledger.scales, float(self.ledger.time[0])
        day = float(self._day(np.array(time)))
        end = scales.fitted_until(start, day)
        edges = scales.edges(0.7 * (end - start))
        if end not in self._networks:
            self._networks[end] = self._network(end, edges, pace)
        network = self._networks[end]
        week, upper = edges.searchsorted([scales.week, horizon]).clip(max=len(edges) - 1)
        levels = []
        for edge in range(upper + 1):
            measured = int(max(edge, week))
            if (day, measured) not in self._levels:
                self._levels[day, measured] = self._level(network, day, edges, measured)
            levels.append(self._levels[day, measured])
        return Hazard(self.ledger, network, edges, np.column_stack(levels), horizon)

    def is_possible(self, time: float, horizon: float) -> bool:
        events, length = self._history(time)
        return events >= MIN_EVENTS and length >= MIN_HORIZONS * max(
            horizon, self.ledger.scales.day
        )

    def check(self, time: float, horizon: float) -> None:
        if not self.is_possible(time, horizon):
            events, length = self._history(time)
            needed = MIN_HORIZONS * max(horizon, self.ledger.scales.day)
            raise DataError(
                f"The history is too short for a horizon of {self.clock.describe(horizon)}: "
                f"before {self.clock.format(time)[0]} it has {events:,} events over "
                f"{self.clock.describe(length)}, and a chance needs {MIN_EVENTS} over "
                f"{self.clock.describe(needed)}. Ask for a shorter horizon or a later time"
            )

    def _history(self, time: float) -> tuple[int, float]:
        day = float(self._day(np.array(time)))
        return int(self.ledger.count_before(day)), max(day - float(self.ledger.time[0]), 0)

    def _day(self, time: np.ndarray) -> np.ndarray:
        """The start of the day of the last event before each time. The silence after a file's end
        says nothing about the level."""
        last = self.ledger.time[(self.ledger.count_before(time) - 1).clip(min=0)]
        return self.ledger.scales.on_day(np.minimum(last + self.ledger.scales.tick, time))

    def _network(self, end: float, edges: np.ndarray, pace: Pace) -> HazardNetwork:
        ledger, events = self.ledger, hashlib.sha256()
        for column in (ledger.src, ledger.dst, ledger.time):
            events.update(np.ascontiguousarray(column[: ledger.count_before(end)]).data)
        key = [events.hexdigest(), end, ledger.bipartite, asdict(ledger.scales)]

        def fit(folder: Path) -> None:
            examples = Examples.before(ledger, end, edges, pace)
            HazardNetwork.fit(examples, pace).save(folder / "hazard.npz")

        return HazardNetwork.load(
            cached(["hazard", code_digest(package), *key], fit) / "hazard.npz"
        )

    def _level(
        self, network: HazardNetwork, day: float, edges: np.ndarray, edge: int
    ) -> np.ndarray:
        """[2] the factors that make the latest complete horizons' predicted links the actual."""
        ledger, rng = self.ledger, np.random.default_rng(0)
        actual, parts = np.zeros(2), [(np.zeros(0), np.zeros(0), np.zeros(0, bool))]
        for back, say in enumerate(LEVEL_WEIGHTS, start=1):
            moment = Moment(ledger, day - back * edges[edge])
            if not moment.count:
                break
            event = moment.linking(moment.time + edges[edge])
            met = ledger.last_meeting(ledger.src[event], ledger.dst[event], moment.count) >= 0
            actual += say * np.bincount(met, minlength=2)
            size = int(LEVEL_DRAWS * say)
            src, dst = moment.draw(size, rng)
            known = evidence(ledger, src, dst, np.full(len(src), moment.time))
            weight = say / moment.expected_draws(src, dst, size)
            parts.append((_summed(network, known)[:, edge], weight, have_met(known)))
        summed, weight, met = map(np.concatenate, zip(*parts, strict=True))
        return np.array([_factor(summed[met == m], weight[met == m], actual[m]) for m in (0, 1)])


def _summed(network: HazardNetwork, known: dict[str, np.ndarray]) -> np.ndarray:
    """[Q, K] the network's hazard, summed up to each edge."""
    inputs, met = np.hstack(list(known.values())), have_met(known).astype(np.int64)
    log_hazard = network(torch.from_numpy(inputs), torch.from_numpy(met))
    return log_hazard.double().exp().cumsum(dim=1).numpy()


def _factor(summed: np.ndarray, weight: np.ndarray, actual: float) -> float:
    def excess(factor: float) -> float:
        return float(weight @ -np.expm1(-factor * summed)) - actual + LEVEL_PRIOR * (factor - 1)

    return float(brentq(excess, 0, 2 + actual / LEVEL_PRIOR))
