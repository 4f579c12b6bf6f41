"""The answers that a link run's report shows. How many is decided by counts, never by the clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pandas as pd

from chronolens.answers.importance import num_rankings
from chronolens.answers.links import LinkRun
from chronolens.data.event_log import Horizon
from chronolens.data.periods import round_length
from chronolens.errors import ChronolensError
from chronolens.explain.names import named, names_of
from chronolens.explain.words.times import TimeWords
from chronolens.report.glossary import percent
from chronolens.report.search import NodeSearch, ranking_seconds
from chronolens.store.report_settings import ReportSettings

LINES = 20  # of each list
_IMPORTANCES = 0.2  # their share of `report.seconds`; the search has the rest
_LEAST_SAMPLED, _MOST_SAMPLED = 20, 200


@dataclass(eq=False)
class ReportAnswers:
    """A topic is None where it cannot be answered, and `gaps` then says why."""

    last_time: str  # of the data's last event
    search: NodeSearch
    is_bipartite: bool = False
    horizon: str = ""  # such as "7 days"
    #: As the run gives them, but with names for ids. `activity` has a sentence under "pace".
    outlook: pd.DataFrame | None = None
    activity: pd.DataFrame | None = None
    bursts: pd.DataFrame | None = None
    surprises: pd.DataFrame | None = None
    importances: pd.DataFrame | None = None
    gaps: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def unless_refused(self, topic: str) -> Iterator[None]:
        """An answer that cannot be given is a note on the page, and no failure of the run."""
        try:
            yield
        except ChronolensError as error:
            self.gaps[topic] = f"{str(error).rstrip('.')}."


def gather(run: LinkRun, settings: ReportSettings) -> ReportAnswers:
    log, seconds = run.log, settings.seconds_for(len(run.log.table))
    last_time = str(log.table.frame([-1])["time"].iloc[0])
    answers = ReportAnswers(last_time, NodeSearch.of(log), log.schema.bipartite)
    words = TimeWords(log.schema.clock, log.period)
    with answers.unless_refused("next_links"):
        answers.search.add_next_links(run, settings.nodes, (1 - _IMPORTANCES) * seconds)
    horizon = _usual_horizon(run) if settings.horizon is None else settings.horizon
    with answers.unless_refused("outlook"):
        answers.horizon = words.exactly(log.duration(horizon)).removeprefix("1 ")
        likeliest = run.outlook(horizon, k=4 * LINES)  # one large customer could fill the list
        answers.outlook = named(likeliest.groupby("src").head(2).head(LINES), log.schema)
    with answers.unless_refused("activity"):
        sources = answers.search.nodes.query("~is_item").head(settings.nodes)
        answers.activity = _activity(run, horizon, sources, words)
        for node, chance, pace in answers.activity[["chance", "pace"]].itertuples():
            told = f"Chance of being active in the next {answers.horizon}: {percent(chance)}."
            answers.search.answers[node]["activity"] = f"{told} {pace}"
    with answers.unless_refused("bursts"):
        answers.bursts = named(run.bursts(horizon, k=LINES), log.schema)
    with answers.unless_refused("surprises"):
        answers.surprises = named(run.surprises(k=LINES), log.schema)

    each = num_rankings(run.scorer, log) * ranking_seconds(run)
    count = int(min(_IMPORTANCES * seconds / each, _MOST_SAMPLED))
    if count >= _LEAST_SAMPLED:
        with answers.unless_refused("importances"):
            answers.importances = run.importance(num_events=count)
            answers.importances.attrs["events"] = count
    return answers


def _activity(
    run: LinkRun, horizon: Horizon, sources: pd.DataFrame, words: TimeWords
) -> pd.DataFrame:
    found = run.activity(horizon, nodes=sources["id"]).set_axis(sources.index)
    usual = found["usual_gap"]
    lengths = usual.dt.total_seconds() if usual.dtype.kind == "m" else usual
    gaps = [words.roughly(gap).removeprefix("1 ") if gap > 0 else "" for gap in lengths]
    pace = [
        f"Last active: {last}. Before that, about every {gap}." if gap else ""
        for last, gap in zip(found["last_event"], gaps, strict=True)
    ]
    names = names_of(found["node"], "src", run.log.schema)
    return found.assign(node=names, events=sources["events"], pace=pace)


def _usual_horizon(run: LinkRun) -> Horizon:
    """A week, or the round length that plays its part."""
    log, clock = run.log, run.log.schema.clock
    length = round_length(clock, run.chances.usual_horizon(log.time()))
    if log.period:
        length = log.period * max(round(length / log.period), 1)
    return f"{length}s" if clock.in_seconds else length
