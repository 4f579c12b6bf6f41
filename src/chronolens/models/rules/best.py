"""`model=rule`: whichever rule ranked the validation events best."""

import torch
from torch import Tensor, nn

from chronolens.graph import DataSpec, History, Links
from chronolens.models.rules.rules import PopularAndUnmet, Popularity, Recency, Rule, SharedPartners

KINDS = (Recency, Popularity, PopularAndUnmet, SharedPartners)  # saved runs hold places in this
HALF_LIVES = tuple(4.0**-power for power in range(9))  # as shares of the training split's span


def every_rule(spec: DataSpec) -> list[Rule]:
    """The rules that compete. The earlier one wins a tie."""
    decaying = (Popularity, PopularAndUnmet, SharedPartners)
    return [
        Recency(spec),
        *(kind(spec, share * spec.span) for share in HALF_LIVES for kind in decaying),
    ]


class Choice(nn.Module):
    """A rule as two numbers, so that a checkpoint holds it."""

    kind: Tensor
    half_life: Tensor

    def __init__(self, rule: Rule) -> None:
        super().__init__()
        self.register_buffer("kind", torch.tensor(KINDS.index(type(rule))))
        self.register_buffer("half_life", torch.tensor(rule.half_life or 0, dtype=torch.float64))

    def rule(self, spec: DataSpec) -> Rule:
        kind: type[Rule] = KINDS[int(self.kind)]
        return kind(spec, float(self.half_life)) if issubclass(kind, Popularity) else Recency(spec)


class BestRule(Rule):
    """Scores as the rule in `choice` does. That is recency until the stage `ChooseRule` has run."""

    def __init__(self, spec: DataSpec) -> None:
        super().__init__()
        self.spec, self.choice = spec, Choice(Recency(spec))

    def of_links(self, links: Links, history: History) -> Tensor:
        return self.choice.rule(self.spec).of_links(links, history)

    def of_everyone(
        self, src: Tensor, time: Tensor, destinations: Tensor, history: History
    ) -> Tensor:
        return self.choice.rule(self.spec).of_everyone(src, time, destinations, history)
