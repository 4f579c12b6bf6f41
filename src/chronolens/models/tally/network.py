"""From a pair's evidence to its logit."""

import torch
from torch import Tensor, nn

from chronolens.models.layers import MLP
from chronolens.models.tally.evidence import Evidence
from chronolens.models.tally.paths import WalkDescriber
from chronolens.models.tally.profiles import Profiler

WALK_COUNTS = 8  # learned ways to count the walks of each length
CENTRE = 0.5  # roughly the mean of a profile's values


class Network(nn.Module):
    """Two hidden layers. The first is a sum of parts, so that what depends on the source alone or
    on the destination alone is computed once. The source also chooses how the second is read."""

    def __init__(self, profiler: Profiler, describer: WalkDescriber, width: int) -> None:
        super().__init__()
        self.parts = [width, (width + 1) // 2, 1]
        self.source = MLP(profiler.source_width, width, sum(self.parts))
        self.destination = nn.Linear(profiler.node_width, width)
        self.meetings = nn.Linear(profiler.meetings_width, width)
        self.counters = nn.ModuleList(
            MLP(inputs, 2 * WALK_COUNTS, WALK_COUNTS) for inputs in describer.widths
        )
        self.walks = nn.Linear(len(describer.widths) * WALK_COUNTS, width, bias=False)
        self.hidden = nn.Linear(width, self.parts[1])

    def forward(self, evidence: Evidence) -> Tensor:
        """[R]"""
        source = evidence.pairs.source
        shift, readout, level = self.source(evidence.source.values - CENTRE).split(self.parts, 1)
        hidden = self.walks(self._walk_counts(evidence))
        destination = self.destination(evidence.destination.values - CENTRE)
        hidden.view(evidence.shared_by, *destination.shape).add_(destination)
        hidden.index_add_(0, evidence.met, self.meetings(evidence.meetings.values))
        hidden = self.hidden(hidden.add_(shift.index_select(0, source)).relu_()).relu_()
        logit: Tensor = (hidden * readout.index_select(0, source)).sum(1)
        return (logit + level[:, 0].index_select(0, source)).float()

    def _walk_counts(self, evidence: Evidence) -> Tensor:
        """Each walk counts from 0 to 1, by how the network sees it: a learned decay."""
        totals = []
        for counter, walks in zip(self.counters, evidence.walks, strict=True):
            counted = (counter(walks.values) - 1).sigmoid().square() * walks.weight[:, None]
            total = counted.new_zeros(len(evidence.pairs), WALK_COUNTS)
            totals.append(total.index_add_(0, walks.pair, counted))
        return torch.cat(totals, dim=1).mul_(20).add_(1).log()
