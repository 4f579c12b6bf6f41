"""Encode columns of numbers, vectors and categories as one float32 matrix."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.spelling import factorize, find_ids, spelling_keys
from chronolens.io import amounts
from chronolens.io import cells as cell
from chronolens.io.cells import CellError, Cells, listed, matches, refuse
from chronolens.io.format import Spelling
from chronolens.io.looks import check_grouping
from chronolens.io.table import Converter, Table, check_size

MAX_CATEGORIES = 1_000
CODE_WIDTH = 32  # a node table's column with more categories gets a code of this many numbers
_NUMBERS = rf"{cell.NUMBER}(?:\s*,\s*{cell.NUMBER})"
_VECTOR = rf"\[\s*{_NUMBERS}*\s*\]|{_NUMBERS}{{2,}}"
_GROUPED = r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"
_LIKE_A_NUMBER = rf"{cell.NUMBER}|[-+−(]?[$€£]?\s*[-−]?\d[\d.,'\s\x{{a0}}\x{{202f}}]*[-%$€£)]?"


@dataclass(frozen=True)
class Column:
    """A column of the training file. Without a header, its name is its position."""

    name: str
    position: int | None  # None for a feature from an array beside the file


@dataclass(frozen=True)
class Feature(Column):
    """A column that gives `width` feature values."""

    kind: Literal["number", "vector", "category", "code"] = "number"
    width: int = 1
    categories: tuple[str, ...] = ()
    #: For amounts such as `$1,200.50`: their decimal mark, and their currency or `%` if any.
    decimal: str | None = None
    unit: str | None = None

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        return replace(cls(**saved), categories=tuple(saved["categories"]))

    @property
    def has_labels(self) -> bool:
        return self.kind in ("category", "code")

    @property
    def names(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}={category}" for category in self.categories]
        if self.kind == "number":
            return [self.name]
        return [f"{self.name}[{index}]" for index in range(self.width)]

    def __str__(self) -> str:
        details = {"number": "", "vector": f" ({self.width} numbers)", "code": " (many categories)"}
        return self.name + details.get(self.kind, f" ({self.width} categories)")


class FeatureEncoder:
    """Fits an encoding of the columns at `positions`, or repeats that of `fitted` features.

    In a table `of_nodes`, cells may be blank and a column may have any number of categories.
    """

    def __init__(
        self,
        table: Table,
        positions: Sequence[int],
        fitted: Sequence[Feature] | None = None,
        of_nodes: bool = False,
    ) -> None:
        self.table, self._is_fitted, self._of_nodes = table, fitted is not None, of_nodes
        self.positions = list(positions)
        self.notes: list[tuple[str, str]] = []
        self._spelling: Spelling = "words" if table.options.doubts("features") else "exact"
        if fitted is None:
            fitted = [_fit(table, at, cells) for at, cells in table.sample(positions).items()]
        pairs = zip(dict.fromkeys(positions), fitted, strict=True)
        self.features = dict(sorted(pairs, key=lambda pair: pair[1].has_labels))

    @property
    def converters(self) -> dict[int, Converter]:
        return {at: partial(self._convert, feature) for at, feature in self.features.items()}

    def encode(
        self, columns: dict[int, Any], rows: np.ndarray
    ) -> tuple[np.ndarray, tuple[Feature, ...]]:
        """These `rows` as float32[rows, F], and their features. Each column leaves `columns`."""
        features = dict(self.features)
        plain = [at for at, one in features.items() if one.kind == "number" and not one.decimal]
        check_grouping(self.table, plain[:20])
        for position, feature in features.items():
            if feature.has_labels and not self._is_fitted:
                features[position] = self._with_categories(position, columns[position].take(rows))
        width = sum(feature.width for feature in features.values())
        check_size(self.table.name, len(rows) * width)
        matrix, start = np.zeros((len(rows), width), np.float32), 0
        for position, feature in features.items():
            column, block = columns.pop(position), matrix[:, start : start + feature.width]
            if feature.kind == "category":
                category = self._categories(position, feature, column)[rows]
                block[np.flatnonzero(category >= 0), category[category >= 0]] = 1
            else:
                block[:] = (_random_codes(feature, column) if feature.has_labels else column)[rows]
            start += feature.width
        return matrix, tuple(features.values())

    def _convert(self, feature: Feature, cells: pa.Array) -> np.ndarray | pa.Array:
        """Numbers as float32[rows, width], or the labels of categories."""
        if feature.has_labels:
            return to_labels(cells)
        to_numbers = partial(self._numbers, feature)
        if self._of_nodes:
            return cell.with_gaps(to_numbers, cells, cell.is_missing(cells), feature.width)
        return to_numbers(cells)

    def _numbers(self, feature: Feature, cells: pa.Array) -> np.ndarray:
        if feature.kind == "vector":
            return _to_vectors(cells, feature.width)
        if feature.decimal is None or not cell.is_text(cells):
            return cell.to_float32(cells, self.table.decimal)[:, None]
        decimal = self.table.options.decimal or feature.decimal
        return amounts.to_numbers(cells, decimal, feature.unit)[:, None]

    def _with_categories(self, position: int, labels: Cells) -> Feature:
        """They are in order of appearance, so that no result depends on their spelling."""
        feature, found = self.features[position], labels.unique().drop_null()
        if self._of_nodes and len(found) > CODE_WIDTH:
            return replace(feature, kind="code", width=CODE_WIDTH)
        if len(found) > MAX_CATEGORIES:
            with self.table.blame(position):
                raise CellError(
                    f"its {len(found):,} different texts, such as {listed(found[:2])}, are past "
                    f"the limit of {MAX_CATEGORIES:,} categories for a feature"
                )
        is_repeat = pd.Index(factorize(spelling_keys(found, self._spelling))[0]).duplicated()
        categories = tuple(found.filter(~is_repeat).to_pylist())
        return replace(feature, categories=categories, width=len(categories))

    def _categories(self, position: int, feature: Feature, labels: Cells) -> np.ndarray:
        """The number of each label's category, or -1 for none."""
        codes, found = factorize(labels)
        known = pa.array(feature.categories, found.type)
        numbers = find_ids(known, found, self._spelling)
        if self._is_fitted and (numbers < 0).any():
            unseen = f"{listed(found.filter(numbers < 0), 5)} in {self.table.label(position)}"
            self.notes.append(("New categories", f"{unseen} count as none, as in training"))
        return np.append(numbers, -1)[codes]


