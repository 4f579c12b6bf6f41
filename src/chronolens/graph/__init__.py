"""The core values: streams, histories, queries and outputs. No files, no Lightning."""

from chronolens.graph.history import Events, History
from chronolens.graph.output import Output, Scores
from chronolens.graph.queries import Links, Queries
from chronolens.graph.spec import DataSpec
from chronolens.graph.stream import Features, NodeFeatures, Stream

__all__ = [
    "DataSpec",
    "Events",
    "Features",
    "History",
    "Links",
    "NodeFeatures",
    "Output",
    "Queries",
    "Scores",
    "Stream",
]
