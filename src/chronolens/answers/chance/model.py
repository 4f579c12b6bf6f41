"""Chances as they could have been given at any time, from the events before it alone."""

import hashlib
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens import graph
from chronolens.answers import chance as package
from chronolens.answers.chance.calibration import SAYS, Calibration
from chronolens.answers.chance.cutoff import EACH_TYPE, Cutoff, NodeCutoff, PairCutoff
from chronolens.answers.chance.evidence import ChanceEvidence
from chronolens.answers.chance.network import HazardExamples, HazardNetwork, pace_of
from chronolens.answers.chance.pace import NodePace
from chronolens.answers.chance.past import Occasions, Past
from chronolens.answers.chance.timescale import TimeScale, step_below
from chronolens.data.event_log import EventLog
from chronolens.errors import DataError
from chronolens.graph import ANY_TYPE, History, Links
from chronolens.io.cache import cached, code_digest
from chronolens.progress import progress

MIN_HORIZONS, MIN_EVENTS = 3, 50  # in the history before a chance is asked for
FITS_PER_DOUBLING = 6  # the network is fitted again when the history is 12% longer or larger
LEVELS_A_DAY = 8  # so that the level is measured at about the question's own time of day
CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Hazard:
    """The network and its calibrations for one horizon, at times that share a day."""

    past: Past
    kind: type[Cutoff]
    network: HazardNetwork
    edges: np.ndarray  # [K]
    calibrations: list[Calibration]  # of each edge up to the first that the horizon does not pass
    horizon: float

    def chance(self, links: Links) -> Tensor:
        parts = [links[start : start + CHUNK] for start in range(0, len(links), CHUNK)]
        total = [
            self.total(part, self.kind.evidence(self.past, part))
            for part in progress(parts, "Chances")
        ]
        return -torch.expm1(-torch.cat(total))

    def total(self, links: Links, evidence: ChanceEvidence) -> Tensor:
        """The hazard summed over the horizon. Between edges it grows with the busy time, and it
        never falls."""
        summed = _summed(self.network, self.past, self.edges, links, evidence)
        lower = upper = torch.zeros(len(links), dtype=torch.float64)
        for edge, calibration in enumerate(self.calibrations):
            lower = upper
            upper = torch.maximum(lower, calibration(summed[:, edge], evidence.group))
        last = len(self.calibrations) - 1
        lengths = [self.edges[last - 1] if last else 0, self.horizon, self.edges[last]]
        start, now, end = self.past.busy_time(links.time, torch.tensor(lengths).double()).T
        return lower + (now - start) / (end - start) * (upper - lower)


