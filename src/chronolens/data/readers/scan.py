"""One pass over a table of events, shared by the first reading and by later files."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.events import EventTable
from chronolens.data.nodes import NodeMap, Side, positions_in, read_ids
from chronolens.data.readers.features import FeatureEncoder
from chronolens.data.schema import Schema
from chronolens.io import cells as cell
from chronolens.io.cells import Cells
from chronolens.io.clock import Clock
from chronolens.io.table import Table
from chronolens.io.times import Times

log = logging.getLogger(__name__)

_PARTS = {"0": 0, "train": 0, "training": 0, "1": 1, "val": 1, "valid": 1, "validation": 1}
_PARTS |= {"2": 2, "test": 2, "testing": 2, "0.0": 0, "1.0": 1, "2.0": 2}


@dataclass(frozen=True)
class Timeline:
    """A table's times in ascending order, and the row that each came from."""

    row: np.ndarray
    time: np.ndarray
    written: pa.Array

    @classmethod
    def sort(cls, times: Times, clock: Clock) -> "Timeline":
        time = clock.since_origin(times)
        row = np.argsort(time if np.any(times.fraction) else times.whole, kind="stable")
        written = times.written
        if cell.is_text(written):
            written = written.cast(pa.large_string())
        written = pa.chunked_array([written]) if isinstance(written, pa.Array) else written
        return cls(row, time[row], written.combine_chunks().take(row))


def scan(table: Table, roles: Mapping[str, int], encoder: FeatureEncoder) -> dict[str, Cells]:
    """The whole column of each role. The features, which are far larger, go to `encoder`."""
    chunks: dict[str, list[pa.Array]] = {role: [] for role in roles}
    for start, columns in table.batches([*roles.values(), *encoder.positions]):
        for role, column in zip(roles, columns, strict=False):
            chunks[role].append(cell.decoded(column))
        encoder.add(start, columns[len(roles) :])
    return {role: pa.chunked_array(chunks[role]) for role in roles}


def number_nodes(
    table: Table,
    roles: Mapping[str, int],
    columns: dict[str, Cells],
    nodes: NodeMap,
    order: np.ndarray | slice = slice(None),
) -> tuple[np.ndarray, NodeMap]:
    """Sources and destinations as int64[2, rows]. Their text leaves `columns`, to be freed."""
    ids: dict[Side, Cells] = {}
    for side in ("src", "dst"):
        with table.blame(roles[side]):
            ids[side] = read_ids(columns.pop(side))
    return nodes.number(ids, order)


def read_parts(cells: Cells) -> np.ndarray:
    """A split column as int8: 0 train, 1 validation, 2 test."""
    names = pa.array(list(_PARTS), pa.large_string())
    found = positions_in(names, pc.utf8_lower(cell.to_text(cells)))
    cell.refuse(found < 0, cells, "is not a split: write train, val or test, or 0, 1 or 2")
    return np.array(list(_PARTS.values()), np.int8)[found]


def assemble(
    table: Table,
    schema: Schema,
    timeline: Timeline,
    ends: np.ndarray,
    features: np.ndarray,
    part: np.ndarray | None,
    notes: Sequence[tuple[str, str]],
    warnings: Sequence[str],
) -> EventTable:
    """The table of sorted events, with the hash of its content."""
    digest = hashlib.sha256(repr((schema.clock.origin, schema.feature_names)).encode())
    ids = pa.LargeListArray.from_arrays([0, schema.num_nodes], schema.nodes.ids)
    digest.update(pc.binary_join(ids, pa.scalar("\0", pa.large_string()))[0].as_buffer())
    arrays = (ends, timeline.time, timeline.row, features, schema.is_item, schema.node_features)
    for array in (*arrays, part):
        digest.update(b"none" if array is None else np.ascontiguousarray(array).ravel().data)
    return EventTable(
        name=table.name,
        digest=digest.hexdigest(),
        schema=schema,
        src=ends[0],
        dst=ends[1],
        time=timeline.time,
        row=timeline.row,
        features=features,
        node_features=schema.node_features,
        part=part,
        written_time=timeline.written,
        notes=(*notes, *table.notes()),
        warnings=tuple(warnings),
    )


@contextmanager
def unlogged_warnings() -> Iterator[None]:
    """For a caller that shows a table's warnings itself, or has shown them before."""
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before


def log_warnings(events: EventTable) -> EventTable:
    for warning in events.warnings:
        log.warning(warning)
    return events
