"""Write a table of results as Parquet, or as text that a spreadsheet will not run."""

import os
import uuid
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.errors import DataError, require
from chronolens.io.cells import NUMBER, Cells

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
# A formula, or what a reader would take for a comment; or either of them behind apostrophes.
_ESCAPED = r"'*(?:\s*[-+=@]|[\t\r]|[#%]+(?:\s|$))"


def check_suffix(path: str | os.PathLike[str]) -> str:
    """The suffix that decides the format of `path`; call it before long work to fail early."""
    known = (".parquet", *_SEPARATORS)
    found = [suffix for suffix in known if Path(path).name.lower().endswith(suffix)]
    require(found, f"Cannot tell which format {path} should have: end it in {', '.join(known)}")
    return found[0]


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame` without its index. A file at `path` is replaced whole or not at all."""
    path = Path(path).expanduser()
    suffix = check_suffix(path)
    partial = path.with_name(f".{uuid.uuid4().hex}{suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if suffix == ".parquet":
                _for_parquet(frame).to_parquet(partial, index=False)
            else:
                # With CRLF line ends, the csv module also quotes a lone CR inside a cell.
                _for_spreadsheets(frame).to_csv(
                    partial, sep=_SEPARATORS[suffix], index=False, lineterminator="\r\n"
                )
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}") from None


def unescaped(text: Cells, keep: pa.Array) -> Cells:
    """Without the apostrophes that `write_table` added. The texts in `keep` came with theirs."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    is_escaped = pc.match_substring_regex(text, f"^'{_ESCAPED}")
    plain = pc.utf8_slice_codeunits(text, 1)
    keep = keep.cast(text.type)
    is_own = pc.and_not(pc.is_in(text, keep), pc.is_in(plain, keep))
    return pc.if_else(pc.and_not(is_escaped, is_own), plain, text)


def _for_parquet(frame: pd.DataFrame) -> pd.DataFrame:
    """A Parquet column has one type, so one that mixes numbers and text becomes text."""
    mixed = [
        name
        for name, column in frame.items()
        if pd.api.types.infer_dtype(column).startswith("mixed") and column.map(type).eq(str).any()
    ]
    return frame.astype(dict.fromkeys(mixed, "string")).rename(columns=str)


def _for_spreadsheets(frame: pd.DataFrame) -> pd.DataFrame:
    columns = [_escaped(c) if c.dtype.kind in "OU" else c for _, c in frame.items()]
    names = _escaped(frame.columns.to_series())
    return pd.concat(columns, axis=1).set_axis(list(names), axis=1)


def _escaped(column: pd.Series) -> pd.Series:
    """A leading apostrophe makes a spreadsheet show a formula as text."""
    text = column.astype("string")
    is_formula = text.str.match(_ESCAPED, na=False) & ~text.str.fullmatch(NUMBER, na=False)
    return text.mask(is_formula.to_numpy(bool), ("'" + text).array)
