"""Put a table's readings in the order of steps, nodes and channels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.nodes import read_ids
from chronolens.data.readers.readings_columns import GAP_WORDS, SignalColumns, outer
from chronolens.data.readings import Readings, numbered
from chronolens.data.spelling import CodedIds, check_spellings
from chronolens.data.steps import (
    TOLERANCE,
    Pace,
    Placement,
    find_steps,
    pace_of,
    roundest,
    usual_gap,
    with_pauses,
)
from chronolens.errors import DataError
from chronolens.io import cells as cell
from chronolens.io.arrays import check_count
from chronolens.io.cells import CellError, Cells, listed, quoted
from chronolens.io.clock import DAY, HOUR, MINUTE, Clock
from chronolens.io.looks import check_grouping
from chronolens.io.table import Converter, Table
from chronolens.io.times import Times, check_day_numbers, read_times, times_in

_LARGE_ZONES = (  # one for each usual rule of daylight saving time
    *("America/New_York", "Europe/Paris", "Europe/London", "Europe/Athens", "Australia/Sydney"),
    *("Pacific/Auckland", "America/Santiago", "America/Sao_Paulo", "America/Mexico_City"),
    *("Asia/Jerusalem", "Africa/Cairo", "America/Chicago", "America/Denver", "America/Los_Angeles"),
)


@dataclass(frozen=True)
class StepChoice:
    """What is known about the steps before the file is read."""

    length: float | None = None  # data.step_length, in seconds
    pace: Pace | None = None  # a trained run's
    is_dated: bool | None = None  # whether that pace is of dates, if the run says
    zone: str | None = None  # and of which time zone


def readings_in(
    table: Table, columns: SignalColumns, ids: pa.Array | None, choice: StepChoice
) -> Readings:
    """`ids` are a trained run's, which name the columns of a file that has no header."""
    time, node, positions, _ = columns
    names = pd.Index([table.names[position] for position in positions])
    if names.has_duplicates:
        twice = listed(names[names.duplicated()].tolist(), 3)
        raise DataError(f"{table.name} has more than one column called {twice}")
    table.optional = positions
    check_grouping(table, outer(positions))
    checks: dict[int, Converter] = {}
    if time is not None:
        checks[time] = partial(times_in, table, has_zone=True)
    if node is not None:
        checks[node] = read_ids
    converters: dict[int, Converter] = dict.fromkeys(checks, cell.decoded)
    read = table.read(converters | dict.fromkeys(positions, partial(to_readings, table)), checks)
    check_count(table.name, len(table.rows) * len(positions))
    values = np.stack([read.pop(position) for position in positions], axis=1)
    if node is None:
        series = np.zeros(len(values), np.int64)  # which node each row is of
        readings = numbered(table.name, values[:, :, None], None if table.has_header else ids)
        if table.has_header:
            named = pa.array(names.tolist(), pa.large_string())
            readings = replace(readings, ids=named, integer_ids=set(names) <= table.integer_names)
    else:
        with table.blame(node):
            coded = CodedIds.of([read_ids(read[node])], table.options.spelling)
        check_spellings(table.name, coded.ids, table.options)
        series = coded.codes[0]
    if time is None:
        return replace(readings, notes=tuple(table.notes()))

    with table.blame(time):
        times = times_in(table, read[time], has_zone=True)
        check_day_numbers(table, time, times)
        if times.zone and not table.options.timezone and table.options.doubts("steps"):
            times = replace(times, zone=choice.zone or _zone_of_offsets(times) or times.zone)
        clock = Clock.fit(times)
        moment = _moments(table, read[time], times, clock, series)
    rows = pd.DataFrame({"series": series, "moment": moment})
    if (is_repeat := rows.duplicated().to_numpy()).any():
        key = time if node is None else node
        with table.blame(key):
            _refuse_or_skip(table, is_repeat, read[key], times, has_nodes=node is not None)
    rows = rows[~is_repeat].sort_values("moment", kind="stable")
    moments, first, place = np.unique(rows["moment"], return_index=True, return_inverse=True)
    written = times.written.take(rows.index.to_numpy()[first])
    gaps = rows.groupby("series")["moment"].diff().dropna().to_numpy()
    steps = _StepFinder(table, clock, moments, written, gaps).place(choice)

    rows = rows.assign(step=steps.step[place]).sort_index().sort_values("step", kind="stable")
    column, order = pd.factorize(rows["series"])  # nodes are numbered as they first appear
    spread = _spread(table.name, values[rows.index], rows["step"].to_numpy(), column)
    if node is None:
        readings = replace(readings, values=spread.swapaxes(1, 2))
    else:
        is_integer = pa.types.is_integer(read[node].type)
        readings = replace(numbered(table.name, spread), ids=coded.ids.take(order.to_numpy()))
        readings = replace(readings, channels=tuple(names), integer_ids=is_integer)
    as_written = pd.Index(moments).get_indexer(steps.grid)
    return replace(
        readings,
        clock=clock,
        time=steps.grid,
        pace=steps.pace,
        written_time=written.take(pa.array(as_written, mask=as_written < 0)),
        notes=(("Columns", columns.note(table)), *table.notes()),
    )


