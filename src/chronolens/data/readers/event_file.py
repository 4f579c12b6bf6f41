"""Readers of a user's file of events. Making one checks its options; `read` opens the file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data import cache
from chronolens.data.cells import Cells, is_numeric, listed, matches, to_text
from chronolens.data.clock import Clock
from chronolens.data.events import EventTable
from chronolens.data.nodes import NodeFeatures, NodeMap
from chronolens.data.readers import dyglib_arrays, scan
from chronolens.data.readers.columns import ALL_USUAL_NAMES, find_roles
from chronolens.data.readers.features import FeatureEncoder
from chronolens.data.readers.node_file import read_node_features, unlisted_warnings
from chronolens.data.readers.sources import Source, existing_file, read_table
from chronolens.data.readers.table import Table, simplified
from chronolens.data.readers.text import TextTable
from chronolens.data.schema import Column, Feature, Schema
from chronolens.data.times import read_times
from chronolens.errors import DataError, require

_CACHE_FORMAT = 1  # raise it whenever the same file and options would be read differently


@dataclass(eq=False)
class _Reader:
    """The steps of reading. A layout fills in which columns and arrays they use."""

    path: Source
    layout: ClassVar[str]

    def __post_init__(self) -> None:
        _check_source("path", self.path)

    def read(self, split_column: str | int | None = None) -> EventTable:
        """The events, from the cache if these bytes were read with these options before."""
        return scan.log_warnings(self.read_quietly(split_column))

    def read_quietly(self, split_column: str | int | None = None) -> EventTable:
        """As `read`, leaving the table's warnings for the caller to show."""
        _check_column("split", split_column)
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
        key = ("events", _CACHE_FORMAT, type(self).__name__, options, split_column)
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
        schema = Schema(
            layout=self.layout,
            num_columns=len(table.names),
            columns={r: Column(table.names[roles[r]], roles[r]) for r in ("src", "dst", "time")},
            features=features,
            clock=clock,
            nodes=nodes,
            node_table=self._node_table(nodes),
        )
        warnings = unlisted_warnings(schema.node_table, nodes) + _side_warnings(schema, ends)
        notes = _notes(table, roles, schema)
        return scan.assemble(table, schema, timeline, ends, values, part, notes, warnings)

    def _sources(self) -> dict[str, Source]:
        """Every input that the result depends on."""
        return {"path": self.path}

    def _given_columns(self) -> dict[str, str | int | None]:
        raise NotImplementedError

    def _is_bipartite(self, columns: dict[str, Cells]) -> bool:
        raise NotImplementedError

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

    def _node_table(self, nodes: NodeMap) -> NodeFeatures | None:
        source = self._sources().get("node_features")
        return None if source is None else read_node_features(source, nodes)


@dataclass(eq=False)
class EventFile(_Reader):
    """Any table with a source, a destination and a time in each row."""

    src: str | int | None = None
    dst: str | int | None = None
    time: str | int | None = None
    features: str | int | Sequence[str | int] | None = None
    node_features: Source | None = None
    bipartite: bool = False
    date_format: str | None = None
    layout = "events"

    def __post_init__(self) -> None:
        super().__post_init__()
        for role, column in self._given_columns().items():
            _check_column(role, column)
        self.features = self._feature_columns()
        for column in self.features:
            require(column is not None, "data.features cannot list null")
            _check_column("features", column)
        if self.node_features is not None:
            _check_source("node_features", self.node_features)
        _check_switch("bipartite", self.bipartite)
        require(
            self.date_format is None or "%" in str(self.date_format),
            f"data.date_format must be a pattern such as '%d/%m/%Y', not {self.date_format!r}",
        )

    def _feature_columns(self) -> list[str | int]:
        if isinstance(self.features, Sequence) and not isinstance(self.features, str):
            return list(self.features)
        return [] if self.features is None else [self.features]

    def _sources(self) -> dict[str, Source]:
        return _present(path=self.path, node_features=self.node_features)

    def _given_columns(self) -> dict[str, str | int | None]:
        return {"src": self.src, "dst": self.dst, "time": self.time}

    def _is_bipartite(self, columns: dict[str, Cells]) -> bool:
        return self.bipartite

    def _date_format(self) -> str | None:
        return self.date_format

    def _feature_positions(self, table: Table, roles: dict[str, int]) -> list[int]:
        positions: list[int] = []
        for column in self._feature_columns():
            spread = table.listed_columns(column) if isinstance(table, TextTable) else None
            positions += spread or [table.find(column, "data.features")]
        return positions


