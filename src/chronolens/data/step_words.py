"""A signal's steps and values, in words."""

import numpy as np

from chronolens.data.readings import Readings
from chronolens.data.seasons import DAY

_UNITS = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}


def lead_time(readings: Readings, steps: int) -> str:
    """Such as "1 hour", or "12 steps" where their length is not known."""
    seconds = readings.step_seconds or 0
    if 28 * DAY <= seconds <= 31 * DAY:
        return _counted(steps, "month")
    for unit, size in _UNITS.items() if seconds < 28 * DAY else ():
        if (count := steps * seconds / size) >= 1 and abs(count - round(count)) < 1e-6:
            return _counted(round(count), unit)
    return _counted(steps, "step")


def moments(readings: Readings, steps: np.ndarray, with_day: bool = False) -> list[str]:
    """Such as "16:30", "Tue 6 Mar 16:30", "6 Mar 2012" or "step 950"."""
    dates, seconds = readings.dates(steps), readings.step_seconds
    if dates is None or not seconds:
        return [f"step {label}" for label in readings.step_labels(np.asarray(steps))]
    if seconds >= 0.95 * DAY:
        return [f"{date.day} {date:%b %Y}" for date in dates]
    clock = "%H:%M" if seconds % 60 == 0 else "%H:%M:%S" if seconds >= 1 else "%H:%M:%S.%f"
    return [f"{date:%a} {date.day} {date:%b} " * with_day + date.strftime(clock) for date in dates]


def amount(value: float, deviation: float, sign: str = "") -> str:
    """With the digits that tell readings of this spread apart."""
    digits = 3 if not deviation > 0 else max(1 - int(np.floor(np.log10(deviation) + 1e-9)), 0)
    if sign and abs(value) < (deviation or 1):
        digits += 1
    rounded = round(float(value), digits) + 0.0
    return format(rounded, f"{sign},.{digits}f").replace("-", "−")


def _counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"
