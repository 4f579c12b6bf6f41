"""What makes a model of snapshots a link model, on snapshots and on streams alike."""

import torch
from torch import Tensor, nn

from chronolens.errors import require
from chronolens.graph import DataSpec, Events, History, Queries
from chronolens.graph.sets import distinct
from chronolens.graph.snapshots import Periods, Slots
from chronolens.models.base import LinkModel
from chronolens.models.layers import MLP

MAX_WINDOW = 1000


class SnapshotModel(LinkModel):
    """Answers a query from the periods completed before it: the last `window`, or all of them.

    It reads every event of those. Event explainers score each end's last `num_recent`.
    """

    traits = frozenset({"periods"})

    def __init__(self, spec: DataSpec, window: int | None, num_recent: int) -> None:
        super().__init__()
        require(
            window is None or (isinstance(window, int) and 1 <= window <= MAX_WINDOW),
            f"model.window must be a whole number from 1 to {MAX_WINDOW}, or null",
        )
        require(1 <= num_recent <= 1000, "model.num_recent must be from 1 to 1000")
        self.spec, self.window, self.num_recent = spec, window, num_recent

    def ends(self, queries: Queries, history: History) -> tuple[Periods, Slots, Tensor]:
        """The periods, the distinct ends, and each of the queries' M endpoints among those.
        Without edits, all queries about a node within one period share its end."""
        periods = Periods.of(history, self.spec)
        query = torch.zeros_like(queries.node)
        if history.is_edited:
            query = torch.arange(len(query), device=query.device) // 2
        return periods, *Slots(query, periods.last_completed(queries.time), queries.node).distinct()

    def first_read(self, last: Tensor, periods: Periods) -> Tensor:
        """The first step of the window that ends at `last`."""
        if self.window is None:
            return last.clamp(max=periods.first_step)
        return last + 1 - self.window

    def recent_events(self, queries: Queries, history: History) -> tuple[Events, Tensor]:
        """Each endpoint's last events in completed periods, and which of them the window holds."""
        periods = Periods.of(history, self.spec)
        last = periods.last_completed(queries.time)
        first, end = periods.span(self.first_read(last, periods), last)
        before = periods.first_time[end].minimum(queries.time)
        events = history.recent(queries.node, before, self.num_recent)
        read = history.stream.time[events.id] >= periods.first_time[first, None]
        return events, events.real & read & (events.partner != queries.node[:, None])

    def candidates(self, queries: Queries, history: History) -> Tensor:
        events, read = self.recent_events(queries, history)
        return distinct(events.id.masked_fill(~read, -1)[queries.pair].flatten(1))


class OneHot(nn.Module):
    """The weights of a linear layer on one-hot nodes, applied without the one-hot matrix.

    They are a fixed random part, which tells even untrained nodes apart, plus a learned part that
    starts at zero. A node added after training has neither.
    """

    fixed: Tensor

    def __init__(self, num_nodes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("fixed", torch.randn(num_nodes, width))
        self.learned = nn.Parameter(torch.zeros(num_nodes, width))

    @property
    def weight(self) -> Tensor:
        return self.fixed + self.learned

    def forward(self, node: Tensor) -> Tensor:
        known = node < len(self.learned)
        row = node * known
        return (self.fixed[row] + self.learned.index_select(0, row)) * known[:, None]


class PairHead(MLP):
    """An MLP on two embeddings side by side and, optionally, their product."""

    def __init__(self, width: int, hidden: int, product: bool) -> None:
        super().__init__((2 + product) * width, hidden, 1)
        self.product = product

    def joined(self, ends: Tensor) -> Tensor:
        """[Q, 2, d] -> [Q, 2d or 3d]."""
        src, dst = ends.unbind(1)
        return torch.cat([src, dst, src * dst] if self.product else [src, dst], dim=1)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.joined(x)).squeeze(1)
