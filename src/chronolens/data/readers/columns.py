"""Decide which columns hold the sources, destinations and times."""

from collections.abc import Mapping

from chronolens.errors import DataError
from chronolens.io.cells import listed
from chronolens.io.table import Table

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
}
ALL_USUAL_NAMES = [
    name for groups in USUAL_NAMES.values() for group in groups for name in group.split()
]
MEANINGS = {"src": "sources", "dst": "destinations", "time": "times"}


def usual_columns(table: Table, role: str) -> list[int]:
    """The columns with a usual name for `role`."""
    for group in USUAL_NAMES[role]:
        if found := sorted({position for name in group.split() for position in table.search(name)}):
            return found
    return []


def find_roles(table: Table, given: Mapping[str, str | int | None]) -> dict[str, int]:
    """Each role's position: where the user gave it, else by its usual name or place."""
    roles = {
        role: table.find(column, f"data.{role}")
        for role, column in given.items()
        if column is not None
    }
    taken = set(roles.values())
    for place, role in enumerate(USUAL_NAMES):
        if role in roles:
            continue
        found = usual_columns(table, role)
        # Of four unnamed columns, the third is as often a weight as a time.
        is_plain = len(table.names) == 3 or (role != "time" and len(table.names) > 1)
        if not table.has_header and is_plain:
            found = [place]
        found = [position for position in found if position not in taken]
        if len(found) > 1:
            raise DataError(
                f"In {table.name}, the {MEANINGS[role]} could be in any of "
                f"{listed([table.names[position] for position in found])}: choose with data.{role}"
            )
        if not found:
            raise DataError(
                f"{table.name} has no column of {MEANINGS[role]} that can be told by its name: "
                f"set data.{role} to a name, or a position from 0. {table.offer()}"
            )
        roles[role] = found[0]
    return roles
