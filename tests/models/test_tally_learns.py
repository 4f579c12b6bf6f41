"""Tally learns, through whole runs, mechanisms that are planted one at a time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import chronolens
from chronolens.errors import ConfigError
from chronolens.graph import Output
from chronolens.models.base import LinkModel
from chronolens.models.tally import Tally
from tests.small import SMALL_RUN

QUICK = (*SMALL_RUN, "model.breadth=4", "model.depth=50", "explainer=none")
QUICK += ("protocol.rank_queries=200", "protocol.sample_above=200", "model.events_per_epoch=8000")
ORDERS = Path(__file__).parents[2] / "docs/examples/orders.csv"
GROUPS, NODES = 4, 400
STOPS, FILMS, VIEWERS = 24, 200, 300


@pytest.fixture(scope="module")
def flagged_events():
    """No pair meets twice. A source links within its group, and half of the time to the latest
    member whose incoming event was flagged."""
    rng = np.random.default_rng(0)
    rows, met, flagged = [], set(), list(range(GROUPS))
    while len(rows) < 2400:
        src = int(rng.integers(NODES))
        dst = int(rng.integers(NODES // GROUPS)) * GROUPS + src % GROUPS
        follows = rng.random() < 0.5
        dst = flagged[src % GROUPS] if follows else dst
        if src != dst and frozenset((src, dst)) not in met:
            met.add(frozenset((src, dst)))
            flag = not follows and rng.random() < 0.5
            flagged[src % GROUPS] = dst if flag else flagged[src % GROUPS]
            rows.append((src, dst, len(rows), int(flag)))
    return pd.DataFrame(rows, columns=["src", "dst", "time", "flag"])


@pytest.fixture(scope="module")
def flagged(flagged_events, tmp_path_factory):
    groups = pd.DataFrame({"id": range(NODES), "group": [f"g{n % GROUPS}" for n in range(NODES)]})
    options = {"features": ["flag"], "node_features": groups, "out": tmp_path_factory.mktemp("run")}
    return chronolens.train(flagged_events, *QUICK, "trainer.max_epochs=2", **options)


def test_it_uses_event_and_node_features_where_no_pair_repeats(flagged, flagged_events):
    assert flagged.metrics["test/rank/mrr"] > 2 * flagged.metrics["rule/rank/mrr"]
    with_flags, without = (
        flagged.predict(flagged_events.tail(300), events=history)["logit"].mean()
        for history in (flagged_events, flagged_events.assign(flag=0))
    )
    assert with_flags > without + 0.3
    best = flagged.recommend(list(range(20)), k=20, new_only=True)
    assert (best["src"] % GROUPS == best["dst"] % GROUPS).mean() > 0.9


def test_a_logit_of_zero_is_as_likely_as_a_random_destination(flagged):
    everyone = flagged.recommend(list(range(40)), k=NODES)
    assert 0.5 < np.exp(everyone["logit"]).mean() < 2


def test_the_clock_stays_off_where_times_are_mere_steps(flagged):
    assert flagged.model.patterns.clock is None


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """A ride goes to the stop of its hour. Children watch cartoons and pensioners westerns, and
    some of their ages are blank."""
    rng, count = np.random.default_rng(0), 6000
    time = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(30 * 86400, size=count), "s")
    viewer, rides = rng.integers(VIEWERS, size=count), rng.random(count) < 0.5
    viewer = np.where(rng.random(count) < 0.3, VIEWERS + np.arange(count), viewer)  # come once
    film = 2 * rng.integers(FILMS // 2, size=count) + viewer % 2
    events = pd.DataFrame({"src": [f"v{n}" for n in viewer], "time": time})
    events["dst"] = np.where(rides, [f"stop{h}" for h in time.hour], [f"film{n}" for n in film])
    events["kind"] = np.where(rides, "ride", "watch")
    known = np.unique(viewer)
    ages = np.where(known % 2, 65, 8) + rng.integers(-3, 4, len(known))
    people = pd.DataFrame({"id": [f"v{n}" for n in known], "age": ages}).astype({"age": float})
    people.loc[::20, "age"] = None
    films = pd.DataFrame({"id": [f"film{n}" for n in range(FILMS)]})
    films["genre"] = ["cartoon", "western"] * (FILMS // 2)
    options = {"type": "kind", "src_table": people, "dst_table": films}
    return chronolens.train(events, *QUICK, out=tmp_path_factory.mktemp("run"), **options)


def test_the_type_and_the_hour_of_a_question_decide_its_answer(town):
    for hour in (3, 11, 20):
        time = f"2024-03-31 {hour}:30"
        assert town.recommend("v1", time, k=1, type="ride")["dst"].tolist() == [f"stop{hour}"]
        assert town.recommend("v1", time, type="watch")["dst"].str.startswith("film").all()


def test_a_ride_is_explained_by_rides_to_its_stop_at_that_hour(town):
    ride = town.recommend("v1", "2024-03-31 11:30", k=1, type="ride")
    strongest = town.explain(ride).to_frame().nlargest(3, "score")
    assert (strongest["dst"] == "stop11").all()


def test_nodes_that_are_added_later_are_ranked_by_their_features(town):
    people = pd.DataFrame({"id": ["child", "pensioner"], "age": [7, 66]})
    films = pd.DataFrame({"id": ["new cartoon", "new western"], "genre": ["cartoon", "western"]})
    later = town.with_events(None, src_table=people, dst_table=films)
    for person, parity in (("child", 0), ("pensioner", 1)):
        best = later.recommend(person, k=5, type="watch")["dst"]
        old = best[best.str.startswith("film")].str.removeprefix("film").astype(int)
        assert len(old) >= 4 and (old % 2 == parity).all()
        pairs = pd.DataFrame({"src": person, "dst": films["id"], "kind": "watch"})
        assert later.predict(pairs)["logit"].argmax() == parity


def test_who_will_come_to_a_film_are_those_of_its_age(town):
    for film in (10, 11):
        coming = town.recommend(dst=f"film{film}", k=20, type="watch")["src"]
        assert (coming.str.removeprefix("v").astype(int) % 2 == film % 2).mean() >= 0.85


def test_taste_finds_what_walks_cannot_on_dense_ratings(tmp_path):
    """Each viewer rates 30 films once, most of them from two of 30 shelves."""
    rng, rows = np.random.default_rng(0), []
    for viewer in range(500):
        liked = np.isin(np.arange(600) // 20, rng.choice(30, 2, replace=False))
        chance = np.where(liked, 30.0, 1.0)
        films = rng.choice(600, 30, replace=False, p=chance / chance.sum())
        rows += [(f"v{viewer}", f"film{film}", rng.integers(10**6)) for film in films]
    ratings = pd.DataFrame(rows, columns=["src", "dst", "time"])
    options = (*QUICK, "model.events_per_epoch=4000", "protocol.rank_queries=1000")
    with_taste, without = (
        chronolens.train(
            ratings, *options, f"stages.patterns.taste={on}", out=tmp_path / on
        ).metrics
        for on in ("auto", "false")
    )
    assert with_taste["test/rank/mrr"] > 2 * without["test/rank/mrr"]
    assert with_taste["test/rank/mrr"] > 0.8 * with_taste["rule/rank/mrr"]


class Shrunk(Tally):
    def loss(self, output, labels):
        return super().loss(output, labels) | {"size": output.logit.square().mean()}


class OwnRanker(LinkModel):
    traits = frozenset({"ranks"})
    num_recent = 5

    def __init__(self, spec, memory):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def forward(self, queries, history):
        links = queries.links
        met = history.between(links.src, links.dst, links.time, self.num_recent)
        return Output(self.weight * met.weight.sum(1))


def test_it_learns_and_is_tested_on_how_much_of_a_catalogue_never_sells(tmp_path):
    """Half of the events are a product's only one, and nine products in ten have none."""
    rng, count = np.random.default_rng(0), 2000
    product = np.where(rng.random(count) < 0.5, rng.integers(50, size=count), 50 + np.arange(count))
    rows = pd.DataFrame({"user": rng.integers(100, size=count), "item": product})
    catalogue = pd.DataFrame({"id": range(10_000), "aisle": rng.choice(list("abc"), 10_000)})
    options = {"dst_table": catalogue, "bipartite": True, "out": tmp_path}
    run = chronolens.train(
        rows.assign(time=range(count)), *QUICK, "trainer.max_epochs=1", **options
    )
    assert run.metrics["ranked/destinations"] == len(catalogue)
    everything = run.recommend(7, k=len(catalogue), exhaustive=True)
    unsold = everything[~everything["dst"].isin(product)]
    assert np.exp(unsold["logit"]).sum() / np.exp(everything["logit"]).sum() < 0.7  # truly a half


