"""Pairs and nodes with far more events in the last period than expected, or far fewer.

Events come in clumps, such as the lines of one order, so a Poisson count would raise an alarm for
every clump. Here a count is negative binomial, and varies as much as those before it did.
"""

import math
from typing import Literal

import numpy as np
import pandas as pd

from chronolens.answers.chance.cutoff import ANYONE
from chronolens.answers.chance.model import Chances
from chronolens.answers.frames import with_blanks
from chronolens.data.event_log import EventLog
from chronolens.errors import DataError, require
from chronolens.graph import ANY_TYPE
from chronolens.graph.index import pair_code

LOOKBACK, MIN_PERIODS = 16, 3  # earlier periods with events
WEIGHTS = np.exp(-np.arange(LOOKBACK) / 3)  # of the earlier periods, the latest first
RECENT_PERIODS, LEAST_RECENT = 4, 4  # with fewer events than this, none cannot be far fewer
MOST_AS_LOW = 1 / 3  # of the earlier periods, by weight: a count that is more common is no fall
LEAST_RATIO, LEAST_DIFFERENCE = 1.5, 2.0  # between a count and its expectation
ANYONES_RATE = 0.4  # events a period, which even a pair without a past may have
POOLED_PERIODS = 5  # the periods' worth of belief that a count varies as others do
RISE_VARIANCE, FALL_VARIANCE = 0.4, 0.03  # of a rate, over its square: rates leap up more readily
QUIET = 0.1  # expected events, below which all weigh about the same


def bursts(
    chances: Chances,
    time: float,
    period: float,
    k: int,
    type: int,
    only: Literal["more", "fewer"] | None,
) -> pd.DataFrame:
    """The k most surprising counts of the period that ends at `time`."""
    require(only in (None, "more", "fewer"), f"only must be 'more' or 'fewer', not {only!r}")
    log = chances.log
    periods = _periods(log, time, period)
    # Counts are weighed against the whole log's occasions, so that a holiday is nobody's silence.
    is_occasion = chances.past(time).occasions.is_occasion
    traffic = np.array([max(int(is_occasion[events].sum()), 1) for events in periods])
    found, counts = _counts(log, periods, type)
    kind = np.select([found["src"] == ANYONE, found["dst"] == ANYONE], [1, 2])
    found = found.assign(**_judged(counts, traffic, kind))

    excess = found["events"] - found["expected"]
    smaller = np.minimum(found["events"], found["expected"])
    is_far = excess.abs() >= np.maximum((LEAST_RATIO - 1) * smaller, LEAST_DIFFERENCE)
    # One large order raises the expectation, but the usual silence after it is no news.
    is_as_low = counts[:, 1:] <= counts[:, :1]
    share_as_low = np.average(is_as_low, axis=1, weights=WEIGHTS[: len(periods) - 1])
    is_far &= (excess > 0) | (share_as_low <= MOST_AS_LOW)
    if only is not None:
        is_far &= (excess > 0) == (only == "more")
    found = found[is_far].sort_values("surprise", ascending=False, kind="stable")
    found = _each_once(found, log.is_directed).head(k).reset_index(drop=True)
    for end in ("src", "dst"):
        node = found[end].to_numpy()
        found[end] = with_blanks(log.schema.node_ids(node.clip(min=0)), node == ANYONE)
    return log.labelled(found)


def _periods(log: EventLog, time: float, period: float) -> list[slice]:
    """The events of the last period, and then of the earlier ones in which anything happened."""
    times, clock = log.table.time, log.schema.clock
    periods = [slice(*times.searchsorted([time - period, time]))]
    if periods[0].start == periods[0].stop:
        raise DataError(
            f"The log has no event in the {clock.describe(period)} before "
            f"{pd.Index(clock.format(time))[0]}. Ask for a longer period or another time"
        )
    while (end := periods[-1].start) and len(periods) <= LOOKBACK:
        start = time - period * math.ceil((time - times[end - 1]) / period)
        periods.append(slice(min(times.searchsorted(start), end - 1), end))
    if len(periods) <= MIN_PERIODS:
        raise DataError(
            f"The history is too short for a period of {clock.describe(period)}: a burst needs "
            f"{MIN_PERIODS} earlier periods with events, and there are {len(periods) - 1}. Ask "
            "for a shorter period or a later time"
        )
    return periods


