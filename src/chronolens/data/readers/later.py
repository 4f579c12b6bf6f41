"""Read further tables for a trained run, through the schema that training fitted."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from chronolens.data.events import EventTable
from chronolens.data.features import FeatureEncoder
from chronolens.data.nodes import SIDES
from chronolens.data.readers.columns import ALL_USUAL_NAMES, MEANINGS, names_among, usual_columns
from chronolens.data.readers.dyglib import ArrayEncoder, arrays_beside
from chronolens.data.readers.ids import check_ids
from chronolens.data.readers.node_file import with_node_rows
from chronolens.data.rows import EventRows
from chronolens.data.schema import Schema, with_digest
from chronolens.errors import DataError
from chronolens.io.cells import listed
from chronolens.io.format import TableFormat, as_list
from chronolens.io.input_file import READING_OPTIONS, Input, InputFile
from chronolens.io.looks import TIME_OF_DAY, all_match
from chronolens.io.sources import is_table, read_table
from chronolens.io.table import NoRowsError, Table
from chronolens.wording import counted

log = logging.getLogger(__name__)

_OF_LAYOUT = ("separator", "encoding", "header", "sheet")
_OF_EVENTS = ("decimal", "skip_bad_rows", "max_row_mb", "skip_ids", "id_separator")
_WORTH_TELLING = ("Skipped rows", "New categories")  # no summary is printed for a later table


def read_later_events(source: Input | Sequence[Input], schema: Schema) -> EventTable:
    """One table, or several as one history. New ids are appended to the schema.

    Each has the training file's layout, or the usual names.
    """
    sources = as_list(source)
    if not sources:
        raise DataError("The list of events names no file")
    while len(sources) > 1:
        with suppress(NoRowsError):
            return append_events(with_digest(_read(sources[0], schema)), sources[1:])
        del sources[0]
    return with_digest(_read(sources[0], schema))


def append_events(
    events: EventTable, source: Input | Sequence[Input] | None, **node_tables: Input | None
) -> EventTable:
    """`events` and those rows of `source` that it does not hold yet. Their numbers count on.

    `node_tables` are further rows for `node_features`, `src_table` or `dst_table`.
    """
    for option, rows in node_tables.items():
        if rows is not None:
            events = replace(events, schema=with_node_rows(events.schema, option, rows))
    for one in as_list(source):
        try:
            later = with_digest(_read(one, events.schema, events.time))
        except NoRowsError as empty:
            log.warning(f"{empty}: nothing is added")
            continue
        new = later.without(events)
        if held := len(later) - len(new):
            log.warning(
                f"{later.name}: the history already holds {held:,} of its "
                f"{counted(len(later), 'event')}, which are not added again"
            )
        events = events.followed_by(new)
    return events


def open_for_run(file: InputFile, schema: Schema, are_events: bool) -> tuple[Table, dict[str, int]]:
    """The table, and the position of each role. Queries need no time and no type."""
    file.require_only(set(READING_OPTIONS) - {"node", "missing", "start"}, "links")
    given = {role: file.options[role] for role in (*MEANINGS, "type") if role in file.options}
    if "type" in given and not schema.types:
        raise DataError("This run knows no types of event: train it with data.type")
    trained = [column.name for column in (*schema.columns.values(), *schema.features)]
    names = [*ALL_USUAL_NAMES, *(name for name in trained if not name.isdecimal())]
    parts = schema.options.get("time", [])  # those that training joined
    table = _open(file, schema, names + names_among(*given.values(), parts), are_events)
    is_as_wide = len(table.names) == schema.num_columns
    if parts and all(table.search(key) if isinstance(key, str) else is_as_wide for key in parts):
        given.setdefault("time", parts)
    roles = {role: _find(table, role, column, are_events) for role, column in given.items()}
    absent = [role for role in (*MEANINGS, "type") if role in schema.columns and role not in roles]
    find = _by_name if table.has_header else _by_place
    for role, found in find(table, schema, absent, list(roles.values())).items():
        if len(found) == 1 and found[0] not in roles.values():
            roles[role] = found[0]
        elif found or are_events or role in SIDES:
            raise DataError(
                f"{table.name} needs one column of {MEANINGS.get(role, 'types')}, called {role} or "
                f"given by data.{role}. {table.offer()}"
            )
    return table, roles


def _find(table: Table, role: str, column: Any, are_events: bool) -> int:
    if not isinstance(column, int | Iterable):  # such as a date
        column = str(column)
    try:
        return table.find(column, f"data.{role}")
    except DataError as error:
        if are_events:
            raise
        raise DataError(
            f"{error}. Here {role}= names a column: to ask about one {role}, put it in a column of "
            f"the table, called {role}"
        ) from None


def _read(source: Input, schema: Schema, history: np.ndarray | None = None) -> EventTable:
    file = InputFile(source)
    if is_table(file.source) and not len(file.source):  # it need not even have columns
        raise NoRowsError("the DataFrame has no rows of data")
    table, roles = open_for_run(file, schema, are_events=True)
    has_array = schema.layout == "dyglib" and schema.features and table.search("idx")
    if has_array and (path := arrays_beside(file.source).get("event_array")):
        encoder: FeatureEncoder = ArrayEncoder(table, path)
    else:
        encoder = FeatureEncoder(table, _find_features(table, schema), schema.features)
    only_types = schema.options.get("only_types") or ()
    rows = EventRows.scan(table, roles, encoder, only_types, schema.clock, schema.nodes, history)
    if (width := rows.values.shape[1]) != len(schema.feature_names):
        raise DataError(f"{table.name} has {width} features, not {len(schema.feature_names)}")
    events = schema.transform(rows)
    check_ids(rows, schema.nodes, events.schema.nodes)
    if new_types := events.schema.types[len(schema.types) :]:
        problem = f"{table.name}: the run knows no type {listed(new_types, 5)}"
        table.options.stop("types", problem, f"Its types are {listed(schema.types, 8)}")
    for title, note in events.notes:
        if title in _WORTH_TELLING:
            log.warning(f"{table.name}. {title}: {note}")
    return events


def _open(file: InputFile, schema: Schema, names: list[str], are_events: bool) -> Table:
    """A file is either plain or laid out like the training file, whose options it then needs."""
    meant = TableFormat.of(schema.options).as_written
    if not are_events and "columns" in meant:  # what was said of training's columns ends there
        meant.remove("columns")
    own = file.options | {"as_written": meant + TableFormat.of(file.options).as_written}
    kept = ("ids", *_OF_EVENTS) if are_events else ("ids",)

    def opened(*inherited: str) -> Table:
        options = {name: schema.options.get(name) for name in (*kept, *inherited)} | own
        return read_table(file.source, names, TableFormat.of(options, is_shared=True))

    layout: tuple[str, ...] = _OF_LAYOUT
    with suppress(DataError):
        plain = opened()
        if sum(bool(plain.search(name)) for name in set(names)) >= 2:
            return plain
        layout = ("separator", "header", "sheet")  # it is UTF-8
    with suppress(DataError):
        if len((table := opened(*layout)).names) == schema.num_columns:
            return table
    with suppress(DataError):
        return opened()
    return opened("encoding")


def _by_place(
    table: Table, schema: Schema, roles: list[str], taken: list[int]
) -> dict[str, list[int]]:
    """As in the training file if it is as wide, and else in the order src, dst, time, type."""
    places = [schema.columns[role].position or 0 for role in roles]
    if len(table.names) != schema.num_columns or set(places) & set(taken):
        free = table.others(*taken)
        places = free if len(free) <= len(roles) else []  # or else there is no telling
    return {role: places[index : index + 1] for index, role in enumerate(roles)}


def _by_name(
    table: Table, schema: Schema, roles: list[str], taken: list[int]
) -> dict[str, list[int]]:
    """By the training file's names, else by the usual ones."""
    trained = {role: table.search(column.name) for role, column in schema.columns.items()}
    if not (trained["src"] and trained["dst"]):
        # Training may have read `dst` as its source: its ends count together or not at all.
        trained |= {side: table.search(side) or trained[side] for side in SIDES}
    if all(map(table.search, ("src", "dst", "type", "label", "query"))) and "type" in trained:
        trained["type"] = table.search("type")  # predictions.parquet has a `kind` of its own
    found = {}
    for role in roles:
        column, positions = schema.columns[role], trained[role] or table.search(role)
        texts = table.texts(positions if role == "time" else [])
        if not positions or any(all_match(text, TIME_OF_DAY) for text in texts.values()):
            positions = usual_columns(table, role)
        if not positions and len(table.names) == schema.num_columns and column.name.isdecimal():
            positions = [column.position or 0]  # training had no header, and so knew places only
        found[role] = positions
    return found


def _find_features(table: Table, schema: Schema) -> list[int]:
    is_as_wide = len(table.names) == schema.num_columns
    positions, missing = [], []
    for feature in schema.features:
        found = table.search(feature.name)
        by_place = not table.has_header or feature.name == f"column {feature.position}"
        if len(found) == 1:
            positions.append(found[0])
        elif is_as_wide and feature.position is not None and (by_place or found):
            positions.append(feature.position)
        else:
            missing.append(feature.name)
    if missing:
        raise DataError(
            f"{table.name} lacks features that the run was trained with: {listed(missing, 5)}. "
            f"{table.offer()}"
        )
    return positions
