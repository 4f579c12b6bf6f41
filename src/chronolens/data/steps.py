"""When the steps of a signal fall: at a fixed distance, or by the calendar."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from chronolens.io.clock import DAY, HOUR, WEEK, Clock

MONTH = 365.25 * DAY / 12
TOLERANCE = 0.2  # of a step: a time that near to one is a late or early stamp of it
_MOST_STEPS_PER_TIME = 100
_ROUND_SECONDS = (DAY, HOUR, 1800, 900, 600, 300, 60, 30, 10, 5, 1)
_DAYS_OF_MONTH = {
    "first": pd.offsets.MonthBegin,
    "last": pd.offsets.MonthEnd,
    "same": lambda count: pd.DateOffset(months=count),
    "first working": pd.offsets.BusinessMonthBegin,
    "last working": pd.offsets.BusinessMonthEnd,
}


@dataclass(frozen=True)
class Pace:
    """The rule that leads from one step to the next. Times are a `Clock`'s."""

    length: float = 1.0  # the usual time between steps
    day_of_month: str | None = None  # a key of `_DAYS_OF_MONTH`, if steps are whole months apart
    is_local: bool = False  # steps keep their time of day when the clocks change
    weekdays: list[int] | None = None  # those that have steps, from 0 for Monday; None: all
    times_of_day: list[float] | None = None  # likewise, in seconds from midnight

    @property
    def has_pauses(self) -> bool:
        return self.weekdays is not None or self.times_of_day is not None

    @property
    def unpaused(self) -> Self:
        return replace(self, weekdays=None, times_of_day=None)

    def steps_in(self, seconds: float) -> float:
        """On average, over whole days or weeks."""
        count = seconds / self.length
        if self.times_of_day is not None and seconds >= DAY:
            count *= len(self.times_of_day) * self.length / DAY
        if self.weekdays is not None and seconds >= WEEK:
            count *= len(self.weekdays) / 7
        return count

    def around(self, clock: Clock, anchor: float, first: float, last: float) -> np.ndarray:
        """The times of the steps from about `first` to about `last`, if one falls at `anchor`."""
        start, end = (first - anchor) / self.length, (last - anchor) / self.length
        numbers = np.arange(math.floor(start) - 1, math.ceil(end) + 2)
        times = anchor + numbers * self.length
        if self.day_of_month is not None:
            date, offset = _local(clock, np.array([anchor]))[0], _DAYS_OF_MONTH[self.day_of_month]
            months = numbers * round(self.length / MONTH)
            times = _from_local(
                clock, pd.DatetimeIndex([date + offset(n) for n in months.tolist()])
            )
        elif self.is_local:
            elapsed = pd.to_timedelta(numbers * round(self.length), unit="s")
            times = _from_local(clock, _local(clock, np.array([anchor]))[0] + elapsed)
        if self.weekdays is not None:
            times = times[np.isin(_local(clock, times).day_of_week, self.weekdays)]
        if self.times_of_day is not None:
            times = times[np.isin(_time_of_day(_local(clock, times)), self.times_of_day)]
        return times

    def after(self, clock: Clock, last: float, count: int) -> np.ndarray:
        """The times of the `count` steps that follow the one at `last`."""
        span = (count + 1) * self.length
        if self.has_pauses:
            span = (count / self.steps_in(WEEK) + 1) * WEEK
        times = self.around(clock, last, last, last + span)
        return times[times > last + self.length / 2][:count]


class Placement(NamedTuple):
    """Where the distinct times of a file fall among the steps of a pace."""

    pace: Pace
    grid: np.ndarray  # the time of every step, from that of the file's first time to its last's
    step: np.ndarray  # the nearest to each time
    error: np.ndarray  # how far each time is from it, in steps

    @classmethod
    def of(cls, pace: Pace, clock: Clock, times: np.ndarray) -> Self | None:
        """None if the pace has far more steps than there are times."""
        if (times[-1] - times[0]) / pace.length > _MOST_STEPS_PER_TIME * max(len(times), 100):
            return None
        margin = WEEK if pace.has_pauses else 0
        first, last = times[0] - margin, times[-1] + margin
        grid = pace.unpaused.around(clock, times[-1], first, last)
        anchor = _round_anchor(clock, times[-1], times - grid[nearest(grid, times)], pace.length)
        grid = pace.around(clock, anchor, first, last)
        if not len(grid):
            return None
        step = nearest(grid, times)
        error = np.abs(times - grid[step]) / pace.length
        grid[step[error < 1e-9]] = times[error < 1e-9]  # as written, without rounding errors
        return cls(pace, grid[step[0] : step[-1] + 1], step - step[0], error)

    @classmethod
    def gathered(cls, pace: Pace, clock: Clock, times: np.ndarray) -> Self:
        """Each of any dates is in the step that last began. Steps count from a midnight."""
        midnight = _from_local(clock, _local(clock, times[:1]).normalize())[0]
        grid = pace.around(clock, midnight, times[0], times[-1])
        step = grid.searchsorted(times, side="right") - 1
        return cls(pace, grid[step[0] : step[-1] + 1], step - step[0], np.zeros(len(times)))

    @property
    def is_dense(self) -> bool:
        """Whether most steps with a time follow another at once."""
        gaps = np.diff(np.unique(self.step))
        return bool(2 * (gaps == 1).sum() >= len(gaps))

    @property
    def fits(self) -> bool:
        return self.is_dense and bool(self.error.max() <= TOLERANCE)

    @property
    def is_exact(self) -> bool:
        return self.fits and bool(self.error.max() < 1e-6)

    @property
    def num_absent(self) -> int:
        return len(self.grid) - len(np.unique(self.step))


