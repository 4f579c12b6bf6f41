"""How far the logit of a predicted link falls when an explanation's top events are removed."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from chronolens.explain.events.case import Case
from chronolens.explain.events.greedy import greedy

TOP = (1, 3, 5, 10)


@dataclass(frozen=True, eq=False)
class Falls:
    full: Tensor  # [Q] logits
    after: Tensor  # [Q, len(TOP)]; the same as `full` for a query that was not tried

    @classmethod
    @torch.no_grad()
    def of(cls, case: Case, rank: Tensor) -> Self:
        """For the predicted links, and the ranking that gives each candidate's place."""
        query = (case.logit > 0).nonzero().squeeze(1)
        ranked = case.candidates.gather(1, rank.argsort(dim=1))[query]
        after = [case.without(ranked[:, :k], query) for k in TOP]
        return cls._of(case, query, torch.stack(after, dim=1))

    @classmethod
    def searched(cls, case: Case, query: Tensor) -> Self:
        """For some ascending predicted links, by greedy search among all their candidates."""
        logits = greedy(case, query, case.candidates[query], TOP[-1])[1]
        return cls._of(case, query, torch.stack([logits[:, k - 1] for k in TOP], dim=1))

    @classmethod
    def _of(cls, case: Case, query: Tensor, after: Tensor) -> Self:
        untried = case.logit[:, None].expand(-1, len(TOP))
        return cls(case.logit.cpu(), untried.index_copy(0, query, after).cpu())

    @classmethod
    def cat(cls, parts: list[Self]) -> Self:
        return cls(torch.cat([of.full for of in parts]), torch.cat([of.after for of in parts]))

    def measures(self, groups: dict[str, Tensor], weight: Tensor) -> dict[str, Tensor]:
        """For each of the [B, Q] weightings, the means over each mask of `groups` that holds a
        query. Its key is the prefix of its measures."""
        found: dict[str, Tensor] = {}
        values = {"fall": self.full[:, None] - self.after, "flipped": self.after <= 0}
        for prefix, mask in groups.items():
            share = weight.double() * mask
            share = share / share.sum(1, keepdim=True)
            for name, value in values.items() if mask.any() else ():
                means = share @ value.double()
                found |= {f"{prefix}{name}@{k}": of for k, of in zip(TOP, means.T, strict=True)}
        return found
