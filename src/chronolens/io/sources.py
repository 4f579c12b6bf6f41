"""Open a DataFrame, a Parquet file or a text file as a table."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from chronolens.errors import DataError
from chronolens.io.cells import as_cells
from chronolens.io.table import Table
from chronolens.io.text import TextTable

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_CELLS_PER_BATCH = 2**21
_OF_A_FRAME = b"chronolens"  # Parquet metadata: what else it takes to read a saved frame as it was


def read_table(source: Source, names: Collection[str] = (), header: bool | None = None) -> Table:
    """Open `source`, reading only its top.

    In a text file, the column `names` that the caller expects help to find the header, and
    `header` says whether there is one where its cells cannot tell, as when they are numbers.
    """
    if isinstance(source, pd.DataFrame):
        return FrameTable(source)
    path = existing_file(source)
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return ParquetTable(path)
    if magic == b"PK\x03\x04":
        raise DataError(f"{path} is a zip archive or a workbook: unpack it, or save it as CSV")
    # By content, as browsers unpack a .gz without renaming it.
    return TextTable(path, "gzip" if magic.startswith(b"\x1f\x8b") else None, names, header)


def existing_file(source: str | os.PathLike[str]) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Expected a file's path or a DataFrame, not {type(source).__name__}")
    path = Path(source).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        problem = "is not a file" if os.path.lexists(path) else "does not exist"
        raise DataError(f"{path} {problem}")
    if not os.access(path, os.R_OK):
        raise DataError(f"{path} cannot be read: permission denied")
    return path


class FrameTable(Table):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.name = "the DataFrame"
        self._check_size(len(frame))
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        # A named index, often the time, counts as further columns.
        self._columns = [column for _, column in frame.items()]
        self._columns += [frame.index.get_level_values(name).to_series() for name in levels]
        self.names = [str(name) for name in [*frame.columns, *levels]]
        self.has_header = self.names != [str(position) for position in range(len(self.names))]
        self.integer_names = frozenset(str(n) for n in frame.columns if isinstance(n, Integral))

    def save(self, path: Path) -> None:
        """As a Parquet file that reads as this table does."""
        columns = [as_cells(column) for column in self._columns]
        is_category = [pa.types.is_dictionary(column.type) for column in columns]
        facts = {
            "has_header": self.has_header,
            "integer_names": sorted(self.integer_names),
            "categories": list(compress(self.names, is_category)),  # Parquet keeps only text ones
        }
        pq.write_table(
            pa.table(columns, self.names, metadata={_OF_A_FRAME: json.dumps(facts)}), path
        )

    def _batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        columns = [as_cells(self._columns[position]) for position in positions]
        table = pa.table(columns, names=[str(index) for index in range(len(columns))])
        for batch in table.to_batches(_CELLS_PER_BATCH // len(positions)):
            yield batch.columns


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        with self._open() as file:
            self.names = file.schema_arrow.names
            self._check_size(file.metadata.num_rows)
            facts = json.loads((file.schema_arrow.metadata or {}).get(_OF_A_FRAME, "{}"))
        self.has_header = facts.get("has_header", True)
        self.integer_names = frozenset(facts.get("integer_names", ()))
        self._categories = facts.get("categories", ())

    def _batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.names[position] for position in positions]
        if any(self.names.count(name) > 1 for name in names):
            raise DataError(f"{self.name} has two columns of one name. {self.offer()}")
        with self._open() as file:
            num_rows = min(65_536, _CELLS_PER_BATCH // len(names))
            for batch in file.iter_batches(num_rows, columns=list(dict.fromkeys(names))):
                yield [
                    batch[n].dictionary_encode() if n in self._categories else batch[n]
                    for n in names
                ]

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.name) as file:
                yield file
        except (OSError, pa.ArrowException) as error:
            raise DataError(f"{self.name} is a damaged Parquet file: {error}") from None
