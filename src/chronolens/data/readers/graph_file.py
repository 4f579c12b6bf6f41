"""Read the graph of a signal's nodes, from an edge list or a square matrix."""

import numpy as np
import pyarrow as pa

from chronolens.data.nodes import positions_in, read_ids
from chronolens.data.readers.columns import ALL_USUAL_NAMES, usual_columns
from chronolens.data.readers.readings_file import find_column, read_numbers
from chronolens.data.readings import Readings, SensorGraph
from chronolens.errors import DataError, require
from chronolens.io.arrays import is_array, read_array
from chronolens.io.cells import listed, refuse, to_numbers
from chronolens.io.sources import Source, read_table
from chronolens.io.table import Table


def read_graph(source: Source, readings: Readings, weight: str | int | None) -> SensorGraph:
    """Its nodes are numbered as those of `readings` are."""
    matrix_has_no_weight = "data.weight names a column of an edge list, but data.graph is a matrix"
    if is_array(source):
        require(weight is None, matrix_has_no_weight)
        return _from_matrix(str(source), read_array(source), readings)
    table = read_table(source, ALL_USUAL_NAMES)
    ends = [usual_columns(table, role)[:1] for role in ("src", "dst")]
    if all(ends):
        return _from_edges(table, [ends[0][0], ends[1][0]], readings, weight)
    if len(table.names) <= 3 and not _is_small_matrix(table, len(readings.ids)):
        if len(table.names) < 2:
            raise DataError(f"{table.name} has one column, so it is no edge list and no matrix")
        return _from_edges(table, [0, 1], readings, weight)
    require(weight is None, matrix_has_no_weight)
    return _from_matrix(table.name, _matrix_in(source, table, readings), readings)


def _is_small_matrix(table: Table, num_nodes: int) -> bool:
    """Up to three columns are an edge list, unless they fit a graph that small as its matrix."""
    width, height = len(table.names), len(table.read([0])[0])
    return (width == height == num_nodes and not table.has_header) or not table.names[0]


def _from_edges(
    table: Table, ends: list[int], readings: Readings, weight: str | int | None
) -> SensorGraph:
    if weight is None and not table.has_header and len(table.names) == 3:
        weight = 2
    position = find_column(table, weight, "data.weight", ["weight"])
    used = ends if position is None else [*ends, position]
    columns, nodes = table.read(used), []
    for end, cells in zip(ends, columns, strict=False):
        with table.blame(end):
            nodes.append(positions_in(readings.ids, read_ids(cells)))
            known = f"{len(readings.ids):,} nodes of {readings.name} ({listed(readings.ids, 3)})"
            refuse(nodes[-1] < 0, cells, f"is not among the {known}")
    weights, note = np.ones(len(nodes[0])), "an edge list, unweighted"
    if position is not None:
        with table.blame(position):
            weights = to_numbers(columns[2], table.decimal_comma)
            refuse((weights < 0) | (weights > 1e30), columns[2], "is not a weight from 0 to 1e30")
        note = f"an edge list, weighted by {table.label(position)}"
    if unused := [name for p, name in enumerate(table.names) if p not in used]:
        note += f"; unused: {listed(unused, 4)}"
    return SensorGraph.of(nodes[0], nodes[1], weights, note)


def _matrix_in(source: Source, table: Table, readings: Readings) -> np.ndarray:
    """In the order of the readings' nodes. Its columns, and its rows too, may carry their ids."""
    count, width = len(readings.ids), len(table.names)
    numbers = list(map(str, range(count)))
    if not table.has_header and len(table.read([0])[0]) == count + 1:
        labelled = read_table(source, header=True)
        if set(labelled.names[-count:]) in (set(readings.ids.to_pylist()), set(numbers)):
            table = labelled
    keys = [0] if table.has_header and width == len(table.read([0])[0]) + 1 else []
    labels, matrix = read_numbers(table, keys, list(range(len(keys), width)))
    if not table.has_header or matrix.shape != (count, count):
        return matrix
    columns = pa.array(table.names[len(keys) :], pa.large_string())
    if columns.to_pylist() == numbers and set(numbers) != set(readings.ids.to_pylist()):
        return matrix  # pandas numbered them when it saved the matrix
    with table.blame(0):
        rows = read_ids(labels[0]).combine_chunks() if labels else columns
    row, column = (positions_in(names, readings.ids) for names in (rows, columns))
    if len(absent := readings.ids.filter((row < 0) | (column < 0))):
        raise DataError(f"{table.name} lacks the nodes {listed(absent, 3)} of {readings.name}")
    return matrix[np.ix_(row, column)]


def _from_matrix(name: str, matrix: np.ndarray, readings: Readings) -> SensorGraph:
    if matrix.shape != (len(readings.ids),) * 2:
        raise DataError(
            f"{name} is a {' x '.join(map(str, matrix.shape))} matrix, but {readings.name} has "
            f"{len(readings.ids):,} nodes. If it is an edge list, name its columns src and dst"
        )
    if len(bad := np.argwhere((matrix < 0) | np.isinf(matrix))):
        raise DataError(f"{name}, row {bad[0, 0]} (from 0): a weight is negative or infinite")
    src, dst = np.nonzero(matrix > 0)
    return SensorGraph.of(src, dst, matrix[src, dst], "a matrix")
