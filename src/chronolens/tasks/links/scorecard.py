"""The final figures of a link model, each beside the control's and the best rule's."""

from collections.abc import Mapping

import pandas as pd
from torch import Tensor

from chronolens.data.batches import LabelledLinks
from chronolens.data.links import LinkData
from chronolens.data.ranking_queries import RankingQueries
from chronolens.metrics.bootstrap import with_interval
from chronolens.metrics.influence import Statistic, of_pairs, of_ranks
from chronolens.models.edgebank import EdgeBank
from chronolens.models.ranking import Ranks
from chronolens.models.rules.selection import RuleStandings
from chronolens.tasks.links.rivals import cached_ranks, ranks_by_best


class LinkScorecard:
    """Takes the model's answers, set by set, and fills `figures` and `tables`."""

    def __init__(self, data: LinkData, standings: RuleStandings) -> None:
        self.data, self.standings = data, standings
        self.control = EdgeBank(data.spec, num_recent=1)  # with every earlier event in its memory
        self.figures: dict[str, float] = {}
        clock = data.table.schema.clock
        self.tables = {"rules": standings.frame(clock)}
        self.rule_names = {
            "overall": standings.best.in_words(clock),
            "first_time": standings.best_for_first_time.in_words(clock),
        }

    def add_logits(self, name: str, examples: LabelledLinks, logits: Mapping[str, Tensor]) -> None:
        """`name` is a key of `final_examples`. `logits` are [P, 1 + K]: "logit" and each head."""
        heads = dict(logits)
        answers = {"test": heads.pop("logit")}
        if name == "val":
            self._add({"val": self._by_kind(answers["test"], examples)})
            return
        for who, model in (("control", self.control), ("rule", self.standings.best)):
            logit = model.logits(examples.links.flatten(), self.data.past.history)
            answers[who] = logit.view(len(examples), -1)
        found = {who: self._by_kind(logit, examples) for who, logit in answers.items()}
        self._add(found, "new_node/" if name == "new_node" else "")
        if name == "test":
            self._add_parts_of_test(examples, answers, heads)

    def add_validation_ranks(self, queries: RankingQueries, ranks: Ranks) -> None:
        by_rule = ranks_by_best(self.standings, self.data, queries)
        self._add({"val": _of_ranks(ranks, queries), "rule/val": _of_ranks(by_rule, queries)})
        self._add_recall("val", ranks)
        self.figures["ranked/val_events"] = queries.num_events
        self.tables["val_ranks"] = self._rank_frame(queries, {"test": ranks, "rule": by_rule})

    def add_test_ranks(self, queries: RankingQueries, ranks: Ranks) -> None:
        every = {
            "test": ranks,
            "rule": ranks_by_best(self.standings, self.data, queries),
            "control": cached_ranks(self.control, self.data, queries),
        }
        found = {who: _of_ranks(theirs, queries) for who, theirs in every.items()}
        self._add(found)
        for who in ("test", "rule"):
            for name, figure in found[who].items():
                is_share = "hits" in name and len(queries) == queries.num_events
                interval = figure.share_interval() if is_share else figure.interval()
                self.figures |= with_interval(f"{who}/{name}", figure.value, interval)
        self._add_recall("test", ranks)
        self.figures |= {
            "ranked/events": queries.num_events,
            "ranked/first_time_events": queries[~ranks.first_time.isnan().numpy()].num_events,
            "ranked/of_events": len(self.data.scored("test")),
            "ranked/destinations": len(queries.candidates),
        }
        if queries.lists is not None:
            lengths = queries.lists.lengths(queries.position)
            self.figures["ranked/stored_rivals"] = float(lengths.mean())
        self.tables["ranks"] = self._rank_frame(queries, every)

    def _add_parts_of_test(
        self, examples: LabelledLinks, answers: dict[str, Tensor], heads: dict[str, Tensor]
    ) -> None:
        for name, head in heads.items():
            self._add({f"test/head/{name}": of_pairs(head[:, :2], self.data.protocol.block)})
        for name, mask in self.data.subsets(examples.position).items():
            if mask.any() and name not in self.data.evaluation.final_examples:
                found = {who: of_pairs(logit[mask, :2]) for who, logit in answers.items()}
                self._add(found, f"{name}/")
        columns = {"logit": answers["test"]}
        columns |= {who: answers[who] for who in ("control", "rule")}
        columns |= {f"head_{name}": head for name, head in heads.items()}
        self.tables["predictions"] = self.data.evaluation.frame(examples).assign(
            **{name: values.T.flatten().numpy() for name, values in columns.items()}
        )

    def _add(self, found: Mapping[str, Mapping[str, Statistic]], prefix: str = "") -> None:
        for who, figures in found.items():
            for name, figure in figures.items():
                self.figures[f"{who}/{prefix}{name}"] = figure.value
        for name, by_rule in found.get("rule", {}).items():
            lead = found["test"][name] - by_rule
            interval = lead.interval(lowest=-1.0)
            self.figures |= with_interval(f"lead/{prefix}{name}", lead.value, interval)

    def _add_recall(self, part: str, ranks: Ranks) -> None:
        """How often the true answer was on the shortlist, for a model that has one."""
        if not ranks.shortlisted.isnan().all():
            self.figures[f"{part}/rank/shortlist_recall"] = float(ranks.shortlisted.mean())

    def _by_kind(self, logit: Tensor, examples: LabelledLinks) -> dict[str, Statistic]:
        found = {}
        for column, kind in enumerate(examples.kinds, start=1):
            for name, figure in of_pairs(logit[:, [0, column]], self.data.protocol.block).items():
                found[name if kind == "random" else f"{kind}/{name}"] = figure
        return found

    def _rank_frame(self, queries: RankingQueries, every: Mapping[str, Ranks]) -> pd.DataFrame:
        frame = self.data.table.frame(queries.position)
        if queries.links.inverse is not None:
            frame["inverse"] = queries.links.inverse.numpy()
        for who, ranks in every.items():
            prefix = "" if who == "test" else f"{who}_"
            frame[f"{prefix}rank"] = ranks.overall.numpy()
            frame[f"{prefix}first_time_rank"] = ranks.first_time.numpy()
        return frame.iloc[queries.position.argsort(kind="stable")].reset_index(drop=True)


def _of_ranks(ranks: Ranks, queries: RankingQueries) -> dict[str, Statistic]:
    """An event's two directions are no independent trials, so they count as one unit."""
    found = {}
    for group, rank in (("rank", ranks.overall), ("rank/first_time", ranks.first_time)):
        is_ranked = ~rank.isnan()
        if is_ranked.any():
            event = queries.position[is_ranked.numpy()]
            for name, figure in of_ranks(rank[is_ranked]).items():
                found[f"{group}/{name}"] = figure.grouped(event)
    return found
