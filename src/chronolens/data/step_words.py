"""A signal's nodes, steps and values, in words."""

from calendar import day_abbr
from dataclasses import replace

import numpy as np

from chronolens.data.readings import Readings
from chronolens.data.steps import MONTH
from chronolens.io.clock import DAY, HOUR, MINUTE, WEEK
from chronolens.wording import counted, escaped, joined

_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}


def node_name(readings: Readings, node: int) -> str:
    return escaped(str(readings.node_ids(np.array([node]))[0]))


def lead_time(readings: Readings, steps: int) -> str:
    """Such as "1 hour", or "12 steps" where their length is not known."""
    seconds = readings.step_seconds or 0
    if readings.pace.day_of_month:
        count = steps * round(seconds / MONTH)
        return counted(count, "month") if count % 12 else counted(count // 12, "year")
    if readings.pace.has_pauses:  # the time that passes depends on when they start
        return counted(steps, "working day" if seconds == DAY else "step")
    for unit, size in _UNITS.items():
        number = steps * seconds / size
        if number >= 1 and abs(number - round(number)) < 1e-6:
            return counted(round(number), unit)
    return counted(steps, "step")


def described_steps(readings: Readings) -> str:
    """Such as "150, 1 day apart, on Mon, Tue, Wed, Thu and Fri"."""
    pace, parts = readings.pace, [f"{len(readings):,}"]
    if readings.step_seconds:
        parts.append(f"{lead_time(replace(readings, pace=pace.unpaused), 1)} apart")
    if pace.weekdays is not None:
        parts.append(f"on {joined([day_abbr[day] for day in pace.weekdays])}")
    if pace.times_of_day is not None:
        parts.append(f"{len(pace.times_of_day):,} a day")
    if readings.written_time is not None:
        absent = np.isnan(readings.values).all(axis=(1, 2)).sum()
        if absent:
            parts.append(f"{absent:,} without a reading")
    return ", ".join(parts)


def moments(readings: Readings, steps: np.ndarray, with_day: bool = False) -> list[str]:
    """Such as "16:30", "Tue 6 Mar 16:30", "6 Mar 2012" or "step 950"."""
    return _worded(readings, steps, "{0:%a} {0.day} {0:%b} " if with_day else "")


def full_moments(readings: Readings, steps: np.ndarray) -> list[str]:
    """Such as "6 Mar 2012 16:30"."""
    return _worded(readings, steps, "{0.day} {0:%b %Y} ")


def _worded(readings: Readings, steps: np.ndarray, day: str) -> list[str]:
    """`day` is the pattern of what stands before a time of day."""
    dates, seconds = readings.dates(steps), readings.step_seconds
    if dates is None or not seconds:
        return [f"step {escaped(str(label))}" for label in readings.step_labels(np.asarray(steps))]
    if seconds >= 0.95 * DAY:
        return [f"{date.day} {date:%b %Y}" for date in dates]
    clock = "%H:%M"
    if seconds % 60:
        clock += ":%S" if seconds >= 1 else ":%S.%f"
    return [day.format(date) + date.strftime(clock) for date in dates]


def decimals(deviation: float) -> int:
    """As many as show about a hundredth of this spread."""
    if not deviation > 0:
        return 3
    return max(2 - round(np.log10(deviation)), 0)


def amount(value: float, deviation: float, sign: str = "") -> str:
    """`sign` is "+" to show that of a positive value."""
    digits = decimals(deviation)
    rounded = round(float(value), digits) + 0.0  # never -0
    return format(rounded, f"{sign},.{digits}f").replace("-", "−")
