"""Read a signal: a column for each node, a row for each node and time, or an array."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.readers.columns import NODE_NAMES, TIME_NAMES, names_among
from chronolens.data.readers.readings_columns import find_columns, starts_with_ids
from chronolens.data.readers.readings_table import StepChoice, readings_in
from chronolens.data.readings import Readings, numbered
from chronolens.errors import ConfigError, DataError, require
from chronolens.io.arrays import is_array, read_array
from chronolens.io.cells import CellError
from chronolens.io.clock import DAY, WEEK, Clock
from chronolens.io.format import (
    ColumnKey,
    Columns,
    ReadingOptions,
    TableFormat,
    as_list,
    check_fields,
)
from chronolens.io.sources import Source, read_table
from chronolens.io.text import TextTable
from chronolens.io.times import read_times

_USUAL_CODES = r"0|-1|-?9{2,}8?(\.9+)?|255|-?3276[78]|65535|-?\d(\.\d+)?e\+[23]\d"
_LEAST_DISTINCT = 10  # with fewer, the readings are states such as on and off


@dataclass(eq=False, kw_only=True)
class SignalOptions(ReadingOptions):
    """`conf/data/signals.yaml` describes each field."""

    time: Columns = None
    node: ColumnKey | None = None
    missing: float | Sequence[float] | None = None
    start: str | None = None
    step_length: str | float | None = None
    graph_src: ColumnKey | None = None
    graph_dst: ColumnKey | None = None
    graph_time: ColumnKey | None = None
    weight: ColumnKey | None = None
    directed: bool = False
    distances: bool | None = None
    min_weight: float = 0
    graph_date_format: str | None = None
    graph_exclude: Columns = None
    graph_separator: str | None = None
    graph_encoding: str | None = None
    graph_header: bool | int | None = None
    graph_decimal: str | None = None
    graph_sheet: str | int | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        self.format = TableFormat.of(vars(self))
        self.graph_format = TableFormat.of(vars(self), "graph_")
        are_numbers = all(isinstance(code, int | float) for code in as_list(self.missing))
        require(are_numbers, "data.missing must be a number, or a list of them")
        is_weight = isinstance(self.min_weight, int | float) and self.min_weight >= 0
        require(is_weight, f"data.min_weight must be a number from 0, not {self.min_weight!r}")
        self.step_seconds, self.first_date = None, None
        if self.step_length is not None:
            try:
                self.step_seconds = Clock("integer", 0, in_seconds=True).duration(self.step_length)
            except ConfigError as error:
                raise ConfigError(f"data.step_length: {error}") from None
        if self.start is not None:
            require(self.step_seconds, "data.start needs data.step_length, such as 5min")
            self.first_date = _first_date(str(self.start), self.timezone)
            if (self.step_seconds or 0) >= DAY and self.format.doubts("steps"):
                self.first_date = self.first_date.tz_localize(None)  # days keep their hour

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From the `data.*` options that a run saved."""
        names = options.keys() & {field.name for field in fields(cls)}
        return cls(**{name: options[name] for name in names})


def read_readings(
    source: Source,
    options: SignalOptions,
    ids: pa.Array | None = None,
    steps: StepChoice | None = None,
) -> Readings:
    """`ids` and `steps` are a trained run's, whose later files may be laid out in another way."""
    is_later = ids is not None
    table_format = replace(options.format, is_shared=is_later)
    if is_array(source):
        is_plain = table_format.is_default and options.time is None and options.node is None
        require(is_plain or is_later, f"{source} is an array: no option for a table applies")
        values = read_array(source)
        if values.ndim not in (2, 3) or not values.size:
            problem = f"has the shape {values.shape}, not steps x nodes (x channels)"
            raise DataError(f"{source} {problem}")
        readings = numbered(str(source), np.atleast_3d(values), ids)
    else:
        if isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex):
            source = source.rename_axis(source.index.name or "time")
        names = [*TIME_NAMES, *NODE_NAMES, *names_among(options.time, options.node)]
        table = read_table(source, names, table_format)
        is_open = isinstance(table, TextTable) and options.header is None
        if is_open and not table.has_header and starts_with_ids(table, ids):
            table = read_table(source, options=table_format.headed())
        columns = find_columns(table, options.time, options.node)
        readings = readings_in(table, columns, ids, steps or StepChoice(options.step_seconds))
    values, missing = np.ascontiguousarray(readings.values), as_list(options.missing)
    if np.isinf(values).any():
        step, node, _ = np.argwhere(np.isinf(values))[0]
        raise DataError(f"{readings.name}: step {step} of node {node} is infinite or too large")
    values[np.isin(values, np.array(missing, np.float32))] = np.nan
    readings = replace(readings, values=values)
    if readings.clock.has_dates:
        problem = f"{readings.name} has dates: leave out data.start"
        require(is_later or options.start is None, problem)
    else:
        problem = f"{readings.name} has no dates for data.timezone: give data.start"
        require(is_later or options.timezone is None or options.start is not None, problem)
        readings = replace(readings, start=options.first_date, step_length=options.step_seconds)
    if table_format.doubts("readings"):
        for of_channel in np.moveaxis(values, 2, 0):
            _check_codes(readings, of_channel, missing, table_format)
    return readings


