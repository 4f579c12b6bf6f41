"""TGAT with its time encoding learned as published, to show what learning log w is worth.

python train.py model=tgat model._target_=benchmarks.published_tgat.PublishedTGAT data=uci
"""

from typing import Any

from torch import Tensor, nn

from chronolens.graph import DataSpec
from chronolens.models.temporal_attention import LearnedTimeEncoding
from chronolens.models.tgat import TGAT


class PlainFrequencies(LearnedTimeEncoding):
    """The same encoding from the same start, but Adam steps on w itself."""

    def __init__(self, width: int, tick: float) -> None:
        super().__init__(width, tick)
        self.frequency = nn.Parameter(self.log_frequency.detach().exp())
        del self.log_frequency

    def forward(self, age: Tensor) -> Tensor:
        return self.phase.addcmul((age / self.tick).float().unsqueeze(-1), self.frequency).cos()


class PublishedTGAT(TGAT):
    def __init__(self, spec: DataSpec, **options: Any) -> None:
        super().__init__(spec, **options)
        self.time_encoding = PlainFrequencies(len(self.time_encoding.phase), spec.tick)
