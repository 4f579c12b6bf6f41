"""`explainer=tgnnexplainer`: T-GNNExplainer (Xia et al., ICLR 2023)."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Any

import torch
from torch import Tensor

from chronolens.errors import require, require_count
from chronolens.explain.base import Explainer
from chronolens.explain.case import Case
from chronolens.explain.events.pgexplainer import PGExplainer
from chronolens.explain.events.subset_search import SubsetSearch
from chronolens.progress import progress

MAX_CANDIDATES = 62  # a subset is one 64-bit integer
GROUP = 50  # queries that are searched side by side
ROUND = 10  # rollouts that each of them starts before their leaves are scored together

#: The rewards of (query, subset) pairs, whose queries do not descend.
Rewards = Callable[[list[tuple[int, int]]], list[float]]


class TGNNExplainer(Explainer):
    """Searches a query's latest candidates for the share of them that best supports the decision.

    An event's score, up to 1, is how long it lasts on the best path of removals. The older
    candidates stay in the history, and score below 0 in the navigator's order.
    """

    needs = frozenset({"edits"})

    def __init__(
        self,
        num_candidates: int = 20,
        num_rollouts: int = 100,
        keep_ratio: float = 0.2,
        exploration: float = 5.0,
        navigator: dict[str, Any] | None = None,
    ) -> None:
        require_count("tgnnexplainer's num_candidates", num_candidates)
        require_count("tgnnexplainer's num_rollouts", num_rollouts)
        require(
            num_candidates <= MAX_CANDIDATES,
            f"tgnnexplainer's num_candidates can be at most {MAX_CANDIDATES}",
        )
        require(0 < keep_ratio <= 1, "tgnnexplainer's keep_ratio must be above 0 and at most 1")
        require(exploration >= 0, "tgnnexplainer's exploration must be from 0")
        self.num_candidates, self.num_rollouts = num_candidates, num_rollouts
        self.keep_ratio, self.exploration = keep_ratio, exploration
        self.navigator: Explainer = PGExplainer(**navigator or {})

    def fit(self, training_cases: Callable[[int], list[Case]]) -> None:
        self.navigator.fit(training_cases)

    @torch.no_grad()
    def score(self, case: Case) -> Tensor:
        advice = self.navigator.score(case).double()
        searched = case.real[:, : self.num_candidates]
        # Member i of a subset is the candidate that the navigator would remove i-th.
        slot = advice[:, : self.num_candidates].masked_fill(~searched, torch.inf)
        slot = slot.argsort(dim=1, stable=True)
        rewards, counts = partial(_rewards, case, slot), searched.sum(1).tolist()
        lasted = [[0.0] * slot.shape[1] for _ in counts]
        for start in progress(range(0, len(counts), GROUP), "Searching subsets"):
            group = dict(enumerate(counts[start : start + GROUP], start))
            for query, path in _emptied(self._search(group, rewards), rewards).items():
                for step, (before, after) in enumerate(pairwise(path), start=1):
                    lasted[query][(before ^ after).bit_length() - 1] = step / counts[query]
        below_zero = -torch.sigmoid(-advice)
        return below_zero.scatter(1, slot, advice.new_tensor(lasted))

    def _search(self, counts: dict[int, int], rewards: Rewards) -> dict[int, list[int]]:
        """Each query's best path."""
        searches = {
            query: SubsetSearch(count, ceil(count * self.keep_ratio - 1e-9), self.exploration)
            for query, count in counts.items()
        }
        for done in range(0, self.num_rollouts, ROUND):
            started = [
                (query, path)
                for query, search in searches.items()
                for _ in range(min(ROUND, self.num_rollouts - done))
                if (path := search.rollout())
            ]
            if not started:
                break
            found = rewards([(query, path[-1].kept) for query, path in started])
            for (query, path), reward in zip(started, found, strict=True):
                searches[query].report(path, reward)
        return {query: search.best_path for query, search in searches.items()}


def _emptied(paths: dict[int, list[int]], rewards: Rewards) -> dict[int, list[int]]:
    """Goes on greedily to the empty set, which ranks the events of the best subset as well."""
    while steps := [
        (query, path[-1] ^ (1 << member))
        for query, path in paths.items()
        for member in range(path[-1].bit_length())
        if path[-1] & (1 << member)
    ]:
        best: dict[int, tuple[float, int]] = {}
        for (query, kept), reward in zip(steps, rewards(steps), strict=True):
            best[query] = max(best.get(query, (reward, kept)), (reward, kept))
        for query, (_, kept) in best.items():
            paths[query].append(kept)
    return paths


def _rewards(case: Case, slot: Tensor, asked: list[tuple[int, int]]) -> list[float]:
    """How far keeping only each subset moves the logit towards the decision."""
    query, kept = slot.new_tensor(asked).unbind(1)
    members = (kept[:, None] >> torch.arange(slot.shape[1], device=slot.device)) & 1
    weight = torch.ones_like(case.candidates[query]).scatter(1, slot[query], members)
    moved = case.logits(weight, query) - case.output.logit[query]
    return (case.decision[query] * moved).tolist()
