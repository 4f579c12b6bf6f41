"""What reading a file fitted. It is saved with a run, and later files go through it unchanged."""

import difflib
import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.events import EventTable
from chronolens.data.features import Column, Feature
from chronolens.data.nodes import SIDES, NodeMap, NodeTable, Side, read_ids
from chronolens.data.rows import EventRows
from chronolens.data.spelling import CodedIds, find_ids
from chronolens.data.stored import load_columns, save_columns, sound
from chronolens.errors import DataError, RunFolderError, require
from chronolens.io.cells import as_cells, decoded, is_empty, listed, quoted, to_text
from chronolens.io.clock import Clock
from chronolens.io.format import Spelling

_FORMAT = 2


@dataclass(frozen=True, eq=False)
class Schema:
    """Column roles, the id map, the clock, the types and the features' encoding."""

    layout: str  # "events", "jodie", "dyglib" or "tgb"
    num_columns: int
    columns: dict[str, Column]  # by role: src, dst, time and, if there is one, type
    features: tuple[Feature, ...]
    clock: Clock
    nodes: NodeMap
    options: dict[str, Any] = field(default_factory=dict)  # of reading, that later files inherit
    node_tables: tuple[NodeTable, ...] = ()
    types: tuple[str, ...] = ()  # as they first appear in time

    @classmethod
    def fit(cls, rows: EventRows, layout: str, bipartite: bool, options: dict[str, Any]) -> Self:
        """For the rows of a first file."""
        table, no_ids = rows.table, rows.ends.ids[:0]
        nodes = NodeMap(no_ids, np.zeros(0, bool), bipartite, table.options.spelling, rows.integers)
        columns = {role: Column(table.names[at], at) for role, at in rows.roles.items()}
        columns.pop("split", None)
        return cls(layout, len(table.names), columns, rows.features, rows.clock, nodes, options)

    def transform(self, rows: EventRows) -> EventTable:
        """The rows as events. Their schema is this one, with the ids and types that they bring."""
        (src, dst), nodes = self.nodes.number(rows.ends, SIDES, rows.table.options.spelling)
        schema, types = self.with_nodes(nodes), None
        if rows.types is not None:
            types, schema = schema._with_types(rows.types, rows.table.options.doubts("types"))
        return EventTable(
            name=rows.table.name,
            digest="",
            schema=schema,
            src=src,
            dst=dst,
            time=rows.time,
            row=rows.row,
            features=rows.values,
            part=rows.part,
            type=types,
            written_time=rows.written_time,
            notes=tuple(rows.notes),
            num_rows=rows.table.num_rows,
        )

    @property
    def num_nodes(self) -> int:
        return len(self.nodes.ids)

    @property
    def bipartite(self) -> bool:
        return self.nodes.bipartite

    @property
    def is_item(self) -> np.ndarray:
        """bool[V]: the destinations of a bipartite graph."""
        return self.nodes.is_item

    @property
    def is_listed(self) -> np.ndarray:
        """bool[V]: the nodes of a node table, which are known even before they have an event."""
        is_listed = np.zeros(self.num_nodes, bool)
        for rows in self.table_rows.values():
            is_listed |= rows >= 0
        return is_listed

    @property
    def feature_names(self) -> list[str]:
        return [name for feature in self.features for name in feature.names]

    @property
    def node_feature_names(self) -> list[str]:
        features = (feature for table in self.node_tables for feature in table.features)
        return [name for feature in features for name in feature.names]

    @cached_property
    def table_rows(self) -> dict[NodeTable, np.ndarray]:
        """For each node table, the [V] row of each node in it, or -1."""
        return {table: table.rows(self.nodes) for table in self.node_tables}

    @cached_property
    def node_features(self) -> np.ndarray | None:
        """float32[V, D], unscaled. An unlisted node gets the mean, which scales to about zero."""
        if not self.node_feature_names:
            return None
        return np.hstack([table.features_at(rows) for table, rows in self.table_rows.items()])

    def node_ids(self, nodes: Any) -> np.ndarray:
        """The ids of node numbers, as the user wrote them."""
        return self.nodes.written(nodes)

    def has_labels(self, side: Side) -> bool:
        options = ("node_features", f"{side}_table")
        return any(t.label_column is not None and t.option in options for t in self.node_tables)

    def labels(self, nodes: Any) -> np.ndarray:
        """What people call the nodes, as text: a node table's label, or else the id."""
        nodes = np.asarray(nodes, dtype=np.int64)
        names = self.nodes.ids.take(nodes.ravel())
        for table in self.node_tables:
            if table.label_column is not None:
                rows = self.table_rows[table][nodes.ravel()]
                labels = table.texts[table.label_column].take(pa.array(rows, mask=rows < 0))
                names = pc.coalesce(labels, names)
        return np.array(names.to_pylist(), object).reshape(nodes.shape)

    def type_numbers(self, names: Any) -> np.ndarray:
        """The number of each type's name. An empty name is any type, -1."""
        cells = as_cells(names)
        is_any = is_empty(decoded(cells))
        if is_any.all():
            return np.full(len(cells), -1)
        require(self.types, "This run knows no types of event: train it with data.type")
        text = to_text(cells)
        numbers = find_ids(pa.array(self.types, text.type), text, "words").astype(np.int64)
        if (unknown := (numbers < 0) & ~is_any).any():
            name = text[int(unknown.argmax())].as_py()
            nearest = listed(difflib.get_close_matches(name, self.types, 5, cutoff=0))
            raise DataError(f"The run knows no type {quoted(name)}. The nearest are {nearest}")
        return np.where(is_any, -1, numbers)

    def lookup(self, ids: Any, side: Side = "src") -> tuple[np.ndarray, Self]:
        """Node numbers for the user's ids, and the schema with unseen ids appended."""
        require(side in SIDES, f"side must be 'src' or 'dst', not {side!r}")
        coded = CodedIds.of([read_ids(as_cells(ids))], self.nodes.spelling)
        (numbers,), nodes = self.nodes.number(coded, [side])
        return numbers, self.with_nodes(nodes)

    def with_nodes(self, nodes: NodeMap) -> Self:
        return self if nodes is self.nodes else replace(self, nodes=nodes)

    def save(self, folder: Path) -> None:
        """Write schema.json, nodes.parquet and a file for each node table."""
        folder.mkdir(parents=True, exist_ok=True)
        save_columns(folder / "nodes.parquet", {"id": self.nodes.ids, "is_item": self.is_item})
        for table in self.node_tables:
            table.save(folder)
        fields = {
            "format": _FORMAT,
            "layout": self.layout,
            "num_columns": self.num_columns,
            "columns": {role: asdict(column) for role, column in self.columns.items()},
            "features": [asdict(feature) for feature in self.features],
            "clock": asdict(self.clock),
            "num_nodes": self.num_nodes,
            "bipartite": self.bipartite,
            "integer_ids": self.nodes.integer_ids,
            "node_tables": [table.option for table in self.node_tables],
            "options": self.options,
            "types": self.types,
        }
        (folder / "schema.json").write_text(json.dumps(fields, indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, lacking: dict[str, Any] | None = None) -> Self:
        """`lacking` stands in for the fields that schema.json does not have."""
        with sound(f"The schema in {folder}"):
            written = json.loads((folder / "schema.json").read_text(encoding="utf-8"))
            fields = (lacking or {}) | written
            if fields["format"] > _FORMAT:
                raise RunFolderError(f"{folder} is from a newer chronolens: upgrade to read it")
            options, saved = dict(fields["options"]), load_columns(folder / "nodes.parquet")
            spelling: Spelling = options.get("ids") or "exact"
            if len(saved["id"]) != fields["num_nodes"] or spelling not in get_args(Spelling):
                raise ValueError("nodes.parquet does not belong to schema.json")
            integers = tuple(fields["integer_ids"])
            nodes = NodeMap(saved["id"], saved["is_item"], fields["bipartite"], spelling, integers)
            tables = [NodeTable.load(folder, option, spelling) for option in fields["node_tables"]]
            return cls(
                layout=fields["layout"],
                num_columns=int(fields["num_columns"]),
                columns={role: Column(**column) for role, column in fields["columns"].items()},
                features=tuple(map(Feature.restored, fields["features"])),
                clock=Clock(**fields["clock"] | {"origin": int(fields["clock"]["origin"])}),
                nodes=nodes,
                options=options,
                node_tables=tuple(tables),
                types=tuple(fields["types"]),
            )

    def _with_types(self, coded: CodedIds, as_words: bool) -> tuple[np.ndarray, Self]:
        """Each event's type, and the schema with new types appended as they appear."""
        appearance, codes = pd.factorize(coded.codes[0])
        names = coded.ids.take(codes)
        known = pa.array(self.types, names.type)
        numbers = find_ids(known, names, "words" if as_words else "tidy").astype(np.int64)
        new = numbers < 0
        numbers[new] = len(self.types) + np.arange(new.sum())
        types = (*self.types, *names.filter(new).to_pylist())
        return numbers[appearance], replace(self, types=types) if new.any() else self


def with_digest(events: EventTable) -> EventTable:
    """With a hash of what was read, whatever the file's format. Saved runs rely on its formula."""
    schema = events.schema
    digest = hashlib.sha256(repr((schema.clock.origin, schema.feature_names)).encode())
    ids = pa.LargeListArray.from_arrays([0, schema.num_nodes], schema.nodes.ids)
    digest.update(pc.binary_join(ids, pa.scalar("\0", pa.large_string()))[0].as_buffer())
    arrays = [events.src, events.dst, events.time, events.row, events.features]
    for array in (*arrays, schema.is_item, schema.node_features, events.part):
        digest.update(b"none" if array is None else np.ascontiguousarray(array).ravel().data)
    if events.type is not None:
        digest.update(repr(schema.types).encode() + events.type.tobytes())
    return replace(events, digest=digest.hexdigest())
