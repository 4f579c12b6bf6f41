"""Encode columns of numbers, vectors and categories as one float32 matrix."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.schema import Feature
from chronolens.data.spelling import factorize, positions_in
from chronolens.errors import DataError
from chronolens.io import cells as cell
from chronolens.io.cells import CellError, Cells, listed, matches, refuse
from chronolens.io.table import Table

MAX_CATEGORIES = 1_000
MAX_VALUES = 2_000_000_000  # 8 GB of float32

_NUMBERS = rf"{cell.NUMBER}(?:\s*,\s*{cell.NUMBER})"
_VECTOR = rf"\[\s*{_NUMBERS}*\s*\]|{_NUMBERS}{{2,}}"
_GROUPED = r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"
# Amounts such as $1,200 or 15% must be refused as numbers, and not pass as categories.
_AMOUNT = rf"{cell.NUMBER}|[-+−(]?[$€£]?\s*[-−]?\d[\d.,'\s\x{{a0}}\x{{202f}}]*[-%$€£)]?"
_MISSING = cell.MISSING + "|[-+]?inf"


class FeatureEncoder:
    """Takes batches of the columns at `positions`, and keeps only their encoded values.

    With `fitted` features it repeats their encoding; without, it fits one.
    """

    def __init__(
        self, table: Table, positions: Sequence[int], fitted: Sequence[Feature] | None = None
    ) -> None:
        self.table = table
        self.positions = list(positions)
        self._features = dict(enumerate(fitted or []))  # by index; fitted to the first cells seen
        self.warnings: list[str] = []
        self._is_fitted = fitted is not None
        self._numbers: list[tuple[int, np.ndarray]] = []  # first row, float32[rows, values]
        self._labels: dict[int, list[pa.Array]] = {}  # by index among the features
        table.checks |= {p: partial(self._convert, index) for index, p in enumerate(positions)}

    def add(self, start: int, columns: Sequence[pa.Array]) -> None:
        blocks = []
        for index, cells in enumerate(columns):
            with self.table.blame(self.positions[index], start):
                values = self._convert(index, cells)
            if isinstance(values, np.ndarray):
                blocks.append(values)
            else:
                self._labels.setdefault(index, []).append(values)
        if blocks:
            block = np.hstack(blocks)
            check_size(self.table.name, start + len(block), block.shape[1])
            self._numbers.append((start, block))

    def finish(self, order: np.ndarray) -> tuple[np.ndarray, tuple[Feature, ...]]:
        """The rows in `order` as float32[rows, F], and their features: categories come last."""
        numeric = [feature for feature in self._features.values() if feature.kind != "category"]
        coded = [self._encode_labels(index, order) for index in self._labels]
        features = (*numeric, *(feature for feature, _ in coded))
        width = sum(feature.width for feature in features)
        check_size(self.table.name, len(order), width)

        matrix = np.zeros((len(order), width), np.float32)
        if self._numbers:
            place = np.empty_like(order)
            place[order] = np.arange(len(order))
        while self._numbers:  # each block is freed as it is copied
            start, block = self._numbers.pop()
            matrix[place[start : start + len(block)], : block.shape[1]] = block
        offset = sum(feature.width for feature in numeric)
        for feature, codes in coded:
            rows = np.flatnonzero(codes >= 0)
            matrix[rows, offset + codes[rows]] = 1
            offset += feature.width
        return matrix, features

    def _convert(self, index: int, cells: pa.Array) -> np.ndarray | pa.Array:
        """Numbers as float32[rows, width], or the labels of categories."""
        if index not in self._features:
            self._features[index] = self._fit(self.positions[index], cells)
        feature = self._features[index]
        if feature.kind == "category":
            return _to_labels(cells)
        if feature.kind == "vector":
            return _to_vectors(cells, feature.width)
        return _to_float32(cells, self.table.decimal)[:, None]

    def _fit(self, position: int, cells: pa.Array) -> Feature:
        """Most of a column's first values decide its kind, so that a typo is an error."""
        name = self.table.names[position] if self.table.has_header else f"column {position}"
        feature = Feature(name, position)
        if pa.types.is_dictionary(cells.type):
            return replace(feature, kind="category")
        if _is_list(cells):
            return replace(feature, kind="vector", width=len(cells[0].as_py() or [0]))
        if not cell.is_text(cells):
            return feature
        sample = cells.filter(~matches(cells, _MISSING)).drop_null()[:1000]
        is_vector = matches(sample, _VECTOR) & ~matches(sample, _GROUPED)
        if 2 * is_vector.sum() > len(sample):
            width = sample[int(is_vector.argmax())].as_py().count(",") + 1
            return replace(feature, kind="vector", width=width)
        if 2 * matches(sample, _AMOUNT).sum() >= len(sample):
            return feature
        return replace(feature, kind="category")

    def _encode_labels(self, index: int, order: np.ndarray) -> tuple[Feature, np.ndarray]:
        """A feature with its categories, and their codes in `order`; -1 sets no column."""
        feature = self._features[index]
        codes, labels = factorize(*self._labels[index])
        codes = codes[order]
        place = f"{self.table.name}, {self.table.label(self.positions[index])}"
        if not self._is_fitted:
            if len(labels) > MAX_CATEGORIES:
                position = self.positions[index]
                exclude = self.table.options.advice(exclude=self.table.excluding(position))
                raise DataError(
                    f"{place}: {len(labels):,} different texts, such as {listed(labels[:2])}, "
                    f"are past the limit of {MAX_CATEGORIES:,} categories for a feature"
                    + f". To leave it out, set {exclude}"
                    * (position in self.table.optional)
                )
            # In order of appearance, so that no result depends on their spelling.
            categories = tuple(labels.take(pd.unique(codes[codes >= 0])).to_pylist())
            feature = replace(feature, categories=categories, width=len(categories))
            if alike := _alike(categories):
                self.warnings.append(f"{place}: {listed(alike, 4)} count as different categories")
        known = positions_in(pa.array(feature.categories, labels.type), labels)
        if (known < 0).any():
            unseen = listed(labels.filter(known < 0), 5)
            self.warnings.append(f"{place}: training did not see {unseen}, read as no category")
        return feature, np.append(known, -1)[codes]


