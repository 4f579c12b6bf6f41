"""Finding the best of many rules without ranking many events by each."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.ranking_queries import RankingQueries
from chronolens.graph import History
from chronolens.io.clock import Clock
from chronolens.metrics.influence import Statistic
from chronolens.models.ranking import is_first_time, rank
from chronolens.models.rules.base import LinkRule
from chronolens.models.rules.rules import MetLast

#: For each round, how many queries have been ranked by its end, and how many rules may go on.
ROUNDS = ((200, 10), (800, 3), (2000, 1))
HOPELESS = 4.0  # standard errors behind the leader
PAIRS_EACH = 20_000_000  # that one rule may score,
LEAST_QUERIES = 50  # unless that leaves fewer queries than this


class RuleSelection:
    """Rules are known by their numbers. Each round ranks further queries by those still running."""

    def __init__(self, queries: RankingQueries, running: list[int]) -> None:
        self.queries, self.running = queries, running
        self.reciprocals: dict[int, Tensor] = {}  # 1 / rank, for each rule

    def add(self, rule: int, ranks: Tensor) -> None:
        self.reciprocals[rule] = torch.cat([self.reciprocals.get(rule, ranks[:0]), 1 / ranks])

    def thin(self, keep: int) -> None:
        """Leaves the leader first. The earlier rule wins a tie."""
        mrr = {rule: Statistic.mean(self.reciprocals[rule]) for rule in sorted(self.running)}
        order = sorted(mrr, key=lambda rule: -mrr[rule].value)[:keep]
        gaps = {rule: mrr[order[0]] - mrr[rule] for rule in order}
        self.running = [
            rule for rule, gap in gaps.items() if gap.value <= HOPELESS * gap.influence.norm()
        ]

    def standings(self, num_rules: int) -> np.ndarray:
        """[rules, 3]: the MRR, the number of queries that it is on, and 1 for the winner."""
        table = np.tile([np.nan, 0, 0], (num_rules, 1))
        for rule, reciprocals in self.reciprocals.items():
            table[rule] = float(reciprocals.mean()), len(reciprocals), rule == self.running[0]
        return table


@dataclass(frozen=True, eq=False)
class RuleStandings:
    """Rules and their `RuleSelection.standings`: overall, and on first-time pairs."""

    rules: list[LinkRule]
    overall: np.ndarray
    first_time: np.ndarray

    @classmethod
    def of(cls, rules: list[LinkRule], queries: RankingQueries, history: History) -> Self:
        """`queries` are in a random order. The two selections run side by side, so that each
        half-life's counts serve both."""
        count = max(PAIRS_EACH // len(queries.candidates), LEAST_QUERIES)
        unmet = queries[is_first_time(queries.links, history).numpy()]
        # Among unmet destinations, putting the met ones last changes nothing.
        distinct = [n for n, rule in enumerate(rules) if not isinstance(rule, MetLast)]
        selections = {
            "overall": RuleSelection(queries[:count], list(range(len(rules)))),
            "first_time": RuleSelection(unmet[:count], distinct),
        }
        start = 0
        for end, keep in ROUNDS:
            undecided = {
                name: selection
                for name, selection in selections.items()
                if len(selection.running) > 1 and start < len(selection.queries)
            }
            for number, rule in enumerate(rules):
                for name, selection in undecided.items():
                    if number in selection.running:
                        ranks = rank(rule, selection.queries[start:end], history)
                        selection.add(number, getattr(ranks, name))
            for selection in undecided.values():
                selection.thin(keep)
            start = end
        return cls(rules, *(selection.standings(len(rules)) for selection in selections.values()))

    @property
    def best(self) -> LinkRule:
        return self.rules[self.overall[:, 2].argmax()]

    @property
    def best_for_first_time(self) -> LinkRule:
        """The best overall, if there was no first-time pair."""
        won = self.first_time[:, 2]
        return self.rules[won.argmax()] if won.any() else self.best

    def frame(self, clock: Clock) -> pd.DataFrame:
        """A run's rules.parquet."""
        columns: dict[str, Any] = {
            "rule": [rule.in_words(clock) for rule in self.rules],
            "val_mrr": self.overall[:, 0],
            "val_events": self.overall[:, 1].astype(int),
            "best": [rule is self.best for rule in self.rules],
            "val_first_time_mrr": self.first_time[:, 0],
            "val_first_time_events": self.first_time[:, 1].astype(int),
            "best_for_first_time": [rule is self.best_for_first_time for rule in self.rules],
            "kind": [rule.words for rule in self.rules],
            "half_life": [rule.half_life for rule in self.rules],
        }
        return pd.DataFrame(columns)
