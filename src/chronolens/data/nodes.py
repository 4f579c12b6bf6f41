"""The map between the user's ids and dense node numbers, and features keyed by id."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.features import Feature
from chronolens.data.spelling import CodedIds, factorize, positions_in, spelling_keys
from chronolens.data.stored import load_columns, save_columns
from chronolens.io import cells as cell
from chronolens.io.cells import Cells
from chronolens.io.format import Spelling

Side = Literal["src", "dst"]
SIDES: tuple[Side, Side] = ("src", "dst")


def read_ids(cells: Cells) -> Cells:
    """Ids as text, so that `007` is not `7`, while the integer 7 is `7`."""
    cells = cell.decoded(cells)
    cell.refuse(cell.is_empty(cells), cells, "is not an id")
    return cell.to_text(cells)


def ids_like(ids: Any, like: Any) -> pd.Series:
    """`ids` from a result, in the type of the caller's column or dtype `like`, ready for a merge.

    Ids from a text file are text. If one of them has no value in that type, all stay as they are.
    """
    ids = pd.Series(ids)
    dtype = pd.api.types.pandas_dtype(getattr(like, "dtype", like))
    if isinstance(dtype, pd.CategoricalDtype):  # its categories may lack some of the ids
        dtype = dtype.categories.dtype
    elif dtype == np.dtype(object) and pd.api.types.infer_dtype(np.ravel(like)) == "integer":
        dtype = np.dtype(np.int64)
    if not pd.api.types.is_numeric_dtype(dtype):
        return ids.map(str, na_action="ignore").astype(dtype)
    try:
        numbers = pd.to_numeric(ids, dtype_backend="numpy_nullable")
        typed = numbers.astype(dtype)
    except (ValueError, TypeError):
        return ids
    is_exact = (typed == numbers).all() and typed.nunique() == ids.nunique()  # `007` is not `7`
    return typed if is_exact else ids


@dataclass(frozen=True, eq=False)
class NodeMap:
    """Node `v` has the id `ids[v]`. In a bipartite graph, each side has its own ids."""

    ids: pa.Array  # text[V]
    is_item: np.ndarray  # bool[V]
    bipartite: bool
    spelling: Spelling = "exact"
    integer_ids: tuple[bool, bool] = (False, False)  # whether each side came as integers

    @classmethod
    def of_columns(cls, saved: dict[str, Any], spelling: Spelling) -> Self:
        """Of a saved node table, which has the column `is_item` if it tells the sides."""
        is_item = saved.get("is_item", np.zeros(len(saved["id"]), bool))
        return cls(saved["id"], is_item, "is_item" in saved, spelling)

    def written(self, nodes: np.ndarray) -> np.ndarray:
        """The ids of `nodes`, in the same shape: integers if they all came as such, else text."""
        nodes = np.asarray(nodes, dtype=np.int64)
        ids = self.ids.take(nodes.ravel())
        src_integers, dst_integers = self.integer_ids
        is_integer = np.where(self.is_item[nodes], dst_integers, src_integers)
        if any(self.integer_ids) and is_integer.all():
            ids = ids.cast(pa.int64())
        return ids.to_numpy(zero_copy_only=False, writable=True).reshape(nodes.shape)

    def find(
        self, ids: pa.Array, is_item: np.ndarray, spelling: Spelling | None = None
    ) -> np.ndarray:
        """The node of each id, or -1. The ids that are asked for are hashed, as they are few."""
        if not len(self.ids):
            return np.full(len(ids), -1)
        spelling = spelling or self.spelling
        known = self._keys if spelling == self.spelling else spelling_keys(self.ids, spelling)
        codes, asked = factorize(spelling_keys(ids, spelling))
        if len(asked) == 1 and spelling == self.spelling:  # numbers compare far faster than texts
            nodes = np.flatnonzero(self._checksums == _checksums(asked))
            nodes = nodes[positions_in(asked, known.take(nodes)) == 0]
        else:
            nodes = np.asarray(pc.indices_nonzero(pc.is_in(known, asked)))
        node_of = np.full((2, len(asked)), -1)  # [is_item, id]
        node_of[self.is_item[nodes].astype(int), positions_in(asked, known.take(nodes))] = nodes
        found: np.ndarray = node_of[(is_item & self.bipartite).astype(int), codes]
        return found

    def some(self, side: Side) -> pa.Array:
        """The first ids that one end of an event can have."""
        first = self.ids[:5_000]
        return first.filter(self.is_item[:5_000] == (side == "dst")) if self.bipartite else first

    def number(
        self, coded: CodedIds, sides: Sequence[Side], spelling: Spelling | None = None
    ) -> tuple[np.ndarray, Self]:
        """Node numbers [column, row], and the map with new ids appended.

        New nodes are numbered as they appear, so that no result depends on how ids are spelled.
        """
        on_item_side = [int(self.bipartite and side == "dst") for side in sides]
        never = coded.codes.size
        first_seen = np.full((2, len(coded.ids)), never)  # [is_item, id]
        for column, codes in enumerate(coded.codes):
            places = np.arange(column, never, len(sides))
            np.minimum.at(first_seen[on_item_side[column]], codes, places)
        seen = np.flatnonzero(first_seen < never)
        seen = seen[np.argsort(first_seen.ravel()[seen])]
        row, code = np.divmod(seen, max(len(coded.ids), 1))
        ids, is_item = coded.ids.take(code), row == 1
        nodes = self.find(ids, is_item, spelling)
        new = nodes < 0
        nodes[new] = len(self.ids) + np.arange(new.sum())
        node_of = np.zeros_like(first_seen)
        node_of[row, code] = nodes
        numbers = np.empty(coded.codes.shape, np.int64)
        for column, codes in enumerate(coded.codes):
            node_of[on_item_side[column]].take(codes, out=numbers[column], mode="clip")
        return numbers, self.appended(ids.filter(new), is_item[new])

    def appended(self, ids: pa.Array, is_item: np.ndarray) -> Self:
        if len(ids) == 0:
            return self
        src_integers = self.integer_ids[0] and _spell_integers(ids.filter(~is_item))
        dst_integers = self.integer_ids[1] and _spell_integers(ids.filter(is_item))
        if not self.bipartite:
            src_integers = dst_integers = src_integers and dst_integers
        return replace(
            self,
            ids=pa.concat_arrays([self.ids, ids]),
            is_item=np.concatenate([self.is_item, is_item]),
            integer_ids=(src_integers, dst_integers),
        )

    @cached_property
    def _keys(self) -> pa.Array:
        return spelling_keys(self.ids, self.spelling)

    @cached_property
    def _checksums(self) -> np.ndarray:
        return _checksums(self._keys)


def _checksums(texts: pa.Array) -> np.ndarray:
    """The sum of the squares of each text's bytes, modulo 2^16. Ids are large strings."""
    _, offsets, content = texts.buffers()
    ends = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
    squares = np.square(np.frombuffer(content, np.uint8), dtype=np.uint16)
    return np.diff(np.insert(squares, 0, 0).cumsum(dtype=np.uint16)[ends])


