"""Tally's own explanation: how far the logit would fall without each event, to first order."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from chronolens.graph import Scores
from chronolens.models.tally.evidence import Evidence, Profile, Sources, constant
from chronolens.models.tally.network import Network


@torch.inference_mode(False)
def contributions(network: Network, sources: Sources, evidence: Evidence) -> Scores:
    """For evidence in which every source has one pair."""

    def watched(values: Tensor) -> Tensor:
        return values.detach().clone().requires_grad_()

    given = (evidence.source, evidence.destination, evidence.meetings)
    profiles = [replace(profile, values=watched(profile.values)) for profile in given]
    walks = [replace(some, weight=watched(some.weight)) for some in evidence.walks]
    source, destination, meetings = profiles
    with torch.enable_grad():
        logit = network(
            replace(
                evidence, source=source, destination=destination, meetings=meetings, walks=walks
            )
        )
        inputs = [profile.values for profile in profiles] + [some.weight for some in walks]
        slopes = torch.autograd.grad(logit.sum(), inputs)

    parts = list(map(_of_milestones, given, slopes))
    of_pairs = [values.new_zeros(len(logit), values.shape[1]) for values in vars(parts[2]).values()]
    parts[2] = Scores(
        (of_pairs[0] - 1).index_copy(0, evidence.met, parts[2].id),
        of_pairs[1].index_copy(0, evidence.met, parts[2].score),
    )
    # A walk's share goes to its last event, and back along the events that led there.
    onward: tuple[Tensor, Tensor] | None = None
    for step, some, slope in reversed(
        list(zip(sources.steps, evidence.walks, slopes[3:], strict=True))
    ):
        score = slope.new_zeros(step.node.shape).put_(some.slot, slope * some.weight.detach())
        if onward is not None:
            score = score.scatter_add(1, *onward)
        parts.append(Scores(step.events.id, score))
        onward = step.arrival, score.view_as(step.events.id).sum(-1)
    return Scores.cat(parts)


def _of_milestones(profile: Profile, slope: Tensor) -> Scores:
    """Without an event, each milestone from it backwards moves to the next older event."""
    count, ranks = len(profile.ranks), constant(profile.ranks, slope)
    fresh, slope = (
        of[:, : 2 * count + 2].unflatten(1, (2, -1))[..., :count] for of in (profile.values, slope)
    )
    drop = -F.pad(fresh, (0, 1)).diff() / ranks.diff(append=2 * ranks[-1:])
    score = (slope * drop).flip(-1).cumsum(-1).flip(-1)
    event = torch.stack(profile.milestones, dim=1)[..., :count].masked_fill(fresh == 0, -1)
    return Scores(event.flatten(1), score.flatten(1))
