"""Put a table's readings in the order of steps, nodes and channels."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.nodes import NodeMap, read_ids
from chronolens.data.readers.gappy_numbers import read_numbers
from chronolens.data.readings import Readings
from chronolens.data.spelling import CodedIds, Spelling
from chronolens.errors import DataError
from chronolens.io.arrays import check_count
from chronolens.io.cells import CellError, Cells, listed, quoted
from chronolens.io.clock import Clock
from chronolens.io.table import Table
from chronolens.io.times import Times, read_times, times_in, zone_that_repeats

ROW_NUMBERS = Clock("integer", 0)


def readings_in(
    table: Table,
    time: int | None,
    node: int | None,
    positions: list[int],
    ids: pa.Array | None,
    spelling: Spelling,
) -> Readings:
    """The columns at `positions` are nodes or, with a column `node`, channels."""
    names = [table.names[position] for position in positions]
    if twice := pd.Index(names)[pd.Index(names).duplicated()].tolist():
        raise DataError(f"{table.name} has more than one column called {listed(twice, 3)}")
    keys = [position for position in (time, node) if position is not None]
    table.optional = positions
    table.checks = dict(
        zip(keys, (partial(times_in, table, has_zone=True), read_ids), strict=False)
    )
    key_cells, values = read_numbers(table, keys, positions)
    if node is None:
        readings = numbered(table.name, values[:, :, None], None if table.has_header else ids)
        if table.has_header:
            named = pa.array(names, pa.large_string())
            readings = replace(readings, ids=named, integer_ids=set(names) <= table.integer_names)
    if time is None:
        return replace(readings, notes=tuple(table.notes()))

    series = np.zeros(len(values), np.int64)  # which node each row is of
    if node is not None:
        with table.blame(node):
            coded = CodedIds.of([read_ids(key_cells[1])], spelling)
        series = coded.codes[0]
    with table.blame(time):
        times = times_in(table, key_cells[0], has_zone=True)
        clock = Clock.fit(times)
        moment = _moments(table, key_cells[0], times, clock, series)
    moments, first, step = np.unique(moment, return_index=True, return_inverse=True)
    if (is_repeat := pd.Index(step * (series.max() + 1) + series).duplicated()).any():
        with table.blame(time if node is None else node):
            _refuse_or_skip(table, is_repeat, key_cells[-1], times, has_nodes=node is not None)
    if node is None:
        readings = replace(readings, values=readings.values[first])
    else:
        readings = _spread(table, coded, step, values, ~is_repeat)
        is_integer = pa.types.is_integer(key_cells[1].type)
        readings = replace(readings, channels=tuple(names), integer_ids=is_integer)
    roles = zip(("time", "node"), keys, strict=False)
    columns = ", ".join(f"{role} = {table.label(position)}" for role, position in roles)
    notes = (("Columns", columns), *table.notes())
    written = times.written.take(first)
    return replace(readings, clock=clock, time=moments, written_time=written, notes=notes)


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


def _moments(
    table: Table, cells: Cells, times: Times, clock: Clock, series: np.ndarray
) -> np.ndarray:
    """When the clocks go back, a node's second row of one local time is of the second pass."""
    moment, options = clock.since_origin(times), table.options
    if options.timezone is None or not times.is_date:
        return moment
    later = read_times(
        cells, options.date_format, table.decimal, options.timezone, second_pass=True
    )
    is_descending = moment[0] > moment[-1]
    keys = pd.MultiIndex.from_arrays([series, moment])
    is_second = keys.duplicated(keep="last" if is_descending else "first")
    return np.where(is_second, clock.since_origin(later), moment)


def _refuse_or_skip(
    table: Table, is_repeat: np.ndarray, cells: Cells, times: Times, has_nodes: bool
) -> None:
    index = int(is_repeat.argmax())
    problem = f"{quoted(cells[index])} is listed twice" + " at one time" * has_nodes
    repeated = times.whole[is_repeat]
    zone = zone_that_repeats(repeated) if times.is_date and times.zone is None else None
    if table.options.skip_bad_rows and is_repeat.mean() < 0.5:
        table.count_as_skipped(int(is_repeat.sum()), problem)
        return
    if zone:
        problem += ", as when the clocks go back. Name your time zone, as in "
        problem += table.options.advice(timezone=zone)
    elif is_repeat.mean() < 0.5:
        problem += f". To keep only the first row, set {table.options.advice(skip_bad_rows=True)}"
    elif not has_nodes:
        problem += ": if each row holds one node, set data.node"
    raise CellError(problem, index)


def _spread(
    table: Table, coded: CodedIds, step: np.ndarray, values: np.ndarray, kept: np.ndarray
) -> Readings:
    """From a row for each node and time. Nodes are numbered as they first appear in time."""
    order = np.argsort(step, kind="stable")
    order = order[kept[order]]
    (node,), nodes = NodeMap.empty(False, (False, False)).number(coded, ["src"], order)
    shape = (int(step.max()) + 1, len(nodes.ids), values.shape[1])
    check_count(table.name, shape[0] * shape[1] * shape[2])
    spread = np.full(shape, np.nan, np.float32)
    spread[step[order], node] = values[order]
    return replace(numbered(table.name, spread), ids=nodes.ids)
