"""Full ranking against plain loops and TGB's evaluator, and what a run reports of it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Trainer
from scipy import stats
from sklearn.metrics import average_precision_score
from tgb.linkproppred.evaluate import Evaluator

import chronolens
from chronolens.data.links import LinkData
from chronolens.data.protocol import BLOCK, Protocol
from chronolens.data.readers import EventFile
from chronolens.errors import ConfigError
from chronolens.graph import Output
from chronolens.models import ranking
from chronolens.models.base import LinkModel
from chronolens.models.ranking import rank
from chronolens.models.rules import BestRule, selection
from chronolens.models.rules.clock import SameTime
from chronolens.models.rules.rules import MetLast, PopularAndUnmet, Recency, SharedPartners
from chronolens.models.rules.selection import RuleSelection
from chronolens.models.rules.taste import Ease
from chronolens.tasks.links.module import LinkPrediction
from chronolens.tasks.links.rivals import validated_rules
from tests.pretend_gpu import GPU, PretendGPU
from tests.small import SMALL_PLANTED, metrics_of

NODES = 30
SCORES = torch.randint(6, (NODES, NODES), generator=torch.Generator().manual_seed(0)).float()


class Table(LinkModel):
    """Fixed scores with many ties. Its search passes over the lowest."""

    traits = frozenset({"ranks"})
    pairs_per_second = 1e6

    def forward(self, queries, history):
        return Output(SCORES[queries.links.src, queries.links.dst])

    def score_all(self, src, time, destinations, history, exhaustive=False):
        scores = SCORES[src][:, destinations]
        return scores.masked_fill(scores == 0, -torch.inf)

    def shortlisted(self, links, history):
        return torch.ones(len(links), dtype=torch.bool)


def events(count=600, loops=True):
    rng = np.random.default_rng(0)
    src, dst = (rng.random((2, count)) ** 2 * NODES).astype(int)
    frame = pd.DataFrame({"src": src, "dst": dst, "time": np.sort(rng.integers(60, size=count))})
    return frame if loops else frame[src != dst]


def loaded(frame, **protocol):
    data = LinkData(partial(EventFile, frame), protocol=Protocol(**protocol), batch_size=20)
    data.load()
    return data


def run_test(model, data, **options):
    task = LinkPrediction(model)
    quiet = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"}
    trainer = Trainer(**quiet, **options)
    trainer.test(task, data, verbose=False)
    return task, trainer


def plain_candidates(table, position, loops):
    """An event's other candidates, and those that its source has not met (None if the pair has)."""
    rows = list(zip(table.src, table.dst, table.time, strict=True))
    u, v, now = rows[position]
    true = {b for a, b, t in rows if a == u and t == now}
    others = set(table.dst) - true - (set() if loops else {u})
    met = {a + b - u for a, b, t in rows if u in (a, b) and t < now}
    return list(others), None if v in met else list(others - met)


@pytest.mark.parametrize("loops", [True, False])
def test_ranks_are_those_of_tgbs_evaluator_in_chunks_of_any_size(loops, monkeypatch):
    data, evaluator = loaded(events(loops=loops)), Evaluator("tgbl-wiki")
    queries, table = data.evaluation.ranking_queries("test"), data.table
    found = rank(Table(), queries, data.past.history)

    def by_tgb(position, among):
        if among is None:
            return np.nan
        scores = SCORES[table.src[position]].numpy()
        asked = {"y_pred_pos": scores[table.dst[[position]]], "y_pred_neg": scores[among]}
        return 1 / evaluator.eval(asked | {"eval_metric": ["mrr"]})["mrr"]

    expected = [
        [by_tgb(position, among) for among in plain_candidates(table, position, loops)]
        for position in queries.position
    ]
    np.testing.assert_allclose(np.c_[found.overall, found.first_time], expected, rtol=1e-6)
    assert 0 < found.first_time.isnan().sum() < len(queries)
    assert found.shortlisted.bool().equal(SCORES[queries.links.src, queries.links.dst] > 0)
    monkeypatch.setattr(ranking, "MAX_ROWS", 7)
    assert rank(Table(), queries, data.past.history).overall.equal(found.overall)


class TypedTable(LinkModel):
    """Fixed scores with many ties, which depend on the type and on the direction."""

    offers = frozenset({"types", "inverse"})

    def forward(self, queries, history):
        links = queries.links
        return Output(typed_score(links.src, links.dst, links.type, links.is_inverse))


