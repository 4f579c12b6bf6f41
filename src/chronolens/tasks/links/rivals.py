"""Choosing the best simple rules on validation, and ranking with what learns nothing."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from chronolens import graph
from chronolens.data.contests import Contests
from chronolens.data.links import LinkData
from chronolens.io.cache import cached, code_digest
from chronolens.models import rules
from chronolens.models.edgebank import EdgeBank
from chronolens.models.rules import PopularAndUnmet, Rule, every_rule
from chronolens.models.rules.best import Choice
from chronolens.tasks.links.race import ROUNDS, Race
from chronolens.tasks.links.ranking import Ranks, is_first_time, rank
from chronolens.tasks.stage import Stage

PAIRS_EACH = 20_000_000  # that one rule may score on validation,
LEAST_EVENTS = 100  # unless that leaves fewer events than this
_SEARCHED = 100_000  # validation events among which first-time pairs are sought


@dataclass(frozen=True, eq=False)
class Rivals:
    """Every rule, and its `Race.standings` on validation: overall, and on first-time pairs."""

    rules: list[Rule]
    overall: np.ndarray
    first_time: np.ndarray

    @classmethod
    def of(cls, data: LinkData, at_most: int | None = None) -> Self:
        """Runs on the same data share the result, through the cache."""
        count = max(PAIRS_EACH // len(data.evaluation.destinations), LEAST_EVENTS)
        count, drawn = min(count, at_most or count), data.evaluation.drawn("val")[:_SEARCHED]
        candidates = every_rule(data.spec)

        def build(folder: Path) -> None:
            np.save(folder / "standings.npy", _compete(candidates, data, drawn, count))

        folder = cached([*_key(data, drawn), "choice", count], build)
        return cls(candidates, *np.load(folder / "standings.npy"))

    @property
    def best(self) -> Rule:
        return self.rules[self.overall[:, 2].argmax()]

    @property
    def best_for_first_time(self) -> Rule:
        """The best overall, if validation has no first-time pair."""
        won = self.first_time[:, 2]
        return self.rules[won.argmax()] if won.any() else self.best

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
                "val_mrr": self.overall[:, 0],
                "val_events": self.overall[:, 1].astype(int),
                "best": [rule is self.best for rule in self.rules],
                "val_first_time_mrr": self.first_time[:, 0],
                "val_first_time_events": self.first_time[:, 1].astype(int),
                "best_for_first_time": [rule is self.best_for_first_time for rule in self.rules],
            }
        )


class ChooseRule(Stage):
    """Makes `model=rule` the rule with the best validation MRR."""

    @classmethod
    def suiting(cls, module: nn.Module) -> Self | None:
        return cls() if isinstance(module, Choice) else None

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


def _compete(candidates: list[Rule], data: LinkData, drawn: np.ndarray, count: int) -> np.ndarray:
    """The two races run side by side, so that each half-life's counts serve both."""
    history, everyone = data.past.history, list(range(len(candidates)))
    unmet = drawn[is_first_time(data.links(drawn), history).numpy()]
    # Among unmet destinations, "popular and unmet" is popularity.
    distinct = [n for n in everyone if not isinstance(candidates[n], PopularAndUnmet)]
    races = {"overall": Race(drawn[:count], everyone), "first_time": Race(unmet[:count], distinct)}
    start = 0
    for end, keep in ROUNDS:
        heats = {
            name: data.evaluation.contests(race.events[start:end])
            for name, race in races.items()
            if len(race.running) > 1 and start < len(race.events)
        }
        for number, rule in enumerate(candidates):
            for name in [name for name in heats if number in races[name].running]:
                races[name].add(number, getattr(rank(rule, heats[name], history), name))
        for name in heats:
            races[name].thin(keep)
        start = end
    return np.stack([race.standings(len(candidates)) for race in races.values()])


def _key(data: LinkData, positions: np.ndarray) -> Sequence[object]:
    spec = {name: asdict(data.spec)[name] for name in ("num_nodes", "tick", "span", "mean_gap")}
    code = code_digest(graph, rules, EdgeBank, rank, Race, Rivals, data.evaluation)
    events = hashlib.sha256(positions.tobytes()).hexdigest()
    return ["rules", code, data.evaluation.digest, events, spec]
