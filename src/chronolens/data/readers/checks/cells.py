"""What a column looks like, judged by its first rows, and the checks that any table gets."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from chronolens.io import cells as cell
from chronolens.io.cells import CellError, matches, quoted
from chronolens.io.dates import compact_format
from chronolens.io.table import Table

DATE = r"\d{4}-\d\d-\d\d.*|\d\d?[/.]\d\d?[/.]\d{4}.*|\d\d?/\d\d?/\d\d(?: .*)?"
TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[APap][Mm])?"
_ENOUGH_ROWS = 5  # fewer may count up by chance


def texts(table: Table, positions: Sequence[int]) -> dict[int, pa.Array]:
    """The first rows of each column as text, without the empty cells. Vectors count as none."""
    found = {}
    for position, cells in table.sample(positions).items():
        found[position] = pa.array([], pa.large_string())
        with suppress(CellError):
            found[position] = cell.to_text(cells.filter(~cell.is_empty(cell.decoded(cells))))
    return found


def all_match(text: pa.Array, pattern: str) -> bool:
    return len(text) > 0 and bool(matches(text, pattern).all())


def numbers_in(text: pa.Array, kind: pa.DataType) -> np.ndarray | None:
    try:
        return np.asarray(text.cast(kind)) if len(text) else None
    except pa.ArrowInvalid:
        return None


def is_row_number(text: pa.Array) -> bool:
    numbers = numbers_in(text, pa.int64())
    if numbers is None or len(numbers) < 3:
        return False
    return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def is_counter(text: pa.Array) -> bool:
    """Whole numbers that go up in equal steps, though they may pause, skip or start again."""
    numbers = numbers_in(text, pa.int64())
    if numbers is None or len(numbers) < _ENOUGH_ROWS:
        return False
    steps = np.diff(numbers)
    if len(steps := steps[steps != 0]) < _ENOUGH_ROWS - 1:
        return False
    # Sparse counts go up by one often, but come down just as often.
    is_usual = steps == np.median(steps)
    return bool(np.median(steps) > 0 and is_usual.mean() >= 0.85)


def are_times(text: pa.Array) -> bool:
    """Dates, or Unix times of this era in any unit, in order."""
    if all_match(text, DATE):
        return True
    numbers = numbers_in(text, pa.float64())
    if numbers is None or len(numbers) < _ENOUGH_ROWS or numbers[0] == numbers[-1]:
        return False
    is_sorted = (np.diff(numbers) >= 0).all() or (np.diff(numbers) <= 0).all()
    is_unix = any(
        5e8 < numbers.min() / per <= numbers.max() / per < 2.5e9 for per in (1, 1e3, 1e6, 1e9)
    )
    return bool(is_sorted and is_unix)


def compact_date_warnings(table: Table, position: int, written: pa.Array | None) -> list[str]:
    if written is None or not pa.types.is_integer(written.type):
        return []
    if (date_format := compact_format(np.asarray(written))) is None:
        return []
    return [
        f"{table.name}: the times in {table.label(position)}, such as {written[0]}, look like "
        f"dates but are read as plain numbers. Set {table.options.advice(date_format=date_format)}"
    ]


def grouping_warnings(table: Table, positions: Sequence[int]) -> list[str]:
    """`1.832` is under 2 or near 2,000. The other numbers in the file may tell which."""
    if table.options.decimal is not None:
        return []
    sample = {p: cells for p, cells in table.sample(positions).items() if cell.is_text(cells)}
    for mark, other, word in ((".", ",", "comma"), (",", ".", "point")):
        grouped = rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"
        for position, text in sample.items():
            if not (is_grouped := matches(text, grouped)).any():
                continue
            whole = text.filter(~is_grouped & ~matches(text, cell.MISSING))
            if not matches(whole, r"[-+]?\d{1,3}").all():
                continue
            # By chance, one number in a thousand is whole, and one in ten would end in a zero.
            is_mixed = (
                len(text) >= _ENOUGH_ROWS and matches(whole, r"[-+]?\d{3}").mean() > 0.5
                if len(whole)
                else False
            )
            decimals = rf"[-+]?\d+[{other}]\d+"
            if is_mixed or any(matches(cells, decimals).any() for cells in sample.values()):
                example = text[int(is_grouped.argmax())].as_py()
                return [
                    f"{table.name}: {quoted(example)} in {table.label(position)} is read as a "
                    f"number with decimals. If it means {example.replace(mark, '')}, "
                    f"set {table.options.advice(decimal=word)}"
                ]
    return []


def skipped_row_warnings(table: Table, share: float = 0.2) -> list[str]:
    """Where more than `share` of the rows were skipped."""
    count = table.num_bad_rows
    if count <= share * table.num_rows:
        return []
    return [
        f"{table.name}: skipped {count:,} row{'s' * (count > 1)}, such as {table.first_problem}"
    ]
