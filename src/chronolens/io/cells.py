"""Turn a column of cells into text or numbers, and point at the first cell that is neither."""

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.errors import DataError

Cells: TypeAlias = pa.Array | pa.ChunkedArray

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class CellError(DataError):
    """One cell cannot be used. Whoever knows the table adds the file and the row."""

    def __init__(self, problem: str, index: int = 0) -> None:
        super().__init__(problem)
        self.index = index


def quoted(value: object, limit: int = 60) -> str:
    """A user's text for a message: short, with its control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def listed(values: Any, limit: int = 12) -> str:
    """The first few of a user's names or ids, for a message."""
    shown = ", ".join(quoted(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def refuse(bad: np.ndarray, cells: Cells, problem: str) -> None:
    """Raise for the first cell where `bad` holds."""
    if bad.any():
        index = int(bad.argmax())
        value = cells[index].as_py()
        empty = value is None or value == ""
        raise CellError("the cell is empty" if empty else f"{quoted(value)} {problem}", index)


def as_cells(values: Any) -> Cells:
    """Any one-dimensional values as an Arrow column. Values of mixed types become text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(getattr(getattr(values, "dtype", None), "categories", None), pd.IntervalIndex):
        values = pd.Series(values).cat.rename_categories(str)  # the bins that `pd.cut` makes
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(pd.Series(list(values), dtype=object).astype("string"), from_pandas=True)


def decoded(cells: Cells) -> Cells:
    """A categorical column's values."""
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def is_text(cells: Cells) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(cells: Cells) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(is_kind(cells.type) for is_kind in kinds)


def matches(text: Cells, pattern: str) -> np.ndarray:
    """Which cells match `pattern` from end to end."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def is_empty(cells: Cells) -> np.ndarray:
    empty = pc.is_null(cells, nan_is_null=True)
    return np.asarray(pc.or_kleene(empty, pc.equal(cells, "")) if is_text(cells) else empty)


def to_text(cells: Cells) -> Cells:
    """Cells as text. Whole floats lose their `.0`, which pandas adds to integers beside a gap."""
    cells = decoded(cells)
    try:
        if pa.types.is_floating(cells.type):
            with suppress(pa.ArrowInvalid):
                cells = cells.cast(pa.int64())
        return cells.cast(pa.large_string())
    except pa.ArrowException:
        raise CellError(f"values of type {cells.type} cannot be used here") from None


def to_numbers(cells: Cells, decimal_comma: bool = False) -> np.ndarray:
    """Cells as finite float64 values."""
    cells = decoded(cells)
    refuse(np.asarray(cells.is_null()), cells, "is missing")
    if not (is_text(cells) or is_numeric(cells) or pa.types.is_boolean(cells.type)):
        raise CellError(f"values of type {cells.type} are not numbers")
    try:
        numbers = np.asarray(cells.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        text = pc.utf8_trim_whitespace(cells)
        if decimal_comma and matches(text, ".*,.*").any():
            refuse(matches(text, r".*\..*"), cells, "has a point, among decimal commas")
            text = pc.replace_substring(text, ",", ".")
        problem = "is not a finite number (write it plainly, as in -1234.5)"
        refuse(~matches(text, NUMBER), cells, problem)
        numbers = np.asarray(text.cast(pa.float64()))
    refuse(~np.isfinite(numbers), cells, "is not a finite number")
    return numbers
