"""Read many columns of numbers, some of which are missing, as one matrix."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.io import cells as cell
from chronolens.io.arrays import check_count
from chronolens.io.cells import Cells, matches
from chronolens.io.table import Table


def read_numbers(
    table: Table, keys: list[int], positions: list[int], allow_infinite: bool = False
) -> tuple[list[Cells], np.ndarray]:
    """The columns at `keys` as they are, and those at `positions` as float32 with NaN for gaps."""
    convert = partial(_numbers, decimal=table.decimal, allow_infinite=allow_infinite)
    if table.optional:  # a matrix cannot spare a row
        table.checks |= dict.fromkeys(positions, convert)
    key_batches, blocks = [], []
    for start, columns in table.batches([*keys, *positions]):
        check_count(table.name, (start + len(columns[0])) * len(positions))
        key_batches.append([cell.decoded(column) for column in columns[: len(keys)]])
        blocks.append(np.empty((len(columns[0]), len(positions)), np.float32))
        for index, cells in enumerate(columns[len(keys) :]):
            with table.blame(positions[index], start):
                blocks[-1][:, index] = convert(cells)
    key_cells = [pa.chunked_array(chunks) for chunks in zip(*key_batches, strict=True)]
    return key_cells, np.concatenate(blocks)


def _numbers(cells: Cells, decimal: str | None, allow_infinite: bool) -> np.ndarray:
    cells = cell.decoded(cells)
    numbers = np.full(len(cells), np.nan)
    is_gap = cell.is_empty(cells)
    if cell.is_text(cells):
        is_gap = is_gap | matches(cells, cell.MISSING)
    if allow_infinite and (cell.is_text(cells) or pa.types.is_floating(cells.type)):
        numbers[matches(pc.cast(cells, pa.string()), "(?i)inf(inity)?")] = np.inf
    if len(rows := np.flatnonzero(~is_gap & np.isnan(numbers))):
        with cell.taken_from(rows, len(cells)):
            given = cells.take(rows) if len(rows) < len(cells) else cells
            numbers[rows] = cell.to_numbers(given, decimal)
            cell.refuse(np.abs(numbers[rows]) > np.finfo(np.float32).max, given, "is too large")
    return numbers