def typed_score(src, dst, kind, inverse):
    return SCORES[(src + kind) % NODES, (dst + 3 * inverse) % NODES]


def typed(frame, **protocol):
    reader = partial(EventFile, frame.assign(kind=np.arange(len(frame)) * 7 % 3), type="kind")
    data = LinkData(reader, protocol=Protocol(**protocol))
    data.load()
    return data


def test_the_protocol_of_knowledge_graphs_ranks_as_a_plain_version_does():
    data = typed(events(1500, loops=False), both_directions=True, rank_queries=None)
    table = data.table
    facts = list(zip(table.src, table.dst, table.type, table.time, strict=True))
    true, expected = set(facts), []
    for s, o, r, t in (facts[position] for position in data.split.test):
        objects = [typed_score(s, x, r, 0) for x in range(NODES) if (s, x, r, t) not in true]
        subjects = [typed_score(x, o, r, 1) for x in range(NODES) if (x, o, r, t) not in true]
        for inverse, others in enumerate((np.array(objects), np.array(subjects))):
            own = float(typed_score(s, o, r, inverse))
            expected.append(1 + (others > own).sum() + (others == own).sum() / 2)
    task, _ = run_test(TypedTable(), data)
    assert task.tables["ranks"]["rank"].tolist() == expected
    assert task.tables["ranks"]["inverse"].tolist() == [False, True] * len(data.split.test)
    assert task.results["ranked/events"] == len(data.split.test)
    by_fact = (1 / np.array(expected)).reshape(-1, 2).mean(1)
    interval = [task.results[f"test/rank/mrr/{end}"] for end in ("low", "high")]
    assert task.results["test/rank/mrr"] == pytest.approx(by_fact.mean())
    assert interval == pytest.approx(stats.ttest_1samp(by_fact, 0).confidence_interval())


def test_negatives_are_asked_with_their_true_events_type():
    data = typed(events())
    batch = next(iter(data.train_dataloader()))
    of_batch = data.table.type[data.split.train[batch.item]]
    assert (batch.queries.type.view(-1, 2).numpy() == of_batch[:, None]).all()
    test = data.evaluation.final_examples["test"]
    assert (test.links.type.numpy() == data.table.type[test.position, None]).all()


@pytest.mark.parametrize("kind", [PopularAndUnmet, SharedPartners])
def test_ranking_keeps_to_the_historys_device(kind):
    data = loaded(events())
    queries, rule = data.evaluation.ranking_queries("test", 6), kind(data.spec, 5.0)
    with PretendGPU():
        found = rank(rule, queries, data.past.history.to(GPU))
        assert found.overall.is_cpu
    assert found.overall.equal(rank(rule, queries, data.past.history).overall)


def test_a_sample_fits_the_models_speed():
    def size(part, seconds_each, is_monitored=False, **protocol):
        return Protocol(**protocol).events_to_rank(part, seconds_each, 42_000, is_monitored)

    speeds = (1e-5, 0.02, 0.4, 5, 200)
    assert [size("test", seconds) for seconds in speeds] == [1000, 500, 100, 20, 0]
    assert [size("val", seconds) for seconds in speeds] == [200, 100, 0, 0, 0]
    assert [size("val", seconds, True) for seconds in speeds] == [200, 200, 50, 10, 10]
    assert size("test", 200, rank_queries=None) is None and size("test", 200, rank_queries=7) == 7
    with pytest.raises(ConfigError, match=r"protocol.rank_queries"):
        Protocol(rank_queries="many")


def test_a_ranker_is_monitored_by_its_validation_mrr_and_samples_are_nested():
    few, _ = run_test(Table(), loaded(events(), rank_queries=10))
    data = loaded(events(), rank_queries=None)
    task, trainer = run_test(Table(), data)
    (validated,) = trainer.validate(task, data, verbose=False)
    assert task.monitor == "val/rank/mrr"
    for key in (task.monitor, "val/rank/first_time/hits@10"):
        assert validated[key] == pytest.approx(task.results[key])
    assert 0.5 < task.results["test/rank/shortlist_recall"] < 1
    assert len(few.tables["ranks"].merge(task.tables["ranks"])) == 10


