"""Ids that are probably no ids, or not as many as they seem."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.readers.keys import IdOptions
from chronolens.data.spelling import Spelling, factorize, positions_in, spelling_keys
from chronolens.io.cells import is_among, listed, matches, quoted
from chronolens.io.options import separator_word, typed

_NEVER_NAMES = (
    "NULL",
    "\\N",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "NaT",
    "(null)",
    "<null>",
    "-",
    "--",
    "?",
)
_MAYBE_NAMES = (
    "null",
    "Null",
    "nan",
    "NA",
    "None",
    "none",
    "unknown",
    "Unknown",
    "UNKNOWN",
    "undefined",
    "-1",
)


def placeholder_warnings(
    name: str, ids: pa.Array, options: IdOptions, is_one_sided: np.ndarray | None = None
) -> list[str]:
    """`nan` can be a name, but not among numbers, and hardly if it is only ever a destination."""
    found, doubtful = is_among(ids, _NEVER_NAMES), is_among(ids, _MAYBE_NAMES)
    if doubtful.any():
        others = ids[:10_000].filter(~(found | doubtful)[:10_000])
        if len(others) and matches(others, r"[^-].*\d.*|\d").mean() >= 0.9:
            found = found | doubtful
        elif is_one_sided is not None and len(ids) > 3 and is_one_sided.mean() < 0.5:
            found = found | (doubtful & is_one_sided & ~matches(ids, "-1"))
    if not found.any():
        return []
    marks = ids.filter(found).unique().to_pylist()
    return [
        f"{name}: {listed(marks)} may stand for a missing id, but is read as a node. "
        f"To skip its rows, set {typed(skip_ids=[*options.skip_ids, *marks])}"
    ]


def list_warnings(name: str, ids: pa.Array, known: pa.Array) -> list[str]:
    """Ids made of other ids, as in a mail's list of recipients."""
    candidates = ids.filter(pc.match_substring_regex(ids, "[,;|]"))[:10_000]
    for mark in ",;|" if len(candidates) else "":
        lists = candidates.filter(pc.match_substring(candidates, mark))
        if not len(lists):
            continue
        pieces = pc.utf8_trim_whitespace(pc.split_pattern(lists, mark).flatten())
        if ((positions_in(known, pieces) >= 0) | matches(pieces, r"\S+@\S+")).mean() > 0.6:
            return [
                f"{name}: {quoted(lists[0])} looks like a list of ids, but is read as one node. "
                f"For an event with each, set {typed(id_separator=separator_word(mark))}"
            ]
    return []


def spelling_warnings(
    name: str, ids: pa.Array, spelling: Spelling | None, is_item: np.ndarray | None = None
) -> list[str]:
    """Several nodes that another value of `data.ids` would make one."""
    looser: list[Spelling] = [] if spelling in ("exact", "loose") else ["tidy", "loose"]
    found: list[tuple[int, Spelling, pa.Array]] = []
    for choice in looser[spelling is not None :]:
        if (keys := spelling_keys(ids, choice)).equals(ids):
            continue
        codes = factorize(keys)[0] * 2 + (0 if is_item is None else is_item)
        counts = np.bincount(codes)
        if (extra := len(ids) - int(np.count_nonzero(counts))) > max(
            [0, *(n for n, _, _ in found)]
        ):
            found.append((extra, choice, ids.filter(codes == codes[(counts[codes] > 1).argmax()])))
    if not found:
        return []
    extra, choice, twins = found[-1]
    return [
        f"{name}: ids such as {listed(twins, 3)} differ only in spelling, which makes {extra:,} "
        f"more node{'s' * (extra > 1)}. To join them, set {typed(ids=choice)} "
        f"(or {typed(ids='exact')} if they are different)"
    ]
