"""Refusing an id that a history does not know, and naming those that were probably meant."""

from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.schema import Schema
from chronolens.errors import DataError

MOST_COMPARED = 2000  # ids that are compared letter by letter
LEAST_LIKENESS = 0.6


def check_newcomers(known: Schema, extended: Schema, are_allowed: bool) -> None:
    """`extended` is `known` with the unseen ids of a question appended."""
    ids = extended.nodes.ids[known.num_nodes :]
    is_item = extended.is_item[known.num_nodes :]
    if not len(ids):
        return
    if known.bipartite:
        on_other_side = known.nodes.find(ids, ~is_item) >= 0
        if on_other_side.any() and not (are_allowed and _sides_share_ids(known)):
            first = int(on_other_side.argmax())
            raise _wrong_side(ids[first].as_py(), bool(is_item[first]), known)
    if are_allowed:
        return

    unknown, others = ids[0].as_py(), len(ids) - 1
    message = f"The history has no id {unknown!r}"
    if others:
        message += f", nor {others:,} more of those asked about"
    nearest = _nearest(unknown, np.flatnonzero(known.is_item == is_item[0]), known)
    hint = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
    raise DataError(f"{message}.{hint} To ask about a newcomer, pass new_nodes=True")


def _sides_share_ids(schema: Schema) -> bool:
    """As where users and films both count from 1."""
    items = schema.nodes.ids.filter(schema.is_item)
    return bool((schema.nodes.find(items, np.zeros(len(items), bool)) >= 0).any())


def _wrong_side(id_: str, asked_as_item: bool, schema: Schema) -> DataError:
    true_side, asked_side = ("src", "dst") if asked_as_item else ("dst", "src")
    true_column, asked_column = schema.columns[true_side].name, schema.columns[asked_side].name
    message = (
        f"{id_!r} is an id of {true_column}, not of {asked_column}: "
        f"it is a {true_side}, and a {asked_side} is needed here"
    )
    if _sides_share_ids(schema):
        message += ". To ask about a newcomer, pass new_nodes=True"
    return DataError(message)


def _nearest(unknown: str, nodes: np.ndarray, schema: Schema) -> list[str]:
    """Up to three ids of `nodes`, quoted. Only those that share most pairs of letters with
    `unknown` are compared in full, so that a million ids take no longer than a second."""
    wanted = unknown.lower()[:100]
    ids = schema.nodes.ids.take(nodes)
    lowered: pa.Array = pc.utf8_lower(ids)
    shared = np.zeros(len(ids))
    for start in range(min(len(wanted), 16)):
        shared += np.asarray(pc.match_substring(lowered, wanted[start : start + 2]))
    compared = np.argsort(-shared, kind="stable")[:MOST_COMPARED]
    texts = lowered.take(compared).to_pylist()
    likeness = np.array([SequenceMatcher(None, wanted, text[:100]).ratio() for text in texts])
    best = np.argsort(-likeness, kind="stable")[:3]
    best = best[likeness[best] >= max(LEAST_LIKENESS, likeness.max(initial=0) - 0.1)]
    return [repr(id_) for id_ in ids.take(compared[best]).to_pylist()]