def test_an_overridden_loss_is_trained_on_and_the_guard_accepts_tallys_reads(tmp_path):
    orders = pd.read_csv(ORDERS).assign(quantity=lambda rows: rows.index % 5)
    options = {"src": "customer", "dst": "product", "type": "kind", "features": ["quantity"]}
    own = (f"model._target_={__name__}.Shrunk", "model.events_per_epoch=300")
    run = chronolens.train(
        orders, *QUICK, *own, "stages.patterns.clock=true", out=tmp_path, **options
    )
    assert pd.read_csv(run.path / "curves.csv")["train/loss_size"].item() > 0


def test_any_model_with_the_trait_ranks_gets_the_ranking_loss(trained):
    run = trained("model=edgebank", f"model._target_={__name__}.OwnRanker", "data.num_events=1000")
    assert pd.read_csv(run / "curves.csv")["train/loss_rank"].item() > 0
    assert torch.load(run / "best.ckpt", weights_only=True)["state_dict"]["model.weight"] > 0


def test_a_model_that_cannot_use_types_says_so_before_training(tmp_path):
    options = {"src": "customer", "dst": "product", "type": "kind", "out": tmp_path}
    with pytest.raises(ConfigError, match=r"SIG cannot tell types.*data\.type=null"):
        chronolens.train(ORDERS, "model=sig", *SMALL_RUN, **options)
    assert not list(tmp_path.iterdir())
