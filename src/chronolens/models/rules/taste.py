"""Recommenders: each of the source's last choices votes for the destinations that go with it.
`half_life` counts the source's events."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional as F

from chronolens.graph import History, Questions
from chronolens.graph.index import Index
from chronolens.graph.meetings import columns_of
from chronolens.graph.taste import FITTED_EVENTS, Neighbours, ease_neighbours, nearby_neighbours
from chronolens.io.clock import Clock
from chronolens.models.rules.rules import MetLast, VotingRule

OWN_EVENTS = 40
NEIGHBOURS = 128  # that each destination keeps
FITS_A_DOUBLING = 8  # of the number of earlier events
TABLES_KEPT = 16
BESIDE_POPULARITY = 20.0  # what a typical strongest neighbour adds to the log of a popularity

_TABLES: WeakKeyDictionary[Index, dict[tuple[object, int], Neighbours]] = WeakKeyDictionary()


class Ease(VotingRule):
    """EASE (Steck 2019), among the most popular destinations. Its table is fitted again whenever
    the stream has grown by a set share, and a query uses the last one before it."""

    words = "EASE"
    partial_removal = "the rule's table of destinations that go together is held fixed."
    popularity_span = 1 / 16
    pass_size = 256
    fit = staticmethod(ease_neighbours)

    def in_words(self, clock: Clock) -> str:
        return f"{self.words} (half-life {self.half_life:g} events)"

    def votes(self, questions: Questions, history: History) -> tuple[Tensor, Tensor]:
        own = history.recent(questions.node, questions.time, OWN_EVENTS)
        later_events = torch.arange(OWN_EVENTS, device=own.id.device)
        share = own.weight * own.outgoing * (-later_events / self.half_life).exp2()
        share = share / share.sum(1, keepdim=True).clamp(min=1e-9)

        earlier = history.index.count_before(questions.time).double()
        fitted_on = (earlier.log2() * FITS_A_DOUBLING).floor().div(FITS_A_DOUBLING).exp2().long()
        node = own.id.new_full((*share.shape, NEIGHBOURS), -1)
        strength = share.new_zeros(node.shape)
        for count in fitted_on[fitted_on > 0].unique().tolist():
            table = self._table(history.index, count)
            rows = (fitted_on == count).nonzero().squeeze(1)
            place = columns_of(own.partner[rows], table.node)
            listed_share = share[rows] * (place >= 0)
            node.index_copy_(0, rows, F.embedding(place.clamp(min=0), table.neighbour))
            weight = F.embedding(place.clamp(min=0), table.weight)
            strength = strength.index_copy(0, rows, weight * listed_share[..., None])
        return node.flatten(1), strength.flatten(1)

    def of_everyone(self, questions: Questions, candidates: Tensor, history: History) -> Tensor:
        """The votes simply add up, so they need no sorting."""
        logit = self.popularity.of_everyone(questions, candidates, history)
        if not len(candidates):
            return logit
        node, strength = self.votes(questions, history)
        column = columns_of(node, candidates)
        added = strength.masked_fill_(column < 0, 0).double().mul_(BESIDE_POPULARITY)
        return logit.scatter_add_(1, column.clamp_(min=0), added)

    def _logit(self, total: Tensor, popularity: Tensor) -> Tensor:
        return popularity + BESIDE_POPULARITY * total

    def _table(self, index: Index, count: int) -> Neighbours:
        """Of the first `count` events, with weights in units of a typical strongest neighbour."""
        known, key = _TABLES.setdefault(index, {}), (self.fit, count)
        if key not in known:
            if len(known) == TABLES_KEPT:
                del known[next(iter(known))]
            events, stream = slice(max(count - FITTED_EVENTS, 0), count), index.stream
            table = self.fit(stream.src[events].cpu(), stream.dst[events].cpu(), NEIGHBOURS)
            weight = table.weight / table.weight.amax(1).mean().clamp(min=1e-9)
            parts = (table.node, table.neighbour, weight)
            known[key] = Neighbours(*(part.to(stream.src.device) for part in parts))
        return known[key]


class ItemNeighbours(Ease):
    """The destinations that sources chose close together, which suits many more of them."""

    words = "item neighbours"
    fit = staticmethod(nearby_neighbours)


class EaseAndUnmet(MetLast, Ease):
    words = "EASE among the unmet"
    apart = 10_000.0  # more than any votes add up to


class ItemNeighboursAndUnmet(MetLast, ItemNeighbours):
    words = "item neighbours among the unmet"
    apart = EaseAndUnmet.apart
