"""A table of any format: columns that can be found, read in batches, and blamed in errors."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from chronolens.errors import DataError
from chronolens.io.cells import CellError, Cells, listed, quoted

MAX_ROWS = 100_000_000


def simplified(name: object) -> str:
    """A column's name without letter case, spaces or punctuation: `User ID` is `user_id`."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


class Table(ABC):
    """Columns are known by position. Without a header, their names are "0", "1" and so on."""

    name: str
    names: list[str]
    has_header: bool = True
    decimal_comma: bool = False
    integer_names: frozenset[str] = frozenset()  # a DataFrame's labels that were integers

    @abstractmethod
    def _batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]: ...

    def batches(self, positions: Sequence[int]) -> Iterator[tuple[int, list[pa.Array]]]:
        """The columns at `positions`, a few megabytes at a time, each with its first row."""
        start = 0
        for columns in self._batches(positions):
            self._check_size(start + len(columns[0]))
            if len(columns[0]):
                yield start, columns
            start += len(columns[0])
        if start == 0:
            raise DataError(f"{self.name} has no rows of data")

    def read(self, positions: Sequence[int]) -> list[Cells]:
        """The whole columns at `positions`."""
        batches = [columns for _, columns in self.batches(positions)]
        return [pa.chunked_array(chunks) for chunks in zip(*batches, strict=True)]

    def notes(self) -> list[tuple[str, str]]:
        """What reading skipped, once the table has been read."""
        return []

    def search(self, name: str) -> list[int]:
        """The columns called `name`: exactly if there are any, else in another spelling."""
        if not self.has_header:
            return []
        exact = [position for position, own in enumerate(self.names) if own == name]
        if exact or not (wanted := simplified(name)):
            return exact
        return [position for position, own in enumerate(self.names) if simplified(own) == wanted]

    def find(self, column: str | int, option: str) -> int:
        """The position of the column that the user's `option` gives by name or position."""
        found = self.search(column) if isinstance(column, str) else []
        if len(found) > 1:
            raise DataError(
                f"{self.name} has {len(found)} columns called {quoted(column)}: "
                f"set {option} to one of the positions {found}"
            )
        if found:
            return found[0]
        if str(column).isdecimal() and int(column) < len(self.names):
            return int(column)
        raise DataError(f"{self.name} has no column {quoted(column)} for {option}. {self.offer()}")

    def offer(self) -> str:
        """A sentence that says which columns there are."""
        if self.has_header:
            return f"Its columns are {listed(self.names, 20)}"
        return f"It has no header, and its columns are 0 to {len(self.names) - 1}"

    def label(self, position: int) -> str:
        return quoted(self.names[position]) if self.has_header else f"column {position}"

    def where(self, row: int) -> str:
        return f"row {row} (from 0)"

    @contextmanager
    def blame(self, position: int, start: int = 0) -> Iterator[None]:
        """Add the file, row and column to an error about cells that begin at row `start`."""
        try:
            yield
        except CellError as error:
            column = f"column {quoted(self.names[position]) if self.has_header else position}"
            place = f"{self.name}, {self.where(start + error.index)}, {column}"
            raise DataError(f"{place}: {error}") from None

    def _check_size(self, num_rows: int) -> None:
        if num_rows > MAX_ROWS:
            raise DataError(f"{self.name} has more than the limit of {MAX_ROWS:,} rows")
