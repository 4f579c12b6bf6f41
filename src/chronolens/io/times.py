"""Read a column of numbers or dates as exact times."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from chronolens.io import cells as cell
from chronolens.io.cells import CellError, Cells, quoted, refuse

_ISO = "ISO8601"
_ZONED = r".*\d[:T]\d[\d:.,]*\s*(?:[AP]M\s*)?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)(?: \d{4})?"
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LARGEST = 2**62  # so that the difference of two times fits in int64
_CHUNK = 200_000  # pandas makes a Python string of every date that it parses


@dataclass(frozen=True)
class Times:
    """Times as `whole + fraction`: one float64 cannot tell today's nanoseconds apart."""

    whole: np.ndarray  # int64; for dates, seconds since 1970
    fraction: np.ndarray | float  # in [0, 1)
    written: Cells  # what to show the user
    is_date: bool = False
    zone: str | None = None
    date_format: str | None = None  # None for ISO 8601


def read_times(
    cells: Cells,
    date_format: str | None = None,
    decimal_comma: bool = False,
    zone: str | None = None,
) -> Times:
    """Read numbers, datetimes or dates in text. Dates without a zone are taken in `zone`."""
    cells = cell.decoded(cells)
    refuse(cell.is_empty(cells), cells, "is not a time")
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _from_dates(cells, cells, zone)
    if not (cell.is_text(cells) or cell.is_numeric(cells)):
        raise CellError(f"values of type {cells.type} are neither numbers nor dates")
    if date_format is None and (cell.is_numeric(cells) or _are_mostly_numbers(cells)):
        return _from_numbers(cells, decimal_comma)
    dates, found_format = _parse_dates(cell.to_text(cells), date_format)
    return replace(_from_dates(dates, cells, zone), date_format=found_format)


def _are_mostly_numbers(text: Cells) -> bool:
    sample = text[:1000]
    like_numbers = rf"\s*(?:{cell.NUMBER}|-?\d[\d.\s\x{{a0}}]*,[\d,.]+)\s*"
    return 2 * cell.matches(sample, like_numbers).sum() >= len(sample)


def _from_numbers(cells: Cells, decimal_comma: bool) -> Times:
    fraction: np.ndarray | float = 0.0
    written = None
    if cell.is_text(cells) or pa.types.is_integer(cells.type):
        with suppress(pa.ArrowInvalid):
            written = cells.cast(pa.int64())
    if written is None:
        written = pa.array(cell.to_numbers(cells, decimal_comma))
    numbers = np.asarray(written)
    refuse((numbers >= _LARGEST) | (numbers <= -_LARGEST), cells, "is too large for a time")
    if numbers.dtype.kind == "f":
        numbers, fraction = np.divmod(numbers, 1)
    return Times(numbers.astype(np.int64, copy=False), fraction, written)


def _from_dates(dates: Cells, written: Cells, zone: str | None) -> Times:
    if pa.types.is_date(dates.type):
        dates = dates.cast(pa.timestamp("ms"))
    if dates.type.tz is None and zone not in (None, "UTC"):
        dates = pc.assume_timezone(dates, zone, ambiguous="earliest", nonexistent="latest")
    per_second = _TICKS_PER_SECOND[dates.type.unit]
    whole, ticks = np.divmod(np.asarray(dates.cast(pa.int64())), per_second)
    return Times(whole, ticks / per_second, written, is_date=True, zone=dates.type.tz)


def _parse_dates(text: Cells, date_format: str | None) -> tuple[Cells, str | None]:
    """Dates, and the one format that reads them all."""
    # pandas would read "now" and "today" from the wall clock.
    refuse(~cell.matches(text, r".*\d.*"), text, "is neither a number nor a date")
    zoned = cell.matches(text, _ZONED)
    refuse(zoned != zoned[0], text, "cannot be placed: only some of the dates have a time zone")
    zone = "UTC" if zoned[0] else None
    if date_format is None:
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.timestamp("us", zone)), None

    first = text[0].as_py()
    readings, failures = {}, []
    # ISO dates pass under any format, so that a query can always use them.
    for candidate in [date_format, _ISO] if date_format else [_ISO, *_guess_formats(first)]:
        try:
            readings[candidate] = _parse_with(text, candidate, zone)
        except CellError as failure:
            failures.append(failure)
        if readings and (date_format or candidate == _ISO):
            break
    if not readings:
        raise max(failures, key=lambda failure: failure.index)
    (found, dates), *others = readings.items()
    for other, other_dates in others:
        if ("%m" in found and found.index("%m") != other.index("%m")) or other_dates != dates:
            raise CellError(
                f"{quoted(first)} could be day first or month first; "
                f"say which with \"data.date_format='{other}'\" or \"data.date_format='{found}'\""
            )
    return dates, None if found == _ISO else found


def _guess_formats(date: str) -> list[str]:
    """Every usual way to read one date."""
    # pandas finds no format for a twelve-hour time unless it is in the morning.
    morning = re.sub(r"\d\d?(:[\d:]+\s*)[AP]M", r"11\1AM", date, flags=re.IGNORECASE)
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(morning, dayfirst=day) for day in (False, True)]
    formats = [guess for guess in guesses if guess and not re.match("%Y.?%d", guess)]
    formats = [guess for guess in formats if "%Y" in guess]
    # "May" is both a full and a short month name.
    formats += [guess.replace("%B", "%b") for guess in formats]
    formats += [guess.replace("%b", "%B") for guess in formats]
    return list(dict.fromkeys(formats))


def _parse_with(text: Cells, date_format: str, zone: str | None) -> Cells:
    parts = []
    for start in range(0, len(text), _CHUNK):
        chunk = text[start : start + _CHUNK].to_pandas()
        try:
            dates = pd.to_datetime(chunk, format=date_format, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise CellError(f"data.date_format={quoted(date_format)} is invalid: {error}") from None
        if dates.isna().any():
            index = start + int(dates.isna().argmax())
            problem = f"is not a date in the format {date_format!r}"
            if date_format == _ISO:
                problem = (
                    "is neither a number nor a date like 2024-12-31 23:59:59; "
                    "give another spelling as in \"data.date_format='%d/%m/%y %H:%M'\""
                )
            raise CellError(f"{quoted(text[index])} {problem}", index)
        parts.append(dates)
    dates = pd.concat(parts)
    return pa.array(dates if zone else dates.dt.tz_localize(None))
