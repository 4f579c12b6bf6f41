"""Learning to rank: a softmax over all candidates, estimated from a few dozen of them."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from chronolens.graph import ANY_TYPE, History, Links, Questions
from chronolens.graph.candidates import POPULAR_EVENTS, Leads, answering_ends
from chronolens.graph.index import EVENT_MASK
from chronolens.graph.movable import Movable
from chronolens.graph.pairs import CandidatePairs
from chronolens.graph.sets import keyed_noise, taken
from chronolens.graph.timeline import Timeline

if TYPE_CHECKING:  # they bring Lightning with them
    from chronolens.data.batches import LinkBatch
    from chronolens.data.links import LinkData

LED_DRAWS = 5  # from the leads, for each popular and each uniform one
# Late in training nearly every candidate has appeared, but in use there are always more to come.
# One node without a past stands for this share of newcomers.
NEWCOMERS = 0.25
INVERSE_SHARE, OPEN_TYPE_SHARE = 0.1, 0.3  # of training questions, unless the protocol says


@dataclass(frozen=True, eq=False)
class TrainingPool(Movable):
    """What a loss knows of the training split beyond its batch."""

    destinations: Tensor
    sources: Tensor
    num_nodes: int
    bipartite: bool = False
    inverse_share: float = 0.0  # of the events are asked as "who will come?",
    open_type_share: float = 0.0  # and so many without their type
    #: Before this time, every event of the history is one to predict.
    complete_before: float = -math.inf

    @classmethod
    def of(cls, data: "LinkData", offers: frozenset[str]) -> Self:
        table, train, both_ways = data.table, data.split.train, data.protocol.both_directions
        destinations = torch.from_numpy(data.pool("dst", "train"))
        sources = torch.from_numpy(data.pool("src", "train"))
        if both_ways and not data.spec.bipartite:
            destinations = sources = torch.cat([destinations, sources]).unique()
        is_complete = len(data.scored("train")) == len(train) and not data.shift_training
        return cls(
            destinations,
            sources,
            data.spec.num_nodes,
            data.spec.bipartite,
            inverse_share=("inverse" in offers) * (0.5 if both_ways else INVERSE_SHARE),
            open_type_share=OPEN_TYPE_SHARE / 3 if both_ways else OPEN_TYPE_SHARE,
            complete_before=float(table.time[train[-1]]) if is_complete else -math.inf,
        )


@dataclass(frozen=True, eq=False)
class TrainingQuestions:
    """A batch's P true events as questions, and after them those that only a negative asks.

    Every draw follows from an event and its fresh negative, so it is the same however the batch
    is divided among devices.
    """

    batch: "LinkBatch"
    pool: TrainingPool
    questions: Questions
    question: Tensor  # [P, 1 + negatives] which of them each labelled link answers,
    candidate: Tensor  # [P, 1 + negatives] and with which node

    @classmethod
    def of(cls, batch: "LinkBatch", pool: TrainingPool) -> Self:
        shape = batch.labels.shape
        links = batch.queries.links.map(lambda part: part.view(shape))
        coins = _noise(batch, 3, 2)
        inverse, kind = coins[:, :1] < pool.inverse_share, None
        if links.type is not None:
            kind = links.type.masked_fill(coins[:, 1:] < pool.open_type_share, ANY_TYPE)
        anyone = _among(pool.sources, _noise(batch, 4, shape[1] - 1))
        node = torch.where(inverse, links.dst[:, :1], links.src)
        time = torch.where(inverse, links.time[:, :1], links.time)
        candidate = torch.where(inverse, torch.cat([links.src[:, :1], anyone], dim=1), links.dst)

        apart = (node != node[:, :1]) | (time != time[:, :1])  # such as a historical negative
        row = torch.arange(len(node), device=node.device)[:, None]
        question = torch.where(apart, len(node) + apart.flatten().cumsum(0).view(shape) - 1, row)

        def asked(values: Tensor) -> Tensor:
            return torch.cat([values[:, 0], values[apart]])

        questions = Questions(
            asked(node),
            asked(time),
            None if kind is None else asked(kind),
            asked(inverse.expand(shape)) if pool.inverse_share else None,
        )
        return cls(batch, pool, questions, question, candidate)

    def __len__(self) -> int:
        return len(self.question)

    def noise(self, purpose: int, count: int) -> Tensor:
        return _noise(self.batch, purpose, count)


@dataclass(frozen=True, eq=False)
class SampledCandidates:
    """The true answers of P questions among other candidates, and their negatives, as R pairs."""

    pairs: CandidatePairs
    contenders: Tensor  # [P, K] into R; the first `num_true` are true answers
    log_weight: Tensor  # [P, K] how many candidates each stands for; -inf for a repeat
    true_share: Tensor  # [P, num_true] sums to 1
    log_pool_size: Tensor  # [P]
    labelled: Tensor  # [P, 1 + negatives] into R

    @classmethod
    def draw(cls, asked: TrainingQuestions, leads: list[Leads], draws: int) -> Self:
        """Most come from the leads, and `draws` each from the latest events and the whole pool."""
        pool, history, questions = asked.pool, asked.batch.history, asked.questions[: len(asked)]
        true, true_share = _true_answers(asked, questions, draws)
        inverse = questions.answered(questions.node).is_inverse[:, None]

        likely = Leads.cat(leads)
        node, mass = likely.node[: len(asked)], likely.mass[: len(asked)]
        mass = mass / mass.sum(1, keepdim=True).clamp(min=1e-20)
        slot = torch.searchsorted(mass.cumsum(1), asked.noise(0, LED_DRAWS * draws).float())
        led = node.gather(1, slot.clamp_(max=mass.shape[1] - 1))

        before = history.index.count_before(questions.time)[:, None]
        window = before.clamp(max=POPULAR_EVENTS)
        back = asked.noise(5, draws) * window
        popular = answering_ends(history, questions, before - 1 - back.long())

        noise = asked.noise(1, draws)
        anyone = torch.where(inverse, _among(pool.sources, noise), _among(pool.destinations, noise))
        pool_size = torch.where(inverse, len(pool.sources), len(pool.destinations))

        newcomer = torch.full_like(before, pool.num_nodes)
        drawn = torch.cat([true, newcomer, led, popular, anyone], dim=1)
        drawn = torch.where(drawn < 0, true[:, :1], drawn)
        pairs, place = CandidatePairs.of(
            torch.cat([asked.question[:, :1].expand_as(drawn), asked.question], dim=1),
            torch.cat([drawn, asked.candidate], dim=1),
            len(asked.questions),
        )
        contenders, labelled = place.split([drawn.shape[1], asked.question.shape[1]], dim=1)

        # Horvitz and Thompson: a candidate stands for 1 / its chance of being drawn at all.
        slot, pair = pairs.locate(node)
        led_share = mass.new_zeros(len(pairs)).index_add_(0, pair, taken(mass, slot))
        missed = LED_DRAWS * draws * (-taken(led_share, contenders).clamp(max=1)).log1p()
        missed += draws * (-_window_shares(history, drawn, inverse, before, window)).log1p()
        missed += draws * (-1 / pool_size.clamp(min=2)).log1p()
        log_weight = -(-missed.expm1()).log()
        log_weight[:, : true.shape[1]] = 0
        log_weight[:, true.shape[1]] = (NEWCOMERS * pool_size[:, 0]).log()
        column = torch.arange(drawn.shape[1], device=drawn.device).expand_as(drawn)
        first = column.new_zeros(len(pairs))
        first.scatter_reduce_(0, contenders.flatten(), column.flatten(), "amin", include_self=False)
        log_weight.masked_fill_(taken(first, contenders) != column, -torch.inf)
        return cls(pairs, contenders, log_weight, true_share, pool_size[:, 0].log(), labelled)

    def links(self, questions: Questions) -> Links:
        """[R]"""
        return questions[self.pairs.question].answered(self.pairs.candidate)

    def terms(self, logit: Tensor, has_met: Tensor | None = None) -> dict[str, Tensor]:
        """From the [R] logits. A softmax leaves each question's level free: "level" sets it where
        a logit of 0 means as likely as a random candidate."""
        score, num_true = taken(logit, self.contenders), self.true_share.shape[1]
        true, weighed = score[:, :num_true], score + self.log_weight
        total = weighed.logsumexp(1)
        terms = {
            "rank": (total - (true * self.true_share).sum(1)).mean(),
            "level": (total - self.log_pool_size).square().mean(),
        }
        if has_met is not None:
            met = taken(has_met, self.contenders)
            unmet = weighed.masked_fill(met, -torch.inf).logsumexp(1, keepdim=True)
            share = self.true_share * ~met[:, :num_true]
            terms["first_time"] = ((unmet - true) * share).sum(1).mean()
        return terms


def weighed_sum(terms: dict[str, Tensor], weights: dict[str, float]) -> Tensor:
    """A term without a weight weighs 1."""
    return torch.stack([weights.get(name, 1.0) * term for name, term in terms.items()]).sum()


def balanced_risk(logit: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy in which the true events weigh as much as all of their negatives."""
    risk = F.binary_cross_entropy_with_logits(logit, labels, reduction="none")
    return (risk * labels).sum() / labels.sum() + (risk * (1 - labels)).sum() / (1 - labels).sum()


