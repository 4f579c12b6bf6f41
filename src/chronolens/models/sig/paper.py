"""The paper's two extractors of causal subgraphs."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from chronolens.graph import DataSpec, Events, History, Queries
from chronolens.graph.sets import top_share
from chronolens.models.layers import (
    NodeEmbedding,
    normalised,
    per_query,
    weighted_mean,
    weighted_softmax,
    weighted_sum,
)
from chronolens.models.mixer import EventEncoder
from chronolens.models.sig.neighbours import Neighbours
from chronolens.models.sig.subgraph import Subgraph


class TemporalExtractor(nn.Module):
    """Equations 10 and 11: each endpoint's mean event attends to the other's events."""

    def __init__(self, encoder: EventEncoder, width: int, keep_ratio: float) -> None:
        super().__init__()
        self.encoder = encoder
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.keep_ratio = keep_ratio

    def forward(self, events: Events, queries: Queries, history: History) -> Subgraph:
        tokens = self.encoder(events, history)  # F, [M, N, d]
        # q . (W F) = (q W) . F, which spares projecting every event.
        query = self.query(weighted_mean(tokens, events.weight)) @ self.key.weight
        query = per_query(query, queries.pair.flip(1)) / math.sqrt(query.shape[-1])
        sides = events[queries.pair]
        values = self.describe(per_query(tokens, queries.pair), events, queries)
        score = (values @ query.unsqueeze(-1)).squeeze(-1)
        return Subgraph.extract(sides.id, score, sides.weight, values, self.keep_ratio)

    def describe(self, tokens: Tensor, events: Events, queries: Queries) -> Tensor:
        """[Q, 2, N, d] what is attended to and pooled. In the paper, the tokens as they are."""
        return tokens


class StructuralExtractor(nn.Module):
    """Equations 12 and 13 on node features, or on one-hot nodes where there are none.

    A neighbour's key is its own x: its z would need one more hop than `num_hops`.
    """

    def __init__(self, spec: DataSpec, width: int, keep_ratio: float, dropout: float) -> None:
        super().__init__()
        self.keep_ratio = keep_ratio
        self.one_hot = spec.num_node_features == 0
        self.project: nn.Module = (
            NodeEmbedding(spec.num_nodes, width)
            if self.one_hot
            else nn.Linear(spec.num_node_features, width)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, near: Neighbours, queries: Queries, history: History) -> Subgraph:
        """`near` is [Q, 2, K]."""
        ends = queries.node[queries.pair].unsqueeze(-1)
        members = torch.cat([ends, near.node], dim=-1)
        if self.one_hot:
            # z . x_i is an overlap of sets: [i is the other end] + [i is its neighbour] / degree.
            slot, shared = near.across()
            score = (near.node == ends.flip(1)) + shared * normalised(near.weight).flip(1).gather(
                -1, slot
            )
        else:
            x = history.node_features(members, queries.time[queries.pair].unsqueeze(-1))
            z = x[:, :, 0] + weighted_mean(x[:, :, 1:], near.weight)
            score = (x[:, :, 1:] @ z.flip(1).unsqueeze(-1)).squeeze(-1) / math.sqrt(z.shape[-1])
        attention = weighted_softmax(score, near.weight)
        kept = top_share(attention, near.weight > 0, self.keep_ratio)
        chosen = normalised(near.weight * kept)
        mix = torch.cat([torch.ones_like(chosen[..., :1]), chosen], dim=-1)  # x_u + Mean(x_i)
        pooled = self.project(members, mix) if self.one_hot else self.project(weighted_sum(x, mix))
        ids = near.node.masked_fill(near.weight == 0, -1)
        return Subgraph(ids, attention, kept, self.dropout(pooled).flatten(1))

    def values(self, node: Tensor, time: Tensor, history: History) -> Tensor:
        """[...] -> [..., d] each node's own term of the pooled mean, which scoring never forms."""
        if self.one_hot:
            own: Tensor = self.project(node[..., None], torch.ones_like(node[..., None]))
            return own
        x = history.node_features(node, time)
        return cast(Tensor, self.project(x) - self.project(x.new_zeros(x.shape[-1])))
