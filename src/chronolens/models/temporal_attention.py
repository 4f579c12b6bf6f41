"""The time encoding and the attention layer that TGAT and TGN share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chronolens.errors import require
from chronolens.graph import Events, History, Queries, Scores
from chronolens.models.layers import MLP, weighted_softmax


class LearnedTimeEncoding(nn.Module):
    """cos(age x w + b), with w starting from 1 down to 1e-9 per tick (TGAT, equation 5).

    It learns log w. Adam moves every parameter by about its rate, so one step on w itself would
    wipe out all the slow frequencies, and with them the difference between a day and a month.
    """

    def __init__(self, width: int, tick: float) -> None:
        super().__init__()
        self.tick = tick
        self.log_frequency = nn.Parameter(torch.linspace(0, -9 * math.log(10), width))
        self.phase = nn.Parameter(torch.zeros(width))

    def forward(self, age: Tensor) -> Tensor:
        ticks = (age / self.tick).float().unsqueeze(-1)
        return torch.addcmul(self.phase, ticks, self.log_frequency.exp()).cos()


class TemporalAttention(nn.Module):
    """Attention from a node to its events, then an MLP (TGAT, equations 6 to 8; TGN, 5 to 9).

    No event is projected: q . (K z) = (K' q) . z, and sum(a V z) = V sum(a z). The query's own
    time encoding is a constant, which the query's bias stands for.
    """

    def __init__(
        self, node_width: int, event_width: int, width: int, num_heads: int, dropout: float
    ) -> None:
        super().__init__()
        require(
            num_heads >= 1 and width >= 1 and width % num_heads == 0,
            "model.width must be a positive multiple of model.num_heads",
        )
        require(0 <= dropout < 1, "model.dropout must be at least 0 and below 1")
        self.num_heads, self.dropout = num_heads, dropout
        self.query = nn.Linear(node_width, width)
        self.key = nn.Linear(node_width + event_width, width, bias=False)
        self.value = nn.Linear(node_width + event_width, width, bias=False)
        self.merge = MLP(width + node_width, width, width)

    def forward(self, own: Tensor, parts: list[Tensor], weight: Tensor) -> tuple[Tensor, Tensor]:
        """`own` is [M, d] and `weight` [M, N]. The [M, N, _] `parts`, side by side, are each
        event's z. Returns the [M, width] embeddings, and the [M, N] mean attention of the heads."""
        heads = (self.num_heads, -1)
        query = self.query(own).unflatten(1, heads)
        key, value = self.key.weight.unflatten(0, heads), self.value.weight.unflatten(0, heads)
        probe = torch.einsum("mhc,hcz->mhz", query, key / math.sqrt(query.shape[-1]))
        probes = probe.split([part.shape[-1] for part in parts], dim=-1)
        scores = [of @ part.mT for of, part in zip(probes, parts, strict=True)]
        attention = weighted_softmax(sum(scores[1:], scores[0]), weight.unsqueeze(1))  # [M, H, N]
        kept = F.dropout(attention, self.dropout, self.training)
        pooled = torch.cat([kept @ part for part in parts], dim=-1)
        summary = torch.einsum("mhz,hcz->mhc", pooled, value).flatten(1)
        return self.merge(torch.cat([summary, own], dim=-1)), attention.detach().mean(1)


def describe(events: Events, history: History, encoding: LearnedTimeEncoding) -> list[Tensor]:
    """The parts of z that are the event's own: its age, and its features if it has any."""
    if history.stream.features.width:
        return [encoding(events.age), history.features(events.id)]
    return [encoding(events.age)]


def attention_scores(events: Events, attention: Tensor, queries: Queries) -> Scores:
    """Both endpoints' attention, query by query."""
    return Scores(events.id[queries.pair].flatten(1), attention[queries.pair].flatten(1))


def without_repeats(key: Tensor) -> tuple[Tensor, Tensor]:
    """Keys to compute, and the place of each of `key` among them.

    A GPU keeps its repeats, since counting the distinct keys would make the host wait.
    """
    if key.is_cpu:
        distinct, place = key.unique(return_inverse=True)
        return distinct, place
    return key.flatten(), torch.arange(key.numel(), device=key.device).view(key.shape)
