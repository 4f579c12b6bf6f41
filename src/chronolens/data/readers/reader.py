"""The steps from a file to an event table, and the cache around them."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.events import EventTable
from chronolens.data.nodes import NodeMap, NodeTable
from chronolens.data.readers import scan
from chronolens.data.readers.columns import ALL_USUAL_NAMES, find_roles
from chronolens.data.readers.features import FeatureEncoder
from chronolens.data.readers.node_file import read_node_features, unlisted_warnings
from chronolens.data.schema import Column, Feature, Schema
from chronolens.errors import ConfigError, DataError, require
from chronolens.io import cache
from chronolens.io.cells import Cells, is_numeric, listed
from chronolens.io.clock import Clock
from chronolens.io.sources import Source, existing_file, read_table
from chronolens.io.table import Table, simplified
from chronolens.io.times import read_times


@dataclass(eq=False)
class Reader(ABC):
    """The steps of reading. A layout fills in which columns and arrays they use."""

    path: Source
    layout: ClassVar[str]

    def __post_init__(self) -> None:
        check_source("path", self.path)

    def read(self, split_column: str | int | None = None) -> EventTable:
        """The events, from the cache if these bytes were read with these options before."""
        return scan.log_warnings(self.read_quietly(split_column))

    def read_quietly(self, split_column: str | int | None = None) -> EventTable:
        """As `read`, leaving the table's warnings for the caller to show."""
        check_column("split", split_column)
        sources = self._sources()
        if any(isinstance(source, pd.DataFrame) for source in sources.values()):
            return self._parse(split_column)
        paths = {option: existing_file(source) for option, source in sources.items()}
        stamps = [_stamp(path) for path in paths.values()]

        def build(folder: Path) -> None:
            events = self._parse(split_column)
            if stamps != [_stamp(path) for path in paths.values()]:
                raise DataError(f"{self.path} changed while it was being read: try again")
            try:
                events.save(folder)
            except OSError as error:
                raise DataError(
                    f"Cannot write to the cache in {folder.parent} ({error}): "
                    "make room, or set CHRONOLENS_CACHE to another folder"
                ) from None

        options = {field.name: getattr(self, field.name) for field in fields(self)}
        options |= {option: cache.file_digest(path) for option, path in paths.items()}
        key = ("events", reading_code(self), type(self).__name__, options, split_column)
        folder = cache.cached(key, build)
        pa.default_memory_pool().release_unused()
        return EventTable.load(folder, str(paths["path"]))

    def _parse(self, split_column: str | int | None) -> EventTable:
        given = self._given_columns() | {"split": split_column}
        names = [column for column in given.values() if isinstance(column, str)]
        table = read_table(self.path, [*ALL_USUAL_NAMES, *names])
        roles = find_roles(table, given)
        encoder = FeatureEncoder(table, self._feature_positions(table, roles))
        used = [*roles.values(), *encoder.positions]
        if twice := [position for position in set(used) if used.count(position) > 1]:
            raise DataError(f"{table.name}: the options use {table.label(twice[0])} twice")

        columns = scan.scan(table, roles, encoder)
        with table.blame(roles["time"]):
            clock, timeline = self._read_timeline(table, columns.pop("time"))
        part = None
        if "split" in roles:
            with table.blame(roles["split"]):
                part = scan.read_parts(columns.pop("split"))[timeline.row]
        integer_ids = (is_numeric(columns["src"]), is_numeric(columns["dst"]))
        nodes = NodeMap.empty(self._is_bipartite(columns), integer_ids)
        ends, nodes = scan.number_nodes(table, roles, columns, nodes, timeline.row)
        values, features = self._encode(table, encoder, timeline.row)
        node_table, warnings = self._node_table(nodes)
        schema = Schema(
            layout=self.layout,
            num_columns=len(table.names),
            columns={r: Column(table.names[roles[r]], roles[r]) for r in ("src", "dst", "time")},
            features=features,
            clock=clock,
            nodes=nodes,
            node_table=node_table,
        )
        warnings += unlisted_warnings(node_table, nodes)
        warnings += encoder.warnings + _side_warnings(schema, ends)
        notes = _notes(table, roles, schema)
        return scan.assemble(table, schema, timeline, ends, values, part, notes, warnings)

    def _sources(self) -> dict[str, Source]:
        """Every input that the result depends on."""
        return {"path": self.path}

    @abstractmethod
    def _given_columns(self) -> dict[str, str | int | None]: ...

    @abstractmethod
    def _is_bipartite(self, columns: dict[str, Cells]) -> bool: ...

    def _feature_positions(self, table: Table, roles: dict[str, int]) -> list[int]:
        return []

    def _read_timeline(self, table: Table, cells: Cells) -> tuple[Clock, scan.Timeline]:
        times = read_times(cells, self._date_format(), table.decimal_comma)
        clock = Clock.fit(times)
        return clock, scan.Timeline.sort(times, clock)

    def _date_format(self) -> str | None:
        return None

    def _encode(
        self, table: Table, encoder: FeatureEncoder, order: np.ndarray
    ) -> tuple[np.ndarray, tuple[Feature, ...]]:
        return encoder.finish(order)

    def _node_table(self, nodes: NodeMap) -> tuple[NodeTable | None, list[str]]:
        source = self._sources().get("node_features")
        return (None, []) if source is None else read_node_features(source, nodes)


