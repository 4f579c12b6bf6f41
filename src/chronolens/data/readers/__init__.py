"""Read the files that people have into event tables and queries."""

from chronolens.data.readers.event_file import DyglibFile, EventFile, JodieFile
from chronolens.data.readers.in_memory import is_in_memory, save_input
from chronolens.data.readers.input_file import READING_OPTIONS, Input, InputFile, with_options
from chronolens.data.readers.later_events import append_events, read_later_events
from chronolens.data.readers.named import NamedEvents
from chronolens.data.readers.queries import QueryTable, read_queries
from chronolens.io.sources import Source, read_table
from chronolens.io.write import write_table

__all__ = [
    "READING_OPTIONS",
    "DyglibFile",
    "EventFile",
    "Input",
    "InputFile",
    "JodieFile",
    "NamedEvents",
    "QueryTable",
    "Source",
    "append_events",
    "is_in_memory",
    "read_later_events",
    "read_queries",
    "read_table",
    "save_input",
    "with_options",
    "write_table",
]
