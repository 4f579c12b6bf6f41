"""Read readings and queries for a run that was trained on a signal."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.nodes import positions_in, read_ids
from chronolens.data.readers.readings_file import NODE_NAMES, TIME_NAMES, find_column
from chronolens.data.readings import Readings
from chronolens.errors import DataError
from chronolens.io.cells import CellError, Cells, is_empty, listed, refuse
from chronolens.io.sources import Source, read_table

log = logging.getLogger(__name__)


def aligned(readings: Readings, ids: pa.Array, channels: list[str]) -> Readings:
    """With the nodes and channels of training, in their order. New nodes follow them."""
    name = readings.name
    if set(channels) <= set(readings.channels):
        channel = list(map(readings.channels.index, channels))
    elif len(channels) == len(readings.channels) and readings.has_numbered_channels:
        channel = list(range(len(channels)))
    else:
        raise DataError(
            f"{name} has the channels {listed(readings.channels)}, not {listed(channels)}"
        )
    column = positions_in(readings.ids, ids)
    if (column < 0).all():
        raise DataError(f"{name} has none of the run's nodes, which are {listed(ids, 3)}")
    new = np.setdiff1d(np.arange(len(readings.ids)), column)
    if (column < 0).any():
        log.warning(f"{name} has no readings of {listed(ids.filter(column < 0), 5)}")
    if len(new):
        log.warning(f"{name}: the run's graph has no edges for {listed(readings.ids.take(new), 5)}")
    column = np.concatenate([column, new])
    values = np.ascontiguousarray(readings.values[:, column][:, :, channel])
    values[:, column < 0] = np.nan
    ids = pa.concat_arrays([ids, readings.ids.take(new)])
    is_integer = readings.integer_ids and bool((column >= 0).all())
    return replace(
        readings, values=values, ids=ids, channels=tuple(channels), integer_ids=is_integer
    )


def read_forecast_queries(
    source: Source, readings: Readings, horizon: int
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The queries' other columns, then each one's step and node. Without a step, a query is for the
    furthest step that can be forecast."""
    table = read_table(source, [*NODE_NAMES, *TIME_NAMES])
    node_at = find_column(table, None, "the name node", NODE_NAMES)
    step_at = find_column(table, None, "the name step", TIME_NAMES)
    if not table.has_header and len(table.names) <= 2:
        node_at, step_at = 0, (1 if len(table.names) == 2 else None)
    if node_at is None or (step_at is None and not table.has_header and len(table.names) > 1):
        raise DataError(
            f"{table.name} needs a column called node, and may have step. {table.offer()}"
        )
    if isinstance(source, pd.DataFrame) and source.empty:
        return source, np.zeros(0, np.int64), np.zeros(0, np.int64)
    if step_at is None and len(table.names) > 1:
        log.warning(f"{table.name} has no column called step, so its queries are for the future")

    cells = table.read(range(len(table.names)))
    with table.blame(node_at):
        node = positions_in(readings.ids, read_ids(cells[node_at])).astype(np.int64)
        refuse(node < 0, cells[node_at], f"is not a node of {readings.name}")
    step = np.full(len(node), len(readings) - 1 + horizon)
    if step_at is not None and len(rows := np.flatnonzero(~is_empty(cells[step_at]))):
        with table.blame(step_at):
            try:
                step[rows] = _steps(cells[step_at].take(rows), readings, horizon, table.decimal)
            except CellError as error:
                raise CellError(str(error), int(rows[error.index])) from None
    others = {
        name: cells[position].to_pandas()
        for position, name in enumerate(table.names)
        if position not in (node_at, step_at)
    }
    return pd.DataFrame(others, index=range(len(node))), step, node


def _steps(cells: Cells, readings: Readings, horizon: int, decimal: str | None) -> np.ndarray:
    time = readings.clock.since_origin(readings.clock.read(cells, decimal))
    step = readings.time.searchsorted(time)
    is_known = readings.time.take(step, mode="clip") == time
    # Later steps are matched loosely, since months differ in length.
    ahead = (time - readings.time[-1]) / readings.gap
    is_ahead = (ahead > 0.5) & (np.abs(ahead - ahead.round()) < 0.25)
    step = np.where(is_ahead, len(readings) - 1 + ahead.round().clip(0, horizon + 1), step).astype(
        np.int64
    )
    first, last = readings.step_labels(np.array([horizon, len(readings) - 1 + horizon]))
    refuse(
        ~(is_known | is_ahead) | (step < horizon) | (step >= len(readings) + horizon),
        cells,
        f"is not one of the steps that can be forecast, which run from {first} to {last}",
    )
    return step
