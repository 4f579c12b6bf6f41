"""Link prediction, on streams and on snapshots."""

from typing import Any, cast

import pandas as pd
import torch
from torch import Tensor
from torchmetrics import CatMetric

from chronolens.data.batches import LinkBatch
from chronolens.data.links import LinkData
from chronolens.data.ranking_queries import RankingQueries
from chronolens.io.terminal import say
from chronolens.metrics.influence import of_pairs
from chronolens.models.base import LinkModel
from chronolens.models.objectives import TrainingPool
from chronolens.models.ranking import Ranks, rank
from chronolens.models.rules import LinkRule
from chronolens.tasks.base import Task
from chronolens.tasks.links.rivals import validated_rules
from chronolens.tasks.links.scorecard import LinkScorecard

NUM_RIVALS = 3  # two rules and the control rank each sample too


class LinkPrediction(Task):
    monitor, mode, control = "val/ap", "max", "linked before"
    model: LinkModel
    #: Set by testing: the best rules in words, under "overall" and "first_time".
    rule_names: dict[str, str]
    #: Set by testing: "ranks" and "val_ranks" have a row for each ranked event, "rules" each rule.
    tables: dict[str, pd.DataFrame]

    def __init__(self, model: LinkModel, **settings: Any) -> None:
        super().__init__(model, **settings)
        if "ranks" in model.traits:
            self.monitor = "val/rank/mrr"
        self.val_logits = CatMetric(nan_strategy="disable")  # gathers them from all devices
        self._tested: dict[int, list[dict[str, Tensor]]] = {}

    @property
    def data(self) -> LinkData:
        return cast(LinkData, self.trainer.datamodule)  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.data.events_per_epoch = getattr(self.model, "events_per_epoch", None)

    def on_train_start(self) -> None:
        self._pool = TrainingPool.of(self.data, self.model.offers).to(self.device)

    def training_step(self, batch: LinkBatch, batch_idx: int) -> Tensor:
        return self.total_loss(self.model.batch_loss(batch, self._pool), self.model.loss_weights)

    def validation_step(self, batch: LinkBatch, batch_idx: int) -> None:
        logit = self.model(batch.queries, batch.history).logit
        self.val_logits.update(torch.column_stack([batch.item, logit.float().view(-1, 2)]))

    def on_validation_epoch_end(self) -> None:
        rows = self.val_logits.compute().view(-1, 3).cpu()
        self.val_logits.reset()
        in_order = rows[rows[:, 0].argsort(), 1:]
        for name, figure in of_pairs(in_order, self.data.protocol.block).items():
            self.log(f"val/{name}", figure.value, prog_bar=True, sync_dist=True)
        if "ranks" in self.model.traits and not self.trainer.sanity_checking:
            self._log_validation_ranks()

    def on_test_start(self) -> None:
        self._tested.clear()

    def test_step(self, batch: LinkBatch, batch_idx: int, dataloader_idx: int = 0) -> None:
        output = self.model(batch.queries, batch.history)
        logits = {"logit": output.logit, **output.heads}
        self._tested.setdefault(dataloader_idx, []).append(
            {name: logit.float().view_as(batch.labels) for name, logit in logits.items()}
        )

    def on_test_epoch_end(self) -> None:
        at_most = self._events_within(self.trainer.limit_test_batches, len(self._tested[1]))
        card = LinkScorecard(self.data, validated_rules(self.data, at_most))
        if len(queries := self._ranking_queries("test", at_most)):
            card.add_test_ranks(queries, self._rank(queries))
        if len(queries := self._ranking_queries("val", at_most)):
            card.add_validation_ranks(queries, self._rank(queries))
        for number, (name, examples) in enumerate(self.data.evaluation.final_examples.items()):
            batches = self._tested.pop(number)
            logits = {head: torch.cat([of[head] for of in batches]).cpu() for head in batches[0]}
            card.add_logits(name, examples[: len(logits["logit"])], logits)
        self.predictions = card.tables.pop("predictions")
        self.results, self.tables, self.rule_names = card.figures, card.tables, card.rule_names
        self.log_results()

    def predict_step(self, batch: LinkBatch, batch_idx: int) -> Tensor:
        """[P, 2] the logits of each true event and of its random negative."""
        return self.model(batch.queries, batch.history).logit.view_as(batch.labels)

    def _log_validation_ranks(self) -> None:
        trainer = self.trainer
        at_most = self._events_within(trainer.limit_val_batches, int(trainer.num_val_batches[0]))
        ranks = self._rank(self._ranking_queries("val", at_most)[self.data.shard.rows])
        first_time = ranks.first_time[~ranks.first_time.isnan()]
        for name, values in (
            ("val/rank/mrr", 1 / ranks.overall),
            ("val/rank/first_time/hits@10", (first_time <= 10).double()),
        ):
            totals = torch.tensor([len(values), values.sum(), values.square().sum()])
            count, total, squares = self.trainer.strategy.reduce(
                totals.to(self.device), None, "sum"
            )
            if count:
                self.log(name, total / count, prog_bar=name == self.monitor, sync_dist=True)
                variance = (squares / count - (total / count) ** 2).clamp(min=0)
                self.standard_errors[name] = float((variance / count).sqrt())

    def _events_within(self, limit: float, num_batches: int) -> int | None:
        """The work outside the loaders follows the Trainer's limit on their batches."""
        is_whole = isinstance(limit, float) and limit == 1
        return None if is_whole else num_batches * self.data.batch_size

    def _ranking_queries(self, part: str, at_most: int | None) -> RankingQueries:
        data, protocol = self.data, self.data.protocol
        num_candidates = len(data.evaluation.candidates(part))
        per_pair = 1 / self.model.pairs_per_second + NUM_RIVALS / LinkRule.pairs_per_second
        count = protocol.events_to_rank(
            part,
            seconds_each=num_candidates * per_pair,
            training_events=len(data.split.train),
            is_monitored="ranks" in self.model.traits,
        )
        if part == "test" and count == 0 and protocol.rank_queries == "auto":
            say(
                f"Warning: ranking {num_candidates:,} destinations would take this model too "
                "long, so there is no test/rank/mrr. Set protocol.rank_queries to insist",
                error=True,
            )
        if at_most is not None and (count is None or count > at_most):
            count = at_most
        return data.evaluation.ranking_queries(part, count)

    def _rank(self, queries: RankingQueries) -> Ranks:
        data, frozen = self.data, None
        if data.is_frozen and len(queries):
            starts = data.evaluation.block_starts(queries.position)
            frozen = starts, data.training_history.to(self.device)
        return rank(self.model, queries, data.past.history.to(self.device), frozen)
