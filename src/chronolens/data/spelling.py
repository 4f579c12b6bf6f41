"""Which spellings are one id, and finding ids under those rules."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.io.cells import Cells, is_text, listed
from chronolens.io.format import Spelling, TableFormat, typed
from chronolens.wording import counted

WIDER_SPELLINGS: tuple[Spelling, ...] = ("auto", "loose", "numbers", "words")
_TIDY = (
    (r"[\x{200b}\x{200e}\x{200f}\x{2060}\x{feff}\x{ad}]", ""),  # they have no width
    (r"[\p{Zs}\t\r\n]", " "),
    (r"^ +| +$", ""),
    (r"^(-?\d+)\.0$", r"\1"),  # as pandas writes whole numbers beside a gap
)
_NO_LEADING_ZEROS = (r"^0*(\d+)(?:\.0+)?$", r"\1")
_PLAIN_QUOTES = ((r"[\x{2018}\x{2019}]", "'"), (r"[\x{201c}\x{201d}]", '"'))
_BARE_ADDRESS = (
    (r"^[^<>]*<([^\s@<>]+@[^\s@<>]+)>$", r"\1"),
    (r"^(?:mailto:)?([^\s@<>]+@[^\s@<>]+)(?: \([^()]*\))?$", r"\1"),
)
_ADDRESS = r"^(?:[^\s@<>]+@[^\s@<>]+\.\w+|0[xX][0-9a-fA-F]{16,})$"  # mail's, and hexadecimal
#: For each value of `data.ids`: the ids that it may change, and what it replaces in them.
_RULES = {
    "tidy": (r"[^ -~]|^ | $|\.0$", _TIDY),
    "auto": (r"[^ -~]|^ | $|\.0$|[>)]$|^mailto:", (*_TIDY, *_PLAIN_QUOTES, *_BARE_ADDRESS)),
    "loose": (r"[^ -~]|^[ 0]| $|  |\.0+$", (*_TIDY, (" +", " "), _NO_LEADING_ZEROS)),
    "numbers": (r"[^ -~]|^[ 0]|[ 0]$", (*_TIDY, (r"^(\d+\.\d+?)0+$", r"\1"), _NO_LEADING_ZEROS)),
}


def spelling_keys(ids: pa.Array, spelling: Spelling) -> pa.Array:
    """Texts that are equal where the ids are one."""
    if spelling == "exact" or are_plain_integers(ids):
        return ids
    if spelling == "words":  # `Buy`, `buy` and `buy.`, but `a` is not `A`
        ids = spelling_keys(ids, "auto")
        words = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(ids, "NFKC")), ". ")
        return pc.if_else(pc.match_substring_regex(ids, r"\pL{3}"), words, ids)
    changeable, steps = _RULES[spelling]
    may_change = pc.match_substring_regex(ids, changeable).fill_null(False)
    if pc.any(may_change).as_py():
        odd = pc.utf8_normalize(ids.filter(may_change), "NFKD" if spelling == "loose" else "NFD")
        for pattern, replacement in steps:
            odd = pc.replace_substring_regex(odd, pattern, replacement)
        ids = pc.replace_with_mask(ids, may_change, odd)
    if spelling == "loose":
        return pc.utf8_lower(ids)
    if spelling == "auto" and pc.any(is_address := pc.match_substring_regex(ids, _ADDRESS)).as_py():
        return pc.if_else(is_address, pc.utf8_lower(ids), ids)
    return ids


def check_spellings(
    name: str, ids: pa.Array, options: TableFormat, is_item: np.ndarray | None = None
) -> None:
    """Refuse distinct ids of which a hundredth would be one under another value of `data.ids`."""
    if options.ids == "exact" or not options.doubts("ids"):
        return
    for choice in WIDER_SPELLINGS:
        keys = spelling_keys(ids, choice)
        if choice == options.ids or keys.equals(ids):
            continue
        group = factorize(keys)[0] * 2 + (0 if is_item is None else is_item)
        sizes = np.bincount(group)
        extra = len(ids) - int(np.count_nonzero(sizes))
        twins = ids.filter(group == group[sizes[group].argmax()])
        is_chance = extra == 1 and pc.all(pc.ascii_is_decimal(twins)).as_py()  # as 7 and 007
        if 100 * extra >= len(ids) and not is_chance:
            options.stop(
                "ids",
                f"{name}: ids such as {listed(twins, 3)} differ only in spelling, and would make "
                f"{counted(extra, 'more node')}",
                f"To join them, set {typed(ids=choice)}",
            )


def are_plain_integers(ids: pa.Array) -> bool:
    """No rule changes these, and this is much faster than a pattern."""
    if not pc.all(pc.ascii_is_decimal(ids)).as_py():
        return False
    zeros = ids.filter(pc.starts_with(ids, "0"))
    return not pc.any(pc.not_equal(zeros, "0")).as_py()


def factorize(*columns: Cells) -> tuple[np.ndarray, pa.Array]:
    """Codes for the text of `columns` laid end to end (-1 for null), and the distinct texts."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    texts = pa.chunked_array(chunks, pa.large_string())
    if not len(texts):  # some versions of pyarrow cannot combine an encoding without chunks
        return np.zeros(0, np.int32), texts.combine_chunks()
    encoded = texts.dictionary_encode().combine_chunks()
    return np.asarray(encoded.indices.fill_null(-1)), encoded.dictionary


