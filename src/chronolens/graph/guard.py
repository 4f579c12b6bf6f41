"""Keeps a model's reads of a history from passing the time of their own query."""

from dataclasses import dataclass

import torch
from torch import Tensor

from chronolens.errors import ChronolensError
from chronolens.graph.queries import Queries


class FutureReadError(ChronolensError):
    """A model asked its history for something later than the query that it was answering."""


@dataclass(eq=False)
class Guard:
    """Watches the reads of one forward pass.

    A read of the queries' own ends, in their order, is held to each query's time. Any other read
    could belong to any query, so it is held to the latest, and marked as `unattributed`.
    """

    model: str
    queries: Queries
    #: No read passes this time, whatever it asks for.
    cut: Tensor | None = None
    unattributed: bool = False

    def checked(self, read: str, time: Tensor, node: Tensor | None = None) -> Tensor:
        """The time at which to make the read."""
        if (time > self.queries.time.max()).any():
            raise self.error(f"history.{read} was given a time after its query's")
        own = [] if node is None else self._own_times(node, time)
        if not any((time <= limit).all() for limit in own):
            # Equal nodes may only have changed places.
            if own and not any(_is_reordered(time, limit) for limit in own):
                raise self.error(f"history.{read} was given a time after its query's")
            self.unattributed |= bool((time > self.queries.time.min()).any())
        return time if self.cut is None else time.minimum(self.cut)

    def checked_events(self, event: Tensor, times: Tensor) -> Tensor:
        """The ids whose features to read. Event 0 may stand for padding, so it always passes."""
        time = times[event].masked_fill(event <= 0, -torch.inf)
        if (time >= self.queries.time.max()).any():
            raise self.error("history.features was given an event that is not before its query")
        self.unattributed |= bool((time >= self.queries.time.min()).any())
        return event if self.cut is None else event.masked_fill(time >= self.cut, 0)

    def error(self, fault: str) -> FutureReadError:
        return FutureReadError(
            f"{self.model} reads the future: {fault}. Give each read its own query's time, "
            "or an earlier one"
        )

    def _own_times(self, node: Tensor, asked: Tensor) -> list[Tensor]:
        """The times of the nodes' queries, for each layout of the queries' ends that they have."""
        if torch.broadcast_shapes(node.shape, asked.shape) != node.shape:
            return []
        ends, time, pair = self.queries.node, self.queries.time, self.queries.pair
        layouts: list[slice | Tensor] = [slice(None), pair[:, 0], pair[:, 1], pair]
        return [time[layout] for layout in layouts if node.equal(ends[layout])]


def _is_reordered(time: Tensor, limit: Tensor) -> bool:
    time, limit = torch.broadcast_tensors(time, limit)
    return bool((time.flatten().sort().values <= limit.flatten().sort().values).all())
