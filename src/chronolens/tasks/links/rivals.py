"""Choosing the best simple rules on validation, and ranking with what learns nothing."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens import graph
from chronolens.data.contests import Contests
from chronolens.data.links import LinkData
from chronolens.io.cache import cached, code_digest
from chronolens.models import rules
from chronolens.models.edgebank import EdgeBank
from chronolens.models.rules import PopularAndUnmet, Rule, every_rule
from chronolens.models.rules.best import Choice
from chronolens.tasks.links.ranking import Ranks, is_first_time, rank
from chronolens.tasks.stage import Stage

MOST_QUERIES, LEAST_QUERIES = 4000, 100  # on which the rules compete
PAIRS_EACH = 20_000_000  # that a rule may score, which sets the number between those
_SEARCHED = 100_000  # validation events among which first-time pairs are sought


@dataclass(frozen=True, eq=False)
class Rivals:
    """Every rule's validation MRR, overall and on first-time pairs (NaN where not measured)."""

    rules: list[Rule]
    mrr: np.ndarray
    first_time_mrr: np.ndarray

    @classmethod
    def of(cls, data: LinkData, at_most: int | None = None) -> Self:
        """Runs on the same data share the result, through the cache."""
        evaluation, history, candidates = data.evaluation, data.past.history, every_rule(data.spec)
        count = np.clip(PAIRS_EACH // len(evaluation.destinations), LEAST_QUERIES, MOST_QUERIES)
        count, drawn = min(count, at_most or count), evaluation.drawn("val")[:_SEARCHED]

        def compete(folder: Path) -> None:
            first = drawn[is_first_time(data.links(drawn), history).numpy()]
            sample, unmet = evaluation.contests(drawn[:count]), evaluation.contests(first[:count])
            mrr = np.full((2, len(candidates)), np.nan)
            for place, rule in enumerate(candidates):
                mrr[0, place] = (1 / rank(rule, sample, history).overall).mean()
                if not isinstance(rule, PopularAndUnmet):  # among the unmet, that is popularity
                    mrr[1, place] = (1 / rank(rule, unmet, history).first_time).mean()
            np.save(folder / "mrr.npy", mrr)

        folder = cached([*_key(data, drawn), "choice", int(count)], compete)
        return cls(candidates, *np.load(folder / "mrr.npy"))

    @property
    def best(self) -> Rule:
        return self.rules[self.mrr.argmax()]

    @property
    def best_for_first_time(self) -> Rule:
        """The best overall, if validation has no first-time pair."""
        if np.isnan(self.first_time_mrr).all():
            return self.best
        return self.rules[np.nanargmax(self.first_time_mrr)]

    def ranks(self, data: LinkData, contests: Contests) -> Ranks:
        """Overall by the best rule, and of first-time pairs by their own."""
        ranks = cached_ranks(self.best, data, contests)
        if self.best_for_first_time is self.best:
            return ranks
        first_time, rows = ranks.first_time.clone(), ~ranks.first_time.isnan().numpy()
        first_time[rows] = cached_ranks(self.best_for_first_time, data, contests[rows]).first_time
        return Ranks(ranks.overall, first_time, ranks.shortlisted)

    def frame(self, data: LinkData) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "rule": [in_words(rule, data) for rule in self.rules],
                "val_mrr": self.mrr,
                "val_first_time_mrr": self.first_time_mrr,
                "best": [rule is self.best for rule in self.rules],
                "best_for_first_time": [rule is self.best_for_first_time for rule in self.rules],
            }
        )


class ChooseRule(Stage):
    """Makes `model=rule` the rule with the best validation MRR."""

    def __call__(self, data: LinkData) -> dict[str, Tensor]:
        return Choice(Rivals.of(data).best).state_dict()


def in_words(rule: Rule, data: LinkData) -> str:
    if rule.half_life is None:
        return rule.words
    return f"{rule.words} (half-life {data.table.schema.clock.describe(rule.half_life)})"


def cached_ranks(model: Rule | EdgeBank, data: LinkData, contests: Contests) -> Ranks:
    def build(folder: Path) -> None:
        ranks = rank(model, contests, data.past.history)
        np.save(folder / "ranks.npy", torch.stack(list(vars(ranks).values())).numpy())

    setting = model.half_life if isinstance(model, Rule) else model.memory
    folder = cached([*_key(data, contests.position), type(model).__name__, setting], build)
    return Ranks(*torch.from_numpy(np.load(folder / "ranks.npy")))


def _key(data: LinkData, positions: np.ndarray) -> Sequence[object]:
    spec = {name: asdict(data.spec)[name] for name in ("num_nodes", "tick", "span", "mean_gap")}
    code = code_digest(graph, rules, EdgeBank, rank, Rivals, data.evaluation)
    events = hashlib.sha256(np.ascontiguousarray(positions)).hexdigest()
    return ["rules", code, data.evaluation.digest, events, spec]
