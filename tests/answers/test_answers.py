"""Who is next, and adding each new day's rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import chronolens
from chronolens.cli.main import main
from chronolens.errors import ConfigError, DataError
from tests.messages import NAMES, messages_table, on

TABLE = messages_table()
CUSTOMERS = [f"C{number:02}" for number in range(1, 53)]
PRODUCTS = [f"P{number:02}" for number in range(1, 49)]
EARLY = "2024-03-01 06:00"
SOURCES = ["hub", "007", "alice"]
LATER = pd.DataFrame(
    {
        "From": ["alice", "newcomer", "hub", "7"],
        "To": ["newcomer", "hub", "alice", "another"],
        "Date": ["2024-03-04 10:00", "2024-03-02 09:00", TABLE["Date"].max(), "2024-03-04 09:00"],
        "Row": range(400, 404),
        "Kind": "mail",
    }
)


@pytest.fixture(scope="module")
def run(trained, messages):
    return chronolens.load(trained(*on(messages, "model=graphmixer", "explainer=recent")))


def scored(run, sources, destinations, time=None):
    pairs = pd.MultiIndex.from_product([sources, destinations], names=["src", "dst"])
    return run.predict(pairs.to_frame(index=False).assign(time=time), new_nodes=True)


def assert_top(found, pairs, k):
    best = pd.concat(rows.nlargest(k, "logit") for _, rows in pairs.groupby("src", sort=False))
    assert found[["src", "dst"]].to_numpy().tolist() == best[["src", "dst"]].to_numpy().tolist()
    assert_allclose(found["logit"], best["logit"], atol=1e-5)


def test_many_sources_get_the_top_of_predict_in_their_order(run, monkeypatch):
    monkeypatch.setattr(run.model, "pairs_per_second", 2 * len(NAMES))  # two sources at once
    for sources in (SOURCES, pd.Series([*SOURCES, "hub"], index=[5, 5, 2, 1]), np.array(SOURCES)):
        assert_top(run.recommend(sources, k=3), scored(run, SOURCES, NAMES), 3)
    assert run.recommend([]).empty and run.recommend(SOURCES, time_limit=0).empty


def test_candidates_may_be_few_or_unknown(run):
    candidates = ["7", "stranger", "Zoë"]
    found = run.recommend(SOURCES, candidates=[*candidates, "7"], new_nodes=True)
    assert_top(found, scored(run, SOURCES, candidates), 10)
    assert run.recommend(SOURCES, candidates=[]).empty


def test_new_only_leaves_out_those_met_by_then(run):
    past = TABLE[TABLE["Date"] < EARLY]
    met = set(map(frozenset, past[["From", "To"]].to_numpy()))
    pairs = scored(run, SOURCES, sorted({*past["From"], *past["To"]}), EARLY)
    unmet = pairs[[frozenset(pair) not in met for pair in pairs[["src", "dst"]].to_numpy()]]
    unmet = unmet.query("src != dst")  # the first self-loop comes later
    assert len(unmet) < len(pairs) - len(SOURCES)
    assert_top(run.recommend(SOURCES, EARLY, k=99, new_only=True), unmet, 99)


def test_a_shortlist_limits_the_pairs_and_keeps_their_scores(run):
    found = run.recommend(SOURCES, k=99, shortlist=5)
    assert found["src"].value_counts().tolist() == [5, 5, 5]
    assert_allclose(found["logit"], run.predict(found)["logit"], atol=1e-5)


def test_no_slot_of_a_shortlist_goes_to_a_node_that_cannot_answer(run):
    loopless = run.with_history(TABLE.query("From != To"))
    assert loopless.recommend(NAMES, shortlist=1)["src"].tolist() == list(NAMES)
    unmet = run.recommend(SOURCES, EARLY, k=1, new_only=True)
    assert run.recommend(SOURCES, EARLY, new_only=True, shortlist=1)["src"].equals(unmet["src"])


def test_a_time_before_the_first_event_is_refused(run):
    with pytest.raises(DataError, match="first event is at 2024-03-01"):
        run.recommend("hub", "2024-02-01")


def test_what_a_search_passes_over_is_never_returned(run, monkeypatch):
    def score_all(src, time, destinations, history, exhaustive):
        scores = torch.zeros(len(src), len(destinations))
        return scores if exhaustive else scores.masked_fill(destinations > 2, -torch.inf)

    monkeypatch.setattr(run.model, "score_all", score_all)
    assert len(run.recommend("hub")) == 3
    for options in ({"exhaustive": True}, {"candidates": NAMES}):
        assert len(run.recommend("hub", **options)) == 10


def test_surprises_are_the_events_that_scored_lowest_at_their_time(run):
    since = "2024-03-02 12:00"
    events = run.predict(TABLE[TABLE["Date"] >= since])
    found = run.surprises(since, k=999)
    assert found.attrs["examined"] == len(found) == len(events)
    assert_allclose(
        found["surprise"], np.log2(1 + np.exp(-events["logit"][found["row"]])), atol=1e-5
    )
    assert found["surprise"].is_monotonic_decreasing
    assert (found[["src", "dst", "time"]] == TABLE.iloc[found["row"], :3].to_numpy()).all(axis=None)
    pair = TABLE[["From", "To"]].apply(frozenset, axis=1)
    first_time = TABLE["Date"] == TABLE["Date"].groupby(pair).transform("min")
    assert found["first_time"].tolist() == first_time[found["row"]].tolist()
    assert run.surprises("2030-01-01").empty


def test_added_rows_answer_as_a_full_reload_and_count_on(run, caplog):
    before = run.recommend(SOURCES, new_only=True)  # so that there is an index to extend
    later, whole = run.with_events(LATER[:2]).with_events(LATER[2:]), pd.concat([TABLE, LATER])
    assert not caplog.text
    for time in (None, "2024-03-02 12:00"):
        found = later.recommend([*SOURCES, "newcomer"], time, k=99)
        pd.testing.assert_frame_equal(
            found, run.recommend([*SOURCES, "newcomer"], time, 99, whole), atol=1e-5
        )
    query = pd.DataFrame({"src": ["newcomer"], "dst": "another"})
    assert set(later.explain(query).to_frame()["row"]) == {400, 401, 403}
    assert set(later.surprises()["row"]) == {402, 403}
    assert run.recommend(SOURCES, new_only=True).equals(before)


def test_new_rows_are_not_taken_for_the_history_unless_that_is_meant(run):
    oldest = TABLE.sort_values("Date").head(1)
    for rows in (LATER, pd.concat([oldest, LATER]), TABLE.sort_values("Date").tail(150)):
        with pytest.raises(DataError, match=r"with_events.*with_history"):
            run.recommend("alice", events=rows)
    assert set(run.with_history(LATER[:1]).recommend("alice")["dst"]) == {"newcomer"}
    for rows in ([TABLE, LATER], TABLE[5:], TABLE.sort_values("Date").head(100)):
        assert len(run.recommend("alice", events=rows)) == 10


def test_an_unknown_id_is_refused_with_the_nearest_ones(run):
    query = pd.DataFrame({"src": ["hub", "alcie"], "dst": "hub"})
    for ask in (
        lambda **options: run.recommend("alcie", **options),
        lambda **options: run.recommend(dst=["alcie"], **options),
        lambda **options: run.recommend("hub", candidates=["alcie"], **options),
        lambda **options: run.predict(query, **options),
        lambda **options: run.explain(query, **options).queries,
    ):
        with pytest.raises(DataError, match=r"'alcie'\. Did you mean 'alice'\?.*new_nodes=True"):
            ask()
        assert np.isfinite(ask(new_nodes=True)["logit"]).all()
    assert "alcie" not in set(run.recommend("hub", k=99)["dst"])


def test_a_product_is_not_taken_for_a_customer(shop):
    for options in ({}, {"new_nodes": True}):
        with pytest.raises(DataError, match="'P01' is an id of product, not of customer"):
            shop.recommend("P01", **options)
    with pytest.raises(DataError, match="it is a src, and a dst is needed"):
        shop.predict(pd.DataFrame({"src": ["C01"], "dst": "C02"}))


def test_a_horizon_on_dates_needs_its_unit(run):
    for horizon in (7, 7.0, "7", np.int64(7)):
        with pytest.raises(ConfigError, match=r"needs its unit: 7(\.0)?d"):
            run.log.duration(horizon)
    assert run.log.duration("7d") == run.log.duration(pd.Timedelta(days=7)) == 604_800


def test_no_column_of_the_users_is_overwritten(run, tmp_path):
    best = run.recommend("alice", k=3)
    with pytest.raises(DataError, match="column called logit, which the answer would overwrite"):
        run.predict(pd.DataFrame({"src": ["alice"], "dst": "hub", "logit": "mine"}))
    with pytest.raises(DataError, match="column called chance"):
        run.predict(best.assign(chance=0.999), horizon="1h")
    best.to_csv(tmp_path / "best.csv", index=False)
    for same in (best, tmp_path / "best.csv"):
        assert_allclose(run.predict(same)["logit"], best["logit"], atol=1e-5)
    assert len(run.with_events(LATER).predict(best)) == 3


@pytest.mark.parametrize("kind", [None, "purchase", "return"])
@pytest.mark.parametrize("side", ["src", "dst"])
@pytest.mark.parametrize(("horizon", "order"), [(None, "logit"), ("30d", "chance")])
def test_either_side_and_any_type_get_the_top_of_predict(shop, kind, side, horizon, order):
    node, others = ("C05", PRODUCTS) if side == "src" else ("P04", CUSTOMERS)
    other_side = "dst" if side == "src" else "src"
    best = shop.recommend(**{side: node}, type=kind, horizon=horizon, k=5)
    everyone = pd.DataFrame(
        {side: node, other_side: others, "type": kind, "inverse": side == "dst"}
    )
    expected = shop.predict(everyone, horizon=horizon).nlargest(5, order)
    assert_allclose(best[order], expected[order], rtol=1e-3, atol=1e-4)
    assert_allclose(shop.predict(best, horizon=horizon)[order], best[order], rtol=1e-3, atol=1e-4)
    assert set(best[side]) == {node} and set(best[other_side]) <= set(others)


@pytest.mark.parametrize("kind", [None, "return"])
def test_a_chance_gets_the_reasons_that_the_outlook_gives(shop, kind):
    lines = shop.outlook("30d", k=5, type=kind, verb="took")
    assert shop.reasons(lines, verb="took") == lines["reasons"].tolist()
    top = lines.iloc[0]
    for side in ("src", "dst"):
        best = shop.recommend(**{side: top[side]}, type=kind, horizon=pd.Timedelta("30D"))
        for first in (best[:1], best.iloc[0]):
            assert shop.reasons(first, verb="took") == [top["reasons"]]


def test_the_reasons_of_chances_need_their_horizon(shop, tmp_path):
    pairs = pd.DataFrame({"src": "C05", "dst": "P04", "type": [None, "return", None]})
    pairs["time"] = ["2024-07-06", "2024-07-06", "2024-07-05"]
    answers = shop.predict(pairs, horizon="30d")
    texts = [shop.reasons(pairs[row : row + 1], horizon="30d")[0] for row in range(3)]
    assert shop.reasons(answers) == texts != shop.reasons(pairs)
    assert shop.reasons(answers.drop(columns="chance")) == shop.reasons(pairs)
    answers.to_csv(path := tmp_path / "answers.csv", index=False)
    with pytest.raises(ConfigError, match="give it, as in horizon="):
        shop.reasons(path)
    assert shop.reasons(path, horizon="30d") == texts
    strangers = pd.DataFrame({"src": ["new"], "dst": "newer"})
    assert "no earlier event" in shop.reasons(strangers, horizon="30d", new_nodes=True)[0]


def test_a_querys_type_and_time_belong_in_its_table(shop):
    for option in ({"type": "return"}, {"time": "2024-07-01"}, {"time": pd.Timestamp("2024-07")}):
        with pytest.raises(DataError, match="put it in a column of the table"):
            shop.predict(pd.DataFrame({"src": ["C05"], "dst": "P04"}), **option)


def test_a_search_by_chance_finds_the_best(shop, monkeypatch):
    whole = shop.recommend(["C05", "C06"], horizon="30d", k=3)
    monkeypatch.setattr("chronolens.answers.recommend.SEARCH_ABOVE", 0)
    pd.testing.assert_frame_equal(shop.recommend(["C05", "C06"], horizon="30d", k=3), whole)


def test_accuracy_is_the_rank_that_recommend_gave_before_each_row(run):
    rows = messages_table(60).assign(Date=lambda rows: rows["Date"].str.replace("-03-", "-04-"))
    later = run.with_events(rows[:30]).with_events(rows[30:])
    found = later.accuracy("1d")

    def reciprocal(row):
        ranked = later.recommend(row["From"], row["Date"], k=99)["dst"]
        same = rows[(rows["From"] == row["From"]) & (rows["Date"] == row["Date"])]
        ranked = ranked[~ranked.isin(same["To"]) | (ranked == row["To"])]
        return 1 / (1 + ranked.tolist().index(row["To"]))

    by_day = rows.apply(reciprocal, axis=1).groupby(rows["Date"].str[:10])
    assert found["period"].str[:10].tolist() == list(by_day.groups)
    assert found["events"].tolist() == by_day.size().tolist()
    assert_allclose(found["mrr"], by_day.mean())
    lead = found["mrr"] - found["rule_mrr"]
    assert (found["lead_low"] <= lead).all() and (lead <= found["lead_high"]).all()
    with pytest.raises(DataError, match=r"with_events.*not as the history"):
        run.accuracy("1d")


def test_rows_may_join_an_old_snapshot_without_direction(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("chronolens.answers.chance.network.MAX_STEPS", 60)
    rng = np.random.default_rng(0)
    edges = pd.DataFrame(rng.integers(12, size=(300, 2)), columns=["src", "dst"])
    edges["time"] = rng.integers(100, size=300)
    edges[:260].to_csv(path := tmp_path / "edges.csv", index=False)
    data = ("data=snapshots", f"data.path={path}", "data.period=5", "data.directed=false")
    run = chronolens.load(trained(*data, "model=edgebank", "explainer=none"))
    run.recommend(0, new_only=True)
    later = run.with_events(edges[260:])
    added, whole = later.log, run.with_history(edges).log
    assert added.table.frame(range(len(added.table))).equals(
        whole.table.frame(range(len(whole.table)))
    )
    assert later.recommend(range(12), 30, new_only=True).equals(
        run.recommend(range(12), 30, events=edges, new_only=True)
    )
    assert sorted(later.surprises(k=99)["row"]) == list(range(260, 300))
    outlook = later.outlook(5)
    assert not outlook[["src", "dst"]].apply(frozenset, axis=1).duplicated().any()
    turned = outlook.rename(columns={"src": "dst", "dst": "src"})
    assert_allclose(later.predict(turned, horizon=5)["chance"], outlook["chance"], rtol=1e-4)

    assert later.reasons(turned) == outlook["reasons"].tolist()

    pair = pd.DataFrame({"src": ["0"], "dst": "1;2", "time": 100})
    twice = later.with_events(pair, id_separator=";").with_events(edges)
    assert twice.surprises(since=100)["row"].tolist() == [300, 300]

    best = later.recommend([1, 2], k=2)
    assert best["dst"].map(type).eq(str).all()
    assert len(later.cast(best, like=edges).merge(edges, on=["src", "dst"])) > 0


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_cast_gives_the_callers_dates(run, zone):
    own = TABLE.assign(Date=pd.to_datetime(TABLE["Date"]).dt.tz_localize(zone))
    found = run.cast(run.surprises(), like=own)
    assert found["time"].tolist() == own["Date"][found["row"]].tolist()


@pytest.mark.parametrize("kind", ["stream", "snapshots"])
def test_a_folder_of_the_first_format_answers_too(kind):
    old = chronolens.load(Path(__file__).parents[1] / "store/saved/format_1" / kind)
    odd = old.surprises(k=3)
    best = old.recommend(odd["src"], k=2, shortlist=4)
    assert len(best) == 2 * odd["src"].nunique()
    assert_allclose(best["logit"], old.predict(best)["logit"], atol=1e-5)
    if kind == "stream":
        rows = old.log.table.frame(range(-5, 0))[["dst", "src", "time"]]
        rows = rows.set_axis(["src", "dst", "time"], axis=1)
        rows = rows.assign(Row=0, Kind="mail")
        assert old.with_events(rows).accuracy("30y")["events"].tolist() == [5]


def test_wrong_arguments_are_refused(run):
    for ask, message in [
        (lambda: run.recommend(TABLE), "an id or a list"),
        (lambda: run.recommend([["alice"]]), "an id or a list"),
        (lambda: run.recommend("hub", shortlist=0), "shortlist must be"),
        (lambda: run.recommend("hub", shortlist=5, candidates=["7"]), "neither candidates"),
        (lambda: run.recommend("hub", time_limit="1s"), "number of seconds"),
        (lambda: run.recommend("hub", newonly=True), "no argument newonly"),
        (lambda: run.predict(TABLE, horizn="7d"), "no argument horizn"),
        (lambda: run.recommend("hub", reasons=True), "use run.reasons"),
        (lambda: run.outlook("1h", src="hub"), "no argument src"),
        (lambda: run.surprises(since="7d"), "length of time: give a moment, such as 2024"),
        (lambda: run.recommend("hub", separator=";"), "how to read events="),
        (lambda: run.recommend("hub", dst="7"), "Give src, or else dst"),
        (lambda: run.recommend("hub", type="mail"), "train it with data.type"),
        (lambda: run.surprises(k=1.5), "k must be"),
        (lambda: run.cast(TABLE, like=TABLE[["Row"]]), "called From, To, src or dst"),
    ]:
        with pytest.raises(ConfigError, match=message):
            ask()


def test_the_commands_take_several_files_and_reading_options(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dates = pd.to_datetime(LATER["Date"]).dt.strftime("%d.%m.%Y %H:%M")
    for name, rows in (("a.txt", slice(2)), ("b.txt", slice(2, 4))):
        LATER.assign(Date=dates)[rows].to_csv(name, sep="|", index=False)
    (tmp_path / "ids.txt").write_text("alice\r\n\r\nnewcomer\n")
    shared = [f"run={run.path}", "separator=|", "data.date_format=%d.%m.%Y %H:%M", "k=3"]
    sources = ["src=[hub,007]", "sources=ids.txt", "candidates=ids.txt"]
    main(["recommend", *shared, *sources, "add=a.txt", "add=b.txt", "out=best.parquet"])
    main(["surprises", *shared, "add=[a.txt,b.txt]", "out=odd.parquet"])
    later = run.with_events(LATER)
    best = later.recommend([*SOURCES, "newcomer"], k=3, candidates=["alice", "newcomer"])
    assert_top(pd.read_parquet("best.parquet"), best, 3)
    assert pd.read_parquet("odd.parquet")["row"].equals(later.surprises(k=3)["row"])
