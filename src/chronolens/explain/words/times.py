"""Times as a sentence gives them: never finer than the file's own, and so that a reader can filter
the file by them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from chronolens.io.clock import DAY, HOUR, MINUTE, WEEK, Clock
from chronolens.wording import counted

_UNITS = {"second": 1, "minute": MINUTE, "hour": HOUR, "day": DAY}
_ROUND_SECONDS = (1, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK, 30 * DAY, 90 * DAY, 365 * DAY)


@dataclass(frozen=True)
class Lookback:
    """The times from `start` up to a query's."""

    start: float = -math.inf
    words: str = ""  # " since 9 November", or nothing for the whole past


@dataclass(frozen=True)
class TimeWords:
    """With a `period`, rows have only the time of their snapshot, so lengths count those."""

    clock: Clock
    period: float | None = None

    @cached_property
    def has_hours(self) -> bool:
        return self._has_dates and self.clock.resolution < DAY

    def round_lengths(self, longest: float) -> list[float]:
        """Ascending, and shorter than `longest`."""
        if self.clock.in_seconds and not self.period:
            return [size for size in _ROUND_SECONDS if self.clock.resolution <= size < longest]
        unit = self.period or 1.0
        top = math.floor(math.log10(max(longest / unit, 1e-9)))
        is_whole = self.period or self.clock.kind == "integer"
        powers = range(max(top - 3, 0) if is_whole else top - 3, top + 1)
        lengths = [unit * step * 10.0**power for power in powers for step in (1, 2, 5)]
        return [length for length in lengths if length < longest]

    def lookback(self, now: float, length: float) -> Lookback:
        """One of a day or more starts at midnight, and is told by its date."""
        if not self._has_dates or length < DAY:
            words = self.exactly(length).removeprefix("1 ")
            return Lookback(now - length, f" in the last {words}")
        day = self._date(now - length).date()
        midnight = pd.Timestamp(day).tz_localize(self.clock.zone, True, "shift_forward")
        start = midnight.timestamp() - self.clock.origin
        return Lookback(start, f" since {self.day(start, now)}")

    def moment(self, time: float, now: float) -> str:
        """`on 23 November`, `at 07:52 on 23 November`, `14 minutes ago` or `at time 188`."""
        if self.has_hours and now - time < DAY:
            return f"at {self._date(time):%H:%M} on {self.day(time, now)}"
        if self._has_dates:
            return f"on {self.day(time, now)}"
        if self.period or self.clock.in_seconds:
            return f"{self.roughly(now - time)} ago"
        return f"at time {self.clock.format(time)[0]:.15g}"

    def since(self, time: float, now: float) -> str:
        """`since 23 November`, `for 14 minutes` or `since time 188`."""
        moment = self.moment(time, now)
        if moment.endswith(" ago"):
            return f"for {moment.removesuffix(' ago')}"
        return f"since {moment.split(' ', 1)[1]}"

    def day(self, time: float, now: float) -> str:
        """With its year, unless that is the query's."""
        date = self._date(time)
        year = "" if date.year == self._date(now).year else f" {date.year}"
        return f"{date.day} {date.month_name()}{year}"

    def exactly(self, length: float) -> str:
        """In the largest unit of which it is a whole number: `60 hours`, and not `2 days`."""
        if self.period and math.isclose(length / self.period, round(length / self.period)):
            return counted(round(length / self.period), "snapshot")
        unit = "time unit"
        if self.clock.in_seconds:
            whole = [name for name, size in _UNITS.items() if length % size == 0]
            unit = whole[-1] if whole else "second"
            length /= _UNITS[unit]
        return counted(int(length), unit) if length % 1 == 0 else f"{length:,.12g} {unit}s"

    def time_of_day(self, times: np.ndarray) -> np.ndarray:
        """Seconds since midnight, on the file's own clock."""
        if not self.clock.zone:
            return (times + self.clock.origin) % DAY
        return self.clock.dates(times).tz_localize(None).as_unit("s").asi8 % DAY

    def roughly(self, age: float) -> str:
        """Rounded down, as people give an age."""
        if self.period:
            return counted(math.floor(age / self.period + 1e-9), "snapshot")
        unit = "second"
        for name, size in _UNITS.items():
            if age >= 2 * size or size <= self.clock.resolution:
                unit = name
        count = math.floor(age / _UNITS[unit])
        return counted(count, unit) if count else f"less than 1 {unit}"

    def _date(self, time: float) -> pd.Timestamp:
        return pd.Timestamp(self.clock.origin + math.floor(time), unit="s", tz=self.clock.zone)

    @cached_property
    def _has_dates(self) -> bool:
        return self.clock.has_dates and not self.period
