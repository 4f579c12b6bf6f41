"""Read events and queries for a trained run, through the schema that training fitted."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.events import EventTable
from chronolens.data.nodes import positions_in
from chronolens.data.readers import dyglib_arrays, scan
from chronolens.data.readers.appending import joined
from chronolens.data.readers.columns import ALL_USUAL_NAMES, MEANINGS, usual_columns
from chronolens.data.readers.features import FeatureEncoder
from chronolens.data.readers.input_file import Input, InputFile
from chronolens.data.readers.node_file import unlisted_warnings
from chronolens.data.schema import Schema
from chronolens.errors import DataError
from chronolens.io.cells import CellError, is_empty, listed
from chronolens.io.sources import Source, read_table
from chronolens.io.table import Table
from chronolens.io.text import TextTable

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class QueryTable:
    """Links to score, in the caller's order."""

    frame: pd.DataFrame  # as given; from a text file, numeric times are numbers and the rest text
    src: np.ndarray  # int64[Q]
    dst: np.ndarray  # int64[Q]
    time: np.ndarray  # float64[Q]; NaN means now
    schema: Schema  # with unseen ids appended
    columns: dict[str, str]  # the frame's column for src, dst and, if it has one, time

    def __len__(self) -> int:
        return len(self.src)


def read_later_events(source: Input | Sequence[Input], schema: Schema) -> EventTable:
    """One table, or several as one history. New ids are appended to the schema."""
    first, *later = _read_each(source, schema)
    events = joined(first, later)
    return scan.log_warnings(
        replace(events, warnings=first.warnings + events.warnings * bool(later))
    )


def append_events(events: EventTable, source: Input | Sequence[Input]) -> EventTable:
    """`events` and the rows of `source`, whose numbers count on. Its warnings are the new ones."""
    return scan.log_warnings(joined(events, _read_each(source, events.schema)))


def _read_each(source: Input | Sequence[Input], schema: Schema) -> list[EventTable]:
    tables = []
    for one in source if isinstance(source, list | tuple) else [source]:
        tables.append(_read_events(InputFile(one).source, schema))
        schema = tables[-1].schema
    if not tables:
        raise DataError("The list of events names no file")
    return tables


def _read_events(source: Source, schema: Schema) -> EventTable:
    table = _open(source, schema)
    roles = _find_roles(table, schema, needs_time=True)
    array = _event_array(source, table, schema)
    fitted = () if array else schema.features
    encoder = FeatureEncoder(table, [] if array else _find_features(table, schema), fitted)
    columns = scan.scan(table, roles, encoder)
    with table.blame(roles["time"]):
        times = schema.clock.read(columns.pop("time"), table.decimal_comma)
    timeline = scan.Timeline.sort(times, schema.clock)
    ends, nodes = scan.number_nodes(table, roles, columns, schema.nodes, timeline.row)
    if array:
        values = dyglib_arrays.read_event_array(array, table, timeline.row)
        if values.shape[1] != len(schema.features):
            raise DataError(f"{array} has {values.shape[1]} features, not {len(schema.features)}")
    else:
        values, _ = encoder.finish(timeline.row)
    warnings = encoder.warnings + unlisted_warnings(schema.node_table, nodes, schema.num_nodes)
    warnings += _look_alike_warnings(schema.nodes.ids, nodes.ids[schema.num_nodes :])
    notes = [("Columns", ", ".join(f"{r} = {table.label(p)}" for r, p in roles.items()))]
    extended = schema.with_nodes(nodes)
    return scan.assemble(table, extended, timeline, ends, values, None, notes, warnings)


def read_queries(source: Input, schema: Schema) -> QueryTable:
    """Pairs of nodes, each with a time or, where that is absent or empty, for now."""
    source = InputFile(source).source
    table = _open(source, schema)
    roles = _find_roles(table, schema, needs_time=False)
    if isinstance(source, pd.DataFrame):
        frame = source if len(table.names) == source.shape[1] else source.reset_index()
        labels = dict(zip(map(str, frame.columns), frame.columns, strict=True))
        role_names = {role: labels[table.names[position]] for role, position in roles.items()}
        if len(source) == 0:
            none = np.zeros(0, np.int64)
            return QueryTable(frame, none, none, np.zeros(0), schema, role_names)
        columns = dict(zip(roles, table.read(list(roles.values())), strict=True))
    else:
        cells = table.read(range(len(table.names)))
        names = _frame_names(table, roles)
        frame = pa.table(cells, names=names).to_pandas(ignore_metadata=True)
        role_names = {role: names[position] for role, position in roles.items()}
        columns = {role: cells[position] for role, position in roles.items()}

    (src, dst), nodes = scan.number_nodes(table, roles, columns, schema.nodes)
    if len(unseen := nodes.ids[schema.num_nodes :]):
        log.warning(
            f"{table.name}: no event has the id{'s' * (len(unseen) > 1)} {listed(unseen, 5)}"
        )
    if "time" not in roles and len(table.names) > 2:
        log.warning(f"{table.name} has no column called time, so its queries are for now")
    time = np.full(len(src), np.nan)
    rows = np.flatnonzero(~is_empty(columns["time"])) if "time" in roles else np.zeros(0, int)
    if len(rows):
        with table.blame(roles["time"]):
            try:
                times = schema.clock.read(columns["time"].take(rows), table.decimal_comma)
            except CellError as error:
                raise CellError(str(error), int(rows[error.index])) from None
        time[rows] = schema.clock.since_origin(times)
        if isinstance(table, TextTable) and not times.is_date:
            numbers = pd.Series(np.asarray(times.written), index=rows)
            has_gaps = len(rows) < len(frame) and numbers.dtype.kind == "i"
            frame[role_names["time"]] = numbers.astype("Int64") if has_gaps else numbers
    return QueryTable(frame, src, dst, time, schema.with_nodes(nodes), role_names)


