"""The answers that a link run's report shows, gathered within a time limit."""

from collections.abc import Callable
from time import monotonic

import numpy as np
import pandas as pd

from chronolens.data.negatives import as_links
from chronolens.errors import ChronolensError
from chronolens.explain.words.ages import Ages
from chronolens.explain.words.reasons import Reasons
from chronolens.inference.asking import length_of
from chronolens.inference.links import LinkRun
from chronolens.inference.pace import TimeLimitError
from chronolens.inference.surprises import LATEST
from chronolens.report.answers import Answers, Part
from chronolens.report.settings import ReportSettings

LINKS_EACH, LINES = 5, 20  # of a source; of the outlook and the surprises
FIRST_REASONS, MOST_REASONS = 4 * LINKS_EACH, 200 * LINKS_EACH  # links in one step
MOST_SAMPLED, LEAST_SAMPLED = 300, 20  # events, for the importances
REASONS_AN_EVENT = 6  # what one of those costs, in links' reasons; a column costs one more
_LATE = "This part did not fit in the report's time."


def brief(run: LinkRun, settings: ReportSettings, seconds: float) -> Answers:
    """A step may take a share of the time that is left, and what it does not use goes to the later
    ones. The cheap steps come first, and the one that can use any amount comes last."""
    briefing = _Briefing(run, settings, monotonic() + seconds)
    briefing.step("surprises", briefing.surprises, 0.1)
    briefing.step("next_links", briefing.next_links, 0.3)
    briefing.step("next_links", briefing.reasons, 0.1)
    briefing.step("importances", briefing.importances, 0.3)
    briefing.step("outlook", briefing.outlook, 0.9)
    briefing.step("next_links", briefing.reasons, 1.0)
    briefing.tell_of_search()
    return briefing.answers


class _Briefing:
    def __init__(self, run: LinkRun, settings: ReportSettings, end: float) -> None:
        self.run, self.settings, self.end = run, settings, end
        self.past = run._own.past
        self.table, self.schema = self.past.table, self.past.table.schema
        self.answers = Answers(last_time=str(self.table.frame([-1])["time"].iloc[0]))
        self.links = as_links(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        self.texts: list[str] = []  # the reasons for the first of `links`
        self.reason_seconds = 0.05  # for one link: a slow model's, until it has been measured

    def step(self, part: Part, work: Callable[[float], None], share: float) -> None:
        """An answer that cannot be given is a note on the page, and no failure of the run."""
        try:
            work(share * max(self.end - monotonic(), 0))
        except TimeLimitError:
            self._cut(part, _LATE)
        except ChronolensError as error:
            self.answers.gaps[part] = f"{str(error).rstrip('.')}."

    def surprises(self, seconds: float) -> None:
        found = self.run.surprises(k=LINES, time_limit=seconds)
        if found.empty:
            raise TimeLimitError
        self.answers.surprises = found
        if found.attrs["examined"] < len(np.unique(self.table.row[-LATEST:])):
            self._cut("surprises", "There was no time to look further back.")

    def next_links(self, seconds: float) -> None:
        table, schema, answers = self.table, self.schema, self.answers
        events = sum(np.bincount(end, minlength=schema.num_nodes) for end in (table.src, table.dst))
        events -= np.bincount(table.src[table.src == table.dst], minlength=schema.num_nodes)
        if not self.run._is_directed:  # each edge is there twice
            events = np.bincount(table.src, minlength=schema.num_nodes)
        events = np.where(schema.is_item, 0, events)
        answers.num_sources = int(np.count_nonzero(events))
        active = np.argsort(-events, kind="stable")[: min(self.settings.nodes, answers.num_sources)]
        answers.activity = pd.Series(events[active], schema.node_ids(active))

        found = self.run.recommend(answers.activity.index, k=LINKS_EACH, time_limit=seconds)
        if found.empty:
            raise TimeLimitError
        src, dst = schema.lookup(found["src"], "src")[0], schema.lookup(found["dst"], "dst")[0]
        self.links = as_links(src, dst, np.full(len(src), self.run._now(self.past)))
        is_first = ~self.run._scorer(self.past).have_met(self.links).numpy()
        answers.next_links = found[["src", "dst", "logit"]].assign(first_time=is_first)

    def reasons(self, seconds: float) -> None:
        """Goes on where it stopped, in steps that are sized by the pace of the last one."""
        end = monotonic() + seconds
        while (done := len(self.texts)) < len(self.links) and (start := monotonic()) < end:
            fitting = (end - start) / self.reason_seconds if done else FIRST_REASONS
            count = int(min(0.8 * fitting + LINKS_EACH, MOST_REASONS)) // LINKS_EACH * LINKS_EACH
            links = self.links[done : done + count]
            reasons = Reasons(self.run._model, self.past, links, self.run._snapshot)
            self.texts += reasons.texts(verb=self.settings.verb)
            self.reason_seconds = max(monotonic() - start, 1e-6) / len(links)

    def importances(self, seconds: float) -> None:
        columns = len(self.schema.features) + min(len(self.schema.node_feature_names), 50)
        each = self.reason_seconds * (REASONS_AN_EVENT + columns)
        count = int(min(seconds / each, MOST_SAMPLED))
        if count < LEAST_SAMPLED:
            raise TimeLimitError
        self.answers.importances = self.run.importance(num_events=count)
        if count < MOST_SAMPLED:
            self._cut("importances", f"There was time for {count} events, not {MOST_SAMPLED}.")

    def outlook(self, seconds: float) -> None:
        if not seconds:
            raise TimeLimitError
        clock, horizon = self.schema.clock, self.settings.horizon
        week = self.run._own.chances.ledger.scales.week
        length = week if horizon is None else length_of(horizon, clock)
        told = Ages(clock, self.run._snapshot).ago(length)
        self.answers.horizon = told.removeprefix("1 ")
        self.answers.outlook = self.run.outlook(length, k=LINES, time_limit=seconds)

    def tell_of_search(self) -> None:
        found, wanted = self.answers.next_links, len(self.answers.activity)
        if found is None:
            return
        found["reasons"] = self.texts + [None] * (len(found) - len(self.texts))
        with_links, with_reasons = found["src"].nunique(), found["src"][: len(self.texts)].nunique()
        limits = []
        if found["src"].iloc[-1] != self.answers.activity.index[-1]:
            limits.append(f"the next links of the {with_links:,} most active of {wanted:,} sources")
        if len(self.texts) < len(found) and "next_links" not in self.answers.gaps:
            limits.append(f"the reasons of the {with_reasons:,} most active")
        if limits:
            self._cut("next_links", f"There was time only for {', and for '.join(limits)}.")

    def _cut(self, part: Part, why: str) -> None:
        self.answers.gaps[part] = why
        self.answers.cut.add(part)
