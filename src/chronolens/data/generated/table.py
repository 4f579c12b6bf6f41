"""A generated stream, read like a user's table, with its truth attached."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from chronolens.data.events import EventTable
from chronolens.data.negatives import Sampler
from chronolens.data.readers import EventFile
from chronolens.errors import require

MAX_EVENTS = 20_000_000


@dataclass(frozen=True, eq=False)
class GeneratedTable(EventTable):
    scored: np.ndarray | None = None  # bool [E]: which events are predicted, if not all
    decoy: np.ndarray | None = None  # [E] the destination of each event's negative in evaluation
    negatives_move_in_time: bool = False  # a negative is the same pair at another time
    training_negatives: Sampler | None = None  # in place of random ones


class StreamGenerator:
    """Reads like a file. The stream depends on `data.stream_seed`, not on the model's seed."""

    def __init__(self, num_events: int, stream_seed: int = 0) -> None:
        require(
            50 <= num_events <= MAX_EVENTS, f"data.num_events must be from 50 to {MAX_EVENTS:,}"
        )
        self.num_events, self.stream_seed = num_events, stream_seed

    def read(self, split_column: str | int | None = None) -> GeneratedTable:
        require(split_column is None, "generated data has no column for data.split")
        return self.generate(np.random.default_rng(self.stream_seed))

    def generate(self, rng: np.random.Generator) -> GeneratedTable:
        raise NotImplementedError

    def table(self, src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> GeneratedTable:
        """Of events that are already in time order, so that rows and positions agree."""
        frame = pd.DataFrame({"src": src, "dst": dst, "time": time})
        read = EventFile(frame, as_written=True).read()
        values = {field.name: getattr(read, field.name) for field in fields(read)}
        values["name"] = f"the {type(self).__name__.lower()} stream"
        return GeneratedTable(**values)


class Noise(StreamGenerator):
    """Uniformly random pairs at random times, one a minute. Nothing can be predicted, which
    exposes leaks."""

    def __init__(
        self, num_events: int = 12_000, num_nodes: int = 200, stream_seed: int = 0
    ) -> None:
        super().__init__(num_events, stream_seed)
        require(2 <= num_nodes < 2**31, "data.num_nodes must be at least 2")
        self.num_nodes = num_nodes

    def generate(self, rng: np.random.Generator) -> GeneratedTable:
        src, dst = rng.integers(self.num_nodes, size=(2, self.num_events))
        return self.table(src, dst, np.sort(rng.integers(60 * self.num_events, size=len(src))))
