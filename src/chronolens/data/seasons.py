"""Which calendar and seasonal inputs a signal gets, and their values."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.readings import Readings
from chronolens.errors import require
from chronolens.graph.snapshots import Calendar
from chronolens.io.clock import DAY, WEEK, Clock

TIME_OF_DAY, DAY_OF_WEEK = "time of day", "day of week"
#: The season of weekly, monthly and quarterly readings, by their least and most days apart.
_STEPS_IN_SEASON = {(6.9, 7.1): 52, (28, 31): 12, (89, 92): 4}
_DAYS_BACK, _SEASONS_BACK = 14, 4


def check_season(option: Any) -> None:
    require(
        isinstance(option, str | None) or (type(option) is int and option >= 2),
        "data.season must be auto, null, a number of steps from 2, or a length such as 1d",
    )


@dataclass(frozen=True)
class Seasons:
    """A model gets only what repeats within training, as it could learn nothing of the rest."""

    length: int | None = None  # the steps after which the readings repeat
    harmonics: int = 0  # of the time of day
    weekend: bool = False  # whether weekends are told from weekdays
    weekdays: bool = False  # and each day of the week from the others

    @classmethod
    def fit(cls, readings: Readings, end: int, option: str | int | None) -> Self:
        """On the steps before `end`. `option` is `data.season`."""
        length, seconds = _length(readings, end, option), readings.step_seconds
        dates = readings.dates(np.arange(end))
        if dates is None or not seconds or seconds > 1.05 * DAY:
            return cls(length)
        days = end / readings.steps_in(WEEK) * 7
        harmonics = min(int(DAY / seconds) // 2, 4) if days >= 2 else 0
        return cls(length, harmonics, days >= 2 and len(set(_is_weekend(dates))) == 2, days >= 14)

    @property
    def clock_names(self) -> list[str]:
        """Of each column of `Calendar.clock`."""
        num_days = int(self.weekend) + (7 if self.weekdays else 0)
        return [TIME_OF_DAY] * (2 * self.harmonics) + [DAY_OF_WEEK] * num_days

    def num_inputs(self, steps_ahead: int) -> int:
        """The width of `Calendar.at`."""
        return len(self.clock_names) + (0 if self.length is None else steps_ahead + 2)

    def describe(self, readings: Readings) -> str:
        parts = list(dict.fromkeys(self.clock_names))
        if self.length:
            parts.append(f"a season of {self.length:,} steps")
        if parts or readings.step_seconds:
            return ", ".join(parts) or "none"
        return "none: set data.start and data.step_length, or data.season"

    def calendar(
        self, readings: Readings, usual: Tensor | None, ahead: np.ndarray
    ) -> Calendar | None:
        if usual is None and not self.clock_names:
            return None
        return Calendar(self._clock(readings), usual, torch.tensor([0, *ahead]))

    def earlier(self, readings: Readings, furthest: int, count: int) -> np.ndarray:
        """[count, T + furthest] the step of the same time in each of the last `count` seasons that
        a forecast `furthest` steps ahead may see, or -1. Times that the file skips are counted."""
        assert self.length is not None
        step, seconds = np.arange(len(readings) + furthest), readings.step_seconds
        dates = readings.dates(step)
        if readings.pace.has_pauses:
            place = step
        elif dates is not None and seconds and seconds <= DAY:
            place = np.round((dates - dates[0]).total_seconds() / seconds)  # by the local clock
        else:
            gaps = np.round(np.diff(readings.time) / readings.gap).clip(min=1)
            place = np.concatenate([[0], gaps, np.ones(furthest)]).cumsum()
        step_at = pd.Series(step, place.astype(np.int64)).groupby(level=0).first()
        back = self.length * (np.arange(count) + math.ceil(furthest / self.length))
        wanted = np.asarray(place, np.int64) - back[:, None]
        found = step_at.reindex(wanted.ravel(), fill_value=-1).to_numpy().reshape(wanted.shape)
        return np.where(found <= step - furthest, found, -1)

    def is_daily(self, readings: Readings) -> bool:
        return bool(readings.step_seconds) and math.isclose(
            self.length or 0, readings.steps_in(DAY)
        )

    def num_averaged(self, readings: Readings) -> int:
        return _DAYS_BACK if self.is_daily(readings) else _SEASONS_BACK

    def longest_silence(self, readings: Readings) -> int | None:
        """After which too few of the seasons behind a usual reading are left."""
        return None if self.length is None else self.length * self.num_averaged(readings) // 2

    def usual(self, readings: Readings, scaled: Tensor, furthest: int) -> Tensor | None:
        """The mean of the [T, V] `scaled` readings over earlier seasons. Of earlier days, a weekday
        takes only weekdays, and a Saturday or Sunday only weekends."""
        if self.length is None:
            return None
        earlier = self.earlier(readings, furthest, self.num_averaged(readings))
        if self.is_daily(readings) and self.weekend:
            weekend = _is_weekend(readings.dates(np.arange(earlier.shape[1])))
            earlier = np.where(weekend[earlier] == weekend, earlier, -1)
        total, count = torch.zeros(2, earlier.shape[1], scaled.shape[1])
        for step in torch.from_numpy(earlier):
            values = scaled[step].masked_fill_(step[:, None] < 0, torch.nan)
            count += ~values.isnan()
            total += values.nan_to_num_()
        return total / count

    def _clock(self, readings: Readings) -> Tensor:
        columns = np.zeros((len(readings), 0))
        if self.clock_names:
            dates = readings.dates(np.arange(len(readings)))
            assert dates is not None
            turn = 2 * np.pi * (dates - dates.normalize()).total_seconds().to_numpy() / DAY
            angles = np.outer(turn, np.arange(1, self.harmonics + 1))
            week = [_is_weekend(dates)] if self.weekend else []
            if self.weekdays:
                week += [dates.day_of_week == day for day in range(7)]
            columns = np.column_stack([np.sin(angles), np.cos(angles), *week])
        return torch.tensor(columns, dtype=torch.float32)


def _is_weekend(dates: Any) -> np.ndarray:
    return np.asarray(dates.day_of_week >= 5)


def _length(readings: Readings, end: int, option: str | int | None) -> int | None:
    seconds = readings.step_seconds
    if option is None or (option == "auto" and not seconds):
        return None
    if option == "auto":
        assert seconds
        found = [n for (low, high), n in _STEPS_IN_SEASON.items() if low <= seconds / DAY <= high]
        length = found[0] if found else readings.steps_in(WEEK if seconds > 0.95 * DAY else DAY)
        return round(length) if 2 <= length <= end / 2 and _is_whole(length) else None
    if not isinstance(option, str):
        length = option
    else:
        require(seconds, f"data.season={option} needs dates, or data.step_length: or give steps")
        length = readings.steps_in(Clock("float", 0, in_seconds=True).duration(option))
        require(length >= 2, f"data.season={option} is shorter than two steps")
    require(length < end, f"data.season={option} must be shorter than training's {end:,} steps")
    return round(length)


def _is_whole(number: float) -> bool:
    return abs(number - round(number)) < 1e-6
