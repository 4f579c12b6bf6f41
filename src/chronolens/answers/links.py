"""A run that predicts links. Each question is worked out in a module of its own."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
import pandas as pd
import torch

from chronolens.answers.activity import activity
from chronolens.answers.backtest import Backtest, backtest
from chronolens.answers.bursts import bursts
from chronolens.answers.chance.model import Chances
from chronolens.answers.chance.reasons import chance_reasons
from chronolens.answers.counterfactual import counterfactuals, one_each, rivals_side
from chronolens.answers.event_run import EventRun, check_arguments
from chronolens.answers.explain import explain, training_links
from chronolens.answers.frames import horizon_of, typed_like, with_answers, with_chances
from chronolens.answers.importance import importance
from chronolens.answers.outlook import outlook
from chronolens.answers.recommend import Recommender
from chronolens.answers.run import check_explained
from chronolens.answers.surprises import surprises
from chronolens.data.event_log import AskedLinks, Horizon, Tables
from chronolens.data.nodes import SIDES
from chronolens.data.readers import Input, with_options
from chronolens.errors import DataError, require, require_count
from chronolens.explain.base import Explainer
from chronolens.explain.case import Case
from chronolens.explain.events.ranking import sample_cases
from chronolens.explain.explanation import Explanation
from chronolens.explain.words.reasons import LinkReasons
from chronolens.graph import Questions
from chronolens.models.scoring import Scorer
from chronolens.progress import Deadline
from chronolens.store.migrations import saved_schema
from chronolens.store.parts import call
from chronolens.store.report_settings import ReportSettings

if TYPE_CHECKING:
    from chronolens.data.links import LinkData


class LinkRun(EventRun):
    """Most questions take `events`, the whole history to use for that call in place of the
    run's own."""

    of_the_log = ("scorer", "chances", "_fitted")

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model, self.log.history, self.device)

    @cached_property
    def chances(self) -> Chances:
        return Chances(self.log)

    @cached_property
    def report_settings(self) -> ReportSettings:
        return call(ReportSettings, self.config["report"], "report")

    def predict(
        self,
        queries: Input,
        events: Tables | None = None,
        *,
        horizon: Horizon | None = None,
        new_nodes: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """The queries, each with the model's `logit`. With a `horizon`, also with the `chance`
        that its pair links within it."""
        run, asked = self._asked(queries, events, new_nodes, reading)
        logit = run._on(asked.log).scorer.logits(asked.links)
        answers = with_answers(asked.given, logit=logit.numpy())
        if horizon is None:
            return answers
        length = run.log.duration(horizon)
        return with_chances(answers, run.chances.of(asked.links, length).numpy(), length)

    def recommend(
        self,
        src: Any = None,
        time: Any = None,
        k: int = 10,
        events: Tables | None = None,
        *,
        dst: Any = None,
        type: Any = None,
        horizon: Horizon | None = None,
        candidates: Any = None,
        new_only: bool = False,
        new_nodes: bool = False,
        shortlist: int | None = None,
        exhaustive: bool = False,
        time_limit: float | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """The k best destinations of one source or of many, or with `dst` the k best sources. They
        are in order of the model's `logit`, or with a `horizon` of the `chance` of a link."""
        require((src is None) != (dst is None), "Give src, or else dst to ask who will come to it")
        require("reasons" not in reading, "There is no argument reasons: use run.reasons(answer)")
        deadline, run = Deadline(time_limit), self._given(events, reading)
        log, inverse = run.log, src is None
        ids = dst if inverse else src
        side, other_side = SIDES[::-1] if inverse else SIDES
        if new_nodes:
            log = log.with_nodes(ids, side)
            log = log if candidates is None else log.with_nodes(candidates, other_side)
        nodes, when = torch.tensor(log.nodes(ids, side)), log.time(time)
        times = torch.full(nodes.shape, when, dtype=torch.float64)
        questions = Questions.of(nodes, times, log.type(type), inverse)
        if candidates is None:
            among = log.sources(when) if inverse else log.destinations(when)
            if not len(among):
                raise DataError(
                    f"No node is known before {time}, since the first event is at "
                    f"{log.table.frame(0)['time'][0]}: ask for a later time"
                )
        else:
            among, exhaustive = np.sort(log.nodes(candidates, other_side)), True
        length = None if horizon is None else log.duration(horizon)
        chance_of = None if length is None else partial(run.chances.of, horizon=length)
        scorer = run._on(log).scorer
        recommender = Recommender(scorer, log, k, new_only, exhaustive, shortlist, chance_of)
        links, score = recommender.best(questions, torch.from_numpy(among), deadline)
        frame = log.link_frame(links, log.written_time(time))
        if length is None:
            return with_answers(frame, logit=score.numpy())
        return with_chances(frame, score.numpy(), length)

    def accuracy(self, period: Horizon, *, type: Any = None) -> pd.DataFrame:
        """For each period of the rows added since training, how well the model and the best
        simple rule ranked them before seeing them. Train again when the model's lead is gone."""
        from chronolens.answers.accuracy import accuracy  # it brings all the rules

        log = self.log
        return accuracy(self.scorer, log, self.spec, log.duration(period), log.type(type))

    def outlook(
        self,
        horizon: Horizon,
        time: Any = None,
        k: int = 100,
        *,
        type: Any = None,
        new_only: bool = False,
        verb: str | None = None,
        events: Tables | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """The k pairs likeliest to link within `horizon` of `time`, with chances and reasons.

        `verb` says what an event is, such as "paid". By default it is the run's `report.verb`.
        """
        require_count("k", k)
        run = self._given(events, reading)
        log, length = run.log, run.log.duration(horizon)
        wording = self.report_settings.wording
        return outlook(run.chances, time, length, k, new_only, log.type(type), wording, verb)

    def activity(
        self,
        horizon: Horizon,
        nodes: Any = None,
        time: Any = None,
        *,
        type: Any = None,
        new_nodes: bool = False,
    ) -> pd.DataFrame:
        """Each node's chance of being the source of an event within `horizon` of `time`, and
        whether it is overdue. By default it lists every known source, the likeliest first."""
        log = self.log.with_nodes(nodes) if new_nodes and nodes is not None else self.log
        chances, asked = self._on(log).chances, None if nodes is None else log.nodes(nodes)
        return activity(chances, log.time(time), log.duration(horizon), asked, log.type(type))

    def bursts(
        self,
        period: Horizon,
        time: Any = None,
        k: int = 20,
        *,
        type: Any = None,
        only: Literal["more", "fewer"] | None = None,
    ) -> pd.DataFrame:
        """The k pairs and nodes whose events in the `period` before `time` were furthest from
        what was expected. A node's row leaves the other end blank."""
        require_count("k", k)
        log = self.log
        return bursts(self.chances, log.time(time), log.duration(period), k, log.type(type), only)

    def backtest(
        self,
        horizon: Horizon,
        since: Any = None,
        k: int = 100,
        *,
        type: Any = None,
        of: Literal["pairs", "activity"] = "pairs",
        events: Tables | None = None,
        **reading: Any,
    ) -> Backtest:
        """How the chances of pairs, or those of `activity`, would have done in each horizon from
        `since` on, or in the last eight."""
        require_count("k", k)
        run = self._given(events, reading)
        log, start = run.log, None if since is None else run.log.time(since)
        return backtest(run.chances, start, log.duration(horizon), k, log.type(type), of)

    def surprises(
        self,
        since: Any = None,
        k: int = 20,
        *,
        type: Any = None,
        events: Tables | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """The k least expected events from `since` on. By default, it looks at the rows that
        `with_events` last added, or else at the last 1,000 events."""
        require_count("k", k)
        run = self._given(events, reading)
        start = None if since is None else run.log.time(since)
        return surprises(run.scorer, run.log, start, k, run.log.type(type))

    def explain(
        self,
        queries: Input,
        explainer: str | None = None,
        events: Tables | None = None,
        *,
        new_nodes: bool = False,
        **reading: Any,
    ) -> Explanation:
        """What led to each prediction, by the run's own explainer or the one that is named."""
        name, method = self.explainer(explainer)
        run, asked = self._asked(queries, events, new_nodes, reading)
        check_explained(len(asked.links))
        seed, wording = self.config["seed"], self.report_settings.wording
        reasons = LinkReasons(run._on(asked.log).scorer, asked.log, asked.links, wording)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if name not in run._fitted:
                method.fit(run._training_cases)
                run._fitted[name] = method
            return explain(reasons, asked.pairs, name, run._fitted[name], self.study, seed)

    def reasons(
        self,
        queries: Input,
        events: Tables | None = None,
        *,
        horizon: Horizon | None = None,
        verb: str | None = None,
        new_nodes: bool = False,
        **reading: Any,
    ) -> list[str]:
        """A few sentences on each query: those of `explain` on its logit, or with a `horizon` those
        of `outlook` on its chance. An answer that has a `chance` brings its own horizon."""
        run, asked = self._asked(queries, events, new_nodes, reading)
        run, links = run._on(asked.log), asked.links
        wording = self.report_settings.wording.with_verb(verb, links)
        length = horizon_of(asked.given) if horizon is None else run.log.duration(horizon)
        if length is None:
            return LinkReasons(run.scorer, run.log, links, wording).texts()
        return chance_reasons(run.chances, links, length, wording)

    def counterfactual(
        self,
        queries: Input,
        *,
        rival: Any = None,
        max_events: int = 20,
        events: Tables | None = None,
        new_nodes: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """For each query, the fewest `rows` found whose deletion turns the decision, or puts
        `rival` (one id, or one for each query) ahead of its destination. Where the queries are
        `inverse`, it is a source."""
        run, asked = self._asked(queries, events, new_nodes, reading)
        log, frame, rivals = asked.log, asked.pairs, None
        if rival is not None:
            ids = one_each("rival", rival, len(asked.links))
            side = rivals_side(asked.links)
            log = log.with_nodes(ids, side) if new_nodes else log
            nodes = log.nodes(ids, side, distinct=False)
            frame, rivals = frame.assign(rival=log.schema.node_ids(nodes)), torch.tensor(nodes)
        found = counterfactuals(run._on(log).scorer, log, asked.links, rivals, max_events)
        return frame.join(found).rename_axis("query").reset_index()

    def importance(
        self, *, num_events: int = 200, events: Tables | None = None, **reading: Any
    ) -> pd.DataFrame:
        """The kinds of evidence and the columns that the model relies on, the most important
        first, measured on `num_events` events after the training period."""
        run = self._given(events, reading)
        return importance(run.scorer, run.log, self.training_end, num_events)

    def cast(self, answers: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
        """`answers` with ids and dates in the types that `like` has, so that the two merge."""
        return typed_like(answers, like, saved_schema(self.path))

    def _asked(
        self, queries: Input, events: Tables | None, new_nodes: bool, reading: dict[str, Any]
    ) -> tuple[Self, AskedLinks]:
        """The run that answers these queries, and the queries as it reads them."""
        check_arguments(reading)
        if isinstance(queries, pd.Series):  # one row of a table
            row, queries = queries, queries.to_frame().T.infer_objects()
            queries.attrs = row.attrs
        run = self._given(with_options(events, **reading))
        return run, run.log.queries(with_options(queries, **reading), new_nodes)

    @cached_property
    def _fitted(self) -> dict[str, Explainer]:
        """The explainers that have learned what they need from this history."""
        return {}

    def _training_cases(self, count: int) -> list[Case]:
        """Those that the run's study had. Of another history, the training period, or all of it if
        it has none of that."""
        if self.has_own_history:
            data = cast("LinkData", self.data)
            history, examples = data.training_history, data.examples("train").links
        else:
            history, examples = self.log.history, training_links(self.log, self.training_end)
        return sample_cases(Scorer(self.model, history, self.device), examples, self.study, count)
