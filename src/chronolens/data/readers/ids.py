"""Judge the ids of a table of events: are they of one kind or two, and is each one a node?"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronolens.data.nodes import SIDES, NodeMap
from chronolens.data.readers.columns import USUAL_NAMES, words_of
from chronolens.data.rows import AROUND_LISTED_IDS, DOUBTFUL_IDS, EventRows
from chronolens.data.spelling import (
    WIDER_SPELLINGS,
    CodedIds,
    are_plain_integers,
    check_spellings,
    positions_in,
    spelling_keys,
)
from chronolens.io import looks
from chronolens.io.cells import is_among, listed, matches, quoted
from chronolens.io.format import separator_word, typed
from chronolens.io.table import Table, simplified
from chronolens.io.text import TextTable

_ACTORS = "user customer client household member buyer shopper visitor reviewer student player"
_THINGS = (
    "item movie film product stock book isbn song track artist album page article video venue "
    "place poi location shop store merchant business hotel restaurant course game app ad tag post "
    "thread topic paper repo project question recipe anime sku asin job event group"
)
_OF_AN_ID = ("id", "ids", "code", "no", "number", "num", "name", "key", "idx")
_PLACEHOLDER = r"-1|-9+|[(<\[]\D*[)>\]]|(?i)inf|total|guest|anonymous|missing|nil|n\.a\.?"
_FEWEST_EVENTS = 10  # with fewer, the ends may never meet by chance


def has_two_kinds(rows: EventRows) -> bool:
    """Whether sources and destinations are different kinds of node, where the user has not said."""
    table, ids = rows.table, rows.ends.ids
    if not table.options.doubts("sides"):
        return False
    comments = table.layout.above if isinstance(table, TextTable) else []
    if comments and (kind := re.match(r"% *(bip|sym|asym)\b", comments[0])):
        return kind[1] == "bip"  # as KONECT heads its files
    sides = [rows.ends.present(column) for column in (0, 1)]
    shared = ids.filter(sides[0] & sides[1])
    names = [table.names[rows.roles[side]] for side in SIDES]
    nouns = [_noun(name) for name in names]
    things = [noun in _THINGS.split() for noun in nouns]
    if any(things) and any(noun in _ACTORS.split() for noun in nouns):
        return True
    if not len(shared):
        return len(rows.time) >= _FEWEST_EVENTS and not _meet_in_other_spellings(table, ids, sides)
    directions = " ".join(group for side in SIDES for group in USUAL_NAMES[side][:2]).split()
    if all(simplified(name) in map(simplified, directions) for name in names):
        return False
    if table.has_header and nouns[0] == nouns[1]:
        return False
    if any(things) or _are_counted_apart(rows.ends):
        src, dst = (table.label(rows.roles[side]) for side in SIDES)
        table.options.stop(
            "sides",
            f"{table.name}: {src} and {dst} seem to be different kinds of thing, yet ids such as "
            f"{listed(shared[:3])} are in both, and each would be one node",
            f"To keep them apart, set {typed(bipartite=True)}",
        )
    return False


def check_ids(rows: EventRows, known: NodeMap, nodes: NodeMap) -> None:
    """Refuse ids that are probably none, or not as many as they seem. `known` are the earlier."""
    table, options = rows.table, rows.table.options
    new, is_item = nodes.ids[len(known.ids) :], nodes.is_item[len(known.ids) :]
    if options.ids == "exact" or not options.doubts("ids") or not len(new):
        return
    odd = new.filter(pc.invert(pc.ascii_is_decimal(new)))  # few, in most large graphs
    if len(rounded := odd.filter(matches(odd, r"\d[.,]\d+[Ee]\+\d\d"))):
        problem = (
            f"{table.name}: ids such as {listed(rounded[:2])} look like numbers that a spreadsheet "
            "has rounded, so that different nodes may share one"
        )
        options.stop("ids", problem, "Export the ids again as text")
    _check_placeholders(rows, odd, nodes)
    if not options.id_separator:
        _check_lists(table, odd, nodes.ids)
    check_spellings(table.name, new, options, is_item)
    if len(known.ids) and not (are_plain_integers(new) and are_plain_integers(known.ids[:5_000])):
        alike = new.filter(known.find(new, is_item, "loose") >= 0)
        if 100 * len(alike) >= len(rows.ends.ids):
            problem = f"{table.name}: {listed(alike, 3)} differ from the run's ids only in spelling"
            options.stop("ids", problem, f"To read them as those, set {typed(ids='loose')}")


def _noun(name: str) -> str:
    """What a column's name says that it holds: `StockCode` is `stock`, `post_author` `author`."""
    words = [word for word in words_of(name) if word not in _OF_AN_ID] or [""]
    for noun in (words[-1], words[-1].removesuffix("id"), words[-1].removesuffix("s")):
        if noun in f"{_ACTORS} {_THINGS}".split():
            return noun
    return words[-1]


