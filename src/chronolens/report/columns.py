"""The user's own columns for some events, back in the values that the file has."""

from collections.abc import Iterable

import numpy as np

from chronolens.data.events import EventTable
from chronolens.data.schema import Feature

MAX_COLUMNS, MAX_VALUES = 6, 3  # that are shown; and of one vector


def columns_by_row(table: EventTable, rows: Iterable[int]) -> dict[int, dict[str, str]]:
    positions = np.flatnonzero(np.isin(table.row, list(rows)))
    found: dict[int, dict[str, str]] = {int(row): {} for row in table.row[positions]}
    start = 0
    for feature in table.schema.features[:MAX_COLUMNS]:
        values = table.features[positions, start : start + feature.width]
        for row, own in zip(table.row[positions].tolist(), values, strict=True):
            found[row][feature.name] = _written(feature, own)
        start += feature.width
    return found


def _written(feature: Feature, values: np.ndarray) -> str:
    if feature.kind == "category":
        return feature.categories[int(values.argmax())] if values.any() else ""
    digits = 3 if len(values) > 1 else None  # None: as many as tell one float32 from the next
    numbers = [
        "" if np.isnan(value) else np.format_float_positional(value, digits, trim="-")
        for value in values[:MAX_VALUES]
    ]
    return ", ".join(numbers) + ", …" * (len(values) > MAX_VALUES)
