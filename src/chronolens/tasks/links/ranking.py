"""Full ranking: where a model puts each true destination among all the others."""

import time
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from chronolens.data.contests import Contests, RivalLists
from chronolens.graph import History, Links, Queries
from chronolens.graph.meetings import asks_anew, columns_of, events_of, meetings
from chronolens.io.terminal import say
from chronolens.models.base import PASS_SIZE, LinkModel

MAX_CELLS, MAX_ROWS = 2**21, 512  # of one call to `score_all`
QUIET_SECONDS = 15  # between two lines of progress


@dataclass(frozen=True, eq=False)
class Ranks:
    """Of N events. The best rank is 1, and a tie counts half."""

    overall: Tensor  # [N] float64
    first_time: Tensor  # [N] among the source's unmet destinations; NaN if the pair had met
    shortlisted: Tensor  # [N] 1 or 0; NaN for a model without a shortlist

    @classmethod
    def cat(cls, parts: list[Self]) -> Self:
        empty = torch.zeros(0, dtype=torch.float64)
        names = [field.name for field in fields(cls)]
        return cls(*(torch.cat([empty, *(getattr(of, name) for of in parts)]) for name in names))


@torch.no_grad()
def rank(
    model: LinkModel,
    contests: Contests,
    history: History,
    frozen: tuple[Tensor, History] | None = None,
) -> Ranks:
    """Works on the history's device. `frozen` gives the model other times [N] and another history,
    where a protocol holds its memory back."""
    device = history.stream.src.device
    links, destinations = contests.links.to(device), contests.destinations.to(device)
    asked_at, seen = (links.time, history) if frozen is None else (frozen[0].to(device), frozen[1])
    asked = Links(links.src, links.dst, asked_at)
    size = max(min(MAX_CELLS // len(destinations), MAX_ROWS), 1)
    by_pairs = contests.lists is not None and _are_short(contests.lists, contests)
    parts, last_heard = [], time.monotonic()
    for start in range(0, len(links), MAX_ROWS if by_pairs else size):
        rows = slice(start, start + (MAX_ROWS if by_pairs else size))
        if contests.lists is not None:
            rivals = _padded(contests.lists, contests.position[rows]).to(device)
            among = None if by_pairs else destinations
            logit = _score_listed(model, asked[rows], rivals, among, seen)
            parts.append(_among_listed(logit, links[rows], rivals, history))
        else:
            logit = _score_everyone(model, asked[rows], destinations, seen)
            parts.append(
                _among_all(model, logit, links[rows], destinations, history, contests.self_loops)
            )
        if time.monotonic() - last_heard > QUIET_SECONDS:
            say(f"Ranked {min(rows.stop, len(links)):,} of {len(links):,} events", error=True)
            last_heard = time.monotonic()
    return Ranks.cat(parts)


def is_first_time(links: Links, history: History) -> Tensor:
    """Whether each pair has not met before, in either direction."""
    return history.between(links.src, links.dst, links.time, 1).id[..., 0] < 0


def _score_everyone(model: LinkModel, links: Links, among: Tensor, history: History) -> Tensor:
    """[B, D]. A source with several events at one time is scored once."""
    is_new = asks_anew(links)
    logit = model.score_all(links.src[is_new], links.time[is_new], among, history)
    return logit if is_new.all() else logit[is_new.cumsum(0) - 1]


def _among_all(
    model: LinkModel,
    logit: Tensor,
    links: Links,
    destinations: Tensor,
    history: History,
    self_loops: bool,
) -> Ranks:
    index, width = history.index, len(destinations)
    true = columns_of(links.dst, destinations)[:, None]
    shortlisted = torch.full((len(links),), torch.nan)
    if (shortlist := getattr(model, "shortlisted", None)) is not None:
        shortlisted = shortlist(links, history) & (logit.gather(1, true).squeeze(1) > -torch.inf)
    side = _sides(logit, logit.gather(1, true))

    def rule_out(row: Tensor, node: Tensor) -> None:
        column = columns_of(node, destinations)
        side[row[column >= 0], column[column >= 0]] = -1

    after = torch.searchsorted(index.stream.time, links.time.contiguous(), right=True)
    row, event = events_of(index, links.src, index.count_before(links.time), after)
    outgoing = index.stream.src[event] == links.src[row]
    rule_out(row[outgoing], index.stream.dst[event[outgoing]])  # the true destination, too
    if not self_loops:
        rule_out(torch.arange(len(links), device=row.device), links.src)
    overall = _rank(side, width)

    first = is_first_time(links, history).nonzero().squeeze(1)
    row, column, _ = meetings(index, links.src[first], links.time[first], destinations)
    side[first[row], column] = -1
    first_time = torch.full_like(overall, torch.nan)
    first_time[first] = _rank(side, width)[first]
    return Ranks(overall.cpu(), first_time.cpu(), shortlisted.double().cpu())


def _sides(logit: Tensor, true: Tensor) -> Tensor:
    """1 for a rival that is ahead, 0 for a tie and -1 for one that is behind. The sign of NaN is
    0, so two infinite logits tie. It is float32 or wider, which sums 16 million exactly."""
    return (logit.to(torch.promote_types(logit.dtype, torch.float32)) - true).sign_()


def _rank(side: Tensor, width: int) -> Tensor:
    """1 + ahead + ties / 2."""
    return 1 + (width + side.sum(1).double()) / 2


def _are_short(lists: RivalLists, contests: Contests) -> bool:
    """Whether scoring the listed pairs is cheaper than scoring everyone."""
    listed = (lists.end[contests.position] - lists.start[contests.position]).sum()
    return bool(10 * listed < len(contests) * len(contests.destinations))


def _padded(lists: RivalLists, position: np.ndarray) -> Tensor:
    """[B, K] rivals, padded with -1."""
    start, end = lists.start[position, None], lists.end[position, None]
    slot = start + np.arange((end - start).max())
    return torch.from_numpy(np.where(slot < end, lists.nodes.take(slot, mode="clip"), -1)).long()


def _score_listed(
    model: LinkModel, links: Links, rivals: Tensor, everyone: Tensor | None, history: History
) -> Tensor:
    """[B, 1 + K] the logits of the true destination and of its rivals."""
    dst = torch.cat([links.dst[:, None], rivals.clamp(min=0)], dim=1)
    if everyone is not None:
        logit = _score_everyone(model, links, everyone, history)
        return logit.gather(1, columns_of(dst, everyone).clamp(min=0))
    pairs = Links(*torch.broadcast_tensors(links.src[:, None], dst, links.time[:, None])).flatten()
    passes = [pairs[start : start + PASS_SIZE] for start in range(0, len(pairs), PASS_SIZE)]
    return torch.cat([model(Queries.of(part), history).logit for part in passes]).view_as(dst)


def _among_listed(logit: Tensor, links: Links, rivals: Tensor, history: History) -> Ranks:
    side = _sides(logit[:, 1:], logit[:, :1]).masked_fill_(rivals < 0, -1)
    overall, first = _rank(side, rivals.shape[1]), is_first_time(links, history)
    others = links[first]
    pairs = torch.broadcast_tensors(others.src[:, None], rivals[first], others.time[:, None])
    side = side[first].masked_fill_(~is_first_time(Links(*pairs), history), -1)
    first_time = torch.full_like(overall, torch.nan)
    first_time[first] = _rank(side, rivals.shape[1])
    return Ranks(overall.cpu(), first_time.cpu(), torch.full_like(overall, torch.nan).cpu())