def positions_in(known: pa.Array, wanted: Cells) -> np.ndarray:
    """Where each wanted text stands among the known ones, or -1."""
    return np.asarray(pc.index_in(wanted, value_set=known).fill_null(-1))


def find_ids(known: pa.Array, wanted: Cells, spelling: Spelling = "tidy") -> np.ndarray:
    """As `positions_in`, but an id that is not there as written may be in another spelling."""
    found = positions_in(known, wanted)
    if spelling == "exact" or (found >= 0).all():
        return found
    codes, texts = factorize(wanted)
    again = positions_in(spelling_keys(known, spelling), spelling_keys(texts, spelling))
    return np.where(found >= 0, found, again[codes])


@dataclass(frozen=True)
class CodedIds:
    """Columns of ids as codes into their distinct ids, each under its shortest spelling."""

    codes: np.ndarray  # [column, row]
    ids: pa.Array
    respelled: tuple[tuple[str, str], ...] = ()  # a few of the other spellings, each with its id

    @classmethod
    def of(cls, columns: list[Cells], spelling: Spelling) -> Self:
        codes, texts = factorize(*columns)
        codes = codes.reshape(len(columns), -1)
        if (keys := spelling_keys(texts, spelling)) is texts:
            return cls(codes, texts)
        group, _ = factorize(keys)
        order = np.lexsort((np.asarray(pc.binary_length(texts)), group))
        is_shortest = np.diff(group[order], prepend=-1) > 0
        ids, others = texts.take(order[is_shortest]), order[~is_shortest][:3]
        written, meant = texts.take(others).to_pylist(), ids.take(group[others]).to_pylist()
        return cls(group[codes], ids, tuple(zip(written, meant, strict=True)))

    @classmethod
    def of_integers(cls, columns: list[Cells]) -> Self | None:
        """Much faster than `of`, if all are plain numbers that count from about 0."""
        numbers = []
        for cells in columns:
            is_plain = is_text(cells) and are_plain_integers(cells)
            if cells.null_count or not (is_plain or pa.types.is_integer(cells.type)):
                return None
            try:
                numbers.append(np.asarray(cells.cast(pa.int32())))
            except pa.ArrowInvalid:
                return None
        values = np.stack(numbers)
        if values.min() < 0 or values.max() > 8 * values.size:
            return None
        is_present = np.zeros(values.max() + 1, bool)
        is_present[values] = True
        code = np.cumsum(is_present, dtype=np.int32) - 1
        return cls(code[values], pa.array(np.flatnonzero(is_present)).cast(pa.large_string()))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes.take(rows, axis=1))

    def present(self, column: int) -> np.ndarray:
        """bool[ids]: which of them occur in a column."""
        is_present = np.zeros(len(self.ids), bool)
        is_present[self.codes[column]] = True
        return is_present