def _first_date(text: str, zone: str | None) -> pd.Timestamp:
    try:
        times = read_times(pa.array([text]), "%Y-%m-%d", zone=zone)
    except CellError:
        problem = f"data.start must be a date such as 2024-12-31T08:00, not {text!r}"
        raise ConfigError(problem) from None
    if zone is None:
        return pd.Timestamp(text)  # which keeps an offset, and so the local hour
    return pd.Timestamp(int(times.whole[0]), unit="s", tz=zone)


def _check_codes(
    readings: Readings, values: np.ndarray, missing: list[float], options: TableFormat
) -> None:
    """Refuse a number such as -999 that lies far from all other [T, V] `values` of a channel."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= _LEAST_DISTINCT:
        return
    is_suspect, inner = np.zeros(len(distinct), bool), distinct[2:-2].astype(float)
    for end in (0, 1, -2, -1):
        # A spike may be as far out as a code, but it does not come back to the digit.
        is_far = abs(distinct[end] - np.median(inner)) > 2 * np.ptp(inner) and counts[end] >= 3
        is_suspect[end] = is_far or bool(re.fullmatch(_USUAL_CODES, f"{distinct[end]:g}"))
    others = distinct[~is_suspect]
    for code in distinct[is_suspect]:
        if _is_code(readings, values == code, float(code), others):
            number = int(code) if abs(code) < 1e9 and code % 1 == 0 else float(str(code))
            advice = options.advice(missing=[*missing, number] if missing else number)
            options.stop(
                "readings",
                f"{readings.name} holds {code:g} in {(values == code).sum():,} of its cells, among "
                f"readings from {others[0]:g} to {others[-1]:g}",
                f"If that stands for no reading, set {advice}",
            )


def _is_code(readings: Readings, is_given: np.ndarray, code: float, others: np.ndarray) -> bool:
    """`is_given` is [T, V], and `others` are the channel's other values, ascending."""
    low, high, count = float(others[0]), float(others[-1]), int(is_given.sum())
    is_apart = max(low - code, code - high) > (high - low) / 2
    if code < -1:
        return is_apart or code < 0 <= low
    if code == -1:
        return is_apart or (low >= 0 and count >= 3 and bool((others % 1).any()))
    if code > 0:
        return is_apart and (count >= 3 or code > 10 * abs(high))
    return is_apart and not _are_closing_times(readings, is_given)


def _are_closing_times(readings: Readings, is_zero: np.ndarray) -> bool:
    """Zeros are readings if they are very many, come back each day or week, or fall on all nodes
    for a step or two, as on a holiday."""
    is_long_run = is_zero[2:] & is_zero[:-2] & is_zero[1:-1]
    is_everywhere = is_zero.mean(axis=1)[is_zero.any(axis=1)].min() > 0.8
    if is_zero.mean() > 0.25 or (is_everywhere and not is_long_run.any()):
        return True
    lags = [7, 24] if readings.step_seconds is None else map(readings.steps_in, (DAY, WEEK))
    for lag in map(round, lags):
        if 1 < lag < len(is_zero) / 2:
            again = (is_zero[lag:] & is_zero[:-lag]).sum()
            between = np.roll(is_zero, lag // 2, axis=0)[lag:]
            is_one_outage = (is_zero[lag:] & is_zero[:-lag] & between).sum() > 0.9 * again
            if again >= 0.7 * max(is_zero[lag:].sum(), 1) and not is_one_outage:
                return True
    return False
