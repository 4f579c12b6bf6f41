"""V-REx (Krueger et al. 2021): a penalty on how much the risk differs between periods.
It is on trial in benchmarks/confounders.py."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from chronolens.graph import DataSpec, History, Output, Queries
from chronolens.models.layers import normalised
from chronolens.models.sig import SIG

PERIODS = 2  # as in data=shortcut_varying


def risk_variance(losses: Tensor, period: Tensor, num_periods: int) -> Tensor:
    """The variance of the periods' mean losses, less what sampling adds to it. In a batch that
    part is the larger, and penalising it would make all losses alike, not all periods."""
    member = F.one_hot(period, num_periods).T.to(losses.dtype)  # [P, Q]
    size, share = member.sum(1), normalised(member)
    risk = share @ losses
    noise = (share * (losses - risk[:, None]).square()).sum(1) / (size - 1).clamp(min=1)
    weight = normalised((size > 1).to(losses.dtype))
    return weight @ ((risk - weight @ risk).square() - (1 - weight) * noise)


class RexSIG(SIG):
    def __init__(self, spec: DataSpec, lambda_rex: float, **options: Any) -> None:
        super().__init__(spec, **options)
        self.lambda_rex, self.span = lambda_rex, spec.span

    def forward(self, queries: Queries, history: History) -> Output:
        self.period = (queries.links.time / self.span * PERIODS).long().clamp(0, PERIODS - 1)
        return self.score(queries, history)

    def loss(self, output: Output, labels: Tensor) -> dict[str, Tensor]:
        losses = F.binary_cross_entropy_with_logits(output.logit, labels, reduction="none")
        return super().loss(output, labels) | {"rex": risk_variance(losses, self.period, PERIODS)}

    @property
    def loss_weights(self) -> dict[str, float]:
        return self.lambdas | {"rex": self.lambda_rex}
