"""GCN-GRU, as in section II-C of the DGExplainer paper (Xie et al. 2022)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from chronolens.errors import require
from chronolens.graph import DataSpec, History, Output, Queries
from chronolens.graph.snapshots import Signal, Slots, Snapshots
from chronolens.graph.window import Window
from chronolens.models.layers import MLP, per_query
from chronolens.models.snapshot import OneHot, PairHead, SnapshotModel


class Convolution(NamedTuple):
    """One layer of equations 17 and 18."""

    f: Tensor  # F, its input
    p: Tensor  # P = V F
    z: Tensor  # P W + b, before the activation


class Update(NamedTuple):
    """One step of equations 3 and 9."""

    x: Tensor
    previous: Tensor  # h(t - 1)
    r: Tensor
    z: Tensor
    from_x: Tensor  # W_in x + b_in
    from_h: Tensor  # W_hn h + b_hn
    n: Tensor
    h: Tensor


@dataclass(frozen=True, eq=False)
class Trace:
    """The activations of one pass, which relevance propagation walks back through."""

    convolutions: list[Convolution]
    updates: list[Update]

    @property
    def embeddings(self) -> Tensor:
        return self.updates[-1].h


class GRUCell(nn.Module):
    """Equation 3. Its z weighs the new state, where PyTorch's weighs the old one."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.on_x = nn.Linear(inputs, 3 * width)  # r, z and n, in that order
        self.on_h = nn.Linear(width, 3 * width)

    def forward(self, x: Tensor, previous: Tensor, real: Tensor) -> Update:
        """Where a step is not `real`, z is 0 and the state passes through."""
        x_r, x_z, from_x = self.on_x(x).chunk(3, dim=1)
        h_r, h_z, from_h = self.on_h(previous).chunk(3, dim=1)
        r = (x_r + h_r).sigmoid()  # 3a
        z = (x_z + h_z).sigmoid() * real[:, None]  # 3b
        n = torch.addcmul(from_x, r, from_h).tanh()  # 3c
        h = torch.lerp(previous.to(n.dtype), n, z.to(n.dtype))  # 3d
        return Update(x, previous, r, z, from_x, from_h, n, h)


class GCNGRU(SnapshotModel):
    """Graph convolutions on each snapshot of a window, then a GRU over each node's results.
    `conf/model/gcn_gru.yaml` describes the options."""

    accepts = frozenset({"stream", "snapshots", "signals"})
    offers = frozenset({"edits", "relevance"})
    window: int

    def __init__(
        self,
        spec: DataSpec,
        window: int | None = None,
        width: int | None = None,
        head_width: int = 64,
        num_layers: int = 2,
        skip: bool | None = None,
        pair_product: bool = True,
        softmax: bool = False,
        dropout: float | None = None,
        num_recent: int = 50,
    ) -> None:
        super().__init__(spec, spec.window if window is None else window, num_recent)
        if width is None:
            width = 32 if spec.has_readings else 64
        if skip is None:  # on one-hot nodes it invites learning each node by heart
            skip = spec.num_node_features > 0
        if dropout is None:
            dropout = 0.0 if spec.num_node_features else 0.5
        for name, switch in (("skip", skip), ("pair_product", pair_product), ("softmax", softmax)):
            require(isinstance(switch, bool), f"model.{name} must be true or false")
        require(1 <= width <= 4096, "model.width must be from 1 to 4096")
        require(1 <= head_width <= 4096, "model.head_width must be from 1 to 4096")
        require(1 <= num_layers <= 4, "model.num_layers must be from 1 to 4")
        require(0 <= dropout < 1, "model.dropout must be from 0 to under 1")
        self.width, self.skip, self.softmax = width, skip, softmax
        inputs = spec.num_node_features or width
        self.one_hot = None if spec.num_node_features else OneHot(spec.num_nodes, width)
        first = nn.Identity() if self.one_hot else nn.Linear(inputs, width, bias=False)
        later = [nn.Linear(width, width, bias=False) for _ in range(num_layers - 1)]
        self.layers = nn.ModuleList([first, *later])
        self.dropout = nn.Dropout(dropout)
        self.cell = GRUCell(width + skip * inputs, width)
        self.head = (
            MLP(width, head_width, 1)
            if spec.has_readings
            else PairHead(width, head_width, pair_product)
        )

    def forward(self, queries: Queries, history: History) -> Output:
        periods, ends, end = self.ends(queries, history)
        embeddings = self.encode(self.window_of(ends, periods)).embeddings
        return Output(self.decode(per_query(embeddings, end[queries.pair])))

    def forecast(self, last: Tensor, signal: Signal) -> Tensor:
        """[B] last steps seen -> [B, V] scaled forecasts."""
        window = Window.whole(last, signal, self.window, len(self.layers))
        return self.decode(self.encode(window).embeddings[:, None]).view(len(last), -1)

    def window_of(self, ends: Slots, snapshots: Snapshots) -> Window:
        return Window.around(ends, snapshots, self.window, len(self.layers))

    def read(self, window: Window) -> Tensor:
        """[n, D] the inputs X or, for one-hot nodes, already X W of the first layer."""
        x = self.one_hot(window.inputs.node) if self.one_hot else window.features
        assert x is not None
        return x if window.kept is None else x * window.kept[:, None]

    def encode(self, window: Window, inputs: Tensor | None = None) -> Trace:
        """`inputs` stands in for `read(window)`, for those who want its gradient."""
        f = inputs = self.dropout(self.read(window) if inputs is None else inputs)
        convolutions = []
        for hop, layer in zip(window.hops, self.layers, strict=True):  # equation 2
            p = hop @ f
            convolutions.append(Convolution(f, p, layer(p)))
            f = convolutions[-1].z.relu()
        if self.softmax:
            f = convolutions[-1].z.softmax(dim=1)
        x = f.index_select(0, window.output)
        if self.skip:
            x = torch.cat([x, inputs.index_select(0, window.own)], dim=1)
        updates, h = [], x.new_zeros(window.real.shape[1], self.width)
        for x_t, real in zip(window.by_step(x), window.real, strict=True):
            updates.append(self.cell(x_t, h, real))
            h = updates[-1].h
        return Trace(convolutions, updates)

    def decode(self, ends: Tensor) -> Tensor:
        """[Q, 2, d] -> [Q] logits of links, or [Q, 1, d] -> [Q] forecasts."""
        output: Tensor = self.head(ends)
        return output.flatten()
