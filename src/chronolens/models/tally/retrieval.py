"""Finding the few destinations that are worth scoring, without a model and without a pass over
all nodes: partners, the ends of short walks, and the latest and most popular destinations."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional as F

from chronolens.graph import History
from chronolens.graph.index import Index
from chronolens.graph.milestones import Moments
from chronolens.graph.sets import sort_in_place
from chronolens.models.tally.evidence import Sources
from chronolens.models.tally.walks import Groups, walks_from

LATEST_EVENTS = 256
NUM_POPULAR = 256
POPULAR_EVENTS = 16_384  # popularity is counted over this many events,
POPULAR_EVERY = 512  # and counted anew after this many


def likely_destinations(
    history: History, src: Tensor, time: Tensor, bipartite: bool, size: int = 512
) -> Tensor:
    """[B, size] distinct destinations for each source at its time, likeliest first, padded with
    -1. The source itself may be among them, and the history must be unedited."""
    steps = walks_from(src, time, history, depth=200, breadth=16)
    return search(Sources(src, Moments.of(time, history), steps, history), bipartite, size)


def search(sources: Sources, bipartite: bool, size: int) -> Tensor:
    node, mass = leads(sources, bipartite)
    best = Groups.of(node).total(mass).topk(min(size, node.shape[1]))
    found = node.gather(1, best.indices).masked_fill(best.values == 0, -1)
    return F.pad(found, (0, size - found.shape[1]), value=-1)


def leads(sources: Sources, bipartite: bool) -> tuple[Tensor, Tensor]:
    """[B, L] nodes, which repeat, and a mass for each slot. Each kind of lead has a share."""
    src, time, steps, history = sources.node, sources.when.time, sources.steps, sources.history
    latest = history.span(torch.full_like(time, -torch.inf), time, LATEST_EVENTS)
    recency = latest.weight / (torch.arange(LATEST_EVENTS, device=time.device) + 8)
    kinds = [
        (steps[0].node, steps[0].promise, 3.0),
        (steps[2].node, steps[2].promise, 1.0),
        (latest.partner, recency, 1.0),
        (*_popular(history, time), 1.0),
    ]
    if not bipartite:  # there, two steps end on the source's own side
        senders = history.stream.src.take(latest.id.clamp(min=0))
        itself = src[:, None], torch.ones_like(recency[:, :1]), 0.1
        kinds += [(steps[1].node, steps[1].promise, 1.0), (senders, recency, 0.5), itself]
    shares = [share * mass / mass.sum(1, keepdim=True).clamp(min=1e-20) for _, mass, share in kinds]
    return torch.cat([node for node, _, _ in kinds], dim=1), torch.cat(shares, dim=1)


def _popular(history: History, time: Tensor) -> tuple[Tensor, Tensor]:
    """[B, NUM_POPULAR] the most frequent of the latest destinations, and their counts."""
    before, known = history.index.count_before(time), _POPULAR.setdefault(history.index, {})
    ends, place = (before - before % POPULAR_EVERY).unique(return_inverse=True)
    for end in set(ends.tolist()) - known.keys():
        latest = history.stream.dst[max(end - POPULAR_EVENTS, 0) : end]
        node, count = sort_in_place(latest.clone()).unique_consecutive(return_counts=True)
        best = count.argsort(descending=True, stable=True)[:NUM_POPULAR]
        known[end] = F.pad(torch.stack([node[best] + 1, count[best]]), (0, NUM_POPULAR - len(best)))
    node, count = torch.stack([known[end] for end in ends.tolist()])[place].unbind(1)
    return node - 1, count.float()


_POPULAR: WeakKeyDictionary[Index, dict[int, Tensor]] = WeakKeyDictionary()
