"""Read tables of nodes, keyed by the user's ids: their features and their labels."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.features import CODE_WIDTH, FeatureEncoder, to_labels
from chronolens.data.nodes import SIDES, NodeMap, NodeTable, column_means, read_ids
from chronolens.data.readers.columns import names_among
from chronolens.data.schema import Schema
from chronolens.data.spelling import factorize, find_ids, positions_in, spelling_keys
from chronolens.errors import ConfigError, DataError, require
from chronolens.io import looks
from chronolens.io.cells import Cells, listed, matches, refuse, to_text
from chronolens.io.format import ColumnKey, Columns, TableFormat, typed
from chronolens.io.input_file import Input, InputFile
from chronolens.io.sources import Source, read_table
from chronolens.io.table import SAMPLE_ROWS, UNNAMED, Converter, NoRowsError, Table, simplified
from chronolens.io.text import TextTable
from chronolens.io.write import unescaped
from chronolens.wording import counted

#: The option of each table, and the prefix of its `id` and `label`.
NODE_TABLES = {"node_features": "node", "src_table": "src", "dst_table": "dst"}
_TITLES = {"node_features": "Node features", "src_table": "Sources", "dst_table": "Destinations"}
_ID_NAMES = ("id", "node", "node_id", "user_id", "item_id", "user", "item", "name")
_INDEX_NAMES = ("index", "idx", "no", "row", "rowid", "rownumber", "level0")
_TOTALS = ("Total", "TOTAL", "total", "Grand Total", "Sum")  # no nodes, unless events have them
_NUMERIC = r"(?:[A-Z]{3})?\W{0,4}\d[\deE\W]*(?:[A-Z]{3})?"  # a number, an amount or a vector
_FIRST_COLUMNS = 12  # ids and labels come before the hundreds of columns of an embedding


@dataclass(eq=False, kw_only=True)
class NodeOptions:
    """`conf/data/base/node_file.yaml` describes each field."""

    node_features: Source | None = None
    node_id: ColumnKey | None = None
    node_label: ColumnKey | None = None
    src_table: Source | None = None
    src_id: ColumnKey | None = None
    src_label: ColumnKey | None = None
    dst_table: Source | None = None
    dst_id: ColumnKey | None = None
    dst_label: ColumnKey | None = None
    node_exclude: Columns = None
    node_separator: str | None = None
    node_encoding: str | None = None
    node_header: bool | int | None = None
    node_decimal: str | None = None
    node_sheet: str | int | None = None

    def node_options(self) -> dict[str, Any]:
        """Those that are given."""
        options = {field.name: getattr(self, field.name) for field in fields(NodeOptions)}
        return {name: value for name, value in options.items() if value is not None}

    def node_sources(self) -> dict[str, Source]:
        return {name: getattr(self, name) for name in self.node_options() if name in NODE_TABLES}

    def check_node_options(self) -> None:
        sources = self.node_sources()
        is_mixed = "node_features" in sources and len(sources) > 1
        require(not is_mixed, "Give data.node_features, or a table for each side, but not both")
        for name in self.node_options():
            prefix, _, kind = name.partition("_")
            has_table = prefix in map(NODE_TABLES.get, sources)
            is_served = has_table if kind in ("id", "label") else sources
            require(is_served, f"data.{name} is for a table of nodes that is not set")
        TableFormat.of(vars(self), "node_")


def with_node_tables(schema: Schema, given: NodeOptions) -> tuple[Schema, list[tuple[str, str]]]:
    """The schema with the tables and the nodes that only they list, and notes for the summary."""
    sources = given.node_sources()
    options = TableFormat.of(vars(given), "node_", is_shared=len(sources) > 1)
    notes, excluded = [], set()
    for option, source in sources.items():
        has_sides = schema.bipartite or option == "node_features"
        require(has_sides, "A table for one side needs bipartite data: use data.node_features")
        prefix = NODE_TABLES[option]
        table, key = _open(source, options, schema, option, getattr(given, f"{prefix}_id"))
        label = getattr(given, f"{prefix}_label")
        label = None if label is None else table.find(label, f"data.{prefix}_label")
        read = _read(table, option, key, label, schema)
        notes.append((_TITLES[option], _matched(table, key, label, read, schema)))
        excluded |= {simplified(table.names[position]) for position in table.excluded}
        schema = replace(schema, node_tables=(*schema.node_tables, read))
        if options.doubts("features"):
            schema = _with_listed_nodes(schema, read)
    for name in names_among(options.exclude):
        require(simplified(name) in excluded, f"data.node_exclude: no table has a column {name!r}")
    return schema, notes


def with_node_rows(schema: Schema, option: str, source: Input) -> Schema:
    """With further rows for the table that training got as `option`. A later row wins."""
    tables, file = {table.option: table for table in schema.node_tables}, InputFile(source)
    old = tables.get(option)
    if old is None or old.id_column is None:
        raise ConfigError(f"The run was not trained with data.{option}")
    inherited = {name: schema.options.get(name) for name in ("ids", "as_written")}
    inherited["decimal"] = schema.options.get("node_decimal")
    names = [old.id_column, *(feature.name for feature in old.features)]
    try:
        table = read_table(file.source, names, TableFormat.of(inherited | file.options))
        label = None if old.label_column is None else _trained_column(table, old.label_column)
        new = _read(table, option, _trained_column(table, old.id_column), label, schema, old)
    except NoRowsError:
        return schema
    tables[option] = old.updated(new)
    return _with_listed_nodes(replace(schema, node_tables=tuple(tables.values())), new)


def _open(
    source: Source, options: TableFormat, schema: Schema, option: str, given: ColumnKey | None
) -> tuple[Table, int]:
    """The table, and the position of its ids."""
    prefix, is_judged = NODE_TABLES[option], options.doubts("columns")
    names = [*names_among(given), *_ID_NAMES]
    if given is None and is_judged:
        in_events = (schema.columns[side].name for side in SIDES if prefix in (side, "node"))
        names = [*(name for name in in_events if not name.isdecimal()), *names]
    # Only a header that is taken for granted can be `id,2019,2020`.
    table = read_table(source, options=options.headed())
    if given is None:
        is_header = simplified(table.names[0]) in ("", *map(simplified, names))
    else:
        is_header = isinstance(given, str) and bool(table.search(given))
    if not is_header:
        table = read_table(source, [*names, *_INDEX_NAMES] if is_judged else names, options)
    if given is not None:
        return table, table.find(given, f"data.{prefix}_id")
    usual = (position for name in names for position in table.search(name))
    key = next(usual, min(table.others(), default=0))
    return table, _better_key(table, key, schema, option) if is_judged else key


def _better_key(table: Table, key: int, schema: Schema, option: str) -> int:
    """Another column may hold more of the events' ids, or as many while `key` counts the rows."""
    sample = table.texts([key, *table.others(key)[:_FIRST_COLUMNS]])
    known = schema.nodes.ids.filter(_concerned(option, schema))
    found = {
        position: int((find_ids(known, text) >= 0).sum())
        for position, text in sample.items()
        if position == key or len(text.unique()) == len(text) == len(sample[key])
    }
    own = found.pop(key)
    best = max(found, key=found.__getitem__, default=key)
    if best == key or 2 * found[best] <= min(len(known), len(sample[key])):
        return key
    is_index = _is_index(table, key, sample[key])
    if found[best] > own and (is_index or own == 0):
        return best
    if found[best] > own or (found[best] == own and is_index):
        table.options.stop(
            "columns",
            f"{table.name}: the events' ids seem to be in {table.label(best)}, and not in "
            f"{table.label(key) if table.names[key] else 'the first column'}",
            f"If so, set {typed(**{f'{NODE_TABLES[option]}_id': table.key(best)})}",
        )
    return key


