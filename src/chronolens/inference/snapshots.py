"""A finished run on snapshots: later events and queries fall into snapshots as its data did."""

from dataclasses import replace
from functools import cached_property

import torch

from chronolens.data.events import EventTable
from chronolens.data.file_history import FileHistory
from chronolens.data.periods import Gathering
from chronolens.data.readers.with_schema import QueryTable
from chronolens.graph import Links
from chronolens.inference.links import LinkRun
from chronolens.inference.run import Rows


class SnapshotRun(LinkRun):
    @cached_property
    def _gathering(self) -> Gathering:
        directed = self.config["data"]["directed"]
        return Gathering(self._spec.period, directed, self._spec.weight_feature)

    def _events(self, events: Rows) -> EventTable:
        return self._gathering(super()._events(events))

    def _read(self, queries: Rows, past: FileHistory) -> tuple[QueryTable, Links, FileHistory]:
        read, links, past = super()._read(queries, past)
        time = torch.from_numpy(self._gathering.start_of(links.time.numpy()))
        return read, replace(links, time=time), past
