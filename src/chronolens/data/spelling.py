"""Which spellings are one id, and finding ids under those rules."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.io.cells import Cells

#: "exact": none. "tidy": those that look the same, and the `105.0` that pandas makes of `105`.
#: "loose": also those that differ in letter case, leading zeros or repeated spaces.
Spelling: TypeAlias = Literal["exact", "tidy", "loose"]

_MAY_CHANGE = {"tidy": r"[^ -~]|^ | $|\.0$", "loose": r"[^ -~]|^[ 0]| $|  |\.0+$"}
_STEPS = {
    "tidy": (
        (r"[\x{200b}\x{200e}\x{200f}\x{2060}\x{feff}\x{ad}]", ""),  # they have no width
        (r"[\p{Zs}\t\r\n]", " "),
        (r"^ +| +$", ""),
        (r"^(-?\d+)\.0$", r"\1"),
    ),
    "loose": ((" +", " "), (r"^0*(\d+)(?:\.0+)?$", r"\1")),
}


def spelling_keys(ids: pa.Array, spelling: Spelling) -> pa.Array:
    """Texts that are equal where the ids are one."""
    if spelling == "exact":
        return ids
    may_change = pc.match_substring_regex(ids, _MAY_CHANGE[spelling]).fill_null(False)
    if pc.any(may_change).as_py():
        odd = pc.utf8_normalize(ids.filter(may_change), "NFD" if spelling == "tidy" else "NFKD")
        for pattern, replacement in _STEPS["tidy"] + _STEPS["loose"] * (spelling == "loose"):
            odd = pc.replace_substring_regex(odd, pattern, replacement)
        ids = pc.replace_with_mask(ids, may_change, odd)
    return pc.utf8_lower(ids) if spelling == "loose" else ids


def factorize(*columns: Cells) -> tuple[np.ndarray, pa.Array]:
    """Codes for the text of `columns` laid end to end (-1 for null), and the distinct texts."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    encoded = pa.chunked_array(chunks, pa.large_string()).dictionary_encode().combine_chunks()
    return np.asarray(encoded.indices.fill_null(-1)), encoded.dictionary


def positions_in(known: pa.Array, wanted: Cells) -> np.ndarray:
    """Where each wanted text stands among the known ones, or -1."""
    return np.asarray(pc.index_in(wanted, value_set=known).fill_null(-1))


def find_ids(known: pa.Array, wanted: Cells, spelling: Spelling = "tidy") -> np.ndarray:
    """As `positions_in`, but an id that is not there as written may be in another spelling."""
    found = positions_in(known, wanted)
    if spelling == "exact" or (found >= 0).all():
        return found
    codes, texts = factorize(wanted)
    again = positions_in(spelling_keys(known, spelling), spelling_keys(texts, spelling))
    return np.where(found >= 0, found, again[codes])


@dataclass(frozen=True)
class CodedIds:
    """Columns of ids as codes into their distinct ids, each under its shortest spelling."""

    codes: np.ndarray  # [column, row]
    ids: pa.Array
    respelled: tuple[tuple[str, str], ...] = ()  # a few of the other spellings, each with its id

    @classmethod
    def of(cls, columns: list[Cells], spelling: Spelling) -> Self:
        codes, texts = factorize(*columns)
        codes = codes.reshape(len(columns), -1)
        if (keys := spelling_keys(texts, spelling)) is texts:
            return cls(codes, texts)
        group, _ = factorize(keys)
        order = np.lexsort((np.asarray(pc.binary_length(texts)), group))
        is_shortest = np.diff(group[order], prepend=-1) > 0
        ids, others = texts.take(order[is_shortest]), order[~is_shortest][:3]
        pairs = zip(
            texts.take(others).to_pylist(), ids.take(group[others]).to_pylist(), strict=True
        )
        return cls(group[codes], ids, tuple(pairs))


class IdIndex:
    """A hash table of ids by side: a look-up costs only as much as the ids that it asks for."""

    def __init__(self, ids: pa.Array, is_item: np.ndarray, spelling: Spelling) -> None:
        keys = spelling_keys(ids, spelling).to_numpy(zero_copy_only=False)
        self._spelling = spelling
        self._sides = []
        for side in (False, True):
            nodes = np.flatnonzero(is_item == side)
            index = pd.Index(keys[nodes], dtype=object)
            if not index.is_unique:
                is_first = ~index.duplicated()
                index, nodes = index[is_first], nodes[is_first]
            self._sides.append((index, np.append(nodes, -1)))

    def find(self, ids: pa.Array, is_item: np.ndarray) -> np.ndarray:
        """Each id's position, or -1."""
        keys = spelling_keys(ids, self._spelling).to_numpy(zero_copy_only=False)
        found = np.empty(len(keys), np.int64)
        for side, (index, nodes) in enumerate(self._sides):
            asked = pd.Index(keys[is_item == side], dtype=object)
            found[is_item == side] = nodes[index.get_indexer(asked)]
        return found
