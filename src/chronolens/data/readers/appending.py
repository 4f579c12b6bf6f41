"""Join tables of events into one history, without reading any of them again."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.events import EventTable
from chronolens.io.cells import as_cells, is_numeric

_ARRAYS = ("src", "dst", "time", "row", "features")


def joined(first: EventTable, later: Sequence[EventTable]) -> EventTable:
    """As if their rows stood in one file. Each was read through the schema of the one before.

    The result has only the warnings of `later`, and no split column.
    """
    if not later:
        return first
    tables = [first, *later]
    offsets = np.cumsum([table.num_rows for table in tables])
    time = np.concatenate([table.time for table in later])
    order = np.argsort(time, kind="stable")
    place = first.time.searchsorted(time[order], side="right")
    start = int(place[0])  # usually near the end, so that little is moved
    tail = np.insert(np.arange(len(first) - start), place - start, order + len(first) - start)

    def merged(field: str) -> np.ndarray:
        old, *new = (getattr(table, field) for table in tables)
        if field == "row":
            new = [rows + offset for rows, offset in zip(new, offsets, strict=False)]
        result = np.empty((len(old) + len(time), *old.shape[1:]), old.dtype)
        result[:start] = old[:start]
        np.concatenate([old[start:], *new]).take(tail, axis=0, out=result[start:], mode="clip")
        return result

    # The time goes into touching fresh memory, which threads can share.
    with ThreadPoolExecutor(len(_ARRAYS)) as pool:
        arrays: dict[str, Any] = dict(zip(_ARRAYS, pool.map(merged, _ARRAYS), strict=True))
    written = _written_times(tables)
    if written:
        rest = pa.concat_arrays([written[0][start:], *written[1:]]).take(tail)
    warnings = [warning for table in later for warning in table.warnings]
    for index, table in enumerate(later, 1):
        warnings += _repeat_warnings(tables[:index], table)
    schema = later[-1].schema
    return EventTable(
        name=first.name,
        digest=hashlib.sha256("".join(table.digest for table in tables).encode()).hexdigest(),
        schema=schema,
        **arrays,
        node_features=schema.node_features,
        written_time=pa.concat_arrays([written[0][:start], rest]) if written else None,
        notes=first.notes,
        warnings=tuple(warnings),
        rows_in_file=int(offsets[-1]),
    )


def _written_times(tables: Sequence[EventTable]) -> list[pa.Array]:
    """Each table's times as the user wrote them, in one type: the first table's, if it can be."""
    written = [table.written_time for table in tables]
    if any(times is None for times in written):
        return []
    kinds = [times.type for times in written if times is not None]
    if len(set(kinds)) == 1:
        return written
    if is_numeric(written[0]):
        return [times.cast(pa.float64(), safe=False) for times in written if times is not None]
    if pa.types.is_temporal(kinds[0]):  # a later time may be finer than that type can hold
        return []
    clock = tables[0].schema.clock
    return [
        table.written_time
        if kind == kinds[0]
        else as_cells(clock.format(table.time)).cast(kinds[0])
        for table, kind in zip(tables, kinds, strict=True)
    ]


def _repeat_warnings(earlier: Sequence[EventTable], new: EventTable) -> list[str]:
    """A few repeats can be real. Many mean that a file, or part of one, was added twice."""
    repeats = np.zeros(len(new), bool)
    for old in earlier:
        repeats |= _are_among(new, old)
    count = int(repeats.sum())
    if 10 * count < len(new):
        return []
    return [
        f"{new.name}: {count:,} of its {len(new):,} events are already in the history, with the "
        "same source, destination and time. They count twice: were these rows added before?"
    ]


def _are_among(new: EventTable, old: EventTable) -> np.ndarray:
    times = np.unique(new.time)
    left, right = old.time.searchsorted(times), old.time.searchsorted(times, side="right")
    counts = right - left
    if not counts.any():
        return np.zeros(len(new), bool)
    event = np.arange(counts.sum()) + np.repeat(right - counts.cumsum(), counts)
    size = new.schema.num_nodes
    pairs = pd.Index(old.src[event] * size + old.dst[event])
    event = event[pairs.isin(new.src * size + new.dst)]
    wanted = pd.MultiIndex.from_arrays([new.src, new.dst, new.time])
    return wanted.isin(pd.MultiIndex.from_arrays([old.src[event], old.dst[event], old.time[event]]))