def check_size(name: str, num_rows: int, width: int) -> None:
    if num_rows * width > MAX_VALUES:
        raise DataError(
            f"{name}: {num_rows:,} rows of {width:,} features "
            f"are past the limit of {MAX_VALUES:,} feature values"
        )


def _alike(categories: Sequence[str]) -> list[str]:
    """The categories that differ from another only in letter case, Unicode form or a full stop."""
    keys = [unicodedata.normalize("NFKC", text).casefold().rstrip(". ") for text in categories]
    counts = Counter(keys)
    return [text for text, key in zip(categories, keys, strict=True) if counts[key] > 1]


def _is_list(cells: Cells) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _to_labels(cells: Cells) -> Cells:
    text = cell.to_text(cells)
    return pc.if_else(pc.equal(text, ""), None, text)


def _to_float32(cells: Cells, decimal: str | None = None) -> np.ndarray:
    numbers = cell.to_numbers(cells, decimal)
    refuse(np.abs(numbers) > np.finfo(np.float32).max, cells, "is too large for a feature")
    return numbers.astype(np.float32)


def _to_vectors(cells: pa.Array, width: int) -> np.ndarray:
    lists = cells
    if not _is_list(cells):
        lists = pc.split_pattern(pc.utf8_trim(cell.to_text(cells), "[] "), ",")
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    refuse(lengths != width, cells, f"is not a list of {width} numbers")
    try:
        return _to_float32(lists.flatten()).reshape(-1, width)
    except CellError as error:
        bad = None if error.bad is None else error.bad.reshape(-1, width).sum(axis=1) > 0
        raise CellError(str(error), error.index // width, bad) from None
