"""A whole timeline in a few numbers: how many events it holds, and its 1st, 2nd, 4th... last.

That takes one binary search however long the timeline is, and needs no running totals, so an
edited history answers exactly as an edited file would.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from chronolens.graph.history import History
from chronolens.graph.index import EVENT_BITS, EVENT_MASK, Timelines

_NEVER = 2**40  # a rank beyond every timeline


@dataclass(frozen=True, eq=False)
class Moments:
    """When each of R reads is made, and for which query of an edited history."""

    time: Tensor  # [R] float64
    before: Tensor  # [R] events with lower ids are strictly earlier
    query: Tensor  # [R]

    @classmethod
    def of(cls, time: Tensor, history: History) -> "Moments":
        query = torch.arange(len(time), device=time.device)
        return cls(time, history.index.count_before(time), query)

    def __getitem__(self, row: Tensor) -> "Moments":
        return Moments(self.time.take(row), self.before.take(row), self.query.take(row))


@dataclass(frozen=True, eq=False)
class Milestones:
    """K ranks counted back from the latest event, and then the first event of all."""

    count: Tensor  # [R]
    id: Tensor  # [R, K + 1]; arbitrary but valid where the timeline is too short
    real: Tensor  # [R, K + 1]
    age: Tensor  # [R, K + 1] float64

    @classmethod
    def of(
        cls, history: History, timelines: Timelines, owner: Tensor, when: Moments, ranks: Tensor
    ) -> "Milestones":
        """`ranks` are [K], from 1. An event that weighs 0 does not count, and any other does."""
        end = timelines.place(owner, when.before)
        count = end - timelines.place(owner, 0)
        if history.is_edited:
            listed = _listed_ranks(history, timelines, owner, when, end)
            in_timeline = (listed < _NEVER).sum(1)
            count = in_timeline if history.edit == "only" else count - in_timeline
        wanted = torch.cat([ranks.expand(len(owner), -1), count.clamp(min=1)[:, None]], dim=1)
        real = wanted <= count[:, None]
        if history.is_edited and history.edit == "only":
            wanted = listed.gather(1, wanted.clamp(max=listed.shape[1]) - 1)
        elif history.is_edited:
            kept_since = listed - torch.arange(listed.shape[1], device=listed.device)
            wanted = wanted + torch.searchsorted(kept_since, wanted, right=True)
        event = timelines.keys.take((end[:, None] - wanted).clamp_(min=0)).bitwise_and_(EVENT_MASK)
        return cls(count, event, real, when.time[:, None] - history.stream.time.take(event))


def _listed_ranks(
    history: History, timelines: Timelines, owner: Tensor, when: Moments, end: Tensor
) -> Tensor:
    """[R, C] ascending: the unedited ranks of the events that an edit removes, or alone keeps."""
    assert history.edited_events is not None and history.edited_weights is not None
    event = history.edited_events[when.query]
    key = (owner[:, None] << EVENT_BITS) + event
    place = torch.searchsorted(timelines.keys, key).clamp(max=len(timelines.keys) - 1)
    listed = (timelines.keys.take(place) == key) & (event >= 0) & (place < end[:, None])
    if history.edit == "weighted":
        listed &= history.edited_weights[when.query] == 0
        listed[:, 1:] &= event[:, 1:] != event[:, :-1]
    padding = _NEVER + torch.arange(event.shape[1], device=event.device)
    return torch.where(listed, end[:, None] - place, padding).sort(dim=1).values
