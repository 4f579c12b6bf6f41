"""Decide which columns hold the sources, destinations, times and types."""

import re
from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np
import pyarrow as pa

from chronolens.errors import DataError
from chronolens.io import looks
from chronolens.io.cells import quoted
from chronolens.io.format import Columns, as_list, separator_word, typed
from chronolens.io.looks import DATE, TIME_OF_DAY, all_match, likeness
from chronolens.io.table import Table, simplified
from chronolens.io.text import TextTable

# For each role, groups of usual names. A group counts only if no earlier one is in the header.
USUAL_NAMES = {
    "src": (
        "src",
        "source from sender src_id source_id from_id sender_id src_node source_node from_node"
        " from_node_id source_subreddit",
        "user user_id u",
    ),
    "dst": (
        "dst",
        "target to destination dest receiver recipient dst_id target_id to_id destination_id"
        " receiver_id recipient_id dst_node target_node to_node to_node_id target_subreddit",
        "item item_id i",
    ),
    "time": ("time timestamp ts date datetime", "t unix_time unix_ts created_at snapshot"),
    "type": ("type", "kind event_type relation"),
}
MEANINGS = {"src": "sources", "dst": "destinations", "time": "times"}
ALL_USUAL_NAMES = [
    name for role in MEANINGS for group in USUAL_NAMES[role] for name in group.split()
]
# Those of a signal's file.
NODE_NAMES = ("node", "node_id", "sensor", "sensor_id", "station", "station_id")
TIME_NAMES = ("step", *USUAL_NAMES["time"][0].split())
_TWO_FIELDS = r"[\d.]+[^\w./:-]+[\d.]+"


def names_among(*options: Columns) -> list[str]:
    """The columns that options give by name, which help to find a header."""
    return [key for option in options for key in as_list(option) if isinstance(key, str)]


def words_of(name: str) -> list[str]:
    """`movieId` and `MOVIE_ID` are both `movie` and `id`."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def usual_columns(table: Table, role: str) -> list[int]:
    """The columns with a usual name for `role`. A date and its time of day are joined."""
    for group in USUAL_NAMES[role]:
        found = sorted({position for name in group.split() for position in table.search(name)})
        if role == "time" and len(found) == 2:
            sample = table.texts(found)
            for day, hour in permutations(found):
                if all_match(sample[day], DATE) and all_match(sample[hour], TIME_OF_DAY):
                    return [table.find([day, hour], "data.time")]
        if found:
            return found
    return []


def find_roles(table: Table, given: Mapping[str, Columns]) -> dict[str, int]:
    """Each role's position: where the user gave it, else by its usual name or its place."""
    roles = {
        role: table.find(column, f"data.{role}")
        for role, column in given.items()
        if column is not None
    }
    is_by_place = not table.has_header and len(table.names) > 1
    if is_by_place and "time" not in roles and table.options.doubts("columns"):
        roles |= _time_by_content(table, table.others(*roles.values()))
    taken, is_time_found = set(roles.values()), "time" in roles and given.get("time") is None
    for place, role in enumerate(MEANINGS):
        if role in roles:
            continue
        found, free = usual_columns(table, role), table.others(*roles.values())
        # Of four unnamed columns, the third is as often a weight as a time.
        if is_by_place and (role != "time" or len(free) == 1):
            found = [place] if place in free and not is_time_found else free[:1]
        found = [position for position in found if position not in taken]
        if role == "dst" and len(found) > 1:
            found = _counterpart(table, roles["src"], found) or found
        if len(found) > 1:
            raise DataError(
                f"In {table.name}, the {MEANINGS[role]} could be in any of "
                f"{_choice(table, found, f'data.{role}')}"
            )
        if not found:
            raise DataError(
                f"{table.name} has no column of {MEANINGS[role]} that can be told by its name: "
                f"set data.{role} to a name, or a position from 0. {table.offer()}"
            )
        roles[role] = found[0]
    return roles


def find_column(table: Table, given: Columns, option: str, usual: Sequence[str]) -> int | None:
    """The column that is given, else the one with a usual name, if any."""
    if given is not None:
        return table.find(given, option)
    found = sorted({position for name in usual for position in table.search(name)})
    if len(found) > 1:
        raise DataError(
            f"In {table.name}, what is meant could be any of {_choice(table, found, option)}"
        )
    return found[0] if found else None


def check_roles(table: Table, roles: Mapping[str, int], given: Mapping[str, Columns]) -> None:
    """Refuse roles beside which another reading of the columns fits much better."""
    unused = table.others(*roles.values())[:8]
    sample = table.texts([*roles.values(), *unused])
    problem = _split_fields(table, roles, sample) or _split_time(table, roles, sample, given)
    if not (problem or table.has_header) and None in (given.get("src"), given.get("dst")):
        problem = _misplaced_ends(table, roles, sample, unused)
    if problem:
        cause, options = problem
        table.options.stop("columns", f"{table.name}: {cause}", f"If so, set {options}")


