"""Tally as a link model: scoring given pairs, or every candidate of a question."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F

from chronolens.errors import require
from chronolens.graph import DataSpec, History, Links, Output, Queries, Questions, Scores
from chronolens.graph.candidates import Leads, near_leads, popular_leads
from chronolens.graph.meetings import columns_of
from chronolens.graph.pairs import CandidatePairs
from chronolens.graph.sets import distinct, taken
from chronolens.models.base import LinkModel
from chronolens.models.objectives import (
    SampledCandidates,
    TrainingPool,
    TrainingQuestions,
    balanced_risk,
)
from chronolens.models.tally.clock import clock_leads
from chronolens.models.tally.contributions import contributions
from chronolens.models.tally.evidence import Askers, TallyEvidence, TimelineProfile, limited
from chronolens.models.tally.network import TallyNetwork
from chronolens.models.tally.paths import WalkDescriber
from chronolens.models.tally.patterns import Patterns
from chronolens.models.tally.profiles import TimelineProfiler
from chronolens.models.tally.taste import taste_leads

if TYPE_CHECKING:
    from chronolens.data.batches import LinkBatch

SEARCH_ABOVE = 4096  # candidates; among more, only those that a search finds are scored
SEARCH_SIZE = 768
MATCHED = 128  # of those are found by their node features, where there are any
PASS_PAIRS = 2**15
PASS_QUESTIONS = 256
DRAWS = 5  # of each kind of training candidate


def epoch_size(training_events: int) -> int:
    """Four epochs pass once over a middling stream. With more than four passes over a short one,
    the network learns its events by heart."""
    usual = min(max(training_events // 4, 10_000), 16_000)
    return min(usual, max(training_events, 2000))


class Tally(LinkModel):
    """`conf/model/tally.yaml` describes the options. The logit is the log of how many times
    likelier a candidate is than a random one, given that the node that is asked about acts.

    `basic` builds the network that run folders of format 2 hold: it has no part for types, the
    clock, taste, the match of node features or inverse questions.
    """

    offers = frozenset({"edits", "self", "types", "inverse"})
    traits = frozenset({"ranks"})

    def __init__(
        self,
        spec: DataSpec,
        depth: int = 200,
        breadth: int = 16,
        width: int = 64,
        num_recent: int = 40,
        events_per_epoch: int | None = None,
        basic: bool = False,
    ) -> None:
        super().__init__()
        if events_per_epoch is None:
            events_per_epoch = epoch_size(round(spec.span / spec.mean_gap))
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
        self.has_types, self.basic = spec.num_types > 0, basic
        self.pairs_per_second = 6e5 * max(spec.num_nodes / SEARCH_ABOVE, 1)
        self.profiler, self.describer = TimelineProfiler(spec), WalkDescriber(spec)
        self.network = TallyNetwork(spec, self.profiler, self.describer, width, basic)
        self.patterns = Patterns(spec)

    def forward(self, queries: Queries, history: History) -> Output:
        _, logit = self.weigh(queries, history)
        if self.training:
            return Output(logit)
        links, sign = queries.links, torch.where(logit > 0, 1.0, -1.0)
        return Output(logit, events=Scores.deferred(lambda: self.reasons(links, history, sign)))

    def weigh(self, queries: Queries, history: History) -> tuple[Tensor, Tensor]:
        """[Q, width] the profile of each query's asker, and [Q] the logits."""
        links = self._understood(queries.links)
        endpoint = torch.where(links.is_inverse, queries.pair[:, 1], queries.pair[:, 0])
        code = (endpoint << 32) + 2 * (links.type_or_any + 1) + links.is_inverse
        codes, question = code.unique(return_inverse=True)
        query = torch.arange(len(links), device=code.device)
        first = torch.zeros_like(codes).scatter_reduce_(0, question, query, "amax")
        askers = self.askers(links[first].questions, history)
        pairs, place = CandidatePairs.of(question, links.candidate, len(askers))
        evidence = self.evidence(askers, pairs)
        return evidence.asker.values[question], taken(self.network(evidence), place)

    @torch.inference_mode(False)
    def contributions(self, links: Links, history: History) -> dict[str, Scores]:
        """Each event's share of the logit, by kind of evidence: "activity", "meetings", "walks",
        and where they are used "types", "clock" and "taste"."""
        links = self._understood(links).map(torch.clone)
        with torch.no_grad():
            askers = self.askers(links.questions, history)
            pairs = CandidatePairs(askers.when.query, links.candidate, len(links))
            return contributions(self.network, self.evidence(askers, pairs))

    def reasons(self, links: Links, history: History, sign: Tensor) -> Scores:
        """All the contributions, times each query's `sign`."""
        found = Scores.cat(list(self.contributions(links, history).values()))
        return Scores(found.id, found.score * sign[:, None])

    def askers(self, questions: Questions, history: History, steps: int = 3) -> Askers:
        return Askers.of(questions, history, self.depth, self.breadth, steps)

    def evidence(
        self, askers: Askers, pairs: CandidatePairs, candidate: TimelineProfile | None = None
    ) -> TallyEvidence:
        """`candidate` is the candidates' profile, where there is a quicker way to it."""
        network = self.network
        evidence = TallyEvidence(
            askers,
            pairs,
            self.profiler.askers(askers),
            candidate or self.profiler.candidates(askers, pairs),
            self.profiler.meetings(askers, pairs),
            self.describer(askers, pairs),
        )
        if network.types is not None:
            evidence.added["types"] = network.types.read(evidence)
        if network.clock is not None and (clock := self.patterns.clock):
            evidence.added["clock"] = network.clock.read(evidence, clock)
        if network.taste is not None and (tables := self.patterns.tables(pairs.question.device)):
            evidence.added["taste"] = network.taste.read(evidence, tables)
        return evidence

    def leads(self, askers: Askers) -> list[Leads]:
        """The candidates that have evidence of their own."""
        kinds = near_leads(askers.history, askers.questions, askers.steps, self.bipartite)
        if self.network.clock is not None and (clock := self.patterns.clock):
            kinds.append(clock_leads(askers, clock))
        if self.network.taste is not None:
            kinds += taste_leads(askers, self.patterns.tables(askers.when.time.device))
        return kinds

    def candidates(self, queries: Queries, history: History) -> Tensor:
        """Each end's last events and the pair's, and those of the type and of this time of day."""
        links, half = queries.links, (self.num_recent + 1) // 2
        found = [super().candidates(queries, history)]
        found.append(history.between(links.src, links.dst, links.time, half).id)
        if self.has_types and links.type is not None:
            found.append(
                history.between(links.src, links.dst, links.time, half, type=links.type).id
            )
        if self.network.clock is not None and self.patterns.clock:
            same_time = self.contributions(links, history)["clock"]
            strongest = same_time.score.abs().topk(min(half, same_time.id.shape[1])).indices
            found.append(
                F.pad(same_time.id.gather(1, strongest), (0, half - strongest.shape[1]), value=-1)
            )
        return distinct(torch.cat(found, dim=1))

    def score_all(
        self,
        src: Tensor,
        time: Tensor,
        destinations: Tensor,
        history: History,
        exhaustive: bool = False,
    ) -> Tensor:
        return self._score_all(Questions(src, time), destinations, history, exhaustive)

    def score_candidates(
        self, questions: Questions, candidates: Tensor, history: History, exhaustive: bool = False
    ) -> Tensor:
        is_plain = questions.type is None and questions.inverse is None
        if is_plain or self.basic:
            return super().score_candidates(questions, candidates, history, exhaustive)
        return self._score_all(questions, candidates, history, exhaustive)

    def loss(self, output: Output, labels: Tensor) -> dict[str, Tensor]:
        return {"link": balanced_risk(output.logit, labels)}

    def batch_loss(self, batch: "LinkBatch", pool: TrainingPool) -> dict[str, Tensor]:
        """A question's walks both name its candidates and are their evidence."""
        if self.basic:
            pool = replace(pool, inverse_share=0.0)
        if self._has_own_forward:
            terms = super().batch_loss(batch, pool)
        else:
            sample, evidence = self.sampled(TrainingQuestions.of(batch, pool))
            logit = self.network(evidence)
            has_met = torch.zeros_like(logit, dtype=torch.bool).index_fill_(0, evidence.met, True)
            labelled = Output(taken(logit, sample.labelled).flatten())
            terms = sample.terms(logit, has_met) | self.loss(labelled, batch.labels.flatten())
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            # DDP refuses a weight that sits a step out, as those of an unused clock would.
            terms["rank"] += 0 * torch.stack([weight.sum() for weight in self.parameters()]).sum()
        return terms

    def sampled(self, asked: TrainingQuestions) -> tuple[SampledCandidates, TallyEvidence]:
        askers = self.askers(asked.questions, asked.batch.history)
        sample = SampledCandidates.draw(asked, self.leads(askers), DRAWS)
        return sample, self.evidence(askers, sample.pairs)

    def compile(self, *args: Any, **options: Any) -> None:
        self.network.compile(*args, **options | {"dynamic": True})

    @property
    def _has_own_forward(self) -> bool:
        """A subclass that changes the scores cannot take the short cuts."""
        return type(self).forward is not Tally.forward

    def _understood(self, links: Links) -> Links:
        kind = links.type if self.has_types else None
        return replace(links, type=kind, inverse=None if self.basic else links.inverse)

    def _score_all(
        self, questions: Questions, candidates: Tensor, history: History, exhaustive: bool
    ) -> Tensor:
        if self._has_own_forward:
            return self._score_pairs(questions, candidates, history)
        logits = torch.full((len(questions), len(candidates)), -torch.inf, device=candidates.device)
        if not logits.numel():
            return logits
        searches = len(candidates) > SEARCH_ABOVE and not exhaustive
        size = PASS_PAIRS // (SEARCH_SIZE if searches else len(candidates))
        size = min(max(size, 1), PASS_QUESTIONS)
        fill = self._fill_found if searches else self._fill_all
        for start in range(0, len(questions), size):
            rows = slice(start, start + size)
            # Inference mode spares each of the many small operations its bookkeeping.
            with torch.inference_mode(not torch.is_grad_enabled()):
                fill(logits[rows], self.askers(questions[rows], history), candidates)
        return logits

    def _fill_all(self, logits: Tensor, askers: Askers, candidates: Tensor) -> None:
        for start in range(0, len(candidates), PASS_PAIRS):
            columns = slice(start, start + PASS_PAIRS)
            pairs = CandidatePairs.every(len(askers), candidates[columns])
            profile = self.profiler.everyone(askers, candidates[columns])
            scored = self.network(self.evidence(askers, pairs, profile))
            logits[:, columns] = scored.view(len(askers), -1)

    def _fill_found(self, logits: Tensor, askers: Askers, candidates: Tensor) -> None:
        popular = popular_leads(askers.history, askers.questions)
        found = Leads.cat([*self.leads(askers), popular]).best(SEARCH_SIZE)
        if self.network.features is not None:
            found = distinct(torch.cat([found, self._matched(askers, candidates)], dim=1))
        column = columns_of(found, candidates).sort(dim=1).values
        row, slot = (column >= 0).nonzero(as_tuple=True)
        if len(row):
            column = column[row, slot]
            pairs = CandidatePairs(row, candidates[column], len(askers))
            logits[row, column] = self.network(self.evidence(askers, pairs))

    def _matched(self, askers: Askers, candidates: Tensor) -> Tensor:
        """[B, MATCHED] the candidates whose node features suit each asker best."""
        assert self.network.features is not None
        profile = self.profiler.askers(askers).values
        summary = self.network.summary(profile, askers.questions.inverse).relu()
        preference = self.network.features.preference(profile, summary)
        features = askers.history.node_features(candidates, askers.when.time.min()[None])
        match = preference @ limited(features).T
        return candidates[match.topk(min(MATCHED, len(candidates))).indices]
