"""EdgeBank (Poursafaei et al. 2022): a pair will link if it has linked before."""

from torch import Tensor

from chronolens.errors import require
from chronolens.graph import DataSpec, Events, History, Output, Queries
from chronolens.models.base import LinkModel

CERTAIN = 10.0  # the logit of a remembered pair; a forgotten one has its negative


class EdgeBank(LinkModel):
    """Remembers the ordered pairs in the latest `memory` share of the earlier events."""

    traits = frozenset({"lookup"})

    def __init__(self, spec: DataSpec, memory: float = 1.0, num_recent: int = 20) -> None:
        super().__init__()
        require(0 < memory <= 1, "model.memory must be a share above 0 and at most 1")
        require(1 <= num_recent <= 1000, "model.num_recent must be from 1 to 1000")
        self.memory = memory
        self.num_recent = num_recent

    def forward(self, queries: Queries, history: History) -> Output:
        events = self._meetings(queries, history)
        # The cut is a time, so that events of one moment are kept or forgotten together.
        earlier = history.index.count_before(queries.links.time)
        oldest = history.stream.time[(earlier.double() * (1 - self.memory)).long()]
        remembered = history.stream.time[events.id] >= oldest[:, None]
        return Output(CERTAIN * (2 * (events.weight * remembered).amax(dim=1) - 1))

    def candidates(self, queries: Queries, history: History) -> Tensor:
        return self._meetings(queries, history).id

    def _meetings(self, queries: Queries, history: History) -> Events:
        links = queries.links
        return history.between(links.src, links.dst, links.time, self.num_recent, directed=True)