def _notes(table: Table, roles: dict[str, int], schema: Schema) -> list[tuple[str, str]]:
    used = {*roles.values(), *(feature.position for feature in schema.features)}
    unused = [name for position, name in enumerate(table.names) if position not in used]
    ordered = sorted(roles, key=["src", "dst", "time", "split"].index)
    notes = [("Columns", ", ".join(f"{role} = {table.label(roles[role])}" for role in ordered))]
    if schema.clock.date_format:
        notes.append(("Date format", schema.clock.date_format))
    kinds = {"number": "", "vector": " ({} numbers)", "category": " ({} categories)"}
    shown = [f.name + kinds[f.kind].format(f.width) for f in schema.features]
    count = len(schema.feature_names)
    notes.append(("Features", f"{count:,}: {listed(shown, 6)}" if count else "none"))
    if names := schema.node_feature_names:
        notes.append(("Node features", f"{len(names):,}: {listed(names, 6)}"))
    if unused:
        notes.append(("Unused columns", listed(unused, 6)))
    return notes


def _side_warnings(schema: Schema, ends: np.ndarray) -> list[str]:
    """Users and items that both count from 0 would be merged without a word."""
    src, dst = (simplified(schema.columns[side].name) for side in ("src", "dst"))
    if schema.bipartite or not (src.startswith("user") and dst.startswith("item")):
        return []
    shared = np.intersect1d(ends[0], ends[1])
    message = (
        f"The ids {listed(schema.nodes.ids.take(shared), 3)} are both users and items, and each "
        "is read as one node. Set data.bipartite=true if they are different things"
    )
    return [message] if len(shared) else []


def reading_code(reader: object) -> str:
    """A hash of all the code that decides what `reader` makes of a file."""
    packages = map(import_module, ("chronolens.io", "chronolens.data.readers"))
    return cache.code_digest(reader, EventTable, NodeMap, Schema, *packages)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def check_source(option: str, source: object) -> None:
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise ConfigError(f"data.{option} must be a file's path, not {source!r}")


def check_column(option: str, column: object) -> None:
    is_position = type(column) is int and column >= 0
    require(
        column is None or is_position or isinstance(column, str),
        f"data.{option} takes a column's name, or its position from 0, not {column!r}",
    )


def check_switch(option: str, value: object) -> None:
    require(isinstance(value, bool), f"data.{option} must be true or false, not {value!r}")
