"""TGAT (Xu et al. 2020, arXiv 2002.07962)."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from chronolens.errors import require
from chronolens.graph import DataSpec, Events, History, Output, Queries
from chronolens.models.base import LinkModel
from chronolens.models.layers import MLP, per_query
from chronolens.models.temporal_attention import (
    LearnedTimeEncoding,
    TemporalAttention,
    attention_scores,
    describe,
    without_repeats,
)

MAX_EVENTS = 10_000  # at an endpoint's last hop
CHUNK_EVENTS = 20_000  # a CPU encodes this many at a time, so that they stay in its cache


class TGAT(LinkModel):
    """Layers of attention over a node's last events. Each partner is embedded as it was at the
    time of its event."""

    offers = frozenset({"edits", "attention"})

    def __init__(
        self,
        spec: DataSpec,
        num_recent: int = 20,
        width: int = 100,
        num_layers: int = 2,
        num_heads: int = 2,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        require(1 <= num_recent <= 1000, "model.num_recent must be from 1 to 1000")
        require(1 <= num_layers <= 4, "model.num_layers must be from 1 to 4")
        require(
            num_recent**num_layers <= MAX_EVENTS,
            f"model.num_recent to the power of model.num_layers must be at most {MAX_EVENTS:,}",
        )
        self.num_recent = num_recent
        node_widths = [max(spec.num_node_features, 1)] + [width] * (num_layers - 1)
        self.layers = nn.ModuleList(
            TemporalAttention(of, width + spec.num_event_features, width, num_heads, dropout)
            for of in node_widths
        )
        self.time_encoding = LearnedTimeEncoding(width, spec.tick)
        self.classifier = MLP(2 * width, width, 1)

    def forward(self, queries: Queries, history: History) -> Output:
        events = history.recent(queries.node, queries.time, self.num_recent)
        embeddings, attention = self._embed(
            queries.node, queries.time, events, history, len(self.layers)
        )
        logit = self.classifier(per_query(embeddings[-1], queries.pair).flatten(1)).squeeze(-1)
        return Output(logit, attention=attention_scores(events, attention, queries))

    def _embed(
        self, node: Tensor, time: Tensor, events: Events, history: History, depth: int
    ) -> tuple[list[Tensor], Tensor]:
        """The [M, _] outputs of layers 1 to `depth`, and their [M, N] mean attention."""
        described = describe(events, history, self.time_encoding)
        own = _raw(node, time, history)
        partners = [_raw(events.partner, history.stream.time[events.id], history)]
        if depth > 1:
            partners += self._embed_partners(events, history, depth - 1)
        embeddings, attentions = [], []
        for layer, partner in zip(self.layers, partners, strict=False):
            own, attention = layer(own, [partner, *described], events.weight)
            embeddings.append(own)
            attentions.append(attention)
        return embeddings, torch.stack(attentions).mean(0)

    def _embed_partners(self, events: Events, history: History, depth: int) -> list[Tensor]:
        """[M, N, _] for layers 1 to `depth`. A CPU embeds one end of one event once for all the
        queries whose edits do not reach it, and all the padding once."""
        stream, num_ends = history.stream, 2 * len(history.stream)
        key = 2 * events.id + events.outgoing
        if history.is_edited:
            key = key + num_ends * self._edit_numbers(events, history, depth)
        keys, place = without_repeats(key.masked_fill(~events.real, 0))
        parts = []
        for chunk in keys.split(CHUNK_EVENTS // self.num_recent if keys.is_cpu else len(keys)):
            event = chunk % num_ends // 2
            node = torch.where(chunk % 2 == 1, stream.dst[event], stream.src[event])
            time, seen = stream.time[event], _with_edits(history, chunk // num_ends)
            earlier = seen.recent(node, time, self.num_recent)
            parts.append(self._embed(node, time, earlier, seen, depth)[0])
        return [per_query(torch.cat(layer), place) for layer in zip(*parts, strict=True)]

    def _edit_numbers(self, events: Events, history: History, depth: int) -> Tensor:
        """[M, N] each partner's query, counted from 1; or 0, where a CPU can tell cheaply that
        the query's edits change neither the partner's embedding nor any gradient."""
        weights = history.edited_weights
        assert weights is not None
        query = torch.arange(1, len(weights) + 1, device=weights.device)
        number = query.repeat_interleave(events.id.numel() // len(query)).view_as(events.id)
        if depth > 1 or weights.requires_grad or not weights.is_cpu or history.edit == "only":
            return number
        read = history.index.of_node(
            events.partner, history.stream.time[events.id], self.num_recent
        )
        return number * (history.weight_of(read) != (read >= 0)).any(-1)


def _raw(node: Tensor, time: Tensor, history: History) -> Tensor:
    """Layer 0: the node's features, or a constant where there are none."""
    features = history.node_features(node, time)
    return features if features.shape[-1] else features.new_ones(*node.shape, 1)


def _with_edits(history: History, number: Tensor) -> History:
    """The history whose row r has the edits of query `number[r]`, counted from 1; 0 is none."""
    if history.edited_events is None or history.edited_weights is None:
        return history
    query = (number - 1).clamp(min=0)
    events = history.edited_events[query].masked_fill(number[:, None] == 0, -1)
    weights = history.edited_weights.index_select(0, query)
    return replace(history, edited_events=events, edited_weights=weights)
