"""Read a signal: a column for each node, a row for each node and time, or an array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.nodes import factorize, read_ids
from chronolens.data.readers.columns import USUAL_NAMES
from chronolens.data.readers.node_file import UNNAMED
from chronolens.data.readings import Readings
from chronolens.errors import DataError, require
from chronolens.io import cells as cell
from chronolens.io.arrays import check_count, is_array, read_array
from chronolens.io.cells import Cells, listed, matches, refuse
from chronolens.io.clock import Clock
from chronolens.io.sources import Source, read_table
from chronolens.io.table import Table
from chronolens.io.text import TextTable
from chronolens.io.times import read_times

NODE_NAMES = ("node", "node_id", "sensor", "sensor_id", "station", "station_id")
TIME_NAMES = ("step", *USUAL_NAMES["time"][0].split())
ROW_NUMBERS = Clock("integer", 0)
_MISSING = r"(?i)|-|n/?a|#n/a|nan|null|none"


@dataclass(frozen=True)
class ReadingsLayout:
    """`conf/data/signals.yaml` describes each field."""

    time: str | int | None = None
    node: str | int | None = None
    header: bool | None = None
    missing: float | None = None
    date_format: str | None = None

    def read(self, source: Source, ids: pa.Array | None = None) -> Readings:
        """`ids` are those of a trained run, which also name the columns of a file that has none."""
        readings = (
            self._from_array(source, ids) if is_array(source) else self._from_table(source, ids)
        )
        if np.isinf(readings.values).any():
            step, node, _ = np.argwhere(np.isinf(readings.values))[0]
            raise DataError(f"{readings.name}: step {step} of node {node} is infinite or too large")
        if self.missing is not None:
            readings.values[readings.values == np.float32(self.missing)] = np.nan
        if uneven := int((np.abs(np.diff(readings.time) / readings.gap - 1) > 0.2).sum()):
            warning = (
                f"{readings.name}: {uneven:,} of the gaps between steps differ from the usual "
                f"{readings.clock.describe(readings.gap)}, and each time still counts as one step"
            )
            return replace(readings, warnings=(warning,))
        return readings

    def _from_array(self, source: Source, ids: pa.Array | None) -> Readings:
        require(
            ids is not None or replace(self, missing=None) == ReadingsLayout(),
            "An array has no columns for data.time, data.node, data.header or data.date_format",
        )
        values = read_array(source)
        if values.ndim not in (2, 3) or not values.size:
            raise DataError(
                f"{source} has the shape {values.shape}, not steps x nodes (x channels)"
            )
        return numbered(str(source), np.atleast_3d(values), ids)

    def _from_table(self, source: Source, ids: pa.Array | None) -> Readings:
        if isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex):
            source = source.rename_axis(source.index.name or "time")
        table = self._open(source, ids)
        time = find_column(table, self.time, "data.time", TIME_NAMES)
        node = find_column(table, self.node, "data.node", NODE_NAMES)
        unnamed = [p for p, name in enumerate(table.names) if UNNAMED.fullmatch(name)]
        if time is None and node is None and unnamed[:1] == [0]:
            time = 0  # the index that pandas saved
        positions = [p for p in range(len(table.names)) if p not in (time, node, *unnamed)]
        if not positions or (node is not None and time is None):
            lacking = "times: set data.time" if positions else "readings"
            raise DataError(f"{table.name} has no column of {lacking}. {table.offer()}")
        names = [table.names[position] for position in positions]
        if twice := pd.Index(names)[pd.Index(names).duplicated()].tolist():
            raise DataError(f"{table.name} has more than one column called {listed(twice, 3)}")

        keys = [position for position in (time, node) if position is not None]
        key_cells, values = read_numbers(table, keys, positions)
        if node is None:
            readings = numbered(table.name, values[:, :, None], None if table.has_header else ids)
            if table.has_header:
                labels = source.columns if isinstance(source, pd.DataFrame) else ()
                is_integer = set(names) <= {str(n) for n in labels if isinstance(n, Integral)}
                named = pa.array(names, pa.large_string())
                readings = replace(readings, ids=named, integer_ids=is_integer)
        if time is None:
            return replace(readings, notes=tuple(table.notes()))
        with table.blame(time):
            times = read_times(key_cells[0], self.date_format, table.decimal_comma)
            clock = Clock.fit(times)
            moments, first, step = np.unique(
                clock.since_origin(times), return_index=True, return_inverse=True
            )
            if node is None:
                problem = "is listed twice: if each row holds one node, set data.node"
                refuse(pd.Index(step).duplicated(), key_cells[0], problem)
                readings = replace(readings, values=readings.values[first])
        if node is not None:
            with table.blame(node):
                readings = replace(
                    _spread(table, key_cells[1], step, values), channels=tuple(names)
                )
        roles = zip(("time", "node"), keys, strict=False)
        columns = ", ".join(f"{role} = {table.label(position)}" for role, position in roles)
        return replace(
            readings,
            clock=clock,
            time=moments,
            written_time=times.written.take(first),
            notes=(("Columns", columns), *table.notes()),
        )

    def _open(self, source: Source, ids: pa.Array | None) -> Table:
        """Node ids are often numbers, so a first row of numbers may be either."""
        given = [column for column in (self.time, self.node) if isinstance(column, str)]
        table = read_table(source, [*TIME_NAMES, *NODE_NAMES, *given], self.header)
        if table.has_header or self.header is not None or not isinstance(table, TextTable):
            return table
        _, columns = next(table.batches(range(len(table.names))))
        return read_table(source, header=True) if _starts_with_ids(table, columns, ids) else table


def _starts_with_ids(table: Table, columns: list[pa.Array], ids: pa.Array | None) -> bool:
    first = pa.array([column[0].as_py() for column in columns])
    is_plain = matches(first, r"\d+")
    if (matches(first, r"\D+") & ~matches(first, _MISSING + "|[-+]?inf")).any():
        return True  # the name of a column of times
    if first[0].as_py() == "" and is_plain[1:].all():  # the index that pandas saved has no name
        index = columns[0][1:]
        return bool(matches(index, r"\d+|.*\d[-/:T]\d.*").all()) and len(index.unique()) == len(
            index
        )
    try:
        numbers = cell.to_numbers(first, table.decimal_comma)
    except cell.CellError:
        return False
    if (numbers % 1).any() or (numbers < 0).any() or len(set(numbers)) < len(numbers):
        return False
    if ids is not None:
        return set(first.to_pylist()) <= set(ids.to_pylist())
    has_fractions = any(matches(column, r".*[.,]\d*[1-9].*").any() for column in columns)
    counts_up = len(numbers) > 2 and (np.diff(numbers) == 1).all()
    if not (is_plain.all() and (has_fractions or counts_up)):
        raise DataError(
            f"{table.name}: the first row, {listed(first.to_pylist(), 3)}, could be node ids "
            "or readings. Say which with data.header=true or data.header=false"
        )
    return True


def numbered(name: str, values: np.ndarray, ids: pa.Array | None = None) -> Readings:
    """Steps, channels and, without `ids`, nodes are known by their positions from 0."""
    steps, nodes, channels = values.shape
    if ids is not None and len(ids) != nodes:
        raise DataError(
            f"{name} has {nodes:,} nodes and does not name them: the run has {len(ids):,}"
        )
    positions = pa.array(np.arange(nodes)).cast(pa.large_string())
    ids = positions if ids is None else ids
    names = tuple(map(str, range(channels))) if channels > 1 else ("value",)
    return Readings(
        name, values, ids, names, ROW_NUMBERS, np.arange(float(steps)), ids == positions
    )


def find_column(
    table: Table, given: str | int | None, option: str, usual: Sequence[str]
) -> int | None:
    if given is not None:
        return table.find(given, option)
    found = sorted({position for name in usual for position in table.search(name)})
    if len(found) > 1:
        names = listed([table.names[position] for position in found])
        raise DataError(f"In {table.name}, any of {names} could be meant: choose with {option}")
    return found[0] if found else None


def read_numbers(
    table: Table, keys: list[int], positions: list[int]
) -> tuple[list[Cells], np.ndarray]:
    """The columns at `keys` as they are, and those at `positions` as float32 with NaN for gaps."""
    key_batches, blocks = [], []
    for start, columns in table.batches([*keys, *positions]):
        check_count(table.name, (start + len(columns[0])) * len(positions))
        key_batches.append([cell.decoded(column) for column in columns[: len(keys)]])
        blocks.append(np.empty((len(columns[0]), len(positions)), np.float32))
        for index, cells in enumerate(columns[len(keys) :]):
            with table.blame(positions[index], start):
                blocks[-1][:, index] = _numbers(cell.decoded(cells), table.decimal_comma)
    key_cells = [pa.chunked_array(chunks) for chunks in zip(*key_batches, strict=True)]
    return key_cells, np.concatenate(blocks)


def _numbers(cells: Cells, decimal_comma: bool) -> np.ndarray:
    missing = cell.is_empty(cells)
    if cell.is_text(cells):
        missing = missing | matches(cells, _MISSING)
    if missing.all():
        return np.full(len(cells), np.nan)
    if missing.any():
        cells = pc.if_else(missing, cells[int(missing.argmin())], cells)
    try:
        numbers = cell.to_numbers(cells, decimal_comma)
    except cell.CellError as error:  # blame the cell itself, not a gap that borrowed its value
        raise cell.CellError(str(error), max(error.index, int(missing.argmin()))) from None
    refuse(np.abs(numbers) > np.finfo(np.float32).max, cells, "is too large")
    return np.where(missing, np.nan, numbers)


def _spread(table: Table, node_cells: Cells, step: np.ndarray, values: np.ndarray) -> Readings:
    """From a row for each node and time. Nodes are numbered as they first appear in time."""
    order = np.argsort(step, kind="stable")
    codes, ids = factorize(read_ids(node_cells).take(order))
    node = np.empty_like(step)
    node[order] = codes
    refuse(pd.Index(step * len(ids) + node).duplicated(), node_cells, "is listed twice at one time")
    shape = (int(step.max()) + 1, len(ids), values.shape[1])
    check_count(table.name, shape[0] * shape[1] * shape[2])
    spread = np.full(shape, np.nan, np.float32)
    spread[step, node] = values
    is_integer = pa.types.is_integer(node_cells.type)
    return replace(numbered(table.name, spread), ids=ids, integer_ids=is_integer)
