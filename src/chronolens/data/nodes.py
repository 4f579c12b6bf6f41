"""The map between the user's ids and dense node numbers, and features keyed by id."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.spelling import CodedIds, IdIndex, Spelling, find_ids, positions_in
from chronolens.io import cells as cell
from chronolens.io.cells import Cells

__all__ = ["SIDES", "NodeMap", "NodeTable", "Side", "ids_like", "positions_in", "read_ids"]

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
    integer_ids: tuple[bool, bool]  # whether sources and destinations came as integers
    spelling: Spelling = "exact"
    base: "NodeMap | None" = field(default=None, repr=False)  # of its first nodes, with their index

    @classmethod
    def empty(
        cls, bipartite: bool, integer_ids: tuple[bool, bool], spelling: Spelling = "exact"
    ) -> Self:
        none = pa.array([], pa.large_string())
        return cls(none, np.zeros(0, bool), bipartite, integer_ids, spelling)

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
        """The node of each id, or -1."""
        spelling = spelling or self.spelling
        start = 0 if self.base is None else len(self.base.ids)
        found = (
            np.full(len(ids), -1) if self.base is None else self.base.find(ids, is_item, spelling)
        )
        if start == len(self.ids) or (found >= 0).all():
            return found
        if spelling not in self._indexes:
            self._indexes[spelling] = IdIndex(self.ids[start:], self.is_item[start:], spelling)
        later = self._indexes[spelling].find(ids, is_item)
        return np.where((found < 0) & (later >= 0), start + later, found)

    @cached_property
    def _indexes(self) -> dict[Spelling, IdIndex]:
        return {}

    def number(
        self, coded: CodedIds, sides: Sequence[Side], order: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, Self]:
        """Node numbers [column, row] for the rows in `order`, and the map with new ids appended.

        New nodes are numbered as they appear, so that no result depends on how ids are spelled.
        """
        on_item_side = np.array([self.bipartite and side == "dst" for side in sides])
        keys = coded.codes.T[order] * 2 + on_item_side
        appearance, distinct = pd.factorize(keys.ravel())
        ids, is_item = coded.ids.take(distinct // 2), distinct % 2 == 1
        nodes = self.find(ids, is_item)
        new = nodes < 0
        nodes[new] = len(self.ids) + np.arange(new.sum())
        numbers = nodes.take(appearance.reshape(keys.shape).T)
        return numbers, self._appended(ids.filter(new), is_item[new])

    def _appended(self, ids: pa.Array, is_item: np.ndarray) -> Self:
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
            base=(self.base or self) if len(self.ids) else None,
        )


def _spell_integers(ids: pa.Array) -> bool:
    try:
        return ids.cast(pa.int64()).cast(ids.type).equals(ids)
    except pa.ArrowInvalid:
        return False


@dataclass(frozen=True, eq=False)
class NodeTable:
    """A node-feature file, whole: it may list nodes that only later events bring."""

    ids: pa.Array  # text[N]
    is_item: np.ndarray | None  # bool[N], if the file names sides
    values: np.ndarray  # float32[N, D]
    names: tuple[str, ...]

    def rows(self, nodes: NodeMap, first: int = 0) -> np.ndarray:
        """The row of each node from number `first` on, or -1."""
        wanted = nodes.ids[first:]
        if self.is_item is None:
            return find_ids(self.ids, wanted, nodes.spelling)
        users, items = (
            find_ids(pc.if_else(self.is_item == side, self.ids, None), wanted, nodes.spelling)
            for side in (False, True)
        )
        return np.where(nodes.is_item[first:], items, users)

    def of(self, nodes: NodeMap) -> np.ndarray:
        """float32[V, D]. An unlisted node gets the mean row, which scaling leaves near zero."""
        rows = self.rows(nodes)
        values = self.values[rows]
        values[rows < 0] = self.values.mean(axis=0, dtype=np.float64)
        return values