def to_readings(table: Table, cells: Cells, is_gap: np.ndarray | bool = False) -> np.ndarray:
    """float32, with NaN for the gaps."""
    cells = cell.decoded(cells)
    words = GAP_WORDS if table.options.doubts("readings") else cell.MISSING
    is_gap = is_gap | cell.is_empty(cells) | (cell.is_text(cells) and cell.matches(cells, words))
    return cell.with_gaps(partial(cell.to_float32, decimal=table.decimal), cells, is_gap)


@dataclass(frozen=True, eq=False)
class _StepFinder:
    """Lays a table's distinct times on steps, or refuses them."""

    table: Table
    clock: Clock
    times: np.ndarray
    written: Cells
    gaps: np.ndarray  # between each node's own consecutive times

    def place(self, choice: StepChoice) -> Placement:
        is_dated = self.clock.has_dates
        if is_dated and choice.length is not None:
            if choice.pace is None:
                return self._gathered(pace_of(self.clock, choice.length), finds_pauses=True)
            if choice.is_dated:
                return self._gathered(choice.pace, finds_pauses=False)
            return self._kept(pace_of(self.clock, choice.length))  # the run had only that length
        if choice.pace is not None and choice.is_dated in (None, is_dated):
            return self._kept(choice.pace)
        return self._found()

    def _found(self) -> Placement:
        """By the times alone."""
        options = self.table.options
        found = find_steps(self.clock, self.times, self.gaps) if options.doubts("steps") else None
        if found and found.fits and 2 * found.num_absent <= len(found.grid):
            return found
        gap, name = usual_gap(self.gaps), self.table.name
        remedy = "If they are dates, give their data.date_format"
        if self.clock.has_dates:
            length = _typed_length(roundest(self.clock, gap))
            remedy = f"For steps of one length, set data.step_length={length}"
        if found and not found.fits:
            problem = f"{name} has uneven times, such as {self._stray(found)}, where most are"
        else:
            problem = f"{name} lacks most of its steps, above all {self._widest_gap()}. Most are"
            remedy = f"Mend a time that is wrong. {remedy}"
        options.stop("steps", f"{problem} {self.clock.describe(gap)} apart", remedy)
        return self._one_step_each()

    def _kept(self, pace: Pace) -> Placement:
        """The times must keep a trained run's pace."""
        if self.table.options.doubts("steps"):
            placed = Placement.of(pace, self.clock, self.times)
            if placed and placed.fits and not self._is_finer_than(pace):
                return placed
            self._refuse(pace, placed)
        placed = self._one_step_each()
        if len(self.gaps) and abs(placed.pace.length / pace.length - 1) > TOLERANCE:
            self._refuse(pace, placed)
        is_calendar = placed.pace.day_of_month or placed.pace.is_local
        return placed if is_calendar else placed._replace(pace=pace)

    def _gathered(self, pace: Pace, finds_pauses: bool) -> Placement:
        placed = Placement.of(pace, self.clock, self.times)
        if placed is None or usual_gap(self.gaps) > 1.5 * pace.length:
            self._refuse(pace, placed)
        if placed.error.max() > TOLERANCE or self._is_finer_than(pace):
            placed = Placement.gathered(pace.unpaused, self.clock, self.times)
        times = placed.grid[placed.step]
        if finds_pauses:
            return with_pauses(placed, self.clock, times)
        placed = Placement.of(pace, self.clock, times)
        if placed is None or placed.error.max() > TOLERANCE:
            self._refuse(pace, placed)
        return placed

    def _one_step_each(self) -> Placement:
        """The calendar then only says when the steps after the last one fall."""
        gaps = np.diff(self.times)
        pace, found = Pace(usual_gap(gaps)), find_steps(self.clock, self.times, gaps)
        is_whole = found and found.is_exact and not (found.num_absent or found.pace.has_pauses)
        if found and is_whole and (found.pace.day_of_month or found.pace.is_local):
            pace = found.pace
        return Placement(pace, self.times, np.arange(len(self.times)), np.zeros(len(self.times)))

    def _is_finer_than(self, pace: Pace) -> bool:
        return len(self.gaps) > 0 and usual_gap(self.gaps) < (1 - 2 * TOLERANCE) * pace.length

    def _refuse(self, pace: Pace, placed: Placement | None) -> NoReturn:
        gap = usual_gap(self.gaps)
        if abs(gap / pace.length - 1) > TOLERANCE:
            problem = f"its readings are {self.clock.describe(gap)} apart"
        elif placed is None:
            problem = f"it has none {self._widest_gap()}"
        else:
            problem = f"none falls at {self._stray(placed)}"
        raise DataError(
            f"{self.table.name} does not keep the run's steps of {self.clock.describe(pace.length)}"
            f": {problem}. Give readings at those steps, or train a run on these"
        )

    def _stray(self, placed: Placement) -> str:
        return quoted(self.written[int(placed.error.argmax())])

    def _widest_gap(self) -> str:
        before = int(np.diff(self.times, append=self.times[-1]).argmax())
        ends = self.written[before : before + 2]
        return "from " + " to ".join(map(quoted, ends))


