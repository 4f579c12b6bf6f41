"""Readers of a signal with its graph: a user's files, or a public set."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from chronolens.data.readers.graph_file import read_graph
from chronolens.data.readers.readings_file import SignalOptions, read_readings
from chronolens.data.readings import Readings, SignalTable
from chronolens.errors import DataError
from chronolens.io import download
from chronolens.io.sources import Source


@dataclass(eq=False)
class SignalFile(SignalOptions):
    path: Source
    graph: Source

    def read(self) -> SignalTable:
        readings = read_readings(self.path, self)
        return SignalTable(readings, read_graph(self.graph, self, readings))


@dataclass(eq=False)
class NamedSignal(SignalOptions):
    """Published files. The readings' shape stands in for a checksum where none is known."""

    name: str
    url: str
    graph_url: str
    graph_sha256: str
    shape: list[int]
    channels: list[str]
    sha256: str | None = None
    as_written: Any = field(default=True, kw_only=True)

    def read(self) -> SignalTable:
        path = download.fetch(self.name, self.url, self.sha256, self._check_download)
        readings = replace(read_readings(path, self), name=self.name)
        if difference := self._difference(readings):
            notes = (("Difference", difference), *readings.notes)
            readings = replace(readings, name=f"{path}, not the published {self.name}", notes=notes)
        if len(readings.channels) == len(self.channels):
            readings = replace(readings, channels=tuple(self.channels))
        graph = download.fetch(self.name, self.graph_url, self.graph_sha256)
        return SignalTable(readings, read_graph(graph, self, readings))

    def _check_download(self, path: Path) -> None:
        if difference := self._difference(read_readings(path, self)):
            raise DataError(difference)

    def _difference(self, readings: Readings) -> str | None:
        found, published = readings.values.shape, tuple(self.shape)
        return None if found == published else f"Its shape is {found}, not {published}"
