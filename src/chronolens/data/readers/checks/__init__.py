"""The one place that asks whether what was read makes sense as a temporal graph.

Readers follow their options and a few documented defaults. Nothing here changes their result: a
check names a likely cause, and the options that would mend it, spelled so that they can be pasted.
"""

from chronolens.data.readers.checks.cells import advising, better_time, skipped_row_warnings
from chronolens.data.readers.checks.events import checked_events, later_event_warnings
from chronolens.data.readers.checks.graph import (
    better_ends,
    distance_warnings,
    edge_list_warnings,
    empty_graph_warnings,
    refuse_counting_from_1,
)
from chronolens.data.readers.checks.node_file import better_node_id, node_file_warnings
from chronolens.data.readers.checks.readings import (
    better_readings_columns,
    gap_warnings,
    readings_warnings,
)

__all__ = [
    "advising",
    "better_ends",
    "better_node_id",
    "better_readings_columns",
    "better_time",
    "checked_events",
    "distance_warnings",
    "edge_list_warnings",
    "empty_graph_warnings",
    "gap_warnings",
    "later_event_warnings",
    "node_file_warnings",
    "readings_warnings",
    "refuse_counting_from_1",
    "skipped_row_warnings",
]
