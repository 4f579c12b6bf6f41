"""The four rules. Their logits put destinations in order, and are not calibrated."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from chronolens.errors import require
from chronolens.graph import DataSpec, Events, History, Links, Output, Queries
from chronolens.graph.meetings import asks_anew, columns_of, meetings
from chronolens.models.base import LinkModel
from chronolens.models.edgebank import READS_NO_FEATURES
from chronolens.models.rules.arrivals import decayed_count, last_arrivals, levels

TIE_BREAK = 1e-9  # the weight of a second key
FAINTEST = -20.0  # log2 of the smallest decayed count that is told from none
APART = 50.0  # more than any two popularities differ by, so it puts one group before another


class Rule(LinkModel):
    """A rule scores in 64 bits, which a second key needs. `score_all` keeps them."""

    #: What a report calls it.
    words: ClassVar[str]
    no_effect = (READS_NO_FEATURES,)
    pairs_per_second = 1e8
    num_recent = 20
    half_life: float | None = None

    def of_links(self, links: Links, history: History) -> Tensor:
        raise NotImplementedError

    def of_everyone(
        self, src: Tensor, time: Tensor, destinations: Tensor, history: History
    ) -> Tensor:
        raise NotImplementedError

    def forward(self, queries: Queries, history: History) -> Output:
        return Output(self.of_links(queries.links, history).float())

    def score_all(
        self,
        src: Tensor,
        time: Tensor,
        destinations: Tensor,
        history: History,
        exhaustive: bool = False,
    ) -> Tensor:
        return self.of_everyone(src, time, destinations, history)


class Recency(Rule):
    """The pair's last meeting, in either direction. Ties, which include all the pairs that have
    not met, go to the destination that was last linked to."""

    words = "recency"

    def __init__(self, spec: DataSpec) -> None:
        super().__init__()
        self.scale = math.sqrt(spec.tick * spec.span)  # the middle of the ages that can occur

    def of_links(self, links: Links, history: History) -> Tensor:
        met = history.between(links.src, links.dst, links.time, self.num_recent)
        pair = (met.weight * self._freshness(met.age)).amax(1)
        event = last_arrivals(history, links.dst, links.time)
        age = (links.time[:, None] - history.stream.time[event]).masked_fill(event < 0, torch.inf)
        destination = (history.weight_of(event) * self._freshness(age)).amax(1)
        return torch.where(pair > 0, 1 + pair + TIE_BREAK * destination, destination - 2)

    def of_everyone(
        self, src: Tensor, time: Tensor, destinations: Tensor, history: History
    ) -> Tensor:
        last = levels(history.index).table(history.index, time, destinations)
        logit = self._freshness(torch.sub(time[:, None], last, out=last), in_place=True)
        row, column, event = meetings(history.index, src, time, destinations)
        cell = row * len(destinations) + column
        pair = self._freshness(time.take(row) - history.stream.time.take(event))
        met = 1 + pair + TIE_BREAK * logit.take(cell)
        logit.sub_(2).view(-1).scatter_reduce_(0, cell, met, "amax")
        return logit

    def _freshness(self, age: Tensor, in_place: bool = False) -> Tensor:
        """From 1 for an event of this moment down to 0 for none."""
        return (age if in_place else age.clone()).add_(self.scale).reciprocal_().mul_(self.scale)


class Popularity(Rule):
    """The destination's incoming events, decayed. The logit is 0 for an average node's."""

    words = "popularity"
    half_life: float

    def __init__(self, spec: DataSpec, half_life: float) -> None:
        super().__init__()
        require(half_life > 0, "half_life must be positive")
        self.half_life = half_life
        self.log_average = math.log2(half_life / math.log(2) / spec.mean_gap / spec.num_nodes)

    def of_links(self, links: Links, history: History) -> Tensor:
        count = decayed_count(history, links.dst, links.time, self.half_life)
        return self._logit(count.clamp(min=2**FAINTEST).log2())

    def of_everyone(
        self, src: Tensor, time: Tensor, destinations: Tensor, history: History
    ) -> Tensor:
        level = levels(history.index, self.half_life).table(history.index, time, destinations)
        return self._logit(level.sub_(time[:, None] / self.half_life).clamp_(min=FAINTEST))

    def _logit(self, log_count: Tensor) -> Tensor:
        return log_count.sub_(self.log_average).mul_(math.log(2))


class PopularAndUnmet(Popularity):
    """Popularity, with the source's earlier partners last: for pairs that never repeat."""

    words = "popular and unmet"

    def of_links(self, links: Links, history: History) -> Tensor:
        met = history.between(links.src, links.dst, links.time, self.num_recent)
        return super().of_links(links, history) - APART * met.weight.amax(1)

    def of_everyone(
        self, src: Tensor, time: Tensor, destinations: Tensor, history: History
    ) -> Tensor:
        logit = super().of_everyone(src, time, destinations, history)
        row, column, _ = meetings(history.index, src, time, destinations)
        return logit.index_put_((row, column), logit[row, column] - APART)


class SharedPartners(Popularity):
    """Paths from the source through one of its last partners to one of that partner's, each
    decayed by the ages of its two events. Ties go to the more popular destination."""

    words = "shared partners"

    def of_links(self, links: Links, history: History) -> Tensor:
        is_new = asks_anew(links) | history.is_edited  # a link's rivals share its paths
        end, strength = self._paths(links.src[is_new], links.time[is_new], history)
        row = is_new.cumsum(0) - 1
        link, path = (end[row] == links.dst[:, None]).nonzero(as_tuple=True)
        shared = strength.new_zeros(len(links)).index_add(0, link, strength[row[link], path])
        return self._with_paths(shared, super().of_links(links, history))

    def of_everyone(
        self, src: Tensor, time: Tensor, destinations: Tensor, history: History
    ) -> Tensor:
        logit = super().of_everyone(src, time, destinations, history)
        end, strength = self._paths(src, time, history)
        column = columns_of(end, destinations)
        row, path = ((column >= 0) & (strength > 0)).nonzero(as_tuple=True)
        cell, of_path = (row * len(destinations) + column[row, path]).unique(return_inverse=True)
        shared = logit.new_zeros(len(cell)).index_add_(0, of_path, strength[row, path])
        logit.view(-1)[cell] = self._with_paths(shared, logit.take(cell))
        return logit

    def _paths(self, src: Tensor, time: Tensor, history: History) -> tuple[Tensor, Tensor]:
        """[B, n x n] where each path ends, and its strength: 0 unless it has three nodes."""
        first = history.recent(src, time, self.num_recent)
        middle = first.partner
        second = history.recent(middle, time[:, None].expand_as(middle), self.num_recent)
        end, start, middle = second.partner, src[:, None, None], middle[..., None]
        strength = self._decayed(first)[..., None] * self._decayed(second)
        strength = strength * ((middle != start) & (end != start) & (end != middle))
        return end.flatten(1), strength.flatten(1)

    def _decayed(self, events: Events) -> Tensor:
        return events.weight * (-events.age / self.half_life).exp2()

    @staticmethod
    def _with_paths(shared: Tensor, popularity: Tensor) -> Tensor:
        strength = APART + shared.clamp(min=2**FAINTEST).log() + TIE_BREAK * popularity
        return torch.where(shared > 2**FAINTEST, strength, popularity)