def _typed_length(seconds: float) -> str:
    units = {"d": DAY, "h": HOUR, "min": MINUTE}
    unit = next((unit for unit, size in units.items() if seconds % size == 0), "s")
    return f"{seconds / units.get(unit, 1):g}{unit}"


def _moments(
    table: Table, cells: Cells, times: Times, clock: Clock, series: np.ndarray
) -> np.ndarray:
    """When the clocks go back, a node's second row of one local time is of the second pass."""
    moment, options = clock.since_origin(times), table.options
    is_descending = moment[0] > moment[-1]
    keys = pd.MultiIndex.from_arrays([series, moment])
    if options.timezone is None or not times.is_date or keys.is_unique:
        return moment
    later = read_times(cells, times.date_format, table.decimal, options.timezone, second_pass=True)
    is_second = keys.duplicated(keep="last" if is_descending else "first")
    return np.where(is_second, clock.since_origin(later), moment)


def _refuse_or_skip(
    table: Table, is_repeat: np.ndarray, cells: Cells, times: Times, has_nodes: bool
) -> None:
    index, are_few = int(is_repeat.argmax()), is_repeat.mean() < 0.5
    problem = f"{quoted(cells[index])} is listed twice{' at one time' if has_nodes else ''}"
    if table.options.skip_bad_rows and are_few:
        table.count_as_skipped(int(is_repeat.sum()), problem)
        return
    is_local = times.is_date and times.zone is None
    if is_local and (zone := _zone_that_repeats(times.whole[is_repeat])):
        problem += ", as when the clocks go back. Name your time zone, as in "
        problem += table.options.advice(timezone=zone)
    elif are_few:
        problem += f". To keep only the first row, set {table.options.advice(skip_bad_rows=True)}"
    elif not has_nodes:
        problem += ": if each row holds one node, set data.node"
    raise CellError(problem, index)


def _zone_of_offsets(times: Times) -> str | None:
    """Of dates that end in such as `+02:00`: that offset, or a zone that changes as they do."""
    if not cell.is_text(times.written):
        return None
    rows = np.arange(0, len(times.whole), 1 + len(times.whole) // 500)
    text = times.written.take(rows).to_pandas().str.replace(":", "")
    offsets = text.str.extract(r"([-+]\d{4})$", expand=False).fillna("+0000").tolist()
    if len(set(offsets)) == 1:
        return None if offsets[0] == "+0000" else f"{offsets[0][:3]}:{offsets[0][3:]}"
    dates = pd.to_datetime(times.whole[rows], unit="s", utc=True)
    fitting = (one for one in _LARGE_ZONES if list(dates.tz_convert(one).strftime("%z")) == offsets)
    return next(fitting, None)


def _zone_that_repeats(local_seconds: np.ndarray) -> str | None:
    """A time zone whose clocks showed each of these times twice."""
    local = pd.to_datetime(np.unique(local_seconds)[:1000], unit="s")
    for zone in _LARGE_ZONES:
        if local.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna().all():
            return zone
    return None


def _spread(name: str, values: np.ndarray, step: np.ndarray, column: np.ndarray) -> np.ndarray:
    """[rows, K] -> [steps, columns, K]. Several rows of one step give their mean."""
    shape = (int(step.max()) + 1, int(column.max()) + 1, values.shape[1])
    check_count(name, shape[0] * shape[1] * shape[2])
    place = step * shape[1] + column
    if not pd.Index(place).is_unique:
        means = pd.DataFrame(values).groupby(place).mean()
        values, place = means.to_numpy(), means.index.to_numpy()
    spread = np.full((shape[0] * shape[1], shape[2]), np.nan, np.float32)
    spread[place] = values
    return spread.reshape(shape)
