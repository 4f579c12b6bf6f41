"""Full ranking: where a model puts each true answer among all the candidates."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from chronolens.data.ranking_queries import RankingQueries
from chronolens.graph import History, Links
from chronolens.graph.meetings import columns_of, events_of, meetings
from chronolens.models.base import LinkModel
from chronolens.models.scoring import MAX_CELLS
from chronolens.progress import progress

MAX_ROWS = 512  # scored at once


@dataclass(frozen=True, eq=False)
class Ranks:
    """Of N queries. The best rank is 1, and a tie counts half."""

    overall: Tensor  # [N] float64
    first_time: Tensor  # [N] among the candidates that were never met; NaN if the pair had met
    shortlisted: Tensor  # [N] 1 or 0; NaN for a model without a shortlist

    @classmethod
    def unknown(cls, count: int) -> Self:
        return cls(*torch.full((len(fields(cls)), count), torch.nan, dtype=torch.float64))


@torch.no_grad()
def rank(
    model: LinkModel,
    queries: RankingQueries,
    history: History,
    frozen: tuple[Tensor, History] | None = None,
) -> Ranks:
    """The other true answers to a query at its own time do not count against it.

    It works on the history's device. `frozen` gives the model other times [N] and another history,
    where a protocol holds its memory back.
    """
    device = history.stream.src.device
    links, candidates = queries.links.to(device), queries.candidates.to(device)
    asked, seen = links, history
    if frozen is not None:
        asked, seen = replace(links, time=frozen[0].to(device)), frozen[1]
    by_pairs = _has_short_lists(queries)
    size = MAX_ROWS if by_pairs else min(max(MAX_CELLS // len(candidates), 1), MAX_ROWS)
    ranks, order = Ranks.unknown(len(queries)), _in_order(queries.links)
    for start in progress(range(0, len(order), size), "Ranking"):
        rows = order[start : start + size]
        if queries.lists is None:
            logit = _score_everyone(model, asked[rows], candidates, seen)
            found = _among_all(model, logit, links[rows], candidates, history, queries.self_loops)
        else:
            others = (
                torch.from_numpy(queries.lists.padded(queries.position[rows])).long().to(device)
            )
            logit = _score_listed(
                model, asked[rows], others, None if by_pairs else candidates, seen
            )
            found = _among_listed(logit, links[rows], others, history)
        for name, values in vars(found).items():
            getattr(ranks, name)[rows] = values.double().cpu()
    return ranks


def is_first_time(links: Links, history: History) -> Tensor:
    """Whether each pair has not met before, in either direction and by any type."""
    return history.between(links.src, links.dst, links.time, 1).id[..., 0] < 0


def starts_question(links: Links) -> Tensor:
    """Which of [Q] links answer another question than the one before."""
    is_new = torch.zeros_like(links.src, dtype=torch.bool)
    is_new[:1] = True
    for part in (links.given, links.time, links.type_or_any, links.is_inverse):
        is_new[1:] |= part[1:] != part[:-1]
    return is_new


def _in_order(links: Links) -> np.ndarray:
    """Each direction in time order, with the answers to one question side by side."""
    keys = (links.type_or_any, links.given, links.time, links.is_inverse)
    return np.lexsort([key.numpy() for key in keys])


def _score_everyone(model: LinkModel, links: Links, candidates: Tensor, history: History) -> Tensor:
    """[B, D]. A question with several true answers is scored once."""
    is_new = starts_question(links)
    logit = model.score_candidates(links[is_new].questions, candidates, history)
    return logit if is_new.all() else logit[is_new.cumsum(0) - 1]


def _among_all(
    model: LinkModel,
    logit: Tensor,
    links: Links,
    candidates: Tensor,
    history: History,
    self_loops: bool,
) -> Ranks:
    true = logit.gather(1, columns_of(links.candidate, candidates)[:, None])
    shortlisted = torch.full((len(links),), torch.nan)
    if (shortlist := getattr(model, "shortlisted", None)) is not None:
        shortlisted = shortlist(links, history) & (true.squeeze(1) > -torch.inf)
    side = _sides(logit, true)

    def rule_out(row: Tensor, node: Tensor) -> None:
        column = columns_of(node, candidates)
        side[row[column >= 0], column[column >= 0]] = -1

    rule_out(*_true_answers(links, history))
    if not self_loops:
        rule_out(torch.arange(len(links), device=side.device), links.given)
    overall = _rank(side)

    first = is_first_time(links, history).nonzero().squeeze(1)
    first_time = torch.full_like(overall, torch.nan)
    if len(first):
        row, column, _ = meetings(history.index, links.given[first], links.time[first], candidates)
        side[first[row], column] = -1
        first_time[first] = _rank(side)[first]
    return Ranks(overall, first_time, shortlisted)


def _true_answers(links: Links, history: History) -> tuple[Tensor, Tensor]:
    """(row, node) for every answer to each link's question at its own time, its own included."""
    index, stream = history.index, history.stream
    after = torch.searchsorted(stream.time, links.time.contiguous(), right=True)
    row, event = events_of(index, links.given, index.count_before(links.time), after)
    inverse = None if links.inverse is None else links.inverse[row]
    happened = Links(stream.src[event], stream.dst[event], stream.time[event], inverse=inverse)
    is_answer = happened.given == links.given[row]
    if links.type is not None:
        is_answer &= index.types[event] == links.type[row]
    return row[is_answer], happened.candidate[is_answer]


def _sides(logit: Tensor, true: Tensor) -> Tensor:
    """1 for a candidate that is ahead, 0 for a tie and -1 for one that is behind. The sign of NaN
    is 0, so two infinite logits tie. It is float32 or wider, which sums 16 million exactly."""
    return (logit.to(torch.promote_types(logit.dtype, torch.float32)) - true).sign_()


def _rank(side: Tensor) -> Tensor:
    """1 + ahead + ties / 2."""
    return 1 + (side.shape[1] + side.sum(1).double()) / 2


def _has_short_lists(queries: RankingQueries) -> bool:
    """Whether scoring the listed pairs is cheaper than scoring everyone."""
    if queries.lists is None:
        return False
    listed = int(queries.lists.lengths(queries.position).sum())
    return 10 * listed < len(queries) * len(queries.candidates)


def _score_listed(
    model: LinkModel, links: Links, others: Tensor, everyone: Tensor | None, history: History
) -> Tensor:
    """[B, 1 + K] the logits of the true destination and of the [B, K] others."""
    listed = torch.cat([links.dst[:, None], others.clamp(min=0)], dim=1)
    if everyone is None:
        return model.logits(links.questions.links(listed).flatten(), history).view_as(listed)
    logit = _score_everyone(model, links, everyone, history)
    return logit.gather(1, columns_of(listed, everyone).clamp(min=0))


def _among_listed(logit: Tensor, links: Links, others: Tensor, history: History) -> Ranks:
    side = _sides(logit[:, 1:], logit[:, :1]).masked_fill_(others < 0, -1)
    overall, first = _rank(side), is_first_time(links, history)
    has_met = ~is_first_time(links[first].questions.links(others[first]), history)
    first_time = torch.full_like(overall, torch.nan)
    first_time[first] = _rank(side[first].masked_fill_(has_met, -1))
    return Ranks(overall, first_time, torch.full_like(overall, torch.nan))
