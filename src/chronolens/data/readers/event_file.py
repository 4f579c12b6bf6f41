"""Readers of a user's file of events. Making one checks its options; `read` opens the file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from chronolens.data.events import EventTable
from chronolens.data.features import FeatureEncoder
from chronolens.data.readers.columns import ALL_USUAL_NAMES, check_roles, find_roles, names_among
from chronolens.data.readers.ids import check_ids, has_two_kinds
from chronolens.data.readers.node_file import NodeOptions, with_node_tables
from chronolens.data.rows import EventRows
from chronolens.data.schema import Schema, with_digest
from chronolens.errors import DataError, require
from chronolens.io import cache
from chronolens.io.cells import listed
from chronolens.io.format import (
    ColumnKey,
    Columns,
    ReadingOptions,
    TableFormat,
    as_list,
    check_column,
    check_fields,
)
from chronolens.io.sources import Source, existing_file, files_of, is_table, read_table
from chronolens.io.table import Table
from chronolens.io.text import TextTable

#: The options of training that a schema keeps for later files.
_INHERITED = (
    *("separator", "encoding", "header", "sheet", "decimal", "skip_bad_rows", "max_row_mb"),
    *("skip_ids", "id_separator", "only_types", "node_decimal", "ids", "as_written"),
)


@dataclass(eq=False)
class EventReader(NodeOptions, ReadingOptions, ABC):
    """The steps from a file to an event table, and the cache around them.

    A layout fills in which columns and arrays they use.
    """

    path: Source
    _: KW_ONLY
    skip_ids: Any = None
    id_separator: str | None = None

    layout: ClassVar[str]

    def __post_init__(self) -> None:
        check_fields(self)
        self.check_node_options()
        self.as_written = TableFormat.of(vars(self)).as_written
        for name, value in vars(self).items():
            if isinstance(value, Sequence) and not isinstance(value, str):
                setattr(self, name, list(value))  # Hydra gives lists of its own kind

    def read(self, split_column: ColumnKey | None = None) -> EventTable:
        """The events, from the cache if these bytes were read with these options before."""
        check_column("split", split_column)
        sources = self._sources()
        if any(map(is_table, sources.values())):
            return self._parse(split_column)
        paths = {option: existing_file(one, or_folder=True) for option, one in sources.items()}
        stamps = list(map(_stamps, paths.values()))

        def parse() -> EventTable:
            events = self._parse(split_column)
            if stamps != list(map(_stamps, paths.values())):
                raise DataError(f"{self.path} changed while it was being read: try again")
            return events

        options = vars(self) | {option: _digests(path) for option, path in paths.items()}
        return replace(cached_events(self, [options, split_column], parse), name=str(paths["path"]))

    def _parse(self, split_column: ColumnKey | None) -> EventTable:
        options, given = vars(self), self._given_columns() | {"split": split_column}
        names = [*ALL_USUAL_NAMES, *names_among(*given.values())]
        table = read_table(self.path, names, TableFormat.of(options))
        roles = find_roles(table, given)
        if self.layout == "events":
            check_roles(table, roles, given)
        encoder = self._encoder(table, roles)
        used = [*roles.values(), *encoder.positions]
        if twice := [position for position in set(used) if used.count(position) > 1]:
            raise DataError(f"{table.name}: the options use {table.label(twice[0])} twice")
        rows = EventRows.scan(table, roles, encoder, options.get("only_types") or ())
        if self.layout != "events" and not rows.values.any():  # zeros stand in for no features
            rows = replace(rows, values=rows.values[:, :0], features=())
        inherited = {name: options[name] for name in _INHERITED if options.get(name) is not None}
        if len(parts := table.parts(roles["time"])) > 1:
            inherited["time"] = [table.names[p] if table.has_header else p for p in parts]
        schema = Schema.fit(rows, self.layout, self._is_bipartite(rows), inherited)
        events = schema.transform(rows)
        check_ids(rows, schema.nodes, events.schema.nodes)
        schema, node_notes = self._with_node_tables(events.schema)
        notes = (*_notes(rows, schema, used), *node_notes, *events.notes)
        return with_digest(replace(events, schema=schema, notes=notes))

    def _sources(self) -> dict[str, Source]:
        """Every input that the result depends on."""
        return {"path": self.path, **self.node_sources()}

    @abstractmethod
    def _given_columns(self) -> dict[str, Columns]: ...

    @abstractmethod
    def _is_bipartite(self, rows: EventRows) -> bool: ...

    @abstractmethod
    def _encoder(self, table: Table, roles: dict[str, int]) -> FeatureEncoder: ...

    def _with_node_tables(self, schema: Schema) -> tuple[Schema, list[tuple[str, str]]]:
        return with_node_tables(schema, self)


@dataclass(eq=False)
class EventFile(EventReader):
    """Any table with a source, a destination and a time in each row."""

    src: ColumnKey | None = None
    dst: ColumnKey | None = None
    time: Columns = None
    features: Columns = None
    bipartite: bool | None = None  # None: by the ids and the columns' names
    type: ColumnKey | None = None
    only_types: str | Sequence[str] | None = None

    layout = "events"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.only_types is not None:
            require(self.type is not None, "data.only_types needs data.type")
            self.only_types = [str(name) for name in as_list(self.only_types)]

    def _given_columns(self) -> dict[str, Columns]:
        return {"src": self.src, "dst": self.dst, "time": self.time, "type": self.type}

    def _is_bipartite(self, rows: EventRows) -> bool:
        if self.bipartite is not None:
            return self.bipartite
        return self.src_table is not None or self.dst_table is not None or has_two_kinds(rows)

    def _encoder(self, table: Table, roles: dict[str, int]) -> FeatureEncoder:
        positions: list[int] = []
        for column in as_list(self.features):
            spread = table.listed_columns(column) if isinstance(table, TextTable) else None
            positions += spread or [table.find(column, "data.features")]
        return FeatureEncoder(table, positions)


@dataclass(eq=False)
class JodieFile(EventReader):
    """JODIE's layout: user, item, time, a state label that is not used, then the features."""

    features: bool = True

    layout = "jodie"

    def _given_columns(self) -> dict[str, Columns]:
        return {"src": 0, "dst": 1, "time": 2}

    def _is_bipartite(self, rows: EventRows) -> bool:
        return True

    def _encoder(self, table: Table, roles: dict[str, int]) -> FeatureEncoder:
        if len(table.names) < 4 or not table.names[0]:
            raise DataError(
                f"{table.name} is not in JODIE's layout (user, item, time, label, features): "
                f"try data=events. {table.offer()}"
            )
        positions = table.others(*roles.values()) if self.features else []
        table.optional = [p for p in positions if p >= 4 and table.names[p]]
        return FeatureEncoder(table, table.optional)


