"""A finished run on snapshots: later events and queries fall into snapshots as its data did."""

from dataclasses import replace
from functools import cached_property

import torch

from chronolens.data.events import EventTable
from chronolens.data.past import Past
from chronolens.data.periods import Gathering
from chronolens.data.readers.later import QueryTable
from chronolens.graph import Links
from chronolens.run.link_run import LinkRun
from chronolens.run.saved import Table


class SnapshotRun(LinkRun):
    @cached_property
    def _gathering(self) -> Gathering:
        directed = self.config["data"]["directed"]
        return Gathering(self._spec.period, directed, self._spec.weight_feature)

    def _events(self, events: Table) -> EventTable:
        return self._gathering(super()._events(events))

    def _read(self, queries: Table, past: Past) -> tuple[QueryTable, Links, Past]:
        read, links, past = super()._read(queries, past)
        time = torch.from_numpy(self._gathering.start_of(links.time.numpy()))
        return read, replace(links, time=time), past