def find_steps(clock: Clock, times: np.ndarray, gaps: np.ndarray) -> Placement | None:
    """The pace that the distinct `times` keep exactly, else one that they keep nearly, else the
    one that they miss least. `gaps` lie between each node's own consecutive times."""
    inexact = []
    for pace in _paces(clock, times, gaps):
        if placement := Placement.of(pace, clock, times):
            placement = with_pauses(placement, clock, times)
            if placement.is_exact:
                return placement
            inexact.append(placement)
    return min(
        inexact, key=lambda one: (not one.is_dense, (one.error > TOLERANCE).mean()), default=None
    )


def with_pauses(placement: Placement, clock: Clock, times: np.ndarray) -> Placement:
    """A weekday or a time of day that never has a reading is no step."""
    pace = placement.pace
    is_near = placement.error.max() <= TOLERANCE
    if not (clock.has_dates and is_near and placement.num_absent) or DAY % pace.length:
        return placement
    dates = _local(clock, placement.grid)
    slots = pd.DataFrame({"day": dates.normalize(), "weekday": dates.day_of_week})
    slots["time"] = _time_of_day(dates)
    slots["is_read"] = np.bincount(placement.step, minlength=len(dates)) > 0
    days = slots.groupby("day").agg({"weekday": "first", "is_read": "any"})
    weekdays = _ever_read(days["is_read"], days["weekday"], least=2)
    slots = slots if weekdays is None else slots[slots["weekday"].isin(weekdays)]
    pace = replace(
        pace, weekdays=weekdays, times_of_day=_ever_read(slots["is_read"], slots["time"], least=5)
    )
    return Placement.of(pace, clock, times) or placement


def pace_of(clock: Clock, length: float) -> Pace:
    """Of steps that the user says are this long."""
    return Pace(length, is_local=clock.zone is not None and length > HOUR and length % HOUR == 0)


def usual_gap(gaps: np.ndarray) -> float:
    return float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1.0


def nearest(grid: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The position of each time's nearest in the ascending `grid`."""
    return ((grid[1:] + grid[:-1]) / 2).searchsorted(times)


def roundest(clock: Clock, gap: float) -> float:
    """The roundest length of time within a twentieth of `gap`."""
    for unit in _ROUND_SECONDS:
        length = round(gap / unit) * unit
        if clock.has_dates and abs(length - gap) <= gap / 20:
            return float(length)
    return float(f"{gap:.2g}")


def _paces(clock: Clock, times: np.ndarray, gaps: np.ndarray) -> Iterator[Pace]:
    """The likeliest first."""
    gap = usual_gap(gaps)
    months = round(gap / MONTH)
    if clock.has_dates and months and abs(gap - months * MONTH) < 5 * DAY:
        yield from (Pace(months * MONTH, day) for day in _DAYS_OF_MONTH)
    lengths = [roundest(clock, gap)]
    if len(gaps):  # their mean drifts less over a long file than any one of them
        lengths += [float(gaps.sum() / np.round(gaps / gap).sum()), float(gaps.min())]
    if clock.has_dates:  # as for three days a week, or two rounds a day
        lengths += [unit for unit in (DAY, HOUR) if unit < gap]
    for length in dict.fromkeys(lengths):
        if (pace := pace_of(clock, length)).is_local:
            yield pace
        yield Pace(length)


def _round_anchor(clock: Clock, last: float, offsets: np.ndarray, length: float) -> float:
    """The time of the last step, from how far each time lies after a step if one is at `last`.
    Stamps that scatter around a round time are of that time."""
    middle = float(np.median(offsets))
    anchor, scatter = last + middle, 3 * float(np.median(np.abs(offsets - middle)))
    if not (clock.has_dates and scatter):
        return anchor
    for unit in _ROUND_SECONDS:
        rounded = round((anchor + clock.origin) / unit) * unit - clock.origin
        if unit <= min(length, HOUR) and abs(rounded - anchor) <= min(scatter, length / 10):
            return float(rounded)
    return anchor


def _ever_read(is_read: pd.Series, slot: pd.Series, least: int) -> list | None:
    """The slots that have a reading, if others never have one in `least` tries or more, and that
    is no accident of a file with many holes."""
    tries = is_read.groupby(slot).agg(["any", "size"])
    never = tries[~tries["any"]]
    if not len(never) or never["size"].min() < least:
        return None
    holes = 1 - is_read[~slot.isin(never.index)].mean()
    if len(tries) * holes ** never["size"].min() > 0.05:
        return None
    return [slot for slot in tries.index.tolist() if slot not in never.index]


def _local(clock: Clock, times: np.ndarray) -> pd.DatetimeIndex:
    return clock.dates(times).tz_localize(None)


def _from_local(clock: Clock, dates: pd.DatetimeIndex) -> np.ndarray:
    """An hour that passes twice is taken the first time, and one that is skipped at its end."""
    first_pass = np.ones(len(dates), bool)
    dates = dates.tz_localize(clock.zone or "UTC", first_pass, nonexistent="shift_forward")
    return np.unique((dates - pd.Timestamp(clock.origin, unit="s", tz="UTC")).total_seconds())


def _time_of_day(dates: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray((dates - dates.normalize()).total_seconds()).round(3)
