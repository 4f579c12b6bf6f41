"""Choosing how long a snapshot is, and gathering events into snapshots."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from chronolens.data.events import EventTable
from chronolens.data.pairs import TrueEvents
from chronolens.errors import DataError, require
from chronolens.graph.snapshots import period_of
from chronolens.io.clock import DAY, HOUR, MINUTE, WEEK, Clock

MAX_PERIODS = 1_000_000
TRAINING_PERIODS = 20  # at least, where the period is left to us
#: The lengths of time that people would say.
_ROUND_SECONDS = (1, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK, 30 * DAY, 365 * DAY)


def checked_period(table: EventTable, period: float | str) -> float:
    length = table.schema.clock.duration(period)
    require(
        table.time[-1] / length < MAX_PERIODS,
        f"data.period={period} cuts {table.name} into more than {MAX_PERIODS:,} periods",
    )
    return length


def default_period(clock: Clock, training_span: float, tick: float) -> float:
    """The longest round length that leaves enough periods to train on."""
    return round_length(clock, max(training_span / TRAINING_PERIODS, tick))


def round_length(clock: Clock, longest: float) -> float:
    """The longest length up to `longest` that people would say, such as an hour or 500."""
    decade = 10.0 ** np.floor(np.log10(longest) + 1e-9)
    is_of_seconds = clock.in_seconds and longest >= 1
    lengths = _ROUND_SECONDS if is_of_seconds else (decade, 2 * decade, 5 * decade)
    return float(max(length for length in lengths if length <= longest * (1 + 1e-8)))


@dataclass(frozen=True)
class Gathering:
    """Makes a table's events the edges of snapshots. Without a period, each time is a snapshot."""

    period: float | None
    directed: bool
    weight_feature: int | None

    def __call__(self, table: EventTable) -> EventTable:
        self._check_weights(table)
        table = replace(table, time=self.start_of(table.time))
        return table if self.directed else _both_ways(table)

    def start_of(self, time: np.ndarray) -> np.ndarray:
        """The time of the snapshot that holds each time."""
        if self.period is None:
            return time
        return period_of(torch.tensor(time), self.period).numpy() * self.period

    def steps(self, time: np.ndarray) -> np.ndarray:
        """The number of the snapshot that holds each of the ascending times."""
        if self.period is None:
            return np.cumsum(np.diff(time, prepend=time[0]) > 0)
        return period_of(torch.tensor(time), self.period).numpy()

    def _check_weights(self, table: EventTable) -> None:
        if self.weight_feature is None:
            return
        negative = table.row[table.features[:, self.weight_feature] < 0]
        if len(negative):
            raise DataError(f"{table.name}, data row {negative.min()}: a weight cannot be negative")


def _both_ways(table: EventTable) -> EventTable:
    """Each edge whose reverse is not in its snapshot is followed by it, under the same row."""
    listed = TrueEvents(table.src, table.dst, table.time).contain(table.dst, table.src, table.time)
    event = np.repeat(np.arange(len(table)), np.where(listed, 1, 2))
    reverse = np.diff(event, prepend=-1) == 0
    table = table.take(event)
    src, dst = table.src, table.dst
    return replace(table, src=np.where(reverse, dst, src), dst=np.where(reverse, src, dst))
