"""How well the model ranks the rows that came after its training, beside the simple rule."""

import numpy as np
import pandas as pd
import torch

from chronolens.answers.surprises import chosen_events
from chronolens.data.event_log import EventLog
from chronolens.data.ranking_queries import RankingQueries
from chronolens.errors import DataError, require
from chronolens.graph import ANY_TYPE, DataSpec
from chronolens.metrics.influence import of_ranks
from chronolens.models.ranking import rank
from chronolens.models.rules.base import LinkRule
from chronolens.models.rules.best import every_rule
from chronolens.models.rules.selection import RuleStandings
from chronolens.models.scoring import Scorer

MAX_PERIODS = 1000
LEAST_RANKED, MOST_RANKED = 50, 1000  # events of a period
WORK = 60  # all periods together score this many times the model's `pairs_per_second`
COLUMNS = [
    *("period", "events", "ranked", "mrr", "rule_mrr", "lead_low", "lead_high"),
    *("hits@10", "rule_hits@10"),
]


def accuracy(
    scorer: Scorer, log: EventLog, spec: DataSpec, period: float, type: int
) -> pd.DataFrame:
    """A line for each period with added events. Each event is ranked as a test event is: among
    all destinations, and from strictly earlier events."""
    if not log.added_at:
        raise DataError(
            "accuracy ranks the rows that run.with_events(rows) or add=FILE added, and there are "
            "none. Give a longer version of the training file to those, and not as the history"
        )
    table, history = log.table, log.history.to(scorer.device)
    queries = _ranking_queries(log, table.row >= log.added_at[0], type)
    if not len(queries):
        return pd.DataFrame(columns=COLUMNS)

    starts = _period_starts(log, table.time[queries.position], period)
    periods = np.unique(starts)
    require(len(periods) <= MAX_PERIODS, f"That makes over {MAX_PERIODS:,} periods: ask for longer")
    affordable = WORK * scorer.model.pairs_per_second / len(queries.candidates) / len(periods)
    most = int(np.clip(affordable, LEAST_RANKED, MOST_RANKED))
    rule, lines = _best_rule(log, spec), []
    for start, written in zip(periods, log.schema.clock.format(periods), strict=True):
        events = np.flatnonzero(starts == start)
        sample = queries[np.random.default_rng(0).permutation(events)[:most]]
        ours = of_ranks(rank(scorer.model, sample, history).overall)
        rules = of_ranks(rank(rule, sample, history).overall)
        mrr = ours["mrr"].value, rules["mrr"].value
        lead = (ours["mrr"] - rules["mrr"]).interval(lowest=-1)
        hits = ours["hits@10"].value, rules["hits@10"].value
        lines.append([written, len(events), len(sample), *mrr, *lead, *hits])
    return pd.DataFrame(lines, columns=COLUMNS)


def _best_rule(log: EventLog, spec: DataSpec) -> LinkRule:
    """On the last sixth of the rows that the run had before any were added."""
    own = _ranking_queries(log, log.table.row < log.added_at[0], ANY_TYPE)
    latest = np.random.default_rng(0).permutation(np.arange(len(own) * 5 // 6, len(own)))
    return RuleStandings.of(every_rule(spec), own[latest], log.history).best


def _ranking_queries(log: EventLog, is_chosen: np.ndarray, type: int) -> RankingQueries:
    table, positions = log.table, chosen_events(log, is_chosen, type)
    candidates = torch.from_numpy(np.flatnonzero(np.bincount(table.dst)))
    return RankingQueries(positions, log.links(positions), candidates, log.has_self_loops(np.inf))


def _period_starts(log: EventLog, time: np.ndarray, period: float) -> np.ndarray:
    """Periods count from the first of the ascending times, or with dates from its midnight, and
    they follow the clock on the wall."""
    clock = log.schema.clock
    if not clock.has_dates:
        return np.asarray(time - (time - time[0]) % period)
    shown = clock.dates(time).tz_localize(None)
    since_midnight = (shown - shown[0].normalize()).total_seconds().to_numpy()
    number = since_midnight // period
    first_of_period = np.searchsorted(np.maximum.accumulate(number), number)
    return np.round(time - since_midnight % period, 6)[first_of_period]
