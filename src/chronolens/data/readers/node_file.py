"""Read a table of node features, keyed by the user's ids."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.nodes import NodeMap, NodeTable, factorize, positions_in, read_ids
from chronolens.data.readers.features import FeatureEncoder
from chronolens.errors import DataError
from chronolens.io.cells import listed, refuse, to_text
from chronolens.io.sources import Source, read_table
from chronolens.io.table import simplified

_ID_NAMES = ("id", "node", "node_id", "user_id", "item_id", "user", "item", "name")
UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # a row index that pandas saved


def read_node_features(source: Source, nodes: NodeMap) -> tuple[NodeTable, list[str]]:
    """The table, and warnings. The id has a usual name or comes first; the rest are features."""
    table = read_table(source, header=True)
    if simplified(table.names[0]) not in ("", *map(simplified, _ID_NAMES)):
        table = read_table(source, _ID_NAMES)  # only the line above accepts `id,2019,2020`
    key = next((found[0] for name in _ID_NAMES if (found := table.search(name))), 0)
    keys = [key, *(table.search("side")[:1] if nodes.bipartite else [])]
    positions = [
        position
        for position, name in enumerate(table.names)
        if position not in keys and not UNNAMED.fullmatch(name)
    ]
    if not positions:
        raise DataError(f"{table.name} needs a column of ids, then features. {table.offer()}")

    encoder = FeatureEncoder(table, positions)
    batches = []
    for start, columns in table.batches([*keys, *positions]):
        batches.append(columns[: len(keys)])
        encoder.add(start, columns[len(keys) :])
    id_cells, *side_cells = (pa.chunked_array(chunks) for chunks in zip(*batches, strict=True))
    is_item = None
    if side_cells:
        with table.blame(keys[1]):
            names = pa.array(["src", "dst", "user", "item"], pa.large_string())
            sides = positions_in(names, pc.utf8_lower(to_text(side_cells[0])))
            refuse(sides < 0, side_cells[0], "is not a side: write src or dst")
        is_item = sides % 2 == 1
    with table.blame(key):
        ids = read_ids(id_cells).combine_chunks()
        entries = 2 * factorize(ids)[0] + (0 if is_item is None else is_item)
        refuse(pd.Index(entries).duplicated(), ids, "is listed twice")
    values, features = encoder.finish(np.arange(len(ids)))
    result = NodeTable(ids, is_item, values, tuple(n for f in features for n in f.names))

    rows = result.rows(nodes)
    if (rows < 0).all():
        raise DataError(
            f"{table.name} lists none of the events' nodes: its ids, in {table.label(key)}, "
            f"are {listed(ids, 3)}, and theirs are {listed(nodes.ids, 3)}"
        )
    if len(shared := np.flatnonzero(np.bincount(rows[rows >= 0]) > 1)):
        raise DataError(
            f"{table.name}: {listed(ids.take(shared), 3)} could be a source or a destination. "
            "Add a column `side` that says src or dst"
        )
    return result, encoder.warnings


def unlisted_warnings(table: NodeTable | None, nodes: NodeMap, first: int = 0) -> list[str]:
    """A warning that names the nodes, from number `first` on, that have no features."""
    if table is None:
        return []
    missing = nodes.ids[first:].filter(table.rows(nodes)[first:] < 0)
    message = f"No node features for {listed(missing, 5)}: using the mean of the listed nodes"
    return [message] if len(missing) else []
