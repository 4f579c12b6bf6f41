"""Describes each walk that joins a pair: its ages, its directions, and the node in between."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from chronolens.graph import DataSpec, History
from chronolens.models.tally.evidence import (
    WIDE_FEATURES,
    Scales,
    Sources,
    Walks,
    limited,
    log_count,
)
from chronolens.models.tally.pairs import Pairs
from chronolens.models.tally.walks import Step


class WalkDescriber(Scales):
    def __init__(self, spec: DataSpec) -> None:
        super().__init__(spec)
        self.num_features = spec.num_event_features * (spec.num_event_features <= WIDE_FEATURES)
        self.widths = [9 + self.num_features, *[11 + 2 * self.num_features] * 2]

    def __call__(self, sources: Sources, pairs: Pairs) -> list[Walks]:
        first, second, third = sources.steps
        return [
            self._direct(first, pairs, sources.history),
            self._indirect(first, second, sources, pairs),
            self._indirect(second, third, sources, pairs),
        ]

    def _direct(self, step: Step, pairs: Pairs, history: History) -> Walks:
        """The pair's meetings, by their place among the source's other events."""
        node, age, groups = step.node, step.events.age.flatten(1), step.groups
        slot, pair = pairs.locate(node)
        here, row = age.take(slot), slot // node.shape[1]
        partners_since = groups.leads.cumsum(1).gather(1, groups.first) - 1
        previous, previous_age = F.pad(node[:, 1:], (0, 1), value=-1), F.pad(age[:, 1:], (0, 1))
        columns = [
            self._when(here),
            self._when(here - age[:, 0].take(row)),
            self._when((previous_age.take(slot) - here).clamp(min=0)),
            self._when(age[:, 0]).take(row),
            1 - log_count(slot % node.shape[1]),
            1 - 2 * log_count(partners_since.take(slot)),
            groups.leads.take(slot).float(),
            2.0 * step.events.outgoing.take(slot) - 1,
            (previous.take(slot) == node[:, 0].take(row)).float(),  # it followed the latest partner
        ]
        values = self._with_features(columns, history, lambda: [step.events.id.take(slot)])
        return Walks(pair, slot, values, step.walk_weight.take(slot))

    def _indirect(self, before: Step, step: Step, sources: Sources, pairs: Pairs) -> Walks:
        events, n = step.events, step.events.id.shape[-1]
        slot, pair = pairs.locate(step.node.masked_fill(step.node == sources.node[:, None], -1))
        via, age = slot // n, events.age.take(slot)

        def arriving(values: Tensor) -> Tensor:
            return values.flatten(1).gather(1, step.arrival)

        arrived = arriving(before.events.age)
        of_node_between = [
            self._when(arrived),
            self._when(events.age.amax(-1)),  # how busy it is
            2.0 * arriving(before.events.outgoing) - 1,
            step.strength.clamp(min=1e-6).log() / 2 + 1,
            1 - log_count(torch.arange(arrived.shape[1], device=age.device)).expand_as(arrived),
            1 - log_count(events.real.sum(-1)),
        ]
        columns = [
            self._when(age),
            self._when(age - arrived.take(via)),
            1 - log_count(slot % n),
            2.0 * events.outgoing.take(slot) - 1,
            F.pad(events.partner.diff() == 0, (1, 0)).take(slot).float(),  # a repeat
            *(values.take(via) for values in of_node_between),
        ]
        values = self._with_features(
            columns,
            sources.history,
            lambda: [events.id.take(slot), arriving(before.events.id).take(via)],
        )
        return Walks(pair, slot, values, step.walk_weight.take(slot))

    def _when(self, age: Tensor) -> Tensor:
        return self.freshness(age) - 2

    def _with_features(
        self, columns: list[Tensor], history: History, events: Callable[[], list[Tensor]]
    ) -> Tensor:
        values = torch.stack(columns).T
        if not self.num_features:
            return values
        return torch.cat([values, *(limited(history.features(ids)) for ids in events())], dim=1)
