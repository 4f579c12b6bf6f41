"""Read the files that people have into event tables and queries."""

from chronolens.data.readers.event_file import DyglibFile, EventFile, JodieFile
from chronolens.data.readers.named import NamedEvents
from chronolens.data.readers.with_schema import QueryTable, read_later_events, read_queries
from chronolens.io.sources import Source, read_table
from chronolens.io.write import write_table

__all__ = [
    "DyglibFile",
    "EventFile",
    "JodieFile",
    "NamedEvents",
    "QueryTable",
    "Source",
    "read_later_events",
    "read_queries",
    "read_table",
    "write_table",
]
