"""Describes a node or a pair by the nth last events of its timelines."""

import torch
from torch import Tensor
from torch.nn import functional as F

from chronolens.graph import DataSpec, History
from chronolens.graph.pairs import CandidatePairs
from chronolens.graph.sets import taken, where_true
from chronolens.graph.timeline import NthLastEvents, ReadTimes, Timeline
from chronolens.graph.walks import WalkStep
from chronolens.models.tally.evidence import (
    WIDE_FEATURES,
    AgeScale,
    Askers,
    TimelineProfile,
    constant,
    facing,
    limited,
    log_count,
)

NODE_RANKS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 512)
PAIR_RANKS = (1, 2, 3, 4, 6, 8, 16, 32)
STREAM_RANKS = (4, 32, 256, 2048)
HABIT_SPANS = (0.7, 4.0, 30.0)  # in events
FEATURED_PARTNERS = 32


class TimelineProfiler(AgeScale):
    def __init__(self, spec: DataSpec) -> None:
        super().__init__(spec)
        self.bipartite, features = spec.bipartite, spec.num_event_features
        self.featured_events = 0 if not features else 1 if features > WIDE_FEATURES else 4
        self.node_width = 2 * (len(NODE_RANKS) + 3 + features) + spec.num_node_features
        self.asker_width = (
            self.node_width + len(STREAM_RANKS) + 5 * len(HABIT_SPANS) + spec.num_node_features
        )
        self.meetings_width = 2 * (len(PAIR_RANKS) + 2 + features) + 6

    def nodes(
        self, node: Tensor, when: ReadTimes, inverse: Tensor | None, history: History, *more: Tensor
    ) -> TimelineProfile:
        """How much each has received and sent, how lately, and how often its partner changed.
        Its features come next, and `more` last."""
        stream, ranks = history.stream, constant(NODE_RANKS, node)
        received = Timeline.received(history, node).nth_last(when, ranks)
        sent = Timeline.sent(history, node).nth_last(when, ranks)
        changes = []
        for found, partners in ((received, stream.src), (sent, stream.dst)):
            changed = (taken(partners, found.id[:, :8]).diff() != 0) & found.real[:, 1:8]
            changes.append(changed.sum(1, keepdim=True) / 4)
        features = limited(history.node_features(node, when.time))
        columns, events = self.columns(received, sent, inverse, history)
        columns += [*facing(changes[0], changes[1], inverse), features, *more]
        return TimelineProfile(torch.cat(columns, dim=1), events, NODE_RANKS)

    def candidates(self, askers: Askers, pairs: CandidatePairs) -> TimelineProfile:
        inverse = askers.questions.inverse
        if inverse is not None:
            inverse = taken(inverse, pairs.question)
        return self.nodes(pairs.candidate, askers.when[pairs.question], inverse, askers.history)

    def everyone(self, askers: Askers, candidates: Tensor) -> TimelineProfile:
        """As `candidates`, where each of B questions has the same D. Between two events of its own
        a candidate only ages, so few of them need a search. Questions of one moment share D rows.
        """
        when, history, inverse = askers.when, askers.history, askers.questions.inverse
        nodes = history.stream.node_features
        has_one_direction = inverse is None or bool((inverse == inverse[0]).all())
        if history.is_edited or not has_one_direction:
            return self.candidates(askers, CandidatePairs.every(len(askers), candidates))
        if (when.time == when.time[0]).all():
            return self.candidates(askers, CandidatePairs.every(1, candidates))

        reached = history.index.involving.place(candidates, when.before[:, None])  # [B, D]
        has_changed = F.pad(reached.diff(dim=0) != 0, (0, 0, 1, 0), value=True)
        if nodes is not None:
            has_changed[1:] |= (
                torch.bucketize(when.time, nodes.since, right=True).diff()[:, None] != 0
            )
        question, column = has_changed.nonzero(as_tuple=True)
        read = self.candidates(askers, CandidatePairs(question, candidates[column], len(askers)))

        number = has_changed.flatten().cumsum(0).view_as(has_changed) * has_changed
        row = number.cummax(0).values.flatten() - 1  # of each candidate's latest read
        event_time = taken(history.stream.time, torch.cat(read.events, dim=1))
        age = when.time[:, None, None] - event_time.index_select(0, row).unflatten(0, reached.shape)
        values = read.values.index_select(0, row)
        fresh = values[:, : event_time.shape[1]]
        fresh.copy_(self.freshness(age.flatten(0, 1)).mul_(fresh.sign().abs_()))
        return TimelineProfile(
            values, [ids.index_select(0, row) for ids in read.events], NODE_RANKS
        )

    def askers(self, askers: Askers) -> TimelineProfile:
        """Beside the node itself: the stream's pace, its habits, and its partners' features."""
        node, when = askers.questions.node, askers.when
        history, own = askers.history, askers.steps[0]
        everything = Timeline(history, history.index.everything, torch.zeros_like(node))
        pace = everything.nth_last(when, constant(STREAM_RANKS, node))
        share = (own.promise * own.walk_weight)[:, :FEATURED_PARTNERS, None]
        partners = history.node_features(own.node[:, :FEATURED_PARTNERS], when.time[:, None])
        return self.nodes(
            node,
            when,
            askers.questions.inverse,
            history,
            (self.freshness(pace.age) * pace.real)[:, :-1],
            _habits(own),
            (limited(partners) * share).sum(1) / share.sum(1).clamp(min=1e-6),
        )

    def meetings(self, askers: Askers, pairs: CandidatePairs) -> TimelineProfile:
        """For the pairs that have met or are a node with itself, what passed each way."""
        history, links = askers.history, askers.links(pairs)
        forth = Timeline.pair(history, links.src, links.dst)
        back = Timeline(history, forth.timelines, torch.full_like(forth.owner, -1))
        if not self.bipartite:
            back = Timeline.pair(history, links.dst, links.src)
        is_loop = links.src == links.dst
        pair = where_true((forth.owner >= 0) | (back.owner >= 0) | is_loop)  # at any time
        links, when = links[pair], askers.when[taken(pairs.question, pair)]
        ranks = constant(PAIR_RANKS, pair)
        both = [timeline[pair].nth_last(when, ranks) for timeline in (forth, back)]
        sent, received = (torch.where(found.count > 0, found.id[:, 0], -1) for found in both)
        latest = torch.maximum(sent, received)
        has_met = latest >= 0

        def quiet_since(timeline: Timeline) -> Tensor:
            count = timeline.count_between(latest[:, None] + 1, when.before[:, None], when.query)
            return (2 - log_count(count[:, 0])) * has_met

        candidate_chosen, asker_chose = facing(
            quiet_since(Timeline.received(history, links.dst)),
            quiet_since(Timeline.sent(history, links.src)),
            links.inverse,
        )
        candidate_chose = quiet_since(Timeline.sent(history, links.dst))
        if links.inverse is not None:
            turned = quiet_since(Timeline.received(history, links.src))
            candidate_chose = torch.where(links.inverse, turned, candidate_chose)
        flags = [candidate_chosen, candidate_chose, asker_chose]
        flags += [(received - sent).sign(), has_met, is_loop[pair]]
        columns, events = self.columns(both[0], both[1], None, history)
        values = torch.cat([*columns, torch.stack([flag.float() for flag in flags], dim=1)], dim=1)
        kept = where_true(has_met | is_loop[pair])  # a pair that meets only later leaves no trace
        events = [ids.index_select(0, kept) for ids in events]
        return TimelineProfile(values.index_select(0, kept), events, PAIR_RANKS, pair[kept])

    def columns(
        self,
        first: NthLastEvents,
        second: NthLastEvents,
        inverse: Tensor | None,
        history: History | None = None,
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Of two timelines: their freshness and counts, with a `history` also their latest events'
        features, and the events' ids."""
        described = []
        for found in (first, second):
            parts = [self.freshness(found.age).mul_(found.real), log_count(found.count)[:, None]]
            if history is not None and self.featured_events:
                real = found.real[:, : self.featured_events, None]
                features = limited(history.features(found.id[:, : self.featured_events])) * real
                parts.append(features.sum(1) / real.sum(1).clamp(min=1))
            described.append(parts)
        columns: list[Tensor] = []
        for of_first, of_second in zip(*described, strict=True):
            columns += facing(of_first, of_second, inverse)
        return columns, list(facing(first.id, second.id, inverse))


def _habits(own: WalkStep) -> Tensor:
    """The shares of the asker's events, lately and over longer, that went to a stranger, went to
    the partner before, were received, came from a stranger, and had a partner not met since."""
    real, sent = own.events.real.flatten(1), own.events.outgoing.flatten(1)
    is_stranger, repeats = own.groups.ends, F.pad(own.node.diff() == 0, (0, 1))
    kinds = [sent & is_stranger, sent & repeats, ~sent, ~sent & is_stranger, own.groups.leads, real]
    place = torch.arange(real.shape[1], device=real.device)[:, None]
    decay = (-place / constant(HABIT_SPANS, real)).clamp(min=-50).exp()
    sums = ((torch.stack(kinds, dim=1) & real[:, None]).float() @ decay).float()
    return 2 * (sums[:, :-1] / (sums[:, -1:] + 0.1)).flatten(1)
