"""V-REx (Krueger et al. 2021): a penalty on how much the risk differs between periods."""

from torch import Tensor
from torch.nn import functional as F

from chronolens.models.layers import normalised


def risk_variance(losses: Tensor, period: Tensor, num_periods: int) -> Tensor:
    """The variance of the periods' mean losses, less what sampling adds to it. In a batch that
    part is the larger, and penalising it would make all losses alike, not all periods."""
    member = F.one_hot(period, num_periods).T.to(losses.dtype)  # [P, Q]
    size, share = member.sum(1), normalised(member)
    risk = share @ losses
    noise = (share * (losses - risk[:, None]).square()).sum(1) / (size - 1).clamp(min=1)
    weight = normalised((size > 1).to(losses.dtype))
    return weight @ ((risk - weight @ risk).square() - (1 - weight) * noise)