def test_a_limit_on_test_batches_limits_all_the_scoring():
    data = loaded(events())
    whole, _ = run_test(Table(), data)
    task, _ = run_test(Table(), data, limit_test_batches=1)
    true = task.predictions.query("kind == 'true'")
    assert true["logit"].equals(whole.predictions["logit"][:10])  # 10 events with 3 negatives each
    assert task.results["ranked/events"] == 20 < whole.results["ranked/events"]


def test_a_long_split_is_scored_on_whole_blocks():
    data = loaded(events(8000), sample_above=2 * BLOCK, mean_over_blocks=True)
    place = data.scored("test").searchsorted(data.examples("test").position).reshape(2, BLOCK)
    assert (place % BLOCK == np.arange(BLOCK)).all() and place[0, 0] < place[1, 0]
    assert "400 events of val and test" in dict(data.describe())["Sampled"]
    assert len(data.evaluation.ranking_queries("test")) == len(data.scored("test"))


def test_a_pooled_sample_is_spread_over_the_split_and_keeps_each_blocks_negatives():
    data = loaded(events(8000), sample_above=300)
    test, scored, table = data.evaluation.final_examples["test"], data.scored("test"), data.table
    blocks = scored.searchsorted(test.position) // BLOCK
    assert len(test) == 300 and len(set(blocks)) >= len(scored) // BLOCK
    for block, historical in zip(blocks, test.links[:, 2], strict=True):
        first, last = table.time[scored[block * BLOCK : (block + 1) * BLOCK][[0, -1]]]
        times = table.time[(table.src == int(historical.src)) & (table.dst == int(historical.dst))]
        assert times.min() < first and not ((first <= times) & (times <= last)).any()


def test_new_nodes_are_a_split_of_their_own_as_in_dyglib():
    frame = events(3000)
    frame.loc[frame["time"] > 45, "dst"] += NODES * (frame["src"] > 2)
    data = loaded(frame, new_nodes_apart=True, mean_over_blocks=True, rank_queries=0)
    apart, test = data.evaluation.final_examples["new_node"], data.scored("test")
    assert apart.position.tolist() == test[data.subsets(test)["new_node"]].tolist()
    assert set(apart.links.dst[:, 1].tolist()) <= set(apart.links.dst[:, 0].tolist())
    rule = Recency(data.spec)
    logit = rule.of_links(apart.links.flatten(), data.past.history).float().view(-1, 2)
    blocks = [(block.flatten(), [1, 0] * len(block)) for block in logit.split(BLOCK)]
    expected = np.mean([average_precision_score(label, score) for score, label in blocks])
    assert len(blocks) > 1
    assert run_test(rule, data)[0].results["test/new_node/ap"] == pytest.approx(expected)


def test_a_selection_drops_the_hopeless_and_keeps_the_close():
    noise = torch.rand(3, 250, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    chosen = RuleSelection(None, [0, 1, 2, 3])
    for rule, rank_of_each in enumerate(
        [5 + noise[0], 1.01 + noise[1], 1 + noise[2], 1 + noise[2]]
    ):
        chosen.add(rule, rank_of_each)
    chosen.thin(keep=4)
    assert sorted(chosen.running) == [1, 2, 3] and chosen.running.index(2) < chosen.running.index(3)
    chosen.thin(keep=1)
    mrr, events, won = chosen.standings(5).T
    assert won.argmax() == np.nanargmax(mrr) and events.tolist() == [250] * 4 + [0]


def test_each_kind_of_graph_gets_its_rule_and_the_choice_is_cached(monkeypatch):
    rng = np.random.default_rng(0)
    liked = rng.random((200, 12)).argsort(1) + 200  # everyone rates the same twelve items, once
    pairs = rng.permutation(np.c_[np.arange(200).repeat(12), liked.ravel()])
    ratings = pd.DataFrame(pairs, columns=["src", "dst"]).assign(time=range(len(pairs)))
    assert isinstance(validated_rules(loaded(ratings)).best, MetLast)

    nodes = rng.permutation(900).reshape(-1, 3)  # triangles that close among strangers
    pairs = nodes[:, [[0, 1], [2, 1], [0, 2]]].reshape(-1, 2)
    closing = loaded(pd.DataFrame(pairs, columns=["src", "dst"]).assign(time=range(len(pairs))))
    chosen = validated_rules(closing)
    assert isinstance(chosen.best_for_first_time, SharedPartners)
    task, _ = run_test(BestRule(closing.spec), closing)  # one's own Trainer runs the stage too
    assert task.model.choice.rule(closing.spec).half_life == chosen.best.half_life
    assert task.results["lead/rank/mrr"] == 0 < task.results["rule/rank/mrr"]
    monkeypatch.setattr(selection, "is_first_time", None)
    np.testing.assert_array_equal(validated_rules(closing).overall, chosen.overall)


def test_a_timetable_gets_the_clock_and_a_model_that_misses_it_is_behind():
    rng, hours = np.random.default_rng(0), np.arange(24 * 25)
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, unit="h")
    flights = {"src": rng.integers(5, size=len(hours)), "dst": 5 + hours % 24, "time": time}
    data = loaded(pd.DataFrame(flights))
    assert isinstance(validated_rules(data).best, SameTime)
    task, _ = run_test(Recency(data.spec), data)
    assert task.results["rule/rank/mrr"] > 0.95 and task.results["lead/rank/mrr/high"] < 0
    assert task.rule_names["overall"].startswith("this time on earlier days")


