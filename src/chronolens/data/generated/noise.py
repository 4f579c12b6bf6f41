"""A stream in which nothing can be predicted, which exposes leaks."""

import numpy as np

from chronolens.data.generated.table import GeneratedTable, Generator
from chronolens.errors import require


class Noise(Generator):
    """Uniformly random pairs at random times, one a minute."""

    def __init__(
        self, num_events: int = 12_000, num_nodes: int = 200, stream_seed: int = 0
    ) -> None:
        super().__init__(num_events, stream_seed)
        require(2 <= num_nodes < 2**31, "data.num_nodes must be at least 2")
        self.num_nodes = num_nodes

    def generate(self, rng: np.random.Generator) -> GeneratedTable:
        src, dst = rng.integers(self.num_nodes, size=(2, self.num_events))
        return self.table(src, dst, np.sort(rng.integers(60 * self.num_events, size=len(src))))
