"""SIG's confounder dictionary (section 5.3)."""

from dataclasses import dataclass
from itertools import islice
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chronolens.data.links import LinkData
from chronolens.errors import require
from chronolens.graph import Queries
from chronolens.models.graphmixer import GraphMixer
from chronolens.models.sig.heads import ConfounderDictionary
from chronolens.models.vade import VaDE
from chronolens.tasks.stage import Stage

BATCH_SIZE = 200


@dataclass(frozen=True)
class Confounders(Stage):
    """Trains GraphMixer briefly, embeds training links, clusters them with VaDE, and averages the
    embeddings of each cluster."""

    size: int = 10
    width: int = 64
    num_recent: int = 10
    encoder_steps: int = 200
    num_links: int = 10_000
    vade_steps: int = 300

    def __post_init__(self) -> None:
        require(min(vars(self).values()) >= 1, "stages.confounders takes positive numbers")
        require(self.width % 2 == 0, "model.confounder_width must be even: it spans two ends")

    @classmethod
    def suiting(cls, module: nn.Module) -> Self | None:
        return cls(*module.centroids.shape) if isinstance(module, ConfounderDictionary) else None

    def __call__(self, data: LinkData) -> dict[str, Tensor]:
        embeddings = self.embed(self.encoder(data), data)
        cluster = VaDE(self.width, self.size).fit_predict(embeddings, self.vade_steps)
        members = F.one_hot(cluster, self.size).float()
        sizes = members.sum(0)
        centroids = members.T @ embeddings / sizes.clamp(min=1)[:, None]
        return {"centroids": centroids, "occupied": (sizes > 0).float()}

    def encoder(self, data: LinkData) -> GraphMixer:
        model = GraphMixer(data.spec, self.num_recent, self.width // 2, num_layers=1, expansion=2)
        optimizer = torch.optim.Adam(model.parameters(), lr=3e-3, fused=True)
        batches = data.training_batches(BATCH_SIZE, epoch=lambda: 10**6)  # unlike training's own
        for batch in islice(batches.endless(), self.encoder_steps):
            optimizer.zero_grad()
            output = model(batch.queries, batch.history)
            model.loss(output, batch.labels.flatten())["link"].backward()
            optimizer.step()
        return model.eval()

    @torch.no_grad()
    def embed(self, model: GraphMixer, data: LinkData) -> Tensor:
        links = data.links(data.scored("train"))
        sample = torch.randperm(len(links))[: self.num_links].split(5 * BATCH_SIZE)
        return torch.cat([model.embed(Queries.of(links[i]), data.training_history) for i in sample])