def _meet_in_other_spellings(table: Table, ids: pa.Array, sides: list[np.ndarray]) -> bool:
    """As where one column has its ids in capitals, or with leading zeros."""

    def meet(keys: pa.Array) -> np.ndarray:
        return positions_in(keys.filter(sides[0]), keys.filter(sides[1])) >= 0

    if are_plain_integers(ids):
        return False
    if any(meet(spelling_keys(ids, choice)).mean() > 0.2 for choice in WIDER_SPELLINGS):
        return True  # `check_spellings` names the option
    is_alike = meet(pc.replace_substring_regex(ids, r"(.)-|[^\pL\pN-]", r"\1"))
    if is_alike.mean() > 0.2:
        problem = (
            f"{table.name}: destinations such as {listed(ids.filter(sides[1]).filter(is_alike), 2)}"
            " differ from sources only in punctuation"
        )
        remedy = f"Spell them alike or, for two kinds of node, set {typed(bipartite=True)}"
        table.options.stop("sides", problem, remedy)
    return False


def _are_counted_apart(ends: CodedIds) -> bool:
    """Whether each side counts from about 1 up to its own last number, as users and films do."""
    numbers = looks.numbers_in(ends.ids, pa.int64())
    if numbers is None or numbers.min() < 0:
        return False
    counts = [np.bincount(codes, minlength=len(numbers)) for codes in ends.codes]
    fewer, more = sorted(counts, key=lambda count: numbers[count > 0].max())
    last = numbers[fewer > 0].max()
    is_dense = np.count_nonzero(fewer) > max(last / 4, 2)
    is_beyond = numbers > last
    goes_on = more[is_beyond].sum() >= 5 and is_beyond.sum() >= 0.15 * np.count_nonzero(more)
    # Of two kinds, user 3 meets film 3 by chance. Of one kind, a node may never meet itself.
    avoids_itself = fewer @ more > 3 * fewer.sum() and (ends.codes[0] != ends.codes[1]).all()
    return bool(is_dense and goes_on and not avoids_itself)


def _check_placeholders(rows: EventRows, odd: pa.Array, nodes: NodeMap) -> None:
    """`-1` among numbers. And `unknown` can be a name, but hardly a frequent or one-sided one."""
    found: list[str] = []
    samples = [nodes.some(side) for side in SIDES]
    has_digits = any(len(some) > 5 and matches(some, r".*\d.*").mean() >= 0.8 for some in samples)
    if has_digits and matches(odd, r"-\d+").sum() <= 2:  # more negative numbers are plain ids
        found += odd.filter(matches(odd, _PLACEHOLDER)).to_pylist()
    if is_among(rows.ends.ids, ["0"]).any() and len(nodes.ids) > 5:
        numbers = looks.numbers_in(nodes.ids, pa.int64())
        if numbers is not None and not numbers[numbers < 1000].any():
            found.append("0")
    if is_among(odd, DOUBTFUL_IDS).any():
        ids, codes = rows.ends.ids, rows.ends.codes
        is_suspect = np.bincount(codes.ravel(), minlength=len(ids)) >= max(5, codes.size / 100)
        is_one_sided = rows.ends.present(0) != rows.ends.present(1)
        if len(ids) > 3 and is_one_sided.mean() < 0.25:
            is_suspect |= is_one_sided
        is_suspect &= is_among(ids, DOUBTFUL_IDS) & ~is_among(ids, ["NA", "na"])  # such as Namibia
        found += ids.filter(is_suspect).to_pylist()
    if found := list(dict.fromkeys(found)):
        options = rows.table.options
        options.stop(
            "ids",
            f"{rows.table.name}: {listed(found)} seems to stand for a missing id",
            f"To skip its rows, set {typed(skip_ids=[*options.skip_ids, *found])}",
        )


def _check_lists(table: Table, ids: pa.Array, known: pa.Array) -> None:
    """Ids that are made of other ids, as a mail's list of recipients is."""
    candidates = ids.filter(pc.match_substring_regex(ids, "[,;| ]"))[:10_000]
    for mark in ",;| ":
        texts = candidates.filter(pc.match_substring(candidates, mark))
        if len(texts) < (3 if mark == " " else 1):
            continue
        lists = pc.split_pattern(texts, mark)
        pieces = pc.utf8_trim(lists.flatten(), AROUND_LISTED_IDS)
        is_id = (positions_in(known, pieces) >= 0) | matches(pieces, r"\S+@\S+|.*<\S+@\S+>")
        strangers = np.bincount(np.asarray(pc.list_parent_indices(lists)), weights=~is_id)
        if is_id.mean() > (0.95 if mark == " " else 0.6) and not strangers.all():
            table.options.stop(
                "ids",
                f"{table.name}: {quoted(texts[int(strangers.argmin())])} looks like a list of ids",
                f"For an event with each, set {typed(id_separator=separator_word(mark))}",
            )