def to_labels(cells: Cells) -> Cells:
    text = cell.to_text(cells)
    return pc.if_else(pc.equal(text, ""), None, text)


def _fit(table: Table, position: int, cells: pa.Array) -> Feature:
    """Most of a column's first values decide its kind, so that a typo is an error."""
    feature = Feature(table.names[position] if table.has_header else f"column {position}", position)
    if pa.types.is_dictionary(cells.type):
        return replace(feature, kind="category")
    if _is_list(cells):
        first = cells.drop_null()[:1].to_pylist() or [[]]
        return replace(feature, kind="vector", width=max(len(first[0]), 1))
    if not cell.is_text(cells):
        return feature
    sample = cells.filter(~matches(cells, cell.MISSING + "|[-+]?inf")).drop_null()[:1000]
    is_vector = matches(sample, _VECTOR) & ~matches(sample, _GROUPED)
    if 2 * is_vector.sum() > len(sample):
        width = sample[int(is_vector.argmax())].as_py().count(",") + 1
        return replace(feature, kind="vector", width=width)
    has_classes = matches(sample, r"[<>≤≥]=?\d+|\d+\+|\d+-\d+").any()  # such as 1, 2 and 3+
    if has_classes and len(sample.unique()) <= 32 and table.options.doubts("features"):
        return replace(feature, kind="category")
    if table.options.doubts("numbers") and amounts.are_most_of(sample):
        with table.blame(position):
            decimal, unit = amounts.spelling_of(sample, table.options.decimal)
        return replace(feature, decimal=decimal, unit=unit)
    if 2 * matches(sample, _LIKE_A_NUMBER).sum() >= len(sample):
        return feature
    return replace(feature, kind="category")


def _random_codes(feature: Feature, labels: Cells) -> np.ndarray:
    """A fixed code of signs for each label. Two nodes then have equal codes if they are of one
    category and nearly orthogonal ones if not, and a new category needs no new column."""
    codes, found = factorize(labels)
    seeds = (f"{feature.name}={label}".encode() for label in found.to_pylist())
    hashes = b"".join(hashlib.shake_128(seed).digest(CODE_WIDTH // 8) for seed in seeds)
    bits = np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(-1, CODE_WIDTH)
    return np.vstack([2.0 * bits - 1, np.zeros(CODE_WIDTH)], dtype=np.float32)[codes]


def _is_list(cells: Cells) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _to_vectors(cells: pa.Array, width: int) -> np.ndarray:
    lists = cells
    if not _is_list(cells):
        lists = pc.split_pattern(pc.utf8_trim(cell.to_text(cells), "[] "), ",")
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    refuse(lengths != width, cells, f"is not a list of {width} numbers")
    with cell.taken_from(np.arange(len(cells)).repeat(width), len(cells)):
        return cell.to_float32(lists.flatten()).reshape(-1, width)
