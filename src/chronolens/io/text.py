"""Stream a CSV, TSV or space-separated file as columns of text."""

import codecs
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from chronolens.errors import DataError
from chronolens.io.cells import is_empty, listed, matches, quoted
from chronolens.io.table import Table, simplified
from chronolens.io.text_layout import COMMENT, find_layout

_BLOCK_BYTES = 2**22  # also the longest row that is sure to be read
_HEAD_LINES = 2_000


class TextTable(Table):
    """No type is guessed: every cell is text, without the spaces around it."""

    def __init__(
        self, path: Path, compression: str | None, expected: Collection[str], header: bool | None
    ) -> None:
        self.name = str(path)
        self._compression = compression
        with self._open() as stream:
            head = stream.read(_BLOCK_BYTES)
            lines = head.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
            if len(head) == _BLOCK_BYTES:
                lines.pop()  # it may be cut short
                if not lines:
                    raise self._overlong()
            text = [line.decode() for line in lines[:_HEAD_LINES]]
        if b"\0" in head:
            raise self._not_text()
        self.layout = layout = find_layout(self.name, text, expected, header)
        self.has_header = layout.has_header
        self.names = layout.names
        self.decimal_comma = layout.separator == ";"
        self._offset = sum(map(len, lines[: layout.first_line]))
        self._offset += len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
        self._is_empty = len(head) == self._offset
        self._rejected: list[int] = []  # skipped by the parser, counted among all lines
        self._dropped: list[int] = []  # skipped after it, counted among the lines that it kept
        self._comments: list[str] = []

    def listed_columns(self, name: object) -> range:
        """The columns that one header name stands for, as JODIE's last name does."""
        layout = self.layout
        is_list = layout.list_name and simplified(name) == simplified(layout.list_name)
        return range(layout.list_start, layout.width) if is_list else range(0)

    def notes(self) -> list[tuple[str, str]]:
        skipped = []
        if self.layout.above:
            skipped.append(f"above the table, {listed(self.layout.above, 2)}")
        num_blank = len(self._rejected) + len(self._dropped) - len(self._comments)
        if num_blank:
            skipped.append(f"{num_blank:,} blank line{'s' * (num_blank > 1)}")
        if self._comments:
            skipped.append(f"as comments, {listed(self._comments, 2)}")
        notes = [] if self.has_header else [("Header", "none: the first row is data")]
        return notes + [("Skipped", "; ".join(skipped))] * bool(skipped)

    def where(self, row: int) -> str:
        line = _before_skipping(_before_skipping(row, self._dropped), self._rejected)
        return f"line {self.layout.first_line + line + 1} (data row {row})"

    def _batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        self._rejected, self._dropped, self._comments = [], [], []
        if self._is_empty:
            return
        split = self._split_at_separator if self.layout.separator else self._split_at_spaces
        for columns in split():
            yield [_trimmed(columns[position]) for position in positions]

    def _split_at_separator(self) -> Iterator[list[pa.Array]]:
        options = csv.ParseOptions(delimiter=self.layout.separator, newlines_in_values=True)
        start, last_cell = 0, ""
        for batch in self._parse(options, self.layout.width):
            first = _trimmed(batch[0])
            skip = is_empty(first)
            for column in batch.columns[1:]:
                if skip.any():
                    skip = skip & is_empty(_trimmed(column))
            is_comment = matches(first, COMMENT)
            self._comments += first.filter(is_comment).to_pylist()
            skip = skip | is_comment
            self._dropped += (start + np.flatnonzero(skip)).tolist()
            start += len(batch)
            last_cell = batch.columns[-1][-1].as_py() if len(batch) else last_cell
            yield (batch.filter(~skip) if skip.any() else batch).columns
        # The parser lets a quote that is never closed take in all the rows after it.
        if self.layout.width - 1 in (
            line.count(options.delimiter) for line in last_cell.splitlines()[1:]
        ):
            place = self.where(start - len(self._dropped) - 1)
            raise DataError(f"{self.name}, {place}: a quotation mark is never closed")

    def _split_at_spaces(self) -> Iterator[list[pa.Array]]:
        width = self.layout.width
        start = 0
        for batch in self._parse(csv.ParseOptions(delimiter="\x1f", quote_char=False), 1):
            lines = _trimmed(batch[0])
            rows = pc.ascii_split_whitespace(lines)
            counts = np.asarray(pc.list_value_length(rows))
            is_comment = matches(lines, COMMENT)
            if (counts != width).any():
                is_comment = is_comment | (counts != width) & matches(lines, "[#%].*")
            self._comments += lines.filter(is_comment).to_pylist()
            skip = is_comment | is_empty(lines)
            if (ragged := (counts != width) & ~skip).any():
                index = int(ragged.argmax())
                raise self._ragged(start + index, counts[index], lines[index].as_py())
            self._dropped += (start + np.flatnonzero(skip)).tolist()
            start += len(batch)
            rows = rows.filter(~skip) if skip.any() else rows
            yield [pc.list_element(rows, position) for position in range(width)]

    def _parse(self, options: csv.ParseOptions, width: int) -> Iterator[pa.RecordBatch]:
        ragged: list[DataError] = []

        def on_other_width(row: csv.InvalidRow) -> str:
            is_comment = re.fullmatch(r'\s*"?[#%].*', row.text)
            if is_comment or not row.text.replace(options.delimiter, "").strip():
                self._rejected.append(row.number - 1)
                self._comments += [row.text] if is_comment else []
                return "skip"
            ragged.append(self._ragged(row.number - 1, row.actual_columns, row.text))
            return "error"

        options.invalid_row_handler = on_other_width
        options.ignore_empty_lines = False  # to count them, and to keep line numbers true
        names = [str(position) for position in range(width)]
        with self._open() as stream:
            stream.read(self._offset)
            try:
                yield from csv.open_csv(
                    stream,
                    csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
                    options,
                    csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
            except pa.ArrowInvalid as error:
                if ragged:
                    raise ragged[0] from None
                if "UTF8" in str(error):
                    raise self._not_text() from None
                if "straddl" in str(error):
                    raise self._overlong() from None
                raise

    @contextmanager
    def _open(self) -> Iterator[pa.NativeFile]:
        try:
            # Not closed here: the parser may still be reading ahead, and closes it when done.
            yield pa.input_stream(self.name, self._compression)
        except UnicodeDecodeError:
            raise self._not_text() from None
        except (OSError, pa.ArrowException) as error:
            raise DataError(f"{self.name} is damaged or cut off: {error}") from None

    def _ragged(self, index: int, count: int, text: str) -> DataError:
        return DataError(
            f"{self.name}, line {self.layout.first_line + index + 1}: "
            f"expected {self.layout.width} fields, but found {count} in {quoted(text)}"
        )

    def _not_text(self) -> DataError:
        return DataError(f"{self.name} is neither UTF-8 text nor Parquet: save it as CSV in UTF-8")

    def _overlong(self) -> DataError:
        return DataError(
            f"{self.name} has a row past the limit of {_BLOCK_BYTES >> 20} MB, "
            "or a quotation mark that is never closed"
        )


def _trimmed(text: pa.Array) -> pa.Array:
    return pc.ascii_trim_whitespace(text)


def _before_skipping(index: int, skipped: list[int]) -> int:
    """The index that an item had before the items at the ascending `skipped` were taken out."""
    kept_before = np.array(skipped, dtype=np.int64) - np.arange(len(skipped))
    return index + int(np.searchsorted(kept_before, index, side="right"))