def _is_index(table: Table, position: int, text: pa.Array) -> bool:
    if not table.has_header:
        return looks.is_row_number(text)
    name = table.names[position]
    is_named = UNNAMED.fullmatch(name) or simplified(name) in _INDEX_NAMES
    return bool(is_named) and len(text.unique()) == len(text)


def _trained_column(table: Table, name: str) -> int:
    return table.find(name.removeprefix("column "), "the run's table of nodes")


def _read(
    table: Table,
    option: str,
    key: int,
    label: int | None,
    schema: Schema,
    trained: NodeTable | None = None,
) -> NodeTable:
    side = None
    if option == "node_features" and schema.bipartite:
        has_side = trained.nodes.bipartite if trained else table.search("side")
        side = _trained_column(table, "side") if has_side else None
    if trained is None:
        table.optional = positions = _feature_positions(table, table.others(key, label, side))
        if not positions and label is None:
            raise DataError(f"{table.name} needs a column of ids, then features. {table.offer()}")
    else:
        positions = [_trained_column(table, feature.name) for feature in trained.features]
    fitted = trained.features if trained else None
    encoder = FeatureEncoder(table, positions, fitted, of_nodes=table.options.doubts("features"))
    own: dict[int | None, Converter] = {label: to_labels, side: _are_items, key: read_ids}
    converters = {at: own[at] for at in own if at is not None} | encoder.converters
    totals = pa.array(_TOTALS if table.options.doubts("ids") else [], pa.large_string())
    totals = totals.filter(positions_in(schema.nodes.ids, totals) < 0)
    columns = table.read(converters, unwanted={key: ["", *totals.to_pylist()]})
    is_item = np.full(len(table.rows), option == "dst_table") if side is None else columns[side]
    with table.blame(key):
        ids = _distinct_ids(table, columns[key].combine_chunks(), is_item, schema)
    has_sides = side is not None or option != "node_features"
    nodes = NodeMap(ids, is_item, has_sides, schema.nodes.spelling)
    texts = {one.name: columns[at] for at, one in encoder.features.items() if one.has_labels}
    label_column = None
    if label is not None:
        label_column = str(trained.label_column) if trained else table.names[label]
        texts[label_column] = columns[label]
    texts = {name: text.combine_chunks() for name, text in texts.items()}
    values, features = encoder.encode(columns, np.arange(len(ids)))
    blank = column_means(values)
    return NodeTable(option, nodes, features, values, blank, texts, table.names[key], label_column)


