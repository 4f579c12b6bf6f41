"""Predicting, recommending and explaining with a finished run."""

import numpy as np
import pandas as pd
import pytest
import torch

import chronolens
from chronolens.errors import ConfigError, DataError
from chronolens.explain.events.pgexplainer import PGExplainer
from tests.messages import IDS, NAMES, QUICK, messages_table, on
from tests.small import SMALL_PLANTED

TABLE = messages_table()
ASKED = ["src", "dst", "time"]
MIDDLE, AFTER = "2024-03-02 00:00", "2024-03-04 00:00"
SHORT_FIT = (
    "explainer=[pgexplainer,tgnnexplainer]",
    "explainer.pgexplainer.num_steps=5",
    "explainer.tgnnexplainer.num_rollouts=5",
    "explainer.tgnnexplainer.navigator.num_steps=5",
)
VARIANTS = {
    "tally": (),
    "sig_plus": ("model=sig_plus",),
    "tgn": ("model=tgn",),
    "tgat": ("model=tgat",),
    "landmarks": ("model=graphmixer", "data.landmarks=3", *SHORT_FIT),
    "bipartite": ("model=sig", "data.bipartite=true", "data.as_written=[ids]"),
}


@pytest.fixture(scope="module")
def run(trained, messages):
    return chronolens.load(trained(*on(messages)))


@pytest.fixture(scope="module", params=VARIANTS)
def any_run(request, trained, messages):
    return chronolens.load(trained(*on(messages, *VARIANTS[request.param])))


def pairs(*rows):
    return pd.DataFrame(rows, columns=ASKED[: len(rows[0])])


def evaluated(run):
    return pd.read_parquet(run.path / "predictions.parquet")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=1e-4)


def test_predict_gives_the_evaluated_scores_in_any_order(any_run, device, messages):
    run, saved = chronolens.load(any_run.path, str(device)), evaluated(any_run)
    saved = saved.sample(frac=1, random_state=0)
    for events in (None, messages, TABLE):
        answers = run.predict(saved[ASKED], events)
        pd.testing.assert_frame_equal(answers[ASKED], saved[ASKED])
        assert_close(answers["logit"], saved["logit"])
    assert saved["logit"].nunique() > 50


def test_no_score_moves_when_later_events_change(any_run):
    queries = pairs(*[(src, "hub", MIDDLE) for src in NAMES])
    earlier = TABLE[TABLE["Date"] < MIDDLE]
    changed = pd.concat([earlier, TABLE.assign(Date=MIDDLE, To="newcomer")])
    for events in (earlier, changed):
        assert_close(any_run.predict(queries, events)["logit"], any_run.predict(queries)["logit"])


def test_newer_events_with_new_nodes_are_used(any_run):
    news = TABLE.head(3).assign(From="newcomer", To=["alice", "hub", "stranger"], Date=AFTER)
    events = pd.concat([TABLE, news])
    queries = pairs(("newcomer", "hub", "2024-03-04 00:05"))
    before, after = any_run.predict(queries, new_nodes=True), any_run.predict(queries, events)
    assert np.isfinite([before["logit"], after["logit"]]).all()
    assert before["logit"][0] != after["logit"][0]
    rows = any_run.explain(queries, "pbone", events).to_frame()["row"]
    assert {400, 401, 402} <= set(rows)
    assert "stranger" in set(any_run.recommend("alice", k=99, events=events)["dst"])
    assert any_run.predict(queries, new_nodes=True).equals(before)


def test_a_known_id_in_another_spelling_is_refused(run, caplog):
    run.predict(pairs(("7", "hub")), TABLE.replace({"0": "newcomer"}))
    assert not caplog.text
    query, decomposed = pairs(("Zoë", "hub")), TABLE.replace({"Zoë": "Zoe\u0308"})
    assert run.predict(query, decomposed).equals(run.predict(query)) and not caplog.text
    with pytest.raises(DataError, match=r"'ALICE'.*data\.ids=loose"):
        run.predict(query, TABLE.replace({"alice": "ALICE"}))


def test_nodes_without_a_past_get_a_score_and_an_empty_explanation(any_run):
    queries = pairs(("nobody", "no one", AFTER), ("alice", "hub", "2020-01-01 00:00"))
    assert np.isfinite(any_run.predict(queries, new_nodes=True)["logit"]).all()
    why = any_run.explain(queries, new_nodes=True)
    assert why.to_frame().empty and len(why.queries) == 2


def test_a_pair_scores_differently_now_in_an_hour_and_in_a_year(any_run):
    now = pd.Timestamp(TABLE["Date"].max()) + pd.Timedelta(minutes=1)
    times = [now + pd.Timedelta(hours=hours) for hours in (0, 1, 8766)]
    assert any_run.predict(pairs(*[("alice", "hub", t) for t in times]))["logit"].nunique() == 3