def cached_events(reader: object, key: object, parse: Callable[[], EventTable]) -> EventTable:
    """What `parse` gives, mapped from the cache."""

    def build(folder: Path) -> None:
        events = parse()
        events.schema.save(folder)
        events.save(folder)

    folder = cache.cached(("events", reading_code(reader), type(reader).__name__, key), build)
    pa.default_memory_pool().release_unused()
    return EventTable.load(folder, Schema.load(folder))


def reading_code(reader: object) -> str:
    """A hash of all the code that decides what `reader` makes of a file."""
    return cache.code_digest(reader, *map(import_module, ("chronolens.io", "chronolens.data")))


def _notes(rows: EventRows, schema: Schema, used: list[int]) -> list[tuple[str, str]]:
    table, roles = rows.table, rows.roles
    named = [role for role in ("src", "dst", "time", "type", "split") if role in roles]
    notes = [("Columns", ", ".join(f"{role} = {table.label(roles[role])}" for role in named))]
    if schema.clock.date_format:
        notes.append(("Date format", schema.clock.date_format))
    if schema.types:
        notes.append(("Types", f"{len(schema.types):,}: {listed(schema.types, 4)}"))
    count, shown = len(schema.feature_names), listed(list(map(str, schema.features)), 6)
    notes.append(("Features", f"{count:,}: {shown}" if count else "none"))
    if unused := table.others(*used):
        notes.append(("Unused columns", table.listed(unused)))
    return notes


def _digests(path: Path) -> list[tuple[str, str]]:
    """A folder's parts count with their names, which may hold a column's value."""
    digests = [(str(file.relative_to(path)), cache.file_digest(file)) for file in files_of(path)]
    return digests + [(log.name, "") for log in path.glob("[._]*") if log.is_dir()]


def _stamps(path: Path) -> list[tuple[int, int]]:
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files_of(path)]