def test_groups_of_one_taste_get_a_recommender():
    rng = np.random.default_rng(0)
    liked = rng.random((200, 10)).argsort(1)[:, :7] + 10 * (np.arange(200)[:, None] % 8) + 200
    pairs = rng.permutation(np.c_[np.arange(200).repeat(7), liked.ravel()])
    ratings = pd.DataFrame(pairs, columns=["src", "dst"]).assign(time=range(len(pairs)))
    best = validated_rules(loaded(ratings)).best
    assert isinstance(best, Ease) and isinstance(best, MetLast)


@pytest.fixture(scope="module")
def rule_run(trained):
    every = ("protocol.rank_queries=null", "protocol.val_rank_queries=null")
    return trained("model=rule", *SMALL_PLANTED, *every)


def test_model_rule_is_the_rule_that_stands_beside_every_figure(rule_run):
    metrics = metrics_of(rule_run)
    names = [key.removeprefix("test/") for key in metrics if key.startswith("test/")]
    assert {"rank/mrr/low", "rank/first_time/hits@10", "historical/ap"} <= set(names)
    for name in names:
        assert "first_time" in name or metrics[f"test/{name}"] == metrics[f"rule/{name}"]
    assert metrics["lead/rank/mrr/low"] == metrics["lead/ap/high"] == 0
    rules = pd.read_parquet(rule_run / "rules.parquet")
    assert rules.query("best")["val_mrr"].item() == rules["val_mrr"].max()
    assert metrics["val/rank/mrr"] == pytest.approx(rules["val_mrr"].max(), abs=0.02)
    run = chronolens.load(rule_run)
    stored, own = rules.query("best").iloc[0], run.model.choice.rule(run.spec)
    assert (stored["kind"], stored["half_life"]) == (own.words, own.half_life)


def test_the_figures_and_the_lead_are_those_of_the_saved_ranks(rule_run):
    metrics, ranks = metrics_of(rule_run), pd.read_parquet(rule_run / "ranks.parquet")
    assert len(ranks) == metrics["ranked/events"] == metrics["ranked/of_events"]
    assert metrics["control/rank/mrr"] == pytest.approx((1 / ranks["control_rank"]).mean())
    own, rule = (ranks[f"{who}first_time_rank"].dropna() for who in ("", "rule_"))
    assert metrics["test/rank/first_time/hits@10"] == pytest.approx((own <= 10).mean())
    assert metrics["lead/rank/first_time/mrr"] == pytest.approx((1 / own - 1 / rule).mean())


def test_a_saved_rule_recommends_as_it_was_ranked(rule_run):
    run, ranks = chronolens.load(rule_run), pd.read_parquet(rule_run / "ranks.parquet")
    for event in ranks.query("rank == 1").drop_duplicates(["src", "time"], keep=False)[:3].iloc:
        assert run.recommend(event["src"], event["time"], k=1)["dst"].item() == event["dst"]
    saved = pd.read_parquet(rule_run / "predictions.parquet")[::20]
    np.testing.assert_allclose(run.predict(saved[["src", "dst", "time"]])["logit"], saved["rule"])
