"""Whether the clock and taste help on this data, judged on a sample of validation events."""

import math
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Self

import torch
from torch import Tensor, nn

from chronolens.data.links import LinkData
from chronolens.errors import require
from chronolens.graph import DataSpec, History, Links, Stream
from chronolens.graph.clock import DAY, SameTimeWindows, WallClock
from chronolens.graph.index import pair_code
from chronolens.graph.taste import TasteTables, nearby_neighbours
from chronolens.graph.timeline import Timeline
from chronolens.models.tally.patterns import Patterns
from chronolens.models.tally.taste import TABLES
from chronolens.tasks.stage import Stage

SAMPLE = 2000
PLAIN_DAYS = (DAY, 1000 * DAY, 1440.0, 24.0)  # in seconds, milliseconds, minutes and hours
LEAST_CLOCK_GAIN = 0.03  # in the log likelihood of an event
LEAST_TASTE_SHARE = 0.06  # of the MRR that repeating earlier partners gives
FIRST_CUTOFF, CUTOFF_GROWTH = 400, 1.2  # in events


@dataclass(frozen=True)
class FindPatterns(Stage):
    """`clock` and `taste` are "auto", or true or false to overrule validation."""

    clock: bool | str = "auto"
    taste: bool | str = "auto"

    def __post_init__(self) -> None:
        check_switches("stages.patterns", self.clock, self.taste)

    @classmethod
    def suiting(cls, module: nn.Module) -> Self | None:
        return cls() if isinstance(module, Patterns) else None

    def __call__(self, data: LinkData) -> dict[str, Tensor]:
        validation, history = data.scored("val"), data.past.history
        sample = data.links(validation[:: -(-len(validation) // SAMPLE)])
        training_end = float(data.table.time[data.split.train[-1]])
        return self.state(sample, history, data.spec, training_end)

    def state(
        self, sample: Links, history: History, spec: DataSpec, training_end: float
    ) -> dict[str, Tensor]:
        day, tables = None, {}
        if self.clock:
            days = (DAY,) if spec.dated else PLAIN_DAYS
            gain, day = max((clock_gain(sample, history, spec, day), day) for day in days)
            if self.clock == "auto" and gain < LEAST_CLOCK_GAIN:
                day = None
        times = cutoffs(history.stream, training_end)
        if self.taste == "auto" and not taste_helps(sample, history, training_end):
            times = []
        if self.taste and times:
            for name, (fit, _) in TABLES.items():
                tables[name] = TasteTables.fit(history.stream, times, fit)
        return Patterns.state_of(day, tables)


def check_switches(stage: str, clock: bool | str, taste: bool | str) -> None:
    for name, value in (("clock", clock), ("taste", taste)):
        require(value in ("auto", True, False), f"{stage}.{name} must be auto, true or false")


def clock_gain(links: Links, history: History, spec: DataSpec, day: float) -> float:
    """How much likelier the true destinations are by the same time on earlier days than by the
    whole of those days: among all events, or among the source's own."""
    if not spec.tick <= day <= spec.span / 4:
        return 0.0
    clock, query, gains = WallClock.of(spec, day), torch.arange(len(links)), []
    everything = Timeline(history, history.index.everything, torch.zeros_like(query))
    wholes = everything, Timeline.sent(history, links.src)
    parts = Timeline.received(history, links.dst), Timeline.pair(history, links.src, links.dst)
    for days, minutes in ((range(1, 15), 720), (range(7, 36, 7), 5040)):
        near = SameTimeWindows.of(history, links.time, clock, days)
        around = SameTimeWindows.of(history, links.time, clock, days, minutes)
        for part, whole in zip(parts, wholes, strict=True):
            usual = (around.counts(part, query).sum(1) + 0.1) / (
                around.counts(whole, query).sum(1) + 1
            )
            then = (near.counts(part, query).sum(1) + usual) / (
                near.counts(whole, query).sum(1) + 1
            )
            gains.append(float((0.5 + 0.5 * then / usual).log().mean()))
    return max(gains)


def taste_helps(links: Links, history: History, training_end: float) -> bool:
    """Whether the neighbours of a source's last destinations find new ones, and often enough to
    matter beside its repeats."""
    own = history.recent(links.src, links.time, 200)
    is_repeat = own.partner == links.dst[:, None]
    repeating = float((is_repeat / torch.arange(1, 201)).amax(1).mean())
    if repeating > 0.25:  # new destinations could not add enough
        return False
    table = TasteTables.fit(history.stream, [_just_after(training_end)], nearby_neighbours)
    chosen = own.partner.masked_fill(~own.outgoing, -1)[:, :10]
    slot, neighbour, strength = table.read(chosen, links.time)
    row = (slot // chosen.shape[1])[:, None].expand_as(neighbour)
    pair, vote = pair_code(row, neighbour.long().clamp(min=0)).unique(return_inverse=True)
    score = torch.zeros(len(pair)).index_add_(0, vote.flatten(), strength.float().flatten())
    row, node = pair >> 31, pair & (2**31 - 1)
    score *= history.between(links.src[row], node, links.time[row], 1).id[:, 0] < 0
    true = torch.zeros(len(links)).index_add_(0, row, score * (node == links.dst[row]))
    rank = torch.zeros(len(links)).index_add_(0, row, (score >= true[row]).float())
    finding = ((true > 0) / rank.clamp(min=1)).mean()
    return bool(finding > max(LEAST_TASTE_SHARE * repeating, 0.002))


def cutoffs(stream: Stream, training_end: float) -> list[float]:
    """Each time that the stream has grown by a fifth, and at the ends of training and of the
    stream. The first quarter of training goes without, since its tables would be poor."""
    trained = int(torch.searchsorted(stream.time, training_end, right=True))
    sizes = takewhile(
        lambda size: size < len(stream), (int(FIRST_CUTOFF * CUTOFF_GROWTH**n) for n in count())
    )
    ends = [size for size in sizes if size > trained / 4] + [trained, len(stream)]
    return sorted({_just_after(float(stream.time[end - 1])) for end in ends})


def _just_after(time: float) -> float:
    return math.nextafter(time, math.inf)
