"""What the stream models must reach. benchmarks/sig_tables.py makes the full-length runs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from chronolens.data.generated import Planted
from chronolens.graph import Queries
from chronolens.metrics.influence import of_pairs
from chronolens.models.edgebank import EdgeBank
from chronolens.store.config import composed
from chronolens.training.plan import Plan
from tests.small import SIG_WITH_EVIDENCE, metrics_of


@pytest.mark.parametrize(
    ("name", "memory", "kind", "published"),
    [
        ("uci", 1.0, "random", 0.7620),
        ("wikipedia", 1.0, "random", 0.9037),
        ("enron", 0.15, "random", 0.8353),
        ("uci", 0.15, "historical", 0.6550),
    ],
)
def test_edgebank_reproduces_its_published_figures(real_data, name, memory, kind, published):
    path = real_data(f"dyglib/ml_{name}.csv.gz")
    options = ["model=edgebank", "protocol=dyglib"]
    data = Plan.of(composed([*options, "data=dyglib", f"data.path={path}"])).data
    data.load()
    test, model = data.test_dataloader()[1], EdgeBank(data.spec, memory, num_recent=1)
    links = test.links[:, [0, 1 + data.evaluation.final_examples["test"].kinds.index(kind)]]
    logit = model(Queries.of(links.flatten()), test.history).logit.view(-1, 2)
    assert of_pairs(logit, data.protocol.block)["ap"].value == pytest.approx(published, abs=0.01)


def test_the_rule_and_edgebank_reproduce_tgbs_leaderboard(trained, real_data):
    wikipedia = ("data=dyglib", f"data.path={real_data('dyglib/ml_wikipedia.csv.gz')}")
    every_event = ("protocol=tgb", "protocol.rank_queries=null")  # a short run ranks ten
    metrics = metrics_of(trained("model=edgebank", *wikipedia, *every_event))
    assert (metrics["ranked/events"], metrics["ranked/destinations"]) == (23_621, 1000)
    assert metrics["rule/rank/mrr"] == pytest.approx(0.821, abs=0.002)
    assert metrics["test/rank/mrr"] == pytest.approx(0.495, abs=0.002)


def test_sig_plus_beats_edgebank_on_uci_after_a_few_steps(trained, real_data):
    real_data("uci")
    metrics = metrics_of(
        trained(
            "model=sig_plus",
            "data=uci",
            "stages.tally.steps=30",
            "trainer.limit_train_batches=3",
            "protocol.sample_above=1000",
            "explain.num_queries=40",
            "explain.fidelity=true",
        )
    )
    assert metrics["test/ap"] > 0.95 > metrics["control/ap"]
    assert metrics["test/new_node/ap"] > 0.9
    assert metrics["explain/self/aufsc"] > metrics["explain/random/aufsc"]


PLANTED = (
    *("model=sig_plus", "model.width=16", "model.num_recent=24", "stages.tally.steps=80"),
    *("data.num_events=6000", "data.num_nodes=200", "trainer.limit_train_batches=2"),
    *("protocol.sample_above=300", "explain.num_queries=60", "explain.fidelity=true"),
)


@pytest.fixture
def planted(trained):
    return trained(*PLANTED)


def test_sig_plus_finds_the_planted_causes(planted):
    metrics = metrics_of(planted)
    assert metrics["explain/self/precision"] >= 0.95
    assert metrics["explain/recent/precision"] <= 0.35
    assert metrics["explain/self/over_random/fidelity@0.2/low"] > 0


def test_the_structural_head_alone_sees_the_triangles(trained):
    small = ("model.width=16", "model.num_recent=24", "optimizer.lr=1e-2", "explainer=none")
    folder = trained(*SIG_WITH_EVIDENCE, *small, "protocol.sample_above=1000")
    scored = pd.read_parquet(folder / "predictions.parquet").query("kind in ('true', 'random')")
    triangles = scored[Planted().read().causes[scored["row"], 1] >= 0]
    assert roc_auc_score(triangles["label"], triangles["head_structural"]) >= 0.7


def test_the_metrics_are_those_of_the_saved_predictions(planted):
    metrics, scored = metrics_of(planted), pd.read_parquet(planted / "predictions.parquet")
    for kind, prefix in (
        ("random", ""),
        ("historical", "historical/"),
        ("inductive", "inductive/"),
    ):
        rows = scored[scored["kind"].isin(["true", kind])]
        for source, column in (("test", "logit"), ("control", "control"), ("rule", "rule")):
            expected = average_precision_score(rows["label"], rows[column])
            assert metrics[f"{source}/{prefix}ap"] == pytest.approx(expected)


def test_explanations_belong_to_the_predictions_that_they_number(planted):
    events = pd.read_parquet(planted / "explanations.parquet")
    asked = pd.read_parquet(planted / "predictions.parquet").loc[events["query"]]
    assert set(events["explainer"]) == {"self", "pair_first", "recent", "random"}
    assert set(asked["kind"]) == {"true", "random"}
    assert (events["time"].to_numpy() < asked["time"].to_numpy()).all()
    ends, theirs = (frame[["src", "dst"]].to_numpy() for frame in (events, asked))
    assert (ends[:, :, None] == theirs[:, None, :]).any(axis=(1, 2)).all()


def test_the_time_unit_does_not_matter(trained, tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("units"), Planted(600, 20).read().frame(np.arange(550))
    figures, quick = [], ("explainer=none", "trainer.limit_train_batches=2")
    for factor in (1, 1000, 10**9):
        frame.assign(time=(frame["time"] + 1_700_000_000) * factor).to_csv(
            folder / f"{factor}.csv", index=False
        )
        run = trained("data=events", f"data.path={folder}/{factor}.csv", *quick)
        figures.append(metrics_of(run)["test/ap"])
    assert figures == pytest.approx([figures[0]] * 3, abs=1e-4)


def test_reddit_runs_on_a_file_in_jodies_layout(trained, tmp_path, monkeypatch):
    rng, count = np.random.default_rng(0), 400
    rows = np.column_stack(
        [
            rng.integers(20, size=(count, 2)),
            np.arange(count),
            np.zeros(count),
            rng.random((count, 172)),
        ]
    )
    (tmp_path / "reddit").mkdir()
    header = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features"
    np.savetxt(
        tmp_path / "reddit/reddit.csv", rows, fmt="%g", delimiter=",", header=header, comments=""
    )
    monkeypatch.setenv("CHRONOLENS_DATA", str(tmp_path))
    run = trained("model=sig", "data=reddit", "model.num_recent=5", "explain.num_queries=2")
    assert '"num_event_features": 172' in (run / "run.json").read_text()
    assert '"num_nodes": 40' in (run / "run.json").read_text()
    assert np.isfinite(metrics_of(run)["explain/self/fall@5"])


def test_edgebank_ranks_as_its_control_does_and_frozen_blocks_do_not_depend_on_the_sample(trained):
    small = ("model=edgebank", "data.num_events=3000", "data.num_nodes=40")
    metrics = metrics_of(trained(*small))
    assert metrics["test/rank/mrr"] == metrics["control/rank/mrr"]

    data = Plan.of(composed([*small, "protocol=dyglib"])).data
    data.load()
    sampled = np.arange(0, 440, 7)
    starts = data.evaluation.block_starts(data.scored("test")[sampled])
    assert starts.equal(data.test_dataloader()[1].links.time[sampled, 0])