def _spell_integers(ids: pa.Array) -> bool:
    try:
        return ids.cast(pa.int64()).cast(ids.type).equals(ids)
    except pa.ArrowInvalid:
        return False


@dataclass(frozen=True, eq=False)
class NodeTable:
    """What one table says of nodes, and its columns, so that further rows can be read alike."""

    option: str  # node_features, src_table or dst_table
    nodes: NodeMap  # of its N rows; bipartite if it tells their sides
    features: tuple[Feature, ...]
    values: np.ndarray  # float32[N, D], NaN where a cell is blank
    blank: np.ndarray  # float32[D] stands in for those: the mean of the rows that training read
    texts: dict[str, pa.Array] = field(default_factory=dict)  # [N] of the label and the categories
    id_column: str | None = None  # None for an array
    label_column: str | None = None

    def rows(self, nodes: NodeMap) -> np.ndarray:
        """The row of each node, or -1."""
        return self.nodes.find(nodes.ids, nodes.is_item)

    def features_at(self, rows: np.ndarray) -> np.ndarray:
        values = self.values[rows]
        np.copyto(values, self.blank, where=np.isnan(values) | (rows < 0)[:, None])
        return values

    def cells(self, column: str, rows: np.ndarray) -> list[Any]:
        """A column's texts or numbers. None for the row -1, a blank cell or a vector."""
        names = [name for feature in self.features for name in feature.names]
        cells = self.texts.get(column, pa.nulls(len(self.values)))
        if column in names:
            cells = pa.array(self.values[:, names.index(column)], from_pandas=True)
        return list(cells.take(pa.array(rows, mask=rows < 0)).to_pylist())

    def updated(self, later: Self) -> Self:
        """With the rows of `later`, which replace those of the same nodes."""
        kept = later.rows(self.nodes) < 0
        ids, is_item = self.nodes.ids.filter(kept), self.nodes.is_item[kept]
        nodes = replace(self.nodes, ids=ids, is_item=is_item)
        texts = {name: [old.filter(kept), later.texts[name]] for name, old in self.texts.items()}
        return replace(
            self,
            nodes=nodes.appended(later.nodes.ids, later.nodes.is_item),
            values=np.concatenate([self.values[kept], later.values]),
            texts={name: pa.concat_arrays(parts) for name, parts in texts.items()},
        )

    def save(self, folder: Path) -> None:
        columns = {f"text {name}": text for name, text in self.texts.items()}
        columns |= {"id": self.nodes.ids, "values": self.values}
        save_columns(
            folder / f"{self.option}.parquet",
            columns | {"is_item": self.nodes.is_item if self.nodes.bipartite else None},
            features=list(map(asdict, self.features)),
            blank=self.blank.tolist(),
            keys=[self.id_column, self.label_column],
        )

    @classmethod
    def load(cls, folder: Path, option: str, spelling: Spelling) -> Self:
        saved = load_columns(folder / f"{option}.parquet")
        nodes = NodeMap.of_columns(saved, spelling)
        values = saved.get("values", np.zeros((len(nodes.ids), 0), np.float32))
        features = tuple(map(Feature.restored, saved["features"]))
        texts = {key.removeprefix("text "): saved[key] for key in saved if key.startswith("text ")}
        id_column, label_column = saved["keys"]
        blank = np.array(saved["blank"], np.float32)
        return cls(option, nodes, features, values, blank, texts, id_column, label_column)

    @classmethod
    def of_numbers(cls, nodes: NodeMap, values: np.ndarray, names: list[str]) -> Self:
        """For values of which only the names are known, such as `age` and `team=red`."""
        features = []
        for column, same in groupby(names, lambda name: re.split(r"=|\[\d+\]$", name)[0]):
            ends = tuple(name[len(column) + 1 :] for name in same)
            feature = Feature(column, None, "vector" if ends[0] else "number", len(ends))
            if f"{column}={ends[0]}" in names:
                feature = replace(feature, kind="category", categories=ends)
            features.append(feature)
        return cls("node_features", nodes, tuple(features), values, column_means(values))


def column_means(values: np.ndarray) -> np.ndarray:
    """Of the cells that are not blank, or 0."""
    is_given = ~np.isnan(values)
    sums = values.sum(axis=0, dtype=np.float64, where=is_given)
    return np.asarray(sums / np.maximum(is_given.sum(axis=0), 1), np.float32)