def _true_answers(
    asked: TrainingQuestions, questions: Questions, count: int
) -> tuple[Tensor, Tensor]:
    """[P, 1 + count] each event's own answer and others of the same moment, such as the rest of
    a basket, and the share of each. They are labels that cost next to no more evidence."""
    history, index = asked.batch.history, asked.batch.history.index
    own = asked.candidate[:, :1]
    first, end = (
        index.involving.place(questions.node, index.count_before(time))
        for time in (questions.time, questions.time.nextafter(questions.time + 1))
    )
    slot = first[:, None] + (asked.noise(6, count) * (end - first)[:, None]).long()
    event = taken(index.involving.keys, slot.clamp(max=len(index.involving.keys) - 1)) & EVENT_MASK
    answers = answering_ends(history, questions, event, opposite=True) == questions.node[:, None]
    answers &= ((end > first) & (questions.time < asked.pool.complete_before))[:, None]
    if questions.type is not None:
        kind = questions.type[:, None]
        answers &= (kind == ANY_TYPE) | (kind == taken(index.types, event))
    others = torch.where(answers, answering_ends(history, questions, event), own)
    counted = F.pad(answers, (1, 0), value=True)
    return torch.cat([own, others], dim=1), counted / counted.sum(1, keepdim=True)


def _window_shares(
    history: History, node: Tensor, inverse: Tensor, before: Tensor, window: Tensor
) -> Tensor:
    """[P, K] the share of the `window` latest events that each node answered."""
    shares = torch.zeros(node.shape, device=node.device)
    for is_inverse, read in ((False, Timeline.received), (True, Timeline.sent)):
        rows = (inverse[:, 0] == is_inverse).nonzero().squeeze(1)
        of = rows.repeat_interleave(node.shape[1])
        timeline = read(history, node[rows].flatten())
        count = timeline.count_between(before[of] - window[of], before[of], of)
        shares[rows] = (count / window[of].clamp(min=1)).view(len(rows), node.shape[1])
    return shares


def _among(nodes: Tensor, noise: Tensor) -> Tensor:
    return taken(nodes, (noise * len(nodes)).long())


def _noise(batch: "LinkBatch", purpose: int, count: int) -> Tensor:
    """[P, count] draws that follow from each event and its fresh negative, so that they are the
    same however the batch is divided among devices."""
    queries = batch.queries
    negative = queries.node[queries.pair[1 :: batch.labels.shape[1], 1:]]
    draw = torch.arange(count, device=negative.device)
    return keyed_noise(0, purpose, batch.item[:, None], negative, draw)