def _counts(log: EventLog, periods: list[slice], type: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The N pairs and nodes with several events in the last period or in the few before it, and
    their [N, periods] counts."""
    table, each = log.table, []
    for events in periods:
        src, dst = table.src[events] - ANYONE, table.dst[events] - ANYONE  # `ANYONE` becomes 0
        if table.type is not None and type != ANY_TYPE:
            src, dst = src[table.type[events] == type], dst[table.type[events] == type]
        if log.is_directed:
            codes = [pair_code(src, dst), pair_code(src, 0 * dst), pair_code(0 * src, dst)]
        else:  # each event is there both ways
            codes = [pair_code(src, dst)[src <= dst], pair_code(src, 0 * dst)]
        each.append(pd.Series(np.concatenate(codes)).value_counts(sort=False))
    now, lately = each[0], pd.concat(each[1 : 1 + RECENT_PERIODS]).groupby(level=0).sum()
    code = np.union1d(now.index[now >= LEAST_DIFFERENCE], lately.index[lately >= LEAST_RECENT])
    counts = np.column_stack([count.reindex(code, fill_value=0) for count in each])
    src, dst = np.divmod(code, 2**31)
    return pd.DataFrame({"src": src + ANYONE, "dst": dst + ANYONE}), counts


def _judged(counts: np.ndarray, traffic: np.ndarray, kind: np.ndarray) -> dict[str, np.ndarray]:
    """`surprise` is in bits, from the chance of a count that is at least as far out. Some of the
    very many quiet pairs always do something unlikely, so each chance is weighed against the
    expected count, as in a weighted Bonferroni test."""
    from scipy.special import betainc  # slow to import

    events, earlier, busy = counts[:, 0], counts[:, 1:], traffic[1:] / traffic[0]
    weight = WEIGHTS[: len(busy)]
    expected = earlier @ weight / (busy @ weight)
    variance = (earlier - expected[:, None] * busy) ** 2 @ weight / (busy @ weight)
    # The quiet ones of each kind show the size of a clump, which is their variance over their mean.
    quietness = 1 / (1 + expected) ** 2
    variances, means = (np.bincount(kind, quietness * each) for each in (variance, expected))
    clump = np.maximum(variances / (means + 1e-9), 1.01)[kind]

    is_rise, rate = events > expected, expected + ANYONES_RATE
    pooled = clump + np.where(is_rise, RISE_VARIANCE, FALL_VARIANCE) * rate
    own_share = weight.sum() / (weight.sum() + POOLED_PERIODS)
    dispersion = np.maximum(own_share * variance / rate + (1 - own_share) * pooled, clump)
    shape = rate / (dispersion - 1)  # so that the variance is dispersion x rate
    high = LEAST_RATIO * expected + ANYONES_RATE  # a rise must be unlikely even at this rate
    at_least = betainc(events.clip(min=1), shape, high / (high + shape))
    at_most = betainc(shape, events + 1, shape / (expected + shape))
    tail = np.where(is_rise, at_least, at_most).clip(1e-290, 1)
    return {
        "events": events,
        "expected": expected,
        "usual": earlier.mean(axis=1),
        "surprise": np.log2(np.sqrt(1 + expected / QUIET) / tail),
    }


def _each_once(found: pd.DataFrame, directed: bool) -> pd.DataFrame:
    """A node's row goes if one of its pairs makes up most of its difference. Otherwise the less
    surprising rows of its pairs go, if they differ in the same direction."""
    found = found.assign(excess=found["events"] - found["expected"], line=range(len(found)))
    is_pair = (found["src"] != ANYONE) & (found["dst"] != ANYONE)
    pairs, nodes = found[is_pair], found[~is_pair]
    ends = [("src", "src"), ("dst", "dst" if directed else "src")]
    both = pd.concat(
        pairs.merge(nodes, left_on=of_pair, right_on=of_node, suffixes=("_pair", "_node"))
        for of_pair, of_node in ends
    )
    share = both["excess_pair"] / both["excess_node"]
    explained = both["line_node"][share > 0.5]
    is_part = (share > 0) & (both["line_node"] < both["line_pair"])
    parts = both["line_pair"][is_part & ~both["line_node"].isin(explained)]
    is_repeat = found["line"].isin(explained) | found["line"].isin(parts)
    return found[~is_repeat].drop(columns=["excess", "line"])