def _feature_positions(table: Table, others: list[int]) -> list[int]:
    """Without the columns that only number or name the rows, or hold nothing."""
    positions = [position for position in others if not UNNAMED.fullmatch(table.names[position])]
    if not table.options.doubts("features"):
        return positions
    for position, text in table.texts(positions[:_FIRST_COLUMNS]).items():
        cells, count = table.sample([position])[position], len(text.unique())
        if not count:
            is_useless = not pa.types.is_nested(cells.type) and len(cells) < SAMPLE_ROWS
        elif matches(text, _NUMERIC).mean() > 0.5:
            is_useless = _is_index(table, position, text)
        else:
            is_useless = count == len(text) >= 5 or count > max(0.8 * len(text), CODE_WIDTH)
        if is_useless:
            positions.remove(position)
    return positions


def _distinct_ids(table: Table, ids: pa.Array, is_item: np.ndarray, schema: Schema) -> pa.Array:
    spelling = schema.nodes.spelling
    if isinstance(table, TextTable) and spelling != "exact":
        ids = unescaped(ids, keep=schema.nodes.ids)
    entries = 2 * factorize(spelling_keys(ids, spelling))[0] + is_item
    refuse(pd.Index(entries).duplicated(), ids, "is listed twice", can_skip=False)
    return ids


def _are_items(cells: Cells) -> np.ndarray:
    names = pa.array(["src", "dst", "user", "item"], pa.large_string())
    sides = positions_in(names, pc.utf8_lower(to_text(cells)))
    refuse(sides < 0, cells, "is not a side: write src or dst")
    return sides % 2 == 1


def _concerned(option: str, schema: Schema) -> np.ndarray:
    """bool[V]: the nodes that a table could list."""
    if option == "node_features":
        return np.ones(schema.num_nodes, bool)
    return schema.is_item if option == "dst_table" else ~schema.is_item


def _matched(table: Table, key: int, label: int | None, read: NodeTable, schema: Schema) -> str:
    """How a table fits the events' nodes, in words. One that does not is refused."""
    rows, concerned = read.rows(schema.nodes), _concerned(read.option, schema)
    if (rows < 0).all():
        raise DataError(
            f"{table.name} lists none of the events' nodes: its ids, in {table.label(key)}, are "
            f"{listed(read.nodes.ids, 3)}, and theirs are "
            f"{listed(schema.nodes.ids.filter(concerned), 3)}"
        )
    if len(shared := read.nodes.ids.take(np.flatnonzero(np.bincount(rows[rows >= 0]) > 1))):
        raise DataError(
            f"{table.name}: {listed(shared, 3)} could be a source or a destination. "
            "Give it as data.src_table or data.dst_table, or add a column `side` of src and dst"
        )
    facts = [f"id = {table.label(key)}"]
    if label is not None:
        facts.append(f"label = {table.label(label)}")
    if read.features:
        facts.append(f"features {listed(list(map(str, read.features)), 6)}")
    if unused := table.others(key, label, *table.optional, *table.search("side")):
        facts.append(f"unused {table.listed(unused)}")
    if missing := int((concerned & (rows < 0)).sum()):
        facts.append(f"no row for {counted(missing, 'node')}, whose features are blank")
    if idle := len(read.values) - int((rows >= 0).sum()):
        facts.append(f"{counted(idle, 'node')} without events")
    if table.num_skipped:
        facts.append(f"skipped {counted(table.num_skipped, 'row')}, such as {table.first_problem}")
    return "; ".join(facts)


def _with_listed_nodes(schema: Schema, table: NodeTable) -> Schema:
    """A node of a table is known before its first event, if the table tells its side."""
    if schema.bipartite and not table.nodes.bipartite:
        return schema
    ids, is_item = table.nodes.ids, table.nodes.is_item
    is_new = schema.nodes.find(ids, is_item) < 0
    return schema.with_nodes(schema.nodes.appended(ids.filter(is_new), is_item[is_new]))