def test_explain_gives_the_runs_own_explanations(any_run):
    name = list(any_run.config["explainer"])[-1]
    saved = pd.read_parquet(any_run.path / "explanations.parquet").query("explainer == @name")
    numbers = saved["query"].unique()
    why = any_run.explain(evaluated(any_run).loc[numbers, ASKED], name)
    ours = why.to_frame().assign(query=lambda frame: numbers[frame["query"]])
    both = ours.merge(saved, on=["query", "row", *ASKED], validate="1:1")
    assert why.explainer == name and len(both) == len(ours) == len(saved)
    assert_close(both["score_x"], both["score_y"])
    assert_close(why.queries["logit"], evaluated(any_run).loc[numbers, "logit"])


def test_no_time_means_just_after_the_last_event(run):
    now = (pd.Timestamp(TABLE["Date"].max()) + pd.Timedelta(minutes=1)).strftime("%Y-%m-%d %H:%M")
    timed = run.predict(pairs(("alice", "hub", now), ("7", "007", now)))
    for queries in (pairs(("alice", "hub"), ("7", "007")), timed[ASKED].assign(time=[now, None])):
        answers = run.predict(queries)
        assert answers["logit"].equals(timed["logit"])
        assert (pd.to_datetime(answers["time"], format="ISO8601") == now).all()
    last = TABLE.loc[TABLE["Date"].idxmax()]
    assert last["Row"] in set(run.explain(pairs((last["From"], last["To"]))).to_frame()["row"])


def test_the_callers_table_and_random_state_are_left_alone(run):
    queries = pd.DataFrame({"To": ["hub"], "note": ["mine"], "From": ["alice"]}, index=[9])
    copy, state = queries.copy(), torch.get_rng_state()
    answers = chronolens.load(run.path).predict(queries)
    run.explain(queries, "pbone")
    assert list(answers) == ["To", "note", "From", "time", "logit"]
    assert list(answers.index) == [9]
    assert queries.equals(copy) and torch.get_rng_state().equal(state)


def test_every_explained_event_is_its_row_in_the_file(trained, messages):
    run = chronolens.load(trained(*on(messages, *VARIANTS["sig_plus"])))
    why = run.explain(pairs(*[(src, "hub", MIDDLE) for src in NAMES]))
    events = why.to_frame()
    assert list(events) == ["query", "row", "src", "dst", "time", "score", "added", "kept"]
    assert np.array_equal(events[ASKED], TABLE.loc[events["row"], ["From", "To", "Date"]])
    assert set(IDS) <= set(events["src"]) and (events["time"] < MIDDLE).all()
    assert events.groupby("query")["score"].is_monotonic_decreasing.all()
    nodes = why.to_frame("nodes")
    assert list(nodes) == ["query", "node", "step", "feature", "score", "kept"]
    assert len(nodes) and set(nodes["node"]) <= set(NAMES)


def test_an_early_event_is_explained_by_its_history_as_it_was_then(any_run):
    of_hub = TABLE[(TABLE["From"] == "hub") | (TABLE["To"] == "hub")].sort_values("Date")
    any_run.predict(of_hub)
    early = of_hub.iloc[[20]]
    then = TABLE[TABLE["Date"] < early["Date"].item()]
    now, at_the_time = (any_run.explain(early, "pbone", e).to_frame() for e in (None, then))
    assert list(now["row"]) == list(then["Row"].iloc[at_the_time["row"]])
    assert_close(now["score"], at_the_time["score"])


def test_recommend_ranks_every_known_destination(run):
    everyone = run.predict(pairs(*[("alice", dst, MIDDLE) for dst in NAMES]))
    best = run.recommend("alice", MIDDLE, k=4)
    assert list(best) == [*ASKED, "logit"]
    assert list(best["dst"]) == list(everyone.nlargest(4, "logit")["dst"])
    assert_close(best["logit"], everyone["logit"].nlargest(4))
    first = TABLE.nsmallest(1, "Row").assign(Date="2024-02-29 12:00", From="alice", To="early")
    known = run.recommend("alice", "2024-02-29 18:00", events=pd.concat([TABLE, first]))
    assert list(known["dst"]) == ["early"]


