"""Readers of a signal with its graph: a user's files, or a public set."""

from dataclasses import dataclass, replace
from pathlib import Path

from chronolens.data.readers.graph_file import read_graph
from chronolens.data.readers.reader import check_column, check_source, check_switch
from chronolens.data.readers.readings_file import ReadingsLayout
from chronolens.data.readings import Readings, SignalTable
from chronolens.errors import DataError, require
from chronolens.io import download
from chronolens.io.sources import Source


@dataclass(eq=False)
class SignalFile:
    """`conf/data/signals.yaml` describes each field."""

    path: Source
    graph: Source
    time: str | int | None = None
    node: str | int | None = None
    header: bool | None = None
    missing: float | None = None
    date_format: str | None = None
    weight: str | int | None = None

    def __post_init__(self) -> None:
        check_source("path", self.path)
        check_source("graph", self.graph)
        for option in ("time", "node", "weight"):
            check_column(option, getattr(self, option))
        if self.header is not None:
            check_switch("header", self.header)
        require(isinstance(self.missing, int | float | None), "data.missing must be a number")
        self.layout = ReadingsLayout(
            self.time, self.node, self.header, self.missing, self.date_format
        )

    def read(self) -> SignalTable:
        readings = self.layout.read(self.path)
        return SignalTable(readings, read_graph(self.graph, readings, self.weight))


@dataclass(eq=False)
class NamedSignal:
    """Published files. The readings' shape stands in for a checksum where none is known."""

    name: str
    url: str
    graph_url: str
    graph_sha256: str
    shape: list[int]
    channels: list[str]
    sha256: str | None = None
    missing: float | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.missing, int | float | None), "data.missing must be a number")
        self.layout = ReadingsLayout(missing=self.missing)

    def read(self) -> SignalTable:
        path = download.fetch(self.name, self.url, self.sha256, self._check_download)
        readings = replace(self.layout.read(path), name=self.name)
        if difference := self._difference(readings):
            warning = f"{path} is not the published file. {difference}"
            readings = replace(readings, warnings=(*readings.warnings, warning))
        if len(readings.channels) == len(self.channels):
            readings = replace(readings, channels=tuple(self.channels))
        graph = download.fetch(self.name, self.graph_url, self.graph_sha256)
        return SignalTable(readings, read_graph(graph, readings, None))

    def _check_download(self, path: Path) -> None:
        if difference := self._difference(self.layout.read(path)):
            raise DataError(difference)

    def _difference(self, readings: Readings) -> str | None:
        found, published = readings.values.shape, tuple(self.shape)
        return None if found == published else f"Its shape is {found}, not {published}"