def _counterpart(table: Table, src: int, found: list[int]) -> list[int]:
    """Beside `From`, the destination is `To`, even if another column is called `Destination`."""
    is_from = simplified(table.names[src]) == "from"
    return [position for position in found if is_from and simplified(table.names[position]) == "to"]


def _time_by_content(table: Table, free: list[int]) -> dict[str, int]:
    """Without a header: the one column of dates or Unix times."""
    sample = table.texts(free[:8])
    found = [position for position, text in sample.items() if looks.are_times(text)]
    if len(found) != 1 or len(sample) < 3:
        return {}
    own = sample.pop(found[0])
    if found[0] < 2 and not all_match(own, DATE):  # ids of ten digits look like Unix times too
        is_ticking = _is_sorted(own) and 2 * len(own.unique()) > len(own)
        if not (is_ticking or likeness(*list(sample.values())[:2]) >= 0.25):
            return {}
    return {"time": found[0]}


def _split_fields(
    table: Table, roles: Mapping[str, int], sample: dict[int, pa.Array]
) -> tuple[str, str] | None:
    if not isinstance(table, TextTable) or table.layout.finer is None:
        return None
    separator, width = table.layout.finer
    for role in MEANINGS:
        if all_match(text := sample[roles[role]], _TWO_FIELDS) and not all_match(text, r".*,\d+"):
            options: dict[str, object] = {"separator": separator_word(separator)}
            if roles["time"] == len(table.names) - 1 and not table.has_header:
                options["time"] = width - 1
            return f"{quoted(text[0])} looks like two fields", typed(**options)
    return None


def _split_time(
    table: Table,
    roles: Mapping[str, int],
    sample: dict[int, pa.Array],
    given: Mapping[str, Columns],
) -> tuple[str, str] | None:
    """A date and its time of day in two columns, of which one would go unused."""
    position, time = roles["time"], sample[roles["time"]]
    are_days = all_match(time, DATE) and all_match(time, r"[^:]*(00:00:00[.0]*)?")
    for other in sample.keys() - roles.values():
        if all_match(time, TIME_OF_DAY) and all_match(sample[other], DATE):
            joined = typed(time=[table.key(other), table.key(position)])
            return f"the times of day seem to have their dates in {table.label(other)}", joined
        is_named = re.search(r"(?i)time|hour|clock|zeit|heure|hora|^at$|^\d+$", table.names[other])
        is_hour = is_named and all_match(sample[other], TIME_OF_DAY)
        if are_days and is_hour and given.get("time") is None:
            joined = typed(time=[table.key(position), table.key(other)])
            return f"the dates seem to have their times of day in {table.label(other)}", joined
    return None


def _misplaced_ends(
    table: Table, roles: Mapping[str, int], sample: dict[int, pa.Array], unused: list[int]
) -> tuple[str, str] | None:
    """Ends that were taken by their place, while two other columns share their values."""
    src, dst, time = (sample[roles[role]] for role in MEANINGS)
    if len(src) < 10:
        return None
    own = likeness(src, dst)
    steps = _steps(src)
    is_ticking = _is_sorted(src) and len(steps) > 0 and np.median(steps) > 1
    if is_ticking and own < 0.05 and likeness(dst, time) >= 0.5 and not _is_sorted(time):
        options = typed(src=roles["dst"], dst=roles["time"], time=roles["src"])
        return f"the sources in {table.label(roles['src'])} look like times", options
    for position in unused:
        other = sample[position]
        if looks.is_row_number(src) and likeness(dst, other) >= 0.5:
            options = typed(src=roles["dst"], dst=position)
            return f"the sources in {table.label(roles['src'])} look like row numbers", options
        # Five stars are no nodes, however much they have in common with five users.
        is_larger = len(other.unique()) > max(len(dst.unique()), 5)
        if is_larger and likeness(src, other) >= max(0.25, 1.5 * own):
            cause = (
                f"the sources have more in common with {table.label(position)} than with the "
                f"destinations in {table.label(roles['dst'])}, which look like types"
            )
            return cause, typed(dst=position, type=roles["dst"])
    return None


def _steps(text: pa.Array) -> np.ndarray:
    """The changes from one row's number to the next's."""
    numbers = looks.numbers_in(text, pa.float64())
    steps = np.zeros(0) if numbers is None else np.diff(numbers)
    return steps[steps != 0]


def _is_sorted(text: pa.Array) -> bool:
    return len(steps := _steps(text)) > 0 and bool((steps > 0).all())


def _choice(table: Table, found: list[int], option: str) -> str:
    choice = f"{table.listed(found)}: choose with {option}"
    date, time = table.search("date"), table.search("time")
    if option == "data.time" and sorted(date + time) == found:
        choice += f", or join them with {typed(time=[table.key(p) for p in date + time])}"
    return choice
