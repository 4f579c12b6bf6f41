"""Link prediction, on streams and on snapshots."""

from typing import Any, cast

import torch
from torch import Tensor

from chronolens.data.batches import Examples, LinkBatch
from chronolens.data.links import LinkData
from chronolens.data.protocol import BLOCK
from chronolens.graph import Links, Queries
from chronolens.metrics import AveragePrecision, MeanReciprocalRank, RocAuc
from chronolens.models.base import LinkModel
from chronolens.models.edgebank import EdgeBank
from chronolens.tasks.base import Task


class LinkPrediction(Task):
    monitor, mode, control = "val/ap", "max", "linked before"
    model: LinkModel

    def __init__(self, model: LinkModel, **settings: Any) -> None:
        super().__init__(model, **settings)
        self.val_ap, self.val_auc = AveragePrecision(), RocAuc()
        self._tested: dict[int, list[dict[str, Tensor]]] = {}

    @property
    def data(self) -> LinkData:
        return cast(LinkData, self.trainer.datamodule)  # type: ignore[attr-defined]

    def training_step(self, batch: LinkBatch, batch_idx: int) -> Tensor:
        output = self.model(batch.queries, batch.history)
        terms = self.model.loss(output, batch.labels.flatten())
        return self.total_loss(terms, self.model.loss_weights)

    def validation_step(self, batch: LinkBatch, batch_idx: int) -> None:
        logit = self.model(batch.queries, batch.history).logit
        for metric in (self.val_ap, self.val_auc):
            metric.update(logit, batch.labels.flatten(), self._blocks(batch.item))

    def on_validation_epoch_end(self) -> None:
        for name, metric in (("val/ap", self.val_ap), ("val/auc", self.val_auc)):
            self.log(name, metric.compute(), prog_bar=True, sync_dist=True)
            metric.reset()

    def on_test_start(self) -> None:
        self._tested.clear()

    def test_step(self, batch: LinkBatch, batch_idx: int, dataloader_idx: int = 0) -> None:
        output = self.model(batch.queries, batch.history)
        logits = {"logit": output.logit, **output.heads}
        self._tested.setdefault(dataloader_idx, []).append(
            {name: logit.float().view_as(batch.labels) for name, logit in logits.items()}
        )

    def on_test_epoch_end(self) -> None:
        self.results = {}
        for number, (part, examples) in enumerate(self.data.final_examples.items()):
            batches = self._tested[number]
            heads = {name: torch.cat([of[name] for of in batches]).cpu() for name in batches[0]}
            logit = heads.pop("logit")  # [P, 1 + K]
            if examples.real is not None:
                self._rank("test", logit, examples.real)
                self._rank("control", self._control(examples.links), examples.real)
                continue
            self._score_kinds(part, logit, examples)
            if part == "test":
                self._finish_test(logit, heads, examples)

    def _finish_test(self, logit: Tensor, heads: dict[str, Tensor], examples: Examples) -> None:
        control = self._control(examples.links)
        self._score_kinds("control", control, examples)
        for name, head in heads.items():
            self._score(f"test/head/{name}", head[:, :2])
        for name, mask in self.data.subsets(examples.position).items():
            if mask.any():
                self._score(f"test/{name}", logit[mask, :2], pooled=True)
                self._score(f"control/{name}", control[mask, :2], pooled=True)
        columns = {"logit": logit, "probability": logit.sigmoid(), "control": control}
        columns |= {f"head_{name}": head for name, head in heads.items()}
        self.predictions = self.data.frame(examples).assign(
            **{name: values.T.flatten().numpy() for name, values in columns.items()}
        )

    def _control(self, links: Links) -> Tensor:
        """EdgeBank with every earlier event in its memory."""
        edgebank, history = EdgeBank(self.data.spec, num_recent=1), self.data.past.history
        return edgebank(Queries.separate(links.flatten()), history).logit.view(links.src.shape)

    def _rank(self, prefix: str, logit: Tensor, real: Tensor) -> None:
        mrr = MeanReciprocalRank()
        mrr.update(logit[:, 0], logit[:, 1:].masked_fill(~real, -torch.inf))
        self.results[f"{prefix}/mrr"] = float(mrr.compute())

    def _score_kinds(self, prefix: str, logit: Tensor, examples: Examples) -> None:
        for column, kind in enumerate(examples.kinds, start=1):
            self._score(prefix if kind == "random" else f"{prefix}/{kind}", logit[:, [0, column]])

    def _score(self, prefix: str, logit: Tensor, pooled: bool = False) -> None:
        """`logit` is [P, 2]: each true event and its negative."""
        labels = torch.tensor([1, 0]).repeat(len(logit))
        blocks = None if pooled else self._blocks(torch.arange(len(logit)))
        for name, metric in (("ap", AveragePrecision()), ("auc", RocAuc())):
            metric.update(logit.flatten(), labels, blocks)
            self.results[f"{prefix}/{name}"] = float(metric.compute())

    def _blocks(self, item: Tensor) -> Tensor | None:
        if not self.data.protocol.mean_over_blocks:
            return None
        return (item // BLOCK).repeat_interleave(2)