@dataclass(eq=False)
class JodieFile(_Reader):
    """JODIE's layout: user, item, time, a state label that is not used, then the features."""

    features: bool = True
    node_features: Source | None = None
    layout = "jodie"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_switch("features", self.features)
        if self.node_features is not None:
            _check_source("node_features", self.node_features)

    def _sources(self) -> dict[str, Source]:
        return _present(path=self.path, node_features=self.node_features)

    def _given_columns(self) -> dict[str, str | int | None]:
        return {"src": 0, "dst": 1, "time": 2}

    def _is_bipartite(self, columns: dict[str, Cells]) -> bool:
        return True

    def _feature_positions(self, table: Table, roles: dict[str, int]) -> list[int]:
        if len(table.names) < 4 or not table.names[0]:
            raise DataError(
                f"{table.name} is not in JODIE's layout (user, item, time, label, features): "
                f"try data=events. {table.offer()}"
            )
        positions = range(4, len(table.names)) if self.features else []
        return [p for p in positions if table.names[p] and p not in roles.values()]

    def _encode(
        self, table: Table, encoder: FeatureEncoder, order: np.ndarray
    ) -> tuple[np.ndarray, tuple[Feature, ...]]:
        return _without_placeholder(*encoder.finish(order))


@dataclass(eq=False)
class DyglibFile(_Reader):
    """DyGLib's and TGN's `ml_X.csv`, with the feature arrays beside it if there are any."""

    bipartite: bool | None = None  # None: if every destination's id is above every source's
    layout = "dyglib"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bipartite is not None:
            _check_switch("bipartite", self.bipartite)

    def _sources(self) -> dict[str, Source]:
        if isinstance(self.path, pd.DataFrame):
            return {"path": self.path}
        paths = dyglib_arrays.array_paths(existing_file(self.path))
        arrays = dict(zip(("event_array", "node_array"), paths, strict=True))
        return {"path": self.path} | {name: path for name, path in arrays.items() if path.exists()}

    def _given_columns(self) -> dict[str, str | int | None]:
        return {"src": "u", "dst": "i", "time": "ts"}

    def _is_bipartite(self, columns: dict[str, Cells]) -> bool:
        if self.bipartite is not None:
            return self.bipartite
        ids = [to_text(columns[side]) for side in ("src", "dst")]
        if not all(matches(side, r"\d{1,18}").all() for side in ids):
            return False
        src, dst = (np.asarray(side.cast(pa.int64())) for side in ids)
        return bool(src.max() < dst.min())

    def _encode(
        self, table: Table, encoder: FeatureEncoder, order: np.ndarray
    ) -> tuple[np.ndarray, tuple[Feature, ...]]:
        if (path := self._sources().get("event_array")) is None:
            return encoder.finish(order)
        values = dyglib_arrays.read_event_array(Path(path), table, order)
        features = tuple(Feature(f"feature_{index}", None) for index in range(values.shape[1]))
        return _without_placeholder(values, features)

    def _node_table(self, nodes: NodeMap) -> NodeFeatures | None:
        path = self._sources().get("node_array")
        return None if path is None else dyglib_arrays.read_node_array(Path(path))


def _without_placeholder(
    values: np.ndarray, features: tuple[Feature, ...]
) -> tuple[np.ndarray, tuple[Feature, ...]]:
    """Published sets without features carry zeros in their place."""
    return (values, features) if values.any() else (np.zeros((len(values), 0), np.float32), ())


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


def _present(**sources: Source | None) -> dict[str, Source]:
    return {option: source for option, source in sources.items() if source is not None}


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _check_source(option: str, source: object) -> None:
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        require(False, f"data.{option} must be a file's path, not {source!r}")


def _check_column(option: str, column: object) -> None:
    is_position = type(column) is int and column >= 0
    require(
        column is None or is_position or isinstance(column, str),
        f"data.{option} takes a column's name, or its position from 0, not {column!r}",
    )


def _check_switch(option: str, value: object) -> None:
    require(isinstance(value, bool), f"data.{option} must be true or false, not {value!r}")
