"""Who will act, who is overdue, and what was out of the ordinary, on the manual's orders."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from chronolens.errors import ConfigError, DataError

ORDERS = pd.read_csv(Path(__file__).parents[2] / "docs/examples/orders.csv", parse_dates=["time"])
END, DAY = ORDERS["time"].max(), pd.Timedelta("1D")


def of_kind(orders, kind):
    return orders[orders["kind"] == kind] if kind else orders


def steady_orders(rng):
    """Thirty customers, each with one order of 4 lines on most days."""
    customer, day = np.nonzero(rng.random((30, 140)) < 0.8)
    orders = pd.DataFrame({"customer": customer + 1, "time": END - day * DAY})
    orders = orders.loc[orders.index.repeat(4)].reset_index(drop=True)
    product = pd.Series(rng.integers(1, 21, len(orders))).map("P{:02}".format)
    customer = orders["customer"].map("C{:02}".format)
    return orders.assign(customer=customer, product=product, kind="purchase")[ORDERS.columns]


@pytest.mark.parametrize("kind", [None, "return"])
def test_a_nodes_pace_is_what_its_rows_say(shop, kind):
    found, orders = shop.activity("14d", type=kind), of_kind(ORDERS, kind)
    assert found["chance"].is_monotonic_decreasing
    assert set(found["node"]) >= set(ORDERS["customer"])
    for line in found.itertuples():
        times = orders["time"][orders["customer"] == line.node]
        if times.empty:
            assert pd.isna(line.last_event) and pd.isna(line.usual_gap) and not line.overdue
            continue
        gaps = times.groupby(times.dt.date).min().diff().dropna().tail(16)
        assert pd.Timestamp(line.last_event) == times.max()
        assert gaps.empty or abs(line.usual_gap - gaps.median()) <= pd.Timedelta("1min")
        is_long = END - times.max() > max(2 * gaps.median(), gaps.quantile(0.9))
        assert line.overdue == (len(gaps) >= 3 and is_long)


def test_the_customer_who_fell_silent_is_overdue(shop):
    found = shop.activity("14d", ["C03", "C02"])
    assert found["node"].tolist() == ["C03", "C02"] and found["overdue"].tolist() == [False, True]
    assert found["chance"][1] < 0.5 < found["chance"][0]  # although nobody had left before
    assert shop.activity("14d", []).empty
    with pytest.raises(DataError, match="new_nodes=True"):
        shop.activity("14d", "newcomer")
    (newcomer,) = shop.activity("14d", "newcomer", new_nodes=True).itertuples()
    assert 0 < newcomer.chance < 1 and pd.isna(newcomer.last_event) and not newcomer.overdue
    returning = shop.activity("14d", ["C03", "C02"], type="return")
    assert (returning["chance"] < found["chance"]).all()


def test_the_chances_of_nodes_add_up_to_those_that_acted(shop):
    result = shop.backtest("7d", since=END - 21 * DAY, k=10, of="activity")
    assert 0.8 < result.summary.loc["chance", "ratio"] < 1.25
    period = result.periods.iloc[-1]
    found = shop.activity("7d", time=period["time"])
    acted = found["node"].isin(
        ORDERS["customer"][ORDERS["time"].between(END - 7 * DAY, END, "left")]
    )
    assert period["actual"] == acted.sum() and period["top_hits"] == acted[:10].sum()
    assert period["squared_error"] == pytest.approx(np.square(found["chance"] - acted).sum())


@pytest.mark.parametrize("kind", [None, "purchase"])
def test_a_bursts_counts_are_in_the_file(shop, kind):
    found, orders = shop.bursts("7d", type=kind), of_kind(ORDERS, kind)
    assert "C03" in set(found["src"][:3]) and found["surprise"].is_monotonic_decreasing
    for line in found.itertuples():
        rows = orders if pd.isna(line.src) else orders[orders["customer"] == line.src]
        rows = rows if pd.isna(line.dst) else rows[rows["product"] == line.dst]
        weeks_ago = (END - rows["time"]) // (7 * DAY)
        assert line.events == (weeks_ago == 0).sum()
        assert line.usual == pytest.approx(weeks_ago.between(1, 16).sum() / 16)


def test_a_planted_burst_and_a_silence_come_first_and_once(shop):
    orders = steady_orders(np.random.default_rng(0))
    is_silent = (orders["customer"] == "C05") & (orders["time"] > END - 7 * DAY)
    burst = orders[:25].assign(customer="C09", product="P03", time=END - DAY)
    planted = shop.with_history(pd.concat([orders[~is_silent], burst]))
    found = planted.bursts("7d")
    assert set(zip(found["src"][:2], found["dst"][:2].fillna(""), strict=True)) == {
        ("C09", "P03"),
        ("C05", ""),
    }
    assert found["src"].isin(["C05", "C09"]).sum() <= 3
    fewer = planted.bursts("7d", only="fewer")
    assert fewer["src"][0] == "C05" and (fewer["events"] < fewer["expected"]).all()
    assert fewer["expected"][0] == pytest.approx(7 * 0.8 * 4, rel=0.2)


def test_a_usual_clump_is_no_burst(shop):
    """Each week, one customer in six places an order of 40 lines. A Poisson count at the mean
    would give each of them 60 bits."""
    rng = np.random.default_rng(0)
    orders = steady_orders(rng).iloc[::4].sample(frac=1 / 34, random_state=0)
    orders = orders.loc[orders.index.repeat(40)]
    orders["product"] = [f"P{number:02}" for number in rng.integers(1, 21, len(orders))]
    found = shop.with_history(orders).bursts("7d", k=100)
    assert 0 < found["surprise"][found["dst"].isna()].max() < 20


def test_the_silence_after_one_large_order_is_no_fall(shop):
    orders = steady_orders(np.random.default_rng(0))
    is_silent = (orders["customer"] == "C05") & (orders["time"] > END - 7 * DAY)
    large = orders[:80].assign(customer="C09", time=END - 10 * DAY)
    others = orders[~is_silent & (orders["customer"] != "C09")]
    found = shop.with_history(pd.concat([others, large])).bursts("7d", k=1000, only="fewer")
    assert found["src"][0] == "C05" and "C09" not in set(found["src"])


def test_a_holiday_is_nobodys_silence(shop):
    orders = steady_orders(np.random.default_rng(1))
    is_open = (orders["time"] <= END - 7 * DAY) | (orders["time"] > END - 2 * DAY)
    found = shop.with_history(orders[is_open]).bursts("7d", only="fewer")
    assert (found["surprise"] < 18).all()


def test_no_burst_depends_on_later_events(shop):
    time = END - 20 * DAY
    cut = shop.with_history(ORDERS[ORDERS["time"] < time])
    pd.testing.assert_frame_equal(cut.bursts("7d", time), shop.bursts("7d", time))


def test_bursts_that_cannot_be_judged_are_refused(shop):
    for ask, error, message in [
        (lambda: shop.bursts("100d"), DataError, "3 earlier periods"),
        (lambda: shop.bursts("7d", "2030-01-01"), DataError, "no event in the"),
        (lambda: shop.bursts("7d", "2010-01-01"), DataError, "no event in the"),
        (lambda: shop.bursts("7d", only="up"), ConfigError, "'more' or 'fewer'"),
        (lambda: shop.bursts(7), ConfigError, "needs its unit"),
    ]:
        with pytest.raises(error, match=message):
            ask()


def test_surprises_group_duplicates_and_ask_with_each_events_type(shop):
    row = ORDERS.tail(1).assign(time=END + DAY)
    rows = pd.concat([row.assign(kind="return")] * 3 + [row.assign(kind="purchase")])
    later = shop.with_events(rows)
    found = later.surprises()
    assert dict(zip(found["type"], found["events"], strict=True)) == {"return": 3, "purchase": 1}
    logit = later.predict(found[["src", "dst", "time", "type"]])["logit"]
    assert_allclose(found["surprise"], np.log2(1 + np.exp(-logit)), atol=1e-5)
    assert later.surprises(type="return")["events"].tolist() == [3]
