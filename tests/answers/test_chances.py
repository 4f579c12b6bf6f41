"""The chance of a link within a horizon: its parts against plain versions, then as users ask."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import chronolens
from chronolens.answers.backtest import DecayedCount
from chronolens.answers.chance import calibration, network
from chronolens.answers.chance.cutoff import EACH_TYPE, NodeCutoff, PairCutoff
from chronolens.answers.chance.evidence import DECAY_DAYS, pair_evidence
from chronolens.answers.chance.timescale import DAY, WEEK, TimeScale
from chronolens.errors import ConfigError, DataError
from chronolens.graph import ANY_TYPE, Links
from chronolens.io.clock import Clock
from tests.messages import contents

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
MAIL = ("data=events", "data.src=sender", "data.dst=recipient", "data.time=sent_at")
RULE = ("model=edgebank", "explainer=none")
TABLE = pd.read_csv(EXAMPLES / "messages.csv", parse_dates=["sent_at"]).iloc[:, :3]
ORDERS = pd.read_csv(EXAMPLES / "orders.csv", parse_dates=["time"])
DESKS = sorted({*TABLE["sender"], *TABLE["recipient"]})
EVERY_PAIR = pd.DataFrame(product(DESKS, DESKS), columns=["src", "dst"])
MONDAY, DAYS = pd.Timestamp("2024-06-03"), pd.Timedelta("1D")


@pytest.fixture(scope="module", autouse=True)
def small_samples(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHRONOLENS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(network, "CUTOFFS", 12)
        patch.setattr(network, "MAX_STEPS", 60)
        patch.setattr(calibration, "DRAWS", 1500)
        patch.setattr("chronolens.answers.backtest.DRAWS", 6000)
        yield


@pytest.fixture(scope="module")
def run(trained):
    return chronolens.load(trained(*MAIL, f"data.path={EXAMPLES / 'messages.csv'}", *RULE))


def with_rows_at(times, table=TABLE):
    added = table.sample(len(times), random_state=0).assign(sent_at=pd.to_datetime(times))
    return pd.concat([table, added])


def every_chance(run, table, time=None, horizon="7d"):
    run = run.with_history(table, as_written=True)
    return run.predict(EVERY_PAIR.assign(time=time), horizon=horizon)["chance"]


def test_evidence_is_what_plain_loops_count(run):
    past, table, rng = run.chances.past(run.log.now), run.log.table, np.random.default_rng(1)
    event = rng.integers(len(table), size=30)
    src, dst, time = table.src[event], table.dst[event], table.time[rng.permutation(event)]
    src[0] = 99  # a node that no event has
    parts = pair_evidence(past, Links(*map(torch.tensor, (src, dst, time)))).parts
    day = table.frame(range(len(table)))["time"].str[:10]
    rows = list(zip(table.src, table.dst, table.time, day, strict=True))
    for query, (u, v, now) in enumerate(zip(src, dst, time, strict=True)):
        earlier, first_of_day = [row for row in rows if row[2] < now], {}
        for a, b, t, date in earlier:
            first_of_day.setdefault((a, b, date), (a, b, t))
        occasions = list(first_of_day.values())
        days = np.array([(now - t) / DAY for a, b, t in occasions if (a, b) == (u, v)])[-32:]
        decayed = np.exp(-days / DECAY_DAYS.numpy()[:, None]).sum(axis=1)
        on_this_weekday = np.exp(-days / 28) @ (-days % 7 < 1)
        counts = [
            (parts["pair"][query, 6], sum(row[:2] == (u, v) for row in earlier)),
            (parts["reverse"][query, 6], sum(row[:2] == (v, u) for row in earlier)),
            (parts["source"][query, 7], sum(a == u for a, _, _ in occasions)),
            (parts["destination"][query, 15], sum(b == v for _, b, _ in occasions)),
            (parts["clock"][query, 4], 4 * on_this_weekday),
            *zip(parts["pair"][query, -len(DECAY_DAYS) :], 10 * decayed, strict=True),
        ]
        found, expected = zip(*counts, strict=True)
        assert_allclose(np.expm1(found), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "kind", "types"),
    [
        ("run", PairCutoff, ANY_TYPE),
        ("shop", PairCutoff, EACH_TYPE),
        ("shop", PairCutoff, 1),
        ("shop", NodeCutoff, EACH_TYPE),
    ],
)
def test_a_weighted_sample_stands_for_all_that_is_known(request, monkeypatch, name, kind, types):
    monkeypatch.setattr("chronolens.answers.chance.cutoff.MAX_READ", 300)
    chances = request.getfixturevalue(name).chances
    time, rng = chances.log.table.time, torch.Generator().manual_seed(0)
    cutoff = kind(chances.past(time[-1]), time[-600], types)
    sources, destinations = cutoff.known.sum(1).tolist()
    size, repeats = (600, 12) if kind is PairCutoff else (20, 50)
    samples = [cutoff.sample(np.array([len(time)]), size, 30, rng) for _ in range(repeats)]
    weight = torch.cat([sample.weight for sample in samples]) / repeats
    of_type = torch.cat([sample.links.type_or_any for sample in samples])
    linked = torch.cat([sample.first == 0 for sample in samples])
    population = sources * destinations if kind is PairCutoff else sources
    for one in of_type.unique():
        assert weight[of_type == one].sum() == pytest.approx(population, rel=0.12)
    came = cutoff.arrivals(cutoff.count, len(time))
    assert weight[linked].sum() == pytest.approx(len(came), rel=0.15)


def test_the_chances_of_poisson_pairs_are_near_the_true_ones(run, monkeypatch):
    monkeypatch.setattr(network, "CUTOFFS", 32)
    monkeypatch.setattr(network, "MAX_STEPS", 250)
    rng = np.random.default_rng(0)
    pairs, weekly = EVERY_PAIR.sample(300, random_state=0), np.repeat([0.1, 0.5, 2], 100)
    table = pairs.iloc[np.repeat(np.arange(300), rng.poisson(30 * weekly))]
    ages = pd.to_timedelta(rng.integers(30 * WEEK, size=len(table)), unit="s")
    table = table.set_axis(["sender", "recipient"], axis=1).assign(sent_at=MONDAY - ages)
    poisson = run.with_history(table)
    for days in (2, 7, 21):
        chance = poisson.predict(pairs, horizon=days * DAYS)["chance"].to_numpy()
        true = 1 - np.exp(-days / 7 * weekly)
        # The level follows the last week, whose links here are 14% above their mean by chance.
        assert_allclose(chance.reshape(3, -1).mean(1), true[::100], atol=0.12)


def test_the_rival_counts_and_is_calibrated(run):
    table, now = run.log.table, run.log.time("2024-07-01")
    cutoff = PairCutoff(run.chances.past(run.log.now), now)
    counts = DecayedCount(WEEK).log_counts(cutoff, run.log.queries(EVERY_PAIR).links).exp()
    faded = np.exp((table.time - now) / WEEK)[table.time < now]
    assert_allclose(counts[2:4].sum(1), [faded.sum(), 2 * faded.sum()], rtol=1e-5)
    week = TABLE[TABLE["sent_at"].between("2024-06-03", "2024-07-01")]
    links = week.groupby(week["sent_at"].dt.isocalendar()["week"]).apply(
        lambda rows: len(rows.drop_duplicates(["sender", "recipient"]))
    )
    until_july = run.with_history(TABLE[TABLE["sent_at"] < "2024-07-09"])
    (predicted,) = until_july.backtest("7d", "2024-07-01").periods["count_predicted"]
    assert predicted == pytest.approx(links.mean(), rel=0.15)


def test_a_chance_never_falls_as_the_horizon_grows(run):
    pairs = pd.concat([EVERY_PAIR[:400], pd.DataFrame({"src": ["nobody"], "dst": "Legal"})])
    horizons = ["1min", "5h", "1d", "6.9d", 7 * DAYS, "7.1d", "20d", "4w", "68d"]
    chance = np.array([run.predict(pairs, horizon=h, new_nodes=True)["chance"] for h in horizons])
    assert (np.diff(chance, axis=0) >= 0).all() and (chance[-1] > chance[0]).all()
    assert chance.min() > 0 and chance.max() <= 1


def test_chances_follow_the_clock(run):
    def expected(time, horizon):
        return run.predict(EVERY_PAIR.assign(time=time), horizon=horizon)["chance"].sum()

    assert expected("2024-08-03", "2d") < 2 < 10 < expected("2024-08-05", "1d")
    assert expected("2024-08-05 20:00", "6h") < 1 < 6 < expected("2024-08-05 09:00", "6h")


@pytest.mark.parametrize(
    "times",
    [
        ["1970-01-01"],
        ["2025-08-02 10:00"],
        ["1900-01-01 00:00", "2026-01-01 09:00", "2031-05-05 12:00"],
        pd.date_range("2019-01-01", "2024-01-01", periods=400).floor("s"),
    ],
    ids=["1970", "a year late", "both ends", "a thin start"],
)
def test_far_times_that_are_kept_leave_the_chances_right(run, times):
    clean = run.predict(EVERY_PAIR, horizon="7d")["chance"]
    found = every_chance(run, with_rows_at(times))
    assert found.sum() == pytest.approx(75, rel=0.2)  # the pairs that link in a usual week
    assert found[clean.nlargest(10).index].mean() > 0.75 * clean.nlargest(10).mean()


@pytest.mark.parametrize("stray_days", [(), (1, 2, 4, 7, 8, 10)])
def test_the_chances_are_right_after_a_shutdown(run, stray_days):
    """The same log, with a pause of two weeks put into it."""
    before = every_chance(run, TABLE, MONDAY + DAYS)
    paused = TABLE.assign(sent_at=TABLE["sent_at"] + (TABLE["sent_at"] > MONDAY) * 14 * DAYS)
    paused = with_rows_at([MONDAY + (day + 0.4) * DAYS for day in stray_days], paused)
    after = every_chance(run, paused, MONDAY + 15 * DAYS)
    assert after.sum() == pytest.approx(before.sum(), rel=0.12)
    assert np.corrcoef(before, after)[0, 1] > 0.9


def test_a_backtest_leaves_out_the_periods_of_a_shutdown(run):
    is_shut = TABLE["sent_at"].between(MONDAY, MONDAY + 14 * DAYS)
    shut = run.with_history(TABLE[~is_shut & (TABLE["sent_at"] < "2024-06-25")])
    result = shut.backtest("7d", since="2024-05-27")
    assert [str(time)[:10] for time in result.periods["time"]] == ["2024-05-27", "2024-06-17"]
    assert "2 left out" in repr(result) and 0.8 < result.summary["ratio"].iloc[0] < 1.3


def test_a_lasting_fall_is_no_shutdown(run):
    is_kept = (TABLE["sent_at"] < MONDAY) | (TABLE.index % 15 == 0)
    assert every_chance(run, TABLE[is_kept], MONDAY + 21 * DAYS).sum() < 25


def test_the_gaps_of_a_dwindling_log_are_no_shutdowns(run):
    days = np.random.default_rng(0).uniform(0.5, 1, 40) * np.linspace(3, 12, 40)
    days[30] = 60  # far longer than the gaps before it
    times = TABLE["sent_at"].max() + pd.to_timedelta(days.cumsum(), unit="D").floor("s")
    dwindling = run.with_history(with_rows_at(times, TABLE[::4]), as_written=True)
    shutdowns = dwindling.chances.past(dwindling.log.now).shutdowns
    assert_allclose((shutdowns.end - shutdowns.start) / DAY, [60])


def test_the_silence_after_the_files_end_soon_stops_counting(run):
    rng = np.random.default_rng(0)
    ages = pd.to_timedelta(rng.integers(10 * WEEK, size=len(TABLE)), unit="s")
    daily = run.with_history(TABLE.assign(sent_at=MONDAY - ages))
    found = [daily.activity("7d", DESKS, MONDAY + days * DAYS) for days in (2, 3.9, 4, 5, 9, 365)]
    for later in found[1:]:
        assert later["overdue"].equals(found[0]["overdue"])
        assert_allclose(later["chance"], found[0]["chance"], atol=0.1)


def test_a_silence_reads_the_same_whether_or_not_the_file_goes_on(run):
    is_shut = TABLE["sent_at"].between(MONDAY, MONDAY + 14 * DAYS)
    for time in (MONDAY + 1.5 * DAYS, MONDAY + 10 * DAYS):
        cut = every_chance(run, TABLE[TABLE["sent_at"] < MONDAY], time)
        assert_allclose(every_chance(run, TABLE[~is_shut], time), cut, rtol=1e-5)


@pytest.mark.parametrize("stray", [-(10**9), 10**9])
def test_a_stray_number_does_not_set_the_scale_of_time(stray):
    time, clock = np.arange(0.0, 30_000, 7), Clock("integer", 0)
    scale = TimeScale.of(np.sort(np.append(time, stray)), clock)
    assert scale.week == TimeScale.of(time, clock).week == 1000


def test_the_split_changes_no_chance(run, trained, tmp_path, monkeypatch):
    path = f"data.path={EXAMPLES / 'messages.csv'}"
    other = chronolens.load(trained(*MAIL, path, "data.split=[0.1,0.45,0.45]", *RULE))
    expected = run.predict(EVERY_PAIR, horizon="7d")["chance"]
    monkeypatch.setenv("CHRONOLENS_CACHE", str(tmp_path))
    assert other.predict(EVERY_PAIR, horizon="7d")["chance"].equals(expected)


def test_no_chance_depends_on_later_events(shop, tmp_path, monkeypatch):
    times = ["2024-06-12 12:00:00", "2024-06-11 09:00:00"]
    queries = ORDERS[:200].assign(time=times * 100, kind=["return", None, None, "purchase"] * 50)
    is_later = ORDERS["time"] >= times[0]
    changed = ORDERS.assign(product=ORDERS["product"].mask(is_later, "new"))
    changed = changed.assign(kind=ORDERS["kind"].mask(is_later, "gift"))
    chances = []
    for number, events in enumerate((ORDERS[~is_later], changed)):
        monkeypatch.setenv("CHRONOLENS_CACHE", str(tmp_path / str(number)))
        given = shop.with_history(events, as_written=True)
        chances.append(given.predict(queries, horizon="7d")["chance"])
    assert_allclose(*chances, rtol=1e-6)
    alone = given.predict(queries[1:2], horizon="7d")["chance"]
    assert alone.item() == pytest.approx(chances[0][1], rel=1e-4)


def test_a_later_self_loop_changes_nothing_earlier(run, tmp_path, monkeypatch):
    monkeypatch.setattr("chronolens.answers.outlook.chance_reasons", lambda *_: "")
    expected = run.outlook("7d", "2024-06-04", k=4000)
    monkeypatch.setenv("CHRONOLENS_CACHE", str(tmp_path))
    is_later = TABLE["sent_at"] >= "2024-06-04"
    loops = run.with_history(TABLE.assign(sender=TABLE["sender"].mask(is_later, TABLE.recipient)))
    found = loops.outlook("7d", "2024-06-04", k=4000)
    assert found.equals(expected) and (found["src"] != found["dst"]).all()


def test_each_type_has_its_own_chance(shop):
    pairs = ORDERS[["customer", "product"]].drop_duplicates()
    bought, returned, either = (
        shop.predict(pairs.assign(kind=kind), horizon="14d")["chance"]
        for kind in ("purchase", "return", None)
    )
    assert (either >= np.maximum(bought, returned)).all()
    share = (ORDERS["kind"] == "return").sum() / (ORDERS["kind"] == "purchase").sum()
    assert share / 2 < returned.sum() / bought.sum() < 2.5 * share
    outlook = shop.outlook("14d", k=5, type="return")
    assert_allclose(outlook["chance"], returned.nlargest(5), rtol=1e-4)
    assert_allclose(shop.predict(outlook, horizon="14d")["chance"], outlook["chance"], rtol=1e-4)


@pytest.mark.parametrize("new_only", [False, True])
def test_the_outlook_is_the_top_of_all_pairs(run, new_only):
    pairs = run.predict(EVERY_PAIR.query("src != dst"), horizon="7d")
    if new_only:
        met = set(map(frozenset, TABLE[["sender", "recipient"]].to_numpy()))
        pairs = pairs[[frozenset(pair) not in met for pair in pairs[["src", "dst"]].to_numpy()]]
    found, expected = run.outlook("7d", k=30, new_only=new_only), pairs.nlargest(30, "chance")
    assert found[["src", "dst"]].equals(expected[["src", "dst"]].reset_index(drop=True))
    assert_allclose(found["chance"], expected["chance"], rtol=1e-4)
    assert found["reasons"].str.endswith(".").all()
    for line in [] if new_only else found.itertuples():  # their own meetings come first
        assert line.src in line.reasons.split(".")[0] and line.dst in line.reasons.split(".")[0]


def test_the_fit_is_cached_as_plain_arrays_outside_the_run(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CHRONOLENS_CACHE", str(tmp_path))
    before = contents(run.path)
    first = chronolens.load(run.path).outlook("7d", k=5)
    (saved,) = tmp_path.rglob("hazard.npz")
    assert all(array.dtype == np.float32 for array in np.load(saved).values())
    monkeypatch.setattr(network.HazardNetwork, "fit", lambda *_: pytest.fail("it fits again"))
    assert chronolens.load(run.path).outlook("7d", k=5).equals(first)
    assert contents(run.path) == before


@pytest.mark.parametrize("kind", [None, "return"])
def test_the_backtest_is_what_scoring_every_pair_gives(shop, kind):
    start = ORDERS["time"].max() - 14 * DAYS
    result = shop.backtest("14d", since=start, k=50, type=kind)
    assert len(result.periods) == 1 and "decayed count" in repr(result)
    period, known = result.periods.iloc[0], ORDERS[ORDERS["time"] < start]
    every = pd.MultiIndex.from_product([known["customer"].unique(), known["product"].unique()])
    queries = every.to_frame(index=False, name=["customer", "product"])
    chance = shop.predict(queries.assign(time=start, kind=kind), horizon="14d")["chance"]
    came = ORDERS[ORDERS["time"].between(start, start + 14 * DAYS, inclusive="left")]
    came = came[came["kind"] == kind] if kind else came
    linked = every.isin(came.set_index(["customer", "product"]).index)
    assert period["actual"] == linked.sum() > 0
    assert period["predicted"] == pytest.approx(chance.sum(), rel=0.03)
    assert period["squared_error"] == pytest.approx(np.square(chance - linked).sum(), rel=0.01)
    assert period["top_hits"] == linked[chance.nlargest(50).index].sum()


def test_a_question_that_the_history_cannot_answer_is_refused(run):
    for ask, error, message in [
        (lambda: run.outlook("1y"), DataError, "too short for a horizon of 1 y"),
        (lambda: run.outlook("7d", "2024-01-20"), DataError, "a chance needs 50 over"),
        (lambda: run.outlook("7d", "2020-01-01"), DataError, "it has 0 events"),
        (lambda: run.activity("7d", time="2020-01-01"), DataError, "it has 0 events"),
        (lambda: run.backtest("60d"), DataError, "too short"),
        (lambda: run.backtest("7d", "2024-08-01"), ConfigError, "a whole horizon"),
        (lambda: run.backtest("1min", "2024-06-01"), ConfigError, "the limit is 1,000"),
        (lambda: run.backtest("7d", of="nodes"), ConfigError, "'pairs' or 'activity'"),
        (lambda: run.outlook("7d", type="mail"), ConfigError, "data.type"),
        (lambda: run.outlook("soon"), ConfigError, "not a length of time"),
        (lambda: run.predict(EVERY_PAIR, horizon="0d"), ConfigError, "above 0"),
    ]:
        with pytest.raises(error, match=message):
            ask()
