"""GraphMixer, TGAT and TGN, assembled plainly from the parts of TGM (`tgm-lib`).

TGM ships loaders, samplers and layers, but none of these models whole. Each takes the options of
the model of the same name in conf/model. None reads node features.
"""

from collections.abc import Iterator
from typing import Any

import torch
from tgm import DGraph
from tgm.constants import PADDED_NODE_ID
from tgm.data import DGData, DGDataLoader
from tgm.hooks import DeduplicationHook, HookManager, NegativeEdgeSamplerHook, RecencyNeighborHook
from tgm.nn import LinkPredictor, MLPMixer, TemporalAttention, TGNMemory, Time2Vec
from tgm.nn.encoder.tgn import GraphAttentionEmbedding, IdentityMessage, LastAggregator
from torch import Tensor, nn
from torch.nn import functional as F

from chronolens.data.links import LinkData


class Encoder(nn.Module):
    """Maps a batch to the [3 x events, width] embeddings of its sources, its destinations and its
    negatives."""

    #: How many neighbours TGM samples at each hop.
    hops: list[int]
    needs_distinct_nodes = False

    def observe(self, batch: Any) -> None:
        """Called once the batch has been scored."""

    def reset(self) -> None:
        """Called before each epoch."""


class GraphMixer(Encoder):
    def __init__(
        self,
        num_nodes: int,
        num_features: int,
        num_recent: int,
        width: int,
        num_layers: int,
        expansion: float,
        dropout: float,
    ) -> None:
        super().__init__()
        self.hops = [num_recent]
        self.time_encoding = Time2Vec(width).requires_grad_(False)
        self.mixer = nn.Sequential(
            nn.Linear(width + num_features, width),
            *(MLPMixer(num_recent, width, 0.5, expansion, dropout) for _ in range(num_layers)),
        )
        self.merge = nn.Linear(width, width)

    def forward(self, batch: Any) -> Tensor:
        real = (batch.nbr_nids[0] != PADDED_NODE_ID).unsqueeze(-1)
        inputs = torch.cat([self.time_encoding(_ages(batch, 0)), batch.nbr_edge_x[0]], dim=-1)
        return self.merge(self.mixer(inputs * real).mean(1))


class TGAT(Encoder):
    """TGM fixes a layer's attention width at that of its input plus that of the time encoding."""

    def __init__(
        self,
        num_nodes: int,
        num_features: int,
        num_recent: int,
        width: int,
        num_layers: int,
        num_heads: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.hops = [num_recent] * num_layers
        self.time_encoding = Time2Vec(width)
        self.attentions, self.merges = nn.ModuleList(), nn.ModuleList()
        for inputs in [1] + [width] * (num_layers - 1):
            attention = TemporalAttention(num_heads, inputs, num_features, width, dropout)
            self.attentions.append(attention)
            first = nn.Linear(attention.out_dim + inputs, width)
            self.merges.append(nn.Sequential(first, nn.ReLU(), nn.Linear(width, width)))

    def forward(self, batch: Any) -> Tensor:
        ages = [self.time_encoding(_ages(batch, hop)) for hop in range(len(self.hops))]
        now = self.time_encoding(ages[0].new_zeros(1))
        levels = [now.new_ones(ids.numel(), 1) for ids in (batch.seed_nids[0], *batch.nbr_nids)]
        for attention, merge in zip(self.attentions, self.merges, strict=True):
            for hop, own in enumerate(levels[:-1]):
                summary = attention(
                    node_feat=own,
                    time_feat=now.expand(len(own), -1),
                    edge_feat=batch.nbr_edge_x[hop],
                    nbr_node_feat=levels[hop + 1].unflatten(0, (len(own), -1)),
                    nbr_time_feat=ages[hop],
                    valid_nbr_mask=batch.nbr_nids[hop] != PADDED_NODE_ID,
                )
                levels[hop] = merge(torch.cat([summary, own], dim=1))
            levels.pop()
        return levels[0]


class TGN(Encoder):
    needs_distinct_nodes = True

    def __init__(
        self, num_nodes: int, num_features: int, num_recent: int, width: int, **fixed: Any
    ) -> None:
        super().__init__()
        # TGM's layer has these built in, and its memory advances once a batch.
        assert fixed == {"num_heads": 2, "dropout": 0.1, "block_size": 200}, fixed
        self.hops = [num_recent]
        message = IdentityMessage(num_features, width, width)
        self.memory = TGNMemory(num_nodes, num_features, width, width, message, LastAggregator())
        self.attention = GraphAttentionEmbedding(width, width, num_features, self.memory.time_enc)

    def forward(self, batch: Any) -> Tensor:
        self.memory.detach()
        own, partner = batch.seed_nids[0], batch.nbr_nids[0]
        real = partner != PADDED_NODE_ID
        edges = torch.stack([partner[real], own[:, None].expand_as(partner)[real]])
        embedding = self.attention(
            *self.memory(batch.unique_nids),
            batch.global_to_local(edges).long(),
            batch.nbr_edge_time[0][real],
            batch.nbr_edge_x[0][real],
        )
        return embedding.index_select(0, batch.global_to_local(own))

    def observe(self, batch: Any) -> None:
        self.memory.update_state(batch.edge_src, batch.edge_dst, batch.edge_time, batch.edge_x)

    def reset(self) -> None:
        self.memory.reset_state()


ENCODERS: dict[str, type[Encoder]] = {"graphmixer": GraphMixer, "tgat": TGAT, "tgn": TGN}


def training_steps(
    model: dict[str, Any], data: LinkData, device: torch.device
) -> Iterator[tuple[int, Tensor]]:
    """Trains the counterpart of a configuration's `model` on `data`'s training split, epoch after
    epoch. Yields each step's number of events and its loss."""
    options = {key: value for key, value in model.items() if key not in ("name", "_target_")}
    graph, num_nodes = _training_graph(data, device), data.spec.num_nodes
    encoder = ENCODERS[model["name"]](num_nodes, graph.edge_x_dim, **options).to(device)
    decoder = LinkPredictor(options["width"], hidden_dim=options["width"]).to(device)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], fused=True)

    hooks = HookManager(["train"])
    hooks.register("train", NegativeEdgeSamplerHook(0, num_nodes))
    nodes, times = ["edge_src", "edge_dst", "neg"], ["edge_time", "edge_time", "neg_time"]
    hooks.register("train", RecencyNeighborHook(num_nodes, encoder.hops, nodes, times))
    if encoder.needs_distinct_nodes:
        hooks.register("train", DeduplicationHook())
    hooks.set_active_hooks("train")
    while True:
        hooks.reset_state()
        encoder.reset()
        for batch in DGDataLoader(graph, data.batch_size, hook_manager=hooks):
            src, dst, negative = encoder(batch).chunk(3)
            loss = (F.softplus(-decoder(src, dst)) + F.softplus(decoder(src, negative))).mean() / 2
            encoder.observe(batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield len(src), loss.detach()


def _training_graph(data: LinkData, device: torch.device) -> DGraph:
    """TGM needs whole times from 0, and at least one event feature."""
    links = data.links(data.split.train)
    features = data.past.history.features(torch.from_numpy(data.split.train))
    raw = DGData.from_raw(
        edge_time=((links.time - links.time[0]) / data.spec.tick).round().long(),
        edge_index=torch.stack([links.src, links.dst], dim=1).int(),
        edge_x=features if features.shape[1] else torch.zeros(len(links), 1),
    )
    return DGraph(raw, device)


def _ages(batch: Any, hop: int) -> Tensor:
    return batch.seed_times[hop][:, None] - batch.nbr_edge_time[hop]
