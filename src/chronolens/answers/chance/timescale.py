"""The lengths of time that the chances work in, and the stretches of time that they skip.

Both follow from the events before a question alone, and neither is moved by a few stray times.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from chronolens.data.periods import round_length
from chronolens.io.clock import Clock

HOUR, DAY, WEEK = 3600.0, 86_400.0, 604_800.0
EVENTS_A_WEEK = 300  # about, where the length of a week is ours to choose
MIN_SILENT_DAYS = 4  # a long weekend is no shutdown
STRAY_SHARE = 0.1  # a day with less than this of the usual events does not end a shutdown
USUAL_DAYS = 28  # the days with events that say what is usual
RECENT_GAPS = 56  # between days with events: enough to hold several weekends


@dataclass(frozen=True)
class TimeScale:
    """Real days and weeks where they suit the data, and else lengths that play their parts."""

    tick: float  # the smallest gap between times
    day: float  # a pair's events within one of these are one occasion
    week: float  # the shortest horizon whose level is measured
    midnight: float  # a time at which a day starts
    cycle: float | None  # a real week or day, after which the traffic repeats

    @classmethod
    def of(cls, time: np.ndarray, clock: Clock) -> Self:
        gaps = np.diff(time)
        gaps = gaps[gaps > 0]
        span = float(np.minimum(gaps, 2 * _longest_usual(gaps)).sum()) or 1.0
        tick = max(float(gaps.min(initial=span)), span / 1e9)
        cycle: float | None = None
        if clock.in_seconds and tick <= DAY and span >= 3 * WEEK:
            day, week, cycle = DAY, WEEK, WEEK
        else:
            wanted = float(np.clip(EVENTS_A_WEEK * span / len(time), span / 128, span / 16))
            if wanted > 64 * tick:
                week = round_length(clock, wanted)
            else:  # times on a coarse grid, such as snapshots
                week = tick * 2.0 ** max(math.floor(math.log2(wanted / tick)), 0)
            day = max(week / 8, tick)
            if clock.in_seconds and tick < DAY and span >= 3 * DAY:
                cycle = DAY
        since_midnight = _local_origin(clock) % day
        if day <= 8 * tick:  # questions are asked on the grid, so days must start on it
            since_midnight -= since_midnight % tick
        return cls(tick, day, week, -since_midnight, cycle)

    def edges(self, longest: float) -> np.ndarray:
        """The ends of the hazard's intervals: at least one, and no further one past `longest`."""
        if self.cycle == WEEK:
            short = np.array([HOUR, 6 * HOUR, DAY, 3 * DAY])
        else:
            short = self.week / np.array([64, 16, 4, 2])
        edges = np.append(short[short >= self.tick], self.week * 2.0 ** np.arange(48))
        return edges[: max(edges.searchsorted(longest, "right"), 1)]

    def day_of(self, time: np.ndarray | float, parts: int = 1) -> np.ndarray:
        """The start of each time's day, or of its part of the day."""
        length = self.day / parts
        return np.floor((time - self.midnight) / length + 1e-9) * length + self.midnight


@dataclass(frozen=True, eq=False)
class Shutdowns:
    """Stretches in which the whole log stood still for far longer than it usually does: holidays,
    outages, and the years between a stray time and the rest. They say nothing about any one pair,
    so the chances read a *running time*, which stands still in them too."""

    start: np.ndarray  # [S] the last event before each
    end: np.ndarray  # [S]
    skipped: np.ndarray  # [S] the part of each that does not count
    usual_pause: float  # the longest silence that is ordinary at the end, and at least a day

    @classmethod
    def before(cls, end: float, time: np.ndarray, day_starts: np.ndarray, scale: TimeScale) -> Self:
        """`day_starts` are the ids of each day's first event."""
        count = time.searchsorted(end)
        first = day_starts[day_starts < count]
        events = np.diff(first, append=count)
        usual = pd.Series(events).rolling(USUAL_DAYS, min_periods=1).median().to_numpy()
        is_stray = events < STRAY_SHARE * usual
        is_working = ~is_stray
        # Until work resumes, a lull may as well be the new level.
        is_working[np.flatnonzero(is_working).max(initial=0) :] = True

        gap_start = time[first + events - 1][is_working]
        gap_end = np.append(time[first][is_working], end)[1:]
        gaps = gap_end - gap_start
        longest = _longest_usual(gaps)
        pause = np.maximum(longest, _longest_lately(gaps))  # the traffic may have dwindled
        is_shutdown = gaps > np.maximum(2 * pause, MIN_SILENT_DAYS * scale.day)
        # Whole weeks go if they can, which leaves the weekends where they were.
        kept = np.minimum(gaps % scale.week, longest)
        kept[is_stray[is_working]] = 0  # the same shutdown goes on after a stray row
        usual_pause = float(pause[-1:].max(initial=scale.day))
        skipped = gaps - kept
        return cls(gap_start[is_shutdown], gap_end[is_shutdown], skipped[is_shutdown], usual_pause)

    def running(self, time: np.ndarray) -> np.ndarray:
        if not len(self.start):
            return time
        pauses = self.end - self.skipped
        pause = pauses.searchsorted(time, "right")
        stopped = np.append(-np.inf, self._running_ends)[pause]
        return np.maximum(time - self._skipped_before[pause], stopped)

    def real(self, running: np.ndarray) -> np.ndarray:
        """The latest times that have these running times."""
        return running + self._skipped_before[self._running_ends.searchsorted(running, "right")]

    def spare(self, starts: np.ndarray, length: float) -> np.ndarray:
        """Whether they took little of each of these periods."""
        return self.running(starts + length) - self.running(starts) >= 0.9 * length

    @property
    def _skipped_before(self) -> np.ndarray:
        return np.append(0, self.skipped.cumsum())

    @property
    def _running_ends(self) -> np.ndarray:
        return np.subtract(self.end, self.skipped.cumsum())


def step_below(size: float, steps_per_doubling: int) -> float:
    """What is fitted as a history grows is fitted at the same sizes for every question."""
    return float(2 ** (math.floor(math.log2(size) * steps_per_doubling) / steps_per_doubling))


def _longest_usual(gaps: np.ndarray) -> float:
    """Such as a weekend: half of eight equal runs of the gaps hold one that is as long."""
    if not len(gaps):
        return 0.0
    longest = sorted(part.max() for part in np.array_split(gaps, min(len(gaps), 8)))
    return float(longest[len(longest) // 2])


def _longest_lately(gaps: np.ndarray) -> np.ndarray:
    """Of the gaps shortly before each, the second longest, so that one shutdown hides no other."""
    recent = pd.Series(gaps).rolling(RECENT_GAPS, min_periods=2, closed="left")
    return recent.quantile(1 - 1 / RECENT_GAPS, interpolation="lower").fillna(0).to_numpy()


def _local_origin(clock: Clock) -> float:
    if clock.zone is None:
        return clock.origin
    return float(clock.dates(np.zeros(1)).tz_localize(None).as_unit("s").asi8[0])