def _look_alike_warnings(known: pa.Array, new: pa.Array) -> list[str]:
    """Another export of the same events may write `ALICE`, or an accent as a character apart."""
    if not len(new):
        return []
    folded = [pc.utf8_lower(pc.utf8_normalize(ids, "NFKD")) for ids in (known, new)]
    alike = new.filter((positions_in(*folded) >= 0) & (positions_in(known, new) < 0))
    message = (
        f"These ids differ from the run's only in letter case or Unicode form, and are read as "
        f"new nodes: {listed(alike, 5)}"
    )
    return [message] if len(alike) else []


def _open(source: Source, schema: Schema) -> Table:
    trained = [c.name for c in (*schema.columns.values(), *schema.features)]
    return read_table(source, [*ALL_USUAL_NAMES, *(n for n in trained if not n.isdecimal())])


def _find_roles(table: Table, schema: Schema, needs_time: bool) -> dict[str, int]:
    """By the training file's names, else the usual ones; without a header, by position."""
    width = len(table.names)
    trained = {role: column.position or 0 for role, column in schema.columns.items()}
    if not table.has_header:
        if width == schema.num_columns:
            return trained
        if width == 3 or (width == 2 and not needs_time):
            return dict(zip(("src", "dst", "time"), range(width), strict=False))
        raise DataError(
            f"{table.name} has {width} column{'s' * (width != 1)} and no header: "
            "add a header that names src, dst and time"
        )

    by_name = {role: table.search(column.name) for role, column in schema.columns.items()}
    plain = {role: table.search(role) for role in trained}
    # Training may have read `dst` as its source: its names count together, or not at all.
    ends = by_name if by_name["src"] and by_name["dst"] else plain
    roles: dict[str, int] = {}
    for role, meaning in MEANINGS.items():
        named = by_name[role] or plain[role] if role == "time" else ends[role] or by_name[role]
        found = named or usual_columns(table, role)
        if len(found) == 1 and found[0] not in roles.values():
            roles[role] = found[0]
        elif width == schema.num_columns and schema.columns[role].name.isdecimal() and not found:
            roles[role] = trained[role]  # training had no header, and so knew positions only
        elif found or role != "time" or needs_time:
            raise DataError(
                f"{table.name} needs one column of {meaning}, called {role}. {table.offer()}"
            )
    return roles


def _find_features(table: Table, schema: Schema) -> list[int]:
    same_layout = len(table.names) == schema.num_columns
    positions, missing = [], []
    for feature in schema.features:
        found = table.search(feature.name)
        by_place = not table.has_header or feature.name == f"column {feature.position}"
        if len(found) == 1:
            positions.append(found[0])
        elif same_layout and feature.position is not None and (by_place or found):
            positions.append(feature.position)
        else:
            missing.append(feature.name)
    if missing:
        raise DataError(
            f"{table.name} lacks features that the run was trained with: {listed(missing, 5)}. "
            f"{table.offer()}"
        )
    return positions


def _event_array(source: Source, table: Table, schema: Schema) -> Path | None:
    """The array of features beside a later file in DyGLib's layout."""
    if schema.layout != "dyglib" or not schema.features or isinstance(source, pd.DataFrame):
        return None
    path, _ = dyglib_arrays.array_paths(Path(table.name))
    return path if path.exists() and table.search("idx") else None


def _frame_names(table: Table, roles: dict[str, int]) -> list[str]:
    """Distinct names for a file's columns. Without a header, roles give theirs."""
    role_at = {} if table.has_header else {position: role for role, position in roles.items()}
    return [
        role_at.get(position, name if table.names.count(name) == 1 else f"{name}.{position}")
        for position, name in enumerate(table.names)
    ]
