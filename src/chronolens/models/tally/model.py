"""Tally as a link model: scoring given pairs, or every destination of a source."""

from typing import Any

import torch
from torch import Tensor

from chronolens.errors import require
from chronolens.graph import DataSpec, History, Links, Output, Queries, Scores
from chronolens.graph.milestones import Moments
from chronolens.graph.sets import distinct
from chronolens.models.base import LinkModel
from chronolens.models.tally.contributions import contributions
from chronolens.models.tally.evidence import Evidence, Sources
from chronolens.models.tally.network import Network
from chronolens.models.tally.pairs import Pairs
from chronolens.models.tally.paths import WalkDescriber
from chronolens.models.tally.profiles import Profiler
from chronolens.models.tally.retrieval import search
from chronolens.models.tally.walks import walks_from

SEARCH_ABOVE = 4096  # destinations; among more, `score_all` scores only those that it finds
SEARCH_SIZE = 768
PASS_PAIRS = 2**15
PASS_SOURCES = 256


class Tally(LinkModel):
    """`conf/model/tally.yaml` describes the options. The logit is the log of how many times
    likelier a destination is than a random one, given that the source acts."""

    offers = frozenset({"edits", "self"})
    traits = frozenset({"ranks"})

    def __init__(
        self,
        spec: DataSpec,
        depth: int = 200,
        breadth: int = 16,
        width: int = 64,
        num_recent: int = 40,
        events_per_epoch: int = 16_000,
    ) -> None:
        super().__init__()
        for name, value, most in (
            ("depth", depth, 5000),
            ("breadth", breadth, 128),
            ("width", width, 1024),
            ("num_recent", num_recent, 1000),
            ("events_per_epoch", events_per_epoch, 10**9),
        ):
            valid = isinstance(value, int) and 1 <= value <= most
            require(valid, f"model.{name} must be a whole number from 1 to {most:,}")
        self.depth, self.breadth, self.num_recent = depth, breadth, num_recent
        self.events_per_epoch, self.bipartite = events_per_epoch, spec.bipartite
        self.pairs_per_second = 6e5 * max(spec.num_nodes / SEARCH_ABOVE, 1)
        self.profiler, self.describer = Profiler(spec), WalkDescriber(spec)
        self.network = Network(self.profiler, self.describer, width)

    def forward(self, queries: Queries, history: History) -> Output:
        _, logit = self.weigh(queries, history)
        if self.training:
            return Output(logit)
        links, sign = queries.links, torch.where(logit > 0, 1.0, -1.0)
        return Output(logit, events=Scores.deferred(lambda: self.reasons(links, history, sign)))

    def weigh(self, queries: Queries, history: History) -> tuple[Tensor, Tensor]:
        """[Q, width] the profile of each query's source, and [Q] the logits."""
        endpoint, source = queries.pair[:, 0].unique(return_inverse=True)
        sources = self.sources(queries.node[endpoint], queries.time[endpoint], history)
        pairs, place = Pairs.of(source, queries.node[queries.pair[:, 1]])
        evidence = self.evidence(sources, pairs)
        return evidence.source.values[source], self.network(evidence).index_select(0, place)

    @torch.inference_mode(False)
    def reasons(self, links: Links, history: History, sign: Tensor) -> Scores:
        """Each event's share of the logit, times its query's `sign`."""
        with torch.no_grad():
            sources = self.sources(links.src.clone(), links.time.clone(), history)
            evidence = self.evidence(sources, Pairs(sources.when.query, links.dst.clone()))
        found = contributions(self.network, sources, evidence)
        return Scores(found.id, found.score * sign[:, None])

    def sources(self, node: Tensor, time: Tensor, history: History, steps: int = 3) -> Sources:
        walks = walks_from(node, time, history, self.depth, self.breadth, steps)
        return Sources(node, Moments.of(time, history), walks, history)

    def evidence(self, sources: Sources, pairs: Pairs, shared_by: int = 1) -> Evidence:
        own = slice(len(pairs) // shared_by)
        when, history = sources.when[pairs.source[own]], sources.history
        return Evidence(
            pairs,
            self.profiler.sources(sources),
            self.profiler.nodes(pairs.dst[own], when, history),
            shared_by,
            *self.profiler.meetings(sources, pairs),
            self.describer(sources, pairs),
        )

    def candidates(self, queries: Queries, history: History) -> Tensor:
        links = queries.links
        meetings = history.between(links.src, links.dst, links.time, (self.num_recent + 1) // 2)
        return distinct(torch.cat([super().candidates(queries, history), meetings.id], dim=1))

    def score_all(
        self,
        src: Tensor,
        time: Tensor,
        destinations: Tensor,
        history: History,
        exhaustive: bool = False,
    ) -> Tensor:
        logits = torch.full((len(src), len(destinations)), -torch.inf, device=src.device)
        if not logits.numel():
            return logits
        searches = len(destinations) > SEARCH_ABOVE and not exhaustive
        size = PASS_PAIRS // (SEARCH_SIZE if searches else len(destinations))
        size = min(max(size, 1), PASS_SOURCES)
        for start in range(0, len(src), size):
            rows = slice(start, start + size)
            sources = self.sources(src[rows], time[rows], history)
            (self._fill_found if searches else self._fill_all)(logits[rows], sources, destinations)
        return logits

    @property
    def loss_weights(self) -> dict[str, float]:
        return {"first_time": 0.5, "level": 0.1}

    def compile(self, *args: Any, **options: Any) -> None:
        self.network.compile(*args, **options | {"dynamic": True})

    def _fill_all(self, logits: Tensor, sources: Sources, destinations: Tensor) -> None:
        time = sources.when.time
        shared_by = len(sources) if bool((time == time[0]).all()) else 1
        for start in range(0, len(destinations), PASS_PAIRS):
            columns = slice(start, start + PASS_PAIRS)
            pairs = Pairs.every(len(sources), destinations[columns])
            scored = self.network(self.evidence(sources, pairs, shared_by))
            logits[:, columns] = scored.view(len(sources), -1)

    def _fill_found(self, logits: Tensor, sources: Sources, destinations: Tensor) -> None:
        found = search(sources, self.bipartite, SEARCH_SIZE).sort(dim=1).values
        column = torch.searchsorted(destinations, found).clamp(max=len(destinations) - 1)
        row, slot = (destinations.take(column) == found).nonzero(as_tuple=True)
        if len(row):
            scored = self.network(self.evidence(sources, Pairs(row, found[row, slot])))
            logits[row, column[row, slot]] = scored
