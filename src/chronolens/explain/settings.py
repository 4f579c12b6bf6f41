"""Which predictions a study explains."""

from dataclasses import dataclass

import numpy as np

from chronolens.data.protocol import EVALUATION_SEED
from chronolens.errors import require


@dataclass(frozen=True)
class StudySettings:
    """`conf/config.yaml` describes each field, under `explain`."""

    num_queries: int | None = 500
    max_candidates: int | None = None
    split: str = "test"
    every_n_epochs: int | None = None
    ranking: str = "field"

    def __post_init__(self) -> None:
        require(self.split in ("val", "test"), "explain.split must be val or test")
        require(self.ranking in ("field", "graph"), "explain.ranking must be field or graph")
        for name in ("num_queries", "max_candidates", "every_n_epochs"):
            value = getattr(self, name)
            require(value is None or value >= 1, f"explain.{name} must be positive, or null")

    def sample(self, count: int) -> np.ndarray:
        """Ascending indices into `count` targets: the same for every model and seed."""
        return np.sort(
            np.random.default_rng(EVALUATION_SEED).permutation(count)[: self.num_queries]
        )
