"""TGN-attn: one layer of attention over the memories of a node's last partners."""

import torch
from torch import nn

from chronolens.errors import require
from chronolens.graph import DataSpec, History, Output, Queries
from chronolens.models.base import LinkModel
from chronolens.models.layers import MLP, per_query
from chronolens.models.temporal_attention import TemporalAttention, attention_scores, describe
from chronolens.models.tgn.memory import Memory


class TGN(LinkModel):
    offers = frozenset({"edits", "attention"})
    traits = frozenset({"time_order"})
    partial_removal = "removing an event hides it from TGN's attention, but not from its memory."

    def __init__(
        self,
        spec: DataSpec,
        num_recent: int = 10,
        width: int = 100,
        num_heads: int = 2,
        dropout: float = 0.1,
        block_size: int = 200,
    ) -> None:
        super().__init__()
        require(1 <= num_recent <= 1000, "model.num_recent must be from 1 to 1000")
        self.num_recent = num_recent
        event_width = width + spec.num_event_features
        self.attention = TemporalAttention(width, event_width, width, num_heads, dropout)
        self.memory = Memory(spec, width, block_size)
        self.from_features = (
            nn.Linear(spec.num_node_features, width, bias=False) if spec.num_node_features else None
        )
        self.classifier = MLP(2 * width, width, 1)

    def forward(self, queries: Queries, history: History) -> Output:
        events = history.recent(queries.node, queries.time, self.num_recent)
        node = torch.cat([queries.node[:, None], events.partner], dim=1)
        state = self.memory(node, queries.time, history)
        if self.from_features is not None:  # h(0) = s + v
            state = state + self.from_features(history.node_features(node, queries.time[:, None]))
        own, partners = state.split([1, self.num_recent], dim=1)
        parts = [partners, *describe(events, history, self.memory.time_encoding)]
        embedding, attention = self.attention(own.squeeze(1), parts, events.weight)
        logit = self.classifier(per_query(embedding, queries.pair).flatten(1)).squeeze(-1)
        return Output(logit, attention=attention_scores(events, attention, queries))
