"""Convert between the user's times and the float64 times that models read."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.errors import ConfigError, require
from chronolens.io import cells as cell
from chronolens.io.cells import CellError, Cells, quoted, refuse
from chronolens.io.format import EPOCHS, TableFormat
from chronolens.io.times import (
    ERA,
    Times,
    are_mostly_numbers,
    date_format_of,
    may_be_day_numbers,
    read_as_told,
    read_times,
)

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 7 * 86_400
_SECONDS = {"y": 31_557_600, "w": WEEK, "d": DAY, "h": HOUR, "min": MINUTE, "s": 1, "ms": 1e-3}


@dataclass(frozen=True)
class Clock:
    """An internal time is the written time minus `origin`. Dates count in seconds."""

    kind: Literal["integer", "float", "datetime", "date_text"]
    origin: int
    in_seconds: bool = False
    zone: str | None = None
    date_format: str | None = None
    #: For dates, the seconds of which every time is a multiple: 86,400, 3,600, 60 or 1.
    resolution: int = 1

    @classmethod
    def fit(cls, times: Times, in_seconds: bool = False) -> Self:
        """The clock that starts at the earliest of `times`."""
        origin = int(times.whole.min())
        if not times.is_date:
            is_integer = pa.types.is_integer(times.written.type)
            return cls("integer" if is_integer else "float", origin, in_seconds)
        is_typed = pa.types.is_temporal(times.written.type)
        kind: Literal["datetime", "date_text"] = "datetime" if is_typed else "date_text"
        return cls(kind, origin, True, times.zone, times.date_format, _resolution(times))

    @property
    def has_dates(self) -> bool:
        return self.kind in ("datetime", "date_text")

    def read(
        self, cells: Cells, decimal: str | None = None, options: TableFormat | None = None
    ) -> Times:
        """Read further times, which must be of this clock's kind. `options` are their file's."""
        options = options or TableFormat()
        if not self.has_dates:
            times = read_times(cells, decimal=decimal)
        else:
            times = read_as_told(
                cells, options, decimal, self._format_of(cells, decimal), self.zone
            )
        if times.is_date != self.has_dates:
            found, wanted = ("a date", "numbers") if times.is_date else ("a number", "dates")
            problem = f"{quoted(cells[0])} is {found}, but the data's times are {wanted}"
            fixes = [{"date_format": "excel"}] if may_be_day_numbers(times) else []
            raise CellError(problem, fixes=fixes)
        if times.date_format in EPOCHS and self.origin > ERA[0] and options.doubts("far_times"):
            refuse(times.whole < ERA[0] / 5, cells, f"would be before 1974 as {times.date_format}")
        return times

    def _format_of(self, cells: Cells, decimal: str | None) -> str | None:
        """Later dates that are numbers may be of another kind, such as seconds for milliseconds."""
        are_numbers = cell.is_numeric(cells) or (cell.is_text(cells) and are_mostly_numbers(cells))
        has_own_digits = re.fullmatch(r"(%[YymdjHMS]\.?)+", self.date_format or "")
        if not are_numbers or has_own_digits or self.origin < ERA[0]:
            return self.date_format
        return date_format_of(read_times(cells, decimal=decimal)) or self.date_format

    def since_origin(self, times: Times) -> np.ndarray:
        return (times.whole - self.origin).astype(np.float64) + times.fraction

    def parse(self, values: Any) -> np.ndarray:
        """Internal times for numbers, strings or datetimes; one value gives a 0-d array."""
        if not pd.api.types.is_list_like(values):
            return self.parse([values]).reshape(())
        if len(values) == 0:
            return np.empty(0)
        return self.since_origin(self.read(cell.as_cells(values)))

    def format(self, times: Any) -> np.ndarray:
        """Internal times in the user's kind: numbers, datetimes or dates in text."""
        times = np.atleast_1d(np.asarray(times, dtype=np.float64))
        if self.kind == "integer" and (times % 1 == 0).all():
            return times.astype(np.int64) + self.origin
        if not self.has_dates:
            return times + self.origin
        dates = self.dates(times)
        if self.kind == "datetime":
            return dates.to_numpy()
        text = dates.strftime(self.date_format) if self.date_format else dates.astype(str)
        return text.to_numpy(dtype=object)

    def dates(self, times: np.ndarray) -> pd.DatetimeIndex:
        """Internal times as dates, for a clock that has them."""
        elapsed = np.round(times * 1e6).astype("timedelta64[us]")
        dates = pd.DatetimeIndex(np.datetime64(self.origin, "s") + elapsed)
        return dates.tz_localize("UTC").tz_convert(self.zone) if self.zone else dates

    def duration(self, value: float | str) -> float:
        """A length of time: a number in the file's unit or, for dates, text such as `12h`."""
        match = re.fullmatch(rf"({cell.NUMBER})\s*([a-z]*)", str(value).strip().lower())
        if not match or (match[2] and match[2] not in _SECONDS):
            raise ConfigError(
                f"{quoted(value)} is not a length of time: "
                f"give a number, alone or with one of the units {', '.join(_SECONDS)}"
            )
        require(
            self.in_seconds or not match[2],
            f"{quoted(value)} has a unit, but the data's times are numbers whose unit is "
            "not known: give a number in their unit. If they are dates, train with "
            "data.date_format, such as unix or unix_ms",
        )
        length = float(match[1]) * _SECONDS.get(match[2], 1)
        require(0 < length < math.inf, f"A length of time must be above 0, not {quoted(value)}")
        return length

    def describe(self, age: float) -> str:
        """A short label for a length of time, such as `3 h` or `42`."""
        if not self.in_seconds:
            return _rounded(age)
        unit = next((u for u, size in _SECONDS.items() if u != "w" and abs(age) >= size), "s")
        return f"{_rounded(age / _SECONDS[unit])} {unit}"


def _resolution(times: Times) -> int:
    some = times.whole[:: max(1, len(times.whole) // 100_000)]
    dates = pd.DatetimeIndex(some.astype("datetime64[s]"), tz="UTC")
    local = dates.tz_convert(times.zone or "UTC").tz_localize(None).as_unit("s").asi8
    if np.any(times.fraction):
        return 1
    return next(size for size in (DAY, HOUR, MINUTE, 1) if not (local % size).any())


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 10 <= abs(number) < 1e9 else f"{number:.2g}"