class Chances:
    """The network learns the shape: which pairs or nodes are likelier, and by how much. Activity
    drifts, so the level is set apart, to match what happened in the latest horizons."""

    def __init__(self, log: EventLog) -> None:
        self.log = log
        self._scales: dict[int, TimeScale] = {}
        self._occasions: dict[tuple[float, float], Occasions] = {}
        self._networks: dict[tuple[Any, ...], tuple[HazardNetwork, np.ndarray]] = {}
        self._calibrations: dict[tuple[Any, ...], Calibration] = {}

    def of(self, links: Links, horizon: float, kind: type[Cutoff] = PairCutoff) -> Tensor:
        """That each pair or node has an event within the horizon, of its type if it names one."""
        log, src, dst, time = self.log, links.src, links.dst, links.time
        if kind is PairCutoff and not log.is_directed:  # a pair has one chance
            src, dst = torch.minimum(src, dst), torch.maximum(src, dst)
        if log.gathering is None:  # the log's own tick comes from the training split
            now = float(log.table.time[-1]) + self._scale(log.now).tick
            time = time.masked_fill(time == log.now, now)
        of_any_type, chance = Links(src, dst, time), torch.zeros(len(links), dtype=torch.float64)
        of_type = replace(of_any_type, type=links.type)
        for rows in progress(self._by_day(time.numpy()), "Chances"):
            first, typed = float(time[rows[0]]), rows[links.type_or_any[rows] != ANY_TYPE]
            chance[rows] = self.hazard(first, horizon, kind, False).chance(of_any_type[rows])
            if len(typed):
                hazard = self.hazard(first, horizon, kind, by_type=True)
                chance[typed] = torch.minimum(chance[typed], hazard.chance(of_type[typed]))
            if kind is NodeCutoff:
                chance[rows] *= self._has_not_left(of_any_type[rows], horizon)
        return chance

    def usual_horizon(self, time: float) -> float:
        """A week, or the length that plays its part in this history."""
        return self._scale(time).week

    def past(self, time: float) -> Past:
        """The history as it is read on the day of `time`."""
        scale = self._scale(time)
        days = (scale.day, scale.midnight)
        if days not in self._occasions:  # they are large, so only the latest are kept
            self._occasions = {days: Occasions(self._history.index, scale)}
        end = float(scale.day_of(time))
        return Past(self._occasions[days], scale, end, self.log.schema.bipartite)

    def hazard(self, time: float, horizon: float, kind: type[Cutoff], by_type: bool) -> Hazard:
        self.check(time, horizon)
        past = self.past(time)
        settled = self._settled(past, time)
        fitted = replace(past, end=_fitted_until(settled.in_whole_days))
        types = EACH_TYPE if by_type else ANY_TYPE
        key = (kind, types, past.scale, fitted.end)
        if key not in self._networks:
            edges = past.scale.edges(0.7 * fitted.length)
            self._networks[key] = self._network(fitted, edges, kind, types), edges
        network, edges = self._networks[key]

        def calibration(edge: int) -> Calibration:
            def hazard_of(links: Links, evidence: ChanceEvidence) -> Tensor:
                return _summed(network, settled, edges, links, evidence)[:, edge]

            level = (*key, settled.end, edge)
            if level not in self._calibrations:
                times = settled.before(settled.end, edges[edge] * np.arange(1, len(SAYS) + 1))
                cutoffs = [kind(settled, float(start), types) for start in times]
                self._calibrations[level] = Calibration.fit(cutoffs, edges[edge], hazard_of)
            return self._calibrations[level]

        week, upper = edges.searchsorted([past.scale.week, horizon]).clip(max=len(edges) - 1)
        calibrations = [calibration(int(max(edge, week))) for edge in range(upper + 1)]
        return Hazard(past, kind, network, edges, calibrations, horizon)

    def is_possible(self, time: float, horizon: float) -> bool:
        past = self._settled(self.past(time), time).in_whole_days
        return past.count >= MIN_EVENTS and past.length >= _length_needed(past, horizon)

    def check(self, time: float, horizon: float) -> None:
        if not self.is_possible(time, horizon):
            past, clock = self._settled(self.past(time), time).in_whole_days, self.log.schema.clock
            raise DataError(
                f"The history is too short for a horizon of {clock.describe(horizon)}: "
                f"before {pd.Index(clock.format(time))[0]} it has {past.count:,} events over "
                f"{clock.describe(past.length)}, and a chance needs {MIN_EVENTS} over "
                f"{clock.describe(_length_needed(past, horizon))}. Ask for a shorter horizon or a "
                "later time"
            )

    @cached_property
    def _history(self) -> History:
        history, position = self.log.history, self.log.position
        if position is None:
            return history
        # The events that `data.shift` made up are no part of the file.
        return History.of(history.stream.select(torch.from_numpy(position >= 0)))

    def _has_not_left(self, nodes: Links, horizon: float) -> Tensor:
        """The rate is that of a week if possible, so that every horizon gets the same factor."""
        time = float(nodes.time[0])
        week = self.usual_horizon(time)
        length = week if self.is_possible(time, week) else horizon
        hazard = self.hazard(time, length, NodeCutoff, by_type=False)
        rate = -(-hazard.chance(nodes)).log1p() / length
        return NodePace.of(hazard.past, nodes).has_not_left(rate)

    def _by_day(self, time: np.ndarray) -> tuple[Tensor, ...]:
        """The rows that share a `Hazard`: their scale, their day, and their level's time."""
        times, place = np.unique(time, return_inverse=True)
        days = []
        for moment in times:
            scale = self._scale(moment)
            days.append((scale, scale.day_of(moment), self._level_time(scale, moment)))
        is_new = [index == 0 or day != days[index - 1] for index, day in enumerate(days)]
        group = torch.from_numpy(np.cumsum(is_new, dtype=np.int64)[place])
        _, sizes = group.unique(return_counts=True)
        return group.argsort(stable=True).split(sizes.tolist())

    def _scale(self, time: float) -> TimeScale:
        """It is worked out anew as the history grows, in the same steps for every question."""
        events = self.log.table.time
        count = int(step_below(max(int(events.searchsorted(time)), 1), FITS_PER_DOUBLING))
        if count not in self._scales:
            self._scales[count] = TimeScale.of(events[:count], self.log.schema.clock)
        return self._scales[count]

    def _level_time(self, scale: TimeScale, time: float) -> float:
        """Just before the last event, since the silence after a file's end says nothing."""
        events = self.log.table.time
        last = events[max(int(events.searchsorted(time)) - 1, 0)]
        return float(scale.day_of(min(last + scale.tick, time), LEVELS_A_DAY))

    def _settled(self, past: Past, time: float) -> Past:
        """The history up to the time from which the level is taken. For a week after a shutdown,
        that is the day on which it began."""
        scale, shutdowns = past.scale, past.shutdowns
        settled = replace(past, end=self._level_time(scale, time))
        for start, end in zip(shutdowns.start[::-1], shutdowns.end[::-1], strict=True):
            before = replace(past, end=float(scale.day_of(start + scale.tick)))
            is_just_after = start + scale.tick < settled.end < end + scale.week
            if is_just_after and 2 * before.count > settled.count:
                settled = before
        return settled

    def _network(
        self, past: Past, edges: np.ndarray, kind: type[Cutoff], types: int
    ) -> HazardNetwork:
        table, events = self.log.table, hashlib.sha256()
        for column in (table.src, table.dst, table.time, None if types == ANY_TYPE else table.type):
            if column is not None:
                events.update(np.ascontiguousarray(column[: past.count]).data)
        code = code_digest(package, graph)
        key = [code, events.hexdigest(), kind.__name__, past.end, past.bipartite]

        def fit(folder: Path) -> None:
            examples = HazardExamples.of(past, edges, lambda time: kind(past, time, types))
            occasions = int(past.occasions.is_occasion[: past.count].sum())
            HazardNetwork.fit(examples, occasions).save(folder / "hazard.npz")

        return HazardNetwork.load(cached(["hazard", *key, asdict(past.scale)], fit) / "hazard.npz")


def _summed(
    network: HazardNetwork, past: Past, edges: np.ndarray, links: Links, evidence: ChanceEvidence
) -> Tensor:
    """[Q, K] the hazard, summed up to each interval's end."""
    pace = pace_of(past, links.time, edges)
    log_hazard: Tensor = network(evidence.values, evidence.group, links.type_or_any, pace)
    return log_hazard.double().exp().cumsum(dim=1)


def _fitted_until(past: Past) -> float:
    """The end of the events that the network learns from: the day by which the history had grown
    by its last step, in length or in events."""
    scale = past.scale
    length = scale.day * step_below(past.length / scale.day, FITS_PER_DOUBLING)
    by_length = past.before(past.end, np.array([past.length - length]))[0]
    count = int(step_below(past.count, FITS_PER_DOUBLING))
    by_count = float(past.events.stream.time[count - 1])
    return min(float(scale.day_of(max(by_length, by_count))) + scale.day, past.end)


def _length_needed(past: Past, horizon: float) -> float:
    return MIN_HORIZONS * max(horizon, past.scale.day)