def test_integer_ids_and_large_times_come_back_exactly(trained, tmp_path):
    rng, start = np.random.default_rng(0), 4_000_000_000_000_000_000
    user, item = rng.integers(5, size=(2, 200))
    table = pd.DataFrame({"user": user, "item": 2 * item, "ts": start + np.arange(200)})
    table.to_parquet(tmp_path / "clicks.parquet")
    options = ("data=events", f"data.path={tmp_path}/clicks.parquet", "data.bipartite=true")
    run = chronolens.load(trained(*options, "data.as_written=[dates]", "model=graphmixer", *QUICK))
    best = run.recommend(2, k=99)
    assert sorted(best["dst"]) == [0, 2, 4, 6, 8]  # item 2 is not user 2
    assert set(best["src"]) == {2} and set(best["time"]) == {start + 200}
    mixed = pairs((2, 2, start + 101), (2, 2, start + 101)).astype({"time": "Int64"})
    mixed.loc[1, "time"] = None
    assert list(run.predict(mixed)["time"]) == [start + 101, start + 200]
    events = run.explain(mixed).to_frame()
    assert (events[ASKED].to_numpy() == table.to_numpy()[events["row"].to_numpy(int)]).all()


def test_a_node_feature_file_describes_nodes_that_only_a_query_brings(trained, messages, tmp_path):
    ids = [*NAMES[::-1], "small", "large"]
    pd.DataFrame({"id": ids, "size": [*range(len(NAMES)), -5, 50]}).to_csv(
        tmp_path / "people.csv", index=False
    )
    folder = trained(*on(messages, "model=graphmixer", f"data.node_features={tmp_path}/people.csv"))
    run, queries = chronolens.load(folder), pairs(("small", "hub"), ("large", "hub"))
    logit = run.predict(queries, new_nodes=True)["logit"]
    assert logit[0] != logit[1]
    (tmp_path / "people.csv").unlink()
    assert_close(chronolens.load(folder).predict(queries, new_nodes=True)["logit"], logit)


def test_a_shifted_run_predicts_from_the_added_events_too(trained):
    run = chronolens.load(trained(*SMALL_PLANTED, *QUICK, "model=graphmixer", "data.shift=0.5"))
    saved = evaluated(run)
    assert_close(run.predict(saved[ASKED])["logit"], saved["logit"])
    events = run.explain(saved[ASKED].tail(20), "recent").to_frame()
    assert events["added"].any() and (events["row"].isna() == events["added"]).all()


def test_an_explainer_that_learns_is_fitted_once(trained, messages, monkeypatch):
    run = chronolens.load(trained(*on(messages, *VARIANTS["landmarks"])))
    queries, fits, fit = pairs(("alice", "hub")), [], PGExplainer.fit
    monkeypatch.setattr(PGExplainer, "fit", lambda *args: fits.append(fit(*args)))
    assert run.explain(queries).to_frame().equals(run.explain(queries).to_frame())
    assert len(fits) == 1
    after_training = TABLE[TABLE["Date"] > "2024-03-02 18:00"]
    for events in (TABLE, after_training):
        assert run.with_history(events).explain(queries).to_frame()["score"].nunique() > 3


@pytest.mark.parametrize("name", ["pbone", "recent", "random"])
def test_an_explainer_can_be_chosen_afterwards(run, name, device):
    queries = pairs(("alice", "hub"))
    why = chronolens.load(run.path, str(device)).explain(queries, name)
    assert why.explainer == name and why.to_frame()["score"].nunique() > 1
    assert set(why.to_frame()["row"]) == set(run.explain(queries).to_frame()["row"])


def test_no_queries_give_no_answers(run):
    assert list(run.predict(pd.DataFrame(columns=ASKED))) == [*ASKED, "logit"]


def test_bad_questions_are_refused(run, monkeypatch):
    one = pairs(("alice", "hub"))
    monkeypatch.setattr("chronolens.answers.run.MAX_EXPLAINED", 5)
    for ask, error, message in [
        (lambda: run.explain(one, "pbon"), ConfigError, "choose one of .*pbone"),
        (lambda: run.explain(one, ["self", "pbone"]), ConfigError, "one explainer's name"),
        (lambda: run.explain(pd.concat([one] * 6)), DataError, "1 to 5 queries, not 6"),
        (lambda: run.explain(one).to_frame("edges"), ConfigError, "'events' or 'nodes'"),
        (lambda: run.predict(one[["src"]]), DataError, "destination"),
        (lambda: run.predict(one.assign(time=5)), DataError, "times are dates"),
        (lambda: run.predict([("alice", "hub")]), DataError, "path or a DataFrame"),
        (lambda: run.predict(one, TABLE.drop(columns="Kind")), DataError, "lacks features.*Kind"),
        (lambda: run.predict(one, TABLE.head(0)), DataError, "no (events|rows)"),
        (lambda: run.recommend("alice", k=0), ConfigError, "k must be"),
        (lambda: run.recommend("alice", [MIDDLE]), ConfigError, "one time"),
        (lambda: run.recommend(""), DataError, "empty"),
        (lambda: chronolens.load(run.path, "quantum"), ConfigError, "device='quantum'"),
    ]:
        with pytest.raises(error, match=message):
            ask()
