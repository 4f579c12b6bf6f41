"""Learning to rank: a softmax over all destinations, estimated from a few dozen of them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from chronolens.data.batches import LinkBatch
from chronolens.explain.events.case import keyed_noise
from chronolens.graph import Links
from chronolens.models.sig.ranker import RankingSIG
from chronolens.models.tally import Tally
from chronolens.models.tally.evidence import Evidence
from chronolens.models.tally.pairs import Pairs
from chronolens.models.tally.retrieval import leads

LIKELY_DRAWS, UNIFORM_DRAWS = 32, 8  # rivals of each true event
HARD_DRAWS = 8  # of those, drawn by Tally's own chances for SIG to learn from
# Late in training nearly every destination has appeared, but in use there are always more to
# come. One node without a past stands for this share of newcomers.
NEWCOMERS = 0.25


@dataclass(frozen=True, eq=False)
class Field:
    """A batch's P true events among their rivals, and its negatives, as R of Tally's pairs."""

    links: Links  # [R]
    evidence: Evidence
    logit: Tensor  # [R]
    rivals: Tensor  # [P, K] into R, the true event first
    log_weight: Tensor  # [P, K] how many destinations each stands for; -inf for a repeat
    labelled: Tensor  # [P, 1 + negatives] into R

    @classmethod
    def of(cls, tally: Tally, batch: LinkBatch, pool: Tensor, num_nodes: int) -> Self:
        """`pool` holds the destinations of the training split."""
        links, shape = batch.queries.links, batch.labels.shape
        src, dst, time = (part.view(shape) for part in (links.src, links.dst, links.time))
        row = torch.arange(len(src), device=src.device)[:, None]
        apart = (src != src[:, :1]) | (time != time[:, :1])  # such as a historical negative
        source = torch.where(apart, len(src) + apart.flatten().cumsum(0).view(shape) - 1, row)
        node, at = (torch.cat([part[:, 0], part[apart]]) for part in (src, time))
        sources = tally.sources(node, at, batch.history)

        likely, mass = leads(sources, tally.bipartite)
        mass = mass / mass.sum(1, keepdim=True).clamp(min=1e-20)
        bounds, noise = mass[: len(src)].cumsum(1), _noise(batch, 0, LIKELY_DRAWS).float()
        drawn = likely.gather(1, torch.searchsorted(bounds, noise).clamp(max=mass.shape[1] - 1))
        anyone = pool[(_noise(batch, 1, UNIFORM_DRAWS) * len(pool)).long()]
        true, newcomer = dst[:, :1], torch.full_like(row, num_nodes)
        rivals = torch.cat([true, newcomer, torch.where(drawn < 0, true, drawn), anyone], dim=1)
        pairs, place = Pairs.of(
            torch.cat([row.expand_as(rivals), source], dim=1), torch.cat([rivals, dst], dim=1)
        )
        rivals, labelled = place.split([rivals.shape[1], shape[1]], dim=1)

        # Horvitz and Thompson: a rival stands for 1 / its chance of being drawn at all.
        slot, pair = pairs.locate(likely)
        share = mass.new_zeros(len(pairs)).index_add_(0, pair, mass.take(slot))[rivals]
        missed = LIKELY_DRAWS * (-share.clamp(max=1)).log1p()
        missed += UNIFORM_DRAWS * math.log1p(-1 / max(len(pool), 2))
        log_weight = -(-missed.expm1()).log()
        log_weight[:, 0], log_weight[:, 1] = 0, math.log(NEWCOMERS * len(pool))
        repeated = (rivals[:, :, None] == rivals[:, None, :]).tril(-1).any(-1)

        evidence = tally.evidence(sources, pairs)
        scored = Links(node[pairs.source], pairs.dst, at[pairs.source])
        weight = log_weight.masked_fill(repeated, -torch.inf)
        return cls(scored, evidence, tally.network(evidence), rivals, weight, labelled)


def ranking_terms(model: Any, batch: LinkBatch, pool: Tensor, num_nodes: int) -> dict[str, Tensor]:
    """The loss of a model with the trait "ranks"."""
    if isinstance(model, RankingSIG):
        with torch.no_grad():
            field = Field.of(model.tally, batch, pool, num_nodes)
        return _correction_terms(model, field, batch)
    return _tally_terms(Field.of(model, batch, pool, num_nodes), batch, len(pool))


def _tally_terms(field: Field, batch: LinkBatch, num_destinations: int) -> dict[str, Tensor]:
    """A softmax leaves each source's level free. `level` and `link` both set it where a logit of 0
    means as likely as a random destination."""
    score = _at(field.logit, field.rivals) + field.log_weight
    has_met = torch.zeros_like(field.logit, dtype=torch.bool).index_fill(0, field.evidence.met, 1)
    has_met = has_met[field.rivals]
    among_unmet = score.masked_fill(has_met, -torch.inf).logsumexp(1) - score[:, 0]
    total = score.logsumexp(1)
    return {
        "rank": (total - score[:, 0]).mean(),
        "level": (total - math.log(num_destinations)).square().mean(),
        "first_time": (among_unmet * ~has_met[:, 0]).mean(),
        "link": _link_risk(_at(field.logit, field.labelled), batch.labels),
    }


def _correction_terms(model: RankingSIG, field: Field, batch: LinkBatch) -> dict[str, Tensor]:
    """The three risks of SIG's equation 16, each on hard negatives and on the batch's own."""
    bounds = (field.logit[field.rivals] + field.log_weight).softmax(1).cumsum(1)
    drawn = torch.searchsorted(bounds, _noise(batch, 2, HARD_DRAWS).float())
    hard = field.rivals.gather(1, F.pad(drawn.clamp(max=bounds.shape[1] - 1), (1, 0)))
    needed, place = torch.cat([hard, field.labelled], dim=1).unique(return_inverse=True)
    first = field.logit[needed]
    corrections = model.corrections(field.links[needed], batch.history, model.say(first))
    hard, labelled = place.split([hard.shape[1], field.labelled.shape[1]], dim=1)
    source = field.evidence.source.values[field.evidence.pairs.source[field.labelled.flatten()]]
    terms = {}
    for name in model.lambdas:
        logit = model.confidence(_at(first + corrections[name], labelled).view(-1, 1), source)
        # The rivals were drawn by Tally's softmax, so its logits cancel from the sampled one.
        ranking = -_at(corrections[name], hard).log_softmax(1)[:, 0].mean()
        terms[name] = ranking + _link_risk(logit.view_as(batch.labels), batch.labels)
    return terms


def _link_risk(logit: Tensor, labels: Tensor) -> Tensor:
    """A true event weighs as much as all of its negatives together."""
    risk = F.binary_cross_entropy_with_logits(logit, labels, reduction="none")
    return risk[:, 0].mean() + risk[:, 1:].mean()


def _noise(batch: LinkBatch, purpose: int, count: int) -> Tensor:
    """[P, count] draws that follow from each event and its fresh negative, so that they are the
    same however the batch is divided among devices."""
    negative = batch.queries.links.dst.view_as(batch.labels)[:, 1:2]
    draw = torch.arange(count, device=negative.device).expand(len(negative), -1)
    return keyed_noise(0, purpose, batch.item[:, None], negative, draw)


def _at(values: Tensor, index: Tensor) -> Tensor:
    """Its backward pass, unlike indexing's, is repeatable on a CPU."""
    return values.index_select(0, index.flatten()).view(index.shape)
