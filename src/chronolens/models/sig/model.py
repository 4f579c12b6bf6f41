"""SIG: two causal subgraphs, three heads and three losses."""

from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chronolens.errors import NoEffect, require
from chronolens.graph import DataSpec, Events, History, Output, Queries
from chronolens.graph.sets import distinct
from chronolens.models.base import LinkModel
from chronolens.models.layers import FixedTimeEncoding, LogTimeEncoding
from chronolens.models.mixer import EventEncoder
from chronolens.models.sig.evidence import (
    EvidentStructuralExtractor,
    EvidentTemporalExtractor,
    MeetingExtractor,
)
from chronolens.models.sig.extractors import CausalSubgraph, StructuralExtractor, TemporalExtractor
from chronolens.models.sig.heads import Classifier, ConfounderDictionary, InterventionHead
from chronolens.models.sig.neighbours import Neighbourhood
from chronolens.models.sig.own_scores import OwnScores

WINDOW_EVENTS = 2000  # by default, T is the time that this many training events take
LOG_TIME_WIDTH = 16


class SIG(LinkModel):
    """The paper's method. `conf/model/sig.yaml` describes the options."""

    offers = frozenset({"edits", "self", "attention", "subgraphs"})
    no_effect: ClassVar[tuple[NoEffect, ...]] = (
        NoEffect(
            "model.exclude_self",
            "only a further hop leads back to a node",
            when=lambda options: options.get("model.num_hops") == 1,
        ),
        NoEffect(
            "model.key_events",
            "with pair evidence, a neighbour's key is its relation to the pair",
            when=lambda options: bool(options.get("model.pair_evidence")),
        ),
        NoEffect(
            "model.limit_age",
            "model.log_time always limits it",
            when=lambda options: bool(options.get("model.log_time")),
        ),
    )

    def __init__(
        self,
        spec: DataSpec,
        num_recent: int = 50,
        num_hops: int = 1,
        window: float | None = None,
        keep_ratio: float = 0.4,
        width: int = 100,
        dropout: float = 0.1,
        lambda_i: float = 1.0,
        lambda_t: float = 0.5,
        lambda_s: float = 0.5,
        num_confounders: int = 10,
        confounder_width: int = 64,
        pair_evidence: bool = False,
        node_identity: bool = True,
        num_meetings: int = 0,
        log_time: bool = False,
        exclude_self: bool = True,
        key_events: int | None = 20,
        event_width: int | None = 40,
        limit_age: bool = True,
    ) -> None:
        super().__init__()
        lambdas = (lambda_i, lambda_t, lambda_s)
        require(1 <= num_recent <= 1000, "model.num_recent must be from 1 to 1000")
        require(0 <= num_meetings <= 1000, "model.num_meetings must be from 0 to 1000")
        key_events = num_recent if key_events is None else key_events
        require(0 <= key_events <= 1000, "model.key_events must be from 0 to 1000")
        require(1 <= num_hops <= 3, "model.num_hops must be 1, 2 or 3")
        require(
            window is None or (not isinstance(window, str) and window > 0),
            "model.window must be a positive number, in the file's unit (seconds for dates)",
        )
        require(0 < keep_ratio <= 1, "model.keep_ratio must be above 0 and at most 1")
        require(width >= 1 and num_confounders >= 1, "model.width and num_confounders must be >= 1")
        event_width = width if event_width is None else event_width
        require(event_width >= 1, "model.event_width must be at least 1")
        require(
            min(lambdas) >= 0 and max(lambdas) > 0,
            "model.lambda_i, lambda_t and lambda_s must not be negative, or all zero",
        )
        require(
            pair_evidence or (node_identity and not num_meetings),
            "model.node_identity=false and model.num_meetings need model.pair_evidence=true",
        )
        self.num_recent, self.num_hops, self.num_meetings = num_recent, num_hops, num_meetings
        self.window = window or max(WINDOW_EVENTS * spec.mean_gap, spec.tick)
        self.lambdas = dict(zip(("iid", "temporal", "structural"), lambdas, strict=True))
        self.pair_evidence, self.exclude_self = pair_evidence, exclude_self

        waves: FixedTimeEncoding | LogTimeEncoding
        if log_time:
            waves = LogTimeEncoding(LOG_TIME_WIDTH, spec.tick, spec.span)
        else:
            oldest = spec.span / 2 if limit_age else None
            waves = FixedTimeEncoding(event_width, spec.tick, oldest)
        encoder = EventEncoder(
            spec, waves, num_recent, event_width, 1, expansion=2, dropout=dropout
        )
        self.temporal: nn.Module
        self.structural: nn.Module
        if pair_evidence:
            self.temporal = EvidentTemporalExtractor(spec, encoder, event_width, keep_ratio)
            self.structural = EvidentStructuralExtractor(spec, width, keep_ratio, node_identity)
        else:
            self.temporal = TemporalExtractor(encoder, event_width, keep_ratio)
            self.structural = StructuralExtractor(
                spec, width, keep_ratio, dropout, key_events, self.window
            )
        self.meetings = MeetingExtractor(spec, event_width, keep_ratio) if num_meetings else None

        temporal_width = (3 if num_meetings else 2) * event_width
        self.confounders = ConfounderDictionary(num_confounders, confounder_width)
        self.iid_temporal = Classifier(temporal_width, width)
        self.iid_structural = Classifier(2 * width, width)
        self.temporal_head = InterventionHead(temporal_width, confounder_width, width)
        self.structural_head = InterventionHead(2 * width, confounder_width, width)

    def forward(self, queries: Queries, history: History) -> Output:
        return self.score(queries, history)

    def score(self, queries: Queries, history: History, offset: Tensor | None = None) -> Output:
        """`offset` [Q] is added to every head, and so takes part in the decision."""
        events = history.recent(queries.node, queries.time, self.num_recent)
        excluded = queries.node if self.exclude_self else None
        near = Neighbourhood.within(
            events, queries.time, history, self.num_hops, self.window, excluded
        )
        near = near[queries.pair]
        temporal: list[CausalSubgraph] = [self.temporal(events, queries, history)]
        if self.meetings is not None:
            temporal.append(self.meetings(self._meetings(queries, history), history))
        structural: CausalSubgraph = self.structural(near, queries, history)

        h_t = torch.cat([part.summary for part in temporal], dim=1)  # equation 3
        h_s = structural.summary
        heads = {  # equation 4
            "iid": self.iid_structural(h_s) + self.iid_temporal(h_t),  # equation 5
            "structural": self.structural_head(h_s, self.confounders),  # equation 8
            "temporal": self.temporal_head(h_t, self.confounders),  # equation 9
        }
        if offset is not None:
            heads = {name: head + offset for name, head in heads.items()}
        logit = heads["iid"] if self.lambdas["iid"] else self._mean_of_trained(heads)

        if isinstance(self.structural, StructuralExtractor):
            time = queries.time[queries.pair].unsqueeze(-1)
            node_values = partial(self.structural.values, near.node, time, history)
        else:
            node_values = None
        slopes = partial(self._slopes, logit, h_t, h_s)
        scores = OwnScores(temporal, structural, near, slopes, node_values)
        return scores.output(logit, heads, representations={"temporal": h_t, "structural": h_s})

    def candidates(self, queries: Queries, history: History) -> Tensor:
        of_ends = super().candidates(queries, history)
        if self.meetings is None:
            return of_ends
        return distinct(torch.cat([of_ends, self._meetings(queries, history).id], dim=1))

    def loss(self, output: Output, labels: Tensor) -> dict[str, Tensor]:
        """The three risks of equation 18, which equation 16 weighs by `loss_weights`."""
        return {
            name: F.binary_cross_entropy_with_logits(logit, labels)
            for name, logit in output.heads.items()
        }

    @property
    def loss_weights(self) -> dict[str, float]:
        return self.lambdas

    def _meetings(self, queries: Queries, history: History) -> Events:
        links = queries.links
        return history.between(links.src, links.dst, links.time, self.num_meetings)

    def _mean_of_trained(self, heads: dict[str, Tensor]) -> Tensor:
        return torch.stack([heads[name] for name in heads if self.lambdas[name]]).mean(0)

    def _slopes(self, logit: Tensor, h_t: Tensor, h_s: Tensor) -> tuple[Tensor, Tensor]:
        """How the logit moves towards the decision with the temporal and structural summaries."""
        if self.lambdas["iid"]:
            slope_t, slope_s = self.iid_temporal.slope(h_t), self.iid_structural.slope(h_s)
        else:
            slope_t = self.temporal_head.causal.slope(h_t) * bool(self.lambdas["temporal"])
            slope_s = self.structural_head.causal.slope(h_s) * bool(self.lambdas["structural"])
        decision = torch.where(logit > 0, 1.0, -1.0)[:, None]
        return decision * slope_t, decision * slope_s
