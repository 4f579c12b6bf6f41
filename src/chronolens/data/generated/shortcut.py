"""A shortcut whose reliability varies over training, which a method could therefore see through."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import torch

from chronolens.data.generated.stories import MINUTE, Planted, Script
from chronolens.data.generated.table import GeneratedTable
from chronolens.errors import require
from chronolens.graph import Links

TRAINING, TEST = 0.7, 0.85  # the quantiles of time at which the default split cuts
MAX_PERIODS = 100


class Decoys:
    """Gives each event its own fixed false destination."""

    def __init__(self, table: GeneratedTable, decoy: np.ndarray) -> None:
        self.num_nodes = table.schema.num_nodes
        self.keys, first = np.unique(table.time * self.num_nodes + table.src, return_index=True)
        self.decoy = decoy[first]

    def draw(self, positives: Links, count: int, rng: np.random.Generator) -> Links:
        place = self.keys.searchsorted((positives.time * self.num_nodes + positives.src).numpy())
        false = replace(positives, dst=torch.from_numpy(self.decoy[place]))
        return Links.cat([false[:, None]] * count, dim=1)


class VaryingShortcut(Planted):
    """Two thirds of the scored links close a triangle, and the rest have no cause. Each has one
    negative. Minutes before, the node `bridge` contacts the destination of one of the two.

    Training is cut into as many periods as `reliability` has shares, and in each the bridge picks
    the true link that often. Validation has their mean, and the test `test_reliability`.
    """

    def __init__(
        self,
        num_events: int = 18_000,
        num_nodes: int = 400,
        stream_seed: int = 0,
        reliability: Sequence[float] = (0.95, 0.75),
        test_reliability: float = 0.1,
    ) -> None:
        super().__init__(num_events, num_nodes, stream_seed)
        require(
            isinstance(reliability, Sequence)
            and 1 <= len(reliability) <= MAX_PERIODS
            and all(map(_is_share, reliability)),
            f"data.reliability must be a list of 1 to {MAX_PERIODS} shares, such as [0.95,0.75]",
        )
        require(_is_share(test_reliability), "data.test_reliability must be a share from 0 to 1")
        self.reliability = np.array([*reliability, np.mean(reliability), test_reliability])

    def generate(self, rng: np.random.Generator) -> GeneratedTable:
        script, count = Script(), self.num_events // 5
        closing = self.add_triangles(script, count, rng)
        u, v, _, time = self.cast(count // 2, rng)
        scored = np.concatenate([closing, script.add(u, v, time)])
        _, v, time = np.concatenate(script.parts)[scored, :3].T
        bridge, lead = np.full(len(v), self.num_nodes), rng.integers(MINUTE, 10 * MINUTE, len(v))
        bridging = script.add(bridge, v, time - lead)

        events, position = script.until(self.end)
        happens = position[scored] < len(events)
        scored, bridging = position[scored[happens]], position[bridging[happens]]
        decoy = (events[:, 1] + rng.integers(1, self.num_nodes, len(events))) % self.num_nodes
        ends = [*np.linspace(0, TRAINING, len(self.reliability) - 1)[1:], TEST]
        period = np.quantile(events[:, 2], ends).searchsorted(events[scored, 2])
        misleads = rng.random(len(scored)) >= self.reliability[period]
        events[bridging[misleads], 1] = decoy[scored[misleads]]

        table = self.finish(events)
        decoy, is_scored = (
            self.numbers(events, table)[decoy],
            np.isin(np.arange(len(events)), scored),
        )
        return replace(
            table, scored=is_scored, decoy=decoy, training_negatives=Decoys(table, decoy)
        )


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1
