"""The Hawkes process of the T-GNNExplainer paper (Xia et al. 2023)."""

from dataclasses import replace

import numpy as np

from chronolens.data.generated.table import GeneratedTable, StreamGenerator
from chronolens.errors import require

ENDS = np.array([("a", "b"), ("d", "b"), ("b", "c"), ("c", "d")])  # of E0 to E3
BASE_RATE = np.array([0.5, 0.5, 0.0, 0.0])
DECAY = 10.0  # the kernel is A x DECAY x exp(-DECAY x age)
PARENT_TYPE = {2: 0, 3: 2}


class Hawkes(StreamGenerator):
    """E0 excites E2, E1 inhibits it, and E2 excites E3, which is the type that is scored.
    In variant 2, E3 also inhibits itself."""

    def __init__(self, num_events: int = 12_000, variant: int = 1, stream_seed: int = 0) -> None:
        super().__init__(num_events, stream_seed)
        require(variant in (1, 2), "data.variant must be 1 or 2")
        self.influence = np.zeros((4, 4))  # A[cause, effect]
        self.influence[0, 2], self.influence[1, 2], self.influence[2, 3] = 1, -1, 2
        self.influence[3, 3] = -2 if variant == 2 else 0

    def generate(self, rng: np.random.Generator) -> GeneratedTable:
        kind, time = self.simulate(rng)
        parent = np.full(len(kind), -1)
        for effect, cause in PARENT_TYPE.items():
            causes = np.flatnonzero(kind == cause)
            for event in np.flatnonzero(kind == effect):
                # Each earlier event is the parent in proportion to its kernel (Gumbel's trick).
                earlier = causes[: causes.searchsorted(event)][-50:]
                noisy_kernel = DECAY * time[earlier] + rng.gumbel(size=len(earlier))
                parent[event] = earlier[noisy_kernel.argmax()]
        table = self.table(ENDS[kind, 0], ENDS[kind, 1], time)
        return replace(table, causes=parent[:, None], scored=kind == 3, negatives_move_in_time=True)

    def simulate(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Ogata's thinning. All kernels decay alike, so one number per type holds the past."""
        excitement, now = np.zeros(4), 0.0
        kinds: list[int] = []
        times: list[float] = []
        while len(kinds) < self.num_events:
            ceiling = (BASE_RATE + excitement.clip(min=0)).sum()
            wait = rng.exponential(1 / ceiling)
            now, excitement = now + wait, excitement * np.exp(-DECAY * wait)
            rates = (BASE_RATE + excitement).clip(min=0)
            kind = int(rates.cumsum().searchsorted(rng.uniform(0, ceiling), "right"))
            if kind < 4:
                kinds.append(kind)
                times.append(now)
                excitement += DECAY * self.influence[kind]
        return np.array(kinds), np.array(times)
