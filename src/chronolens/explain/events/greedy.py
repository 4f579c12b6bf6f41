"""Greedy removal: each step removes the event that then moves the logit furthest."""

import torch
from torch import Tensor

from chronolens.explain.events.case import Case


@torch.no_grad()
def greedy(case: Case, query: Tensor, events: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Works against the decision of each of the P ascending queries, choosing among its `events`
    [P, M]. Gives the [P, steps] removed events, -1 once none is left, and the logit after each."""
    logit, events = case.logit[query], events.clone()
    side = torch.where(logit > 0, 1.0, -1.0)
    removed, logits = events.new_full((len(query), steps), -1), []
    for step in range(steps):
        row, slot = (events >= 0).nonzero(as_tuple=True)
        tried = torch.cat([removed[row, :step], events[row, slot, None]], dim=1)
        support = torch.full_like(events, torch.inf, dtype=torch.float32)
        support[row, slot] = side[row] * case.without(tried, query[row])
        least, best = support.min(dim=1)
        removed[:, step] = events.gather(1, best[:, None]).squeeze(1)
        events.scatter_(1, best[:, None], -1)
        logit = torch.where(removed[:, step] >= 0, side * least, logit)
        logits.append(logit)
    return removed, torch.stack(logits, dim=1)
