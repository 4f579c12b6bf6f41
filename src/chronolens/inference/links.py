"""The answers of a run that predicts links. Each is worked out in a module of its own."""

import copy
import logging
import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch

from chronolens.data.events import EventTable
from chronolens.data.file_history import FileHistory
from chronolens.data.links import LinkData
from chronolens.data.negatives import RandomDestinations, as_links
from chronolens.data.preparation import Preparation
from chronolens.data.protocol import EVALUATION_SEED
from chronolens.data.readers import (
    QueryTable,
    append_events,
    read_later_events,
    read_queries,
    with_options,
)
from chronolens.data.schema import Schema
from chronolens.errors import require
from chronolens.explain.base import Explainer
from chronolens.explain.events.case import Case
from chronolens.explain.events.ranking import Ranking, cases_of
from chronolens.explain.events.study import sample_cases
from chronolens.explain.explanation import Explanation
from chronolens.explain.inputs.named_targets import NamedTargets
from chronolens.explain.studies import explains_inputs
from chronolens.explain.words import reasons
from chronolens.graph import History, Links
from chronolens.inference.asking import (
    asked_frame,
    check_count,
    length_of,
    listed_ids,
    pair_frame,
    queries_about,
    typed_like,
    with_scores,
    written_times,
)
from chronolens.inference.background import Background
from chronolens.inference.chance.backtest import Backtest, backtest
from chronolens.inference.chance.outlook import likeliest
from chronolens.inference.chance.reasons import Reasons
from chronolens.inference.counterfactual import counterfactuals, one_each
from chronolens.inference.importance import importance
from chronolens.inference.pace import Pace
from chronolens.inference.recommend import Recommender
from chronolens.inference.run import Events, Horizon, Rows, Run, check_explained
from chronolens.inference.scoring import Scorer
from chronolens.inference.surprises import LATEST, least_expected

log = logging.getLogger(__name__)

MAX_SHORTLIST = 100_000


class LinkRun(Run):
    def predict(
        self,
        queries: Rows,
        events: Events | None = None,
        *,
        horizon: Horizon | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        background = self._background(with_options(events, **reading))
        read, links, past = self._read(with_options(queries, **reading), background.past)
        frame, chance = read.frame, {}
        if np.isnan(read.time).any():
            frame = frame.copy()
            frame[read.columns.get("time", "time")] = written_times(read, links)
        if horizon is not None:
            length = length_of(horizon, read.schema.clock)
            chance["chance"] = background.chances.of(read.src, read.dst, links.time.numpy(), length)
        return with_scores(frame, self._scorer(past).logits(links)).assign(**chance)

    def recommend(
        self,
        src: Any,
        time: Any = None,
        k: int = 10,
        events: Events | None = None,
        *,
        candidates: Any = None,
        new_only: bool = False,
        shortlist: int | None = None,
        exhaustive: bool = False,
        time_limit: float | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        check_count("k", k)
        pace, exhaustive = Pace(time_limit), exhaustive or candidates is not None
        if shortlist is not None:
            check_count("shortlist", shortlist)
            require(not exhaustive, "shortlist goes with neither candidates nor exhaustive")
            require(shortlist <= MAX_SHORTLIST, f"shortlist can be at most {MAX_SHORTLIST:,}")
        background = self._background(_only_table(events, reading))
        past, known = background.past, background.destinations
        when, written = self._moment(time, past)
        sources, past = self._nodes("src", listed_ids("src", src), past)
        if candidates is None:
            destinations = known.at(when)
        else:
            destinations, past = self._nodes("dst", listed_ids("candidates", candidates), past)
            destinations = np.unique(destinations)
        recommender = Recommender(
            self._scorer(past),
            when,
            torch.from_numpy(destinations),
            k,
            self_loops=known.has_self_loops(when),
            new_only=new_only,
            exhaustive=exhaustive,
            shortlist=shortlist,
            bipartite=past.table.schema.bipartite,
        )
        place, dst, logit = recommender(torch.from_numpy(sources), pace)
        frame = pair_frame(past.table.schema, sources[place], dst, written.repeat(len(dst)))
        return with_scores(frame, logit)

    def outlook(
        self,
        horizon: Horizon,
        time: Any = None,
        k: int = 100,
        *,
        new_only: bool = False,
        events: Events | None = None,
        time_limit: float | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        check_count("k", k)
        pace, background = Pace(time_limit), self._background(_only_table(events, reading))
        schema, (when, written) = background.past.table.schema, self._moment(time, background.past)
        length = length_of(horizon, schema.clock)
        hazard = background.chances.hazard(when, length, pace)
        src, dst, chance = likeliest(hazard, when, k, new_only, pace)
        frame = pair_frame(schema, src, dst, written.repeat(len(src)))
        return frame.assign(chance=chance, reasons=Reasons(hazard, schema, when).of(src, dst))

    def backtest(
        self,
        horizon: Horizon,
        since: Any = None,
        k: int = 100,
        *,
        events: Events | None = None,
        **reading: Any,
    ) -> Backtest:
        check_count("k", k)
        background = self._background(_only_table(events, reading))
        past = background.past
        start = None if since is None else self._moment(since, past)[0]
        length = length_of(horizon, past.table.schema.clock)
        return backtest(background.chances, start, self._moment(None, past)[0], length, k)

    def surprises(
        self,
        since: Any = None,
        k: int = 20,
        *,
        events: Events | None = None,
        time_limit: float | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        check_count("k", k)
        pace, background = Pace(time_limit), self._background(_only_table(events, reading))
        past, table = background.past, background.past.table
        if since is not None:
            positions = np.arange(table.time.searchsorted(self._moment(since, past)[0]), len(table))
        elif background.first_added_row is not None:
            positions = np.flatnonzero(table.row >= background.first_added_row)
        else:
            positions = np.arange(max(len(table) - LATEST, 0), len(table))
        return least_expected(self._scorer(past), table, positions, k, pace)

    def with_events(self, new_rows: Events, **reading: Any) -> Self:
        table = self._appended(self._own.past.table, with_options(new_rows, **reading))
        later = copy.copy(self)
        later._own = self._own.grown_to(table, self._preparation)
        return later

    def cast(self, answers: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
        return typed_like(answers, like, self._schema)

    def explain(
        self,
        queries: Rows,
        explainer: str | None = None,
        events: Events | None = None,
        **reading: Any,
    ) -> Explanation:
        name, method = self._explainer(explainer)
        known = self._past(with_options(events, **reading))
        read, links, past = self._read(with_options(queries, **reading), known)
        check_explained(len(links))
        if explains_inputs(type(self._model), [method]):
            subject = NamedTargets.of_links(links, past, self._spec)
            return self._relevance(name, method, subject, asked_frame(read, links))
        history, limit = past.history.to(self._device), self._study.max_candidates
        order = links.time.argsort(stable=True)
        seed, removal = self.config["seed"], self._study.removal
        cases = cases_of(self._model, history, links[order], limit, seed, removal)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.config["seed"])
            if events is not None:
                method.fit(partial(self._training_cases, known))
            elif name not in self._fitted:
                method.fit(partial(self._training_cases, None))
                self._fitted[name] = method
            ranking = Ranking.of(self._fitted[name] if events is None else method, cases)
        asked = asked_frame(read, links).rename_axis("query").reset_index()
        logit = torch.cat([case.logit.cpu() for case in cases])
        asked = with_scores(asked.iloc[order.numpy()], logit)
        why = ranking.explanation(name, past, links.time[order], asked)
        return replace(why, reasons=reasons.Reasons(self._model, past, links, self._snapshot))

    def counterfactual(
        self,
        queries: Rows,
        *,
        rival: Any = None,
        max_events: int = 20,
        events: Events | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        known = self._past(with_options(events, **reading))
        read, links, past = self._read(with_options(queries, **reading), known)
        asked, rivals = asked_frame(read, links), None
        if rival is not None:
            nodes, past = self._nodes("dst", one_each("rival", rival, len(links)), past)
            asked, rivals = (
                asked.assign(rival=past.table.schema.node_ids(nodes)),
                torch.tensor(nodes),
            )
        found = counterfactuals(
            self._model, past, self._preparation, links, rivals, max_events, self._device
        )
        return asked.join(found).rename_axis("query").reset_index()

    def importance(
        self, *, num_events: int = 300, events: Events | None = None, **reading: Any
    ) -> pd.DataFrame:
        past, since = (
            self._past(_only_table(events, reading)),
            self._manifest["fitted"]["training_end"],
        )
        return importance(self._model, past, since, self._device, self._snapshot, num_events)

    @cached_property
    def _preparation(self) -> Preparation:
        with self._folder.reading("run.json"):
            return Preparation.from_dict(self._manifest["fitted"]["preparation"])

    @cached_property
    def _data(self) -> LinkData:
        return cast(LinkData, self._training_data())

    @cached_property
    def _schema(self) -> Schema:
        return Schema.load(self.path)

    @cached_property
    def _fitted(self) -> dict[str, Explainer]:
        """The explainers that have learned what they need from the run's own data."""
        return {}

    @cached_property
    def _own(self) -> Background:
        """The training file, and what `with_events` has added to it."""
        return Background(self._data.past, self._spec, self._is_directed)

    @property
    def _is_directed(self) -> bool:
        return True

    @property
    def _snapshot(self) -> float | None:
        """The length of the snapshots that the rows are gathered into."""
        return None

    def _background(self, events: Events | None) -> Background:
        if events is None:
            return self._own
        table = self._events(events)
        if table.time[0] > self._manifest["fitted"]["training_end"]:
            log.warning(
                f"{table.name} starts after the training period, and `events` replaces the whole "
                "history. To add rows to it, use run.with_events(rows), or add=FILE in a command"
            )
        past = FileHistory(History.of(self._preparation.stream(table)), table)
        return Background(past, self._spec, self._is_directed)

    def _past(self, events: Events | None) -> FileHistory:
        return self._background(events).past

    def _events(self, events: Events) -> EventTable:
        return read_later_events(events, self._schema)

    def _appended(self, table: EventTable, new_rows: Events) -> EventTable:
        return append_events(table, new_rows)

    def _scorer(self, past: FileHistory) -> Scorer:
        return Scorer(self._model, past.history, self._device)

    def _read(self, queries: Rows, past: FileHistory) -> tuple[QueryTable, Links, FileHistory]:
        """The queries as given, as links, and the past with their new nodes added."""
        read = read_queries(queries, past.table.schema)
        time = np.where(np.isnan(read.time), self._now(past), read.time)
        if read.schema.num_nodes > past.table.schema.num_nodes:
            table = replace(past.table, schema=read.schema, node_features=read.schema.node_features)
            past = replace(past, table=table)
            if table.node_features is not None:
                features = self._preparation.stream(table).node_features
                stream = replace(past.history.stream, node_features=features)
                index = past.history.index.extended(stream, len(stream))
                past = replace(past, history=History(index))
        return read, as_links(read.src, read.dst, time), past

    def _moment(self, time: Any, past: FileHistory) -> tuple[float, np.ndarray]:
        """A time of the user's, by default now: as the model reads it, and [1] as it is written."""
        read, link, _ = self._read(queries_about(past.table, time), past)
        return float(link.time), written_times(read, link)

    def _nodes(
        self, side: str, ids: pd.Series, past: FileHistory
    ) -> tuple[np.ndarray, FileHistory]:
        read, _, past = self._read(queries_about(past.table, **{side: ids}), past)
        return getattr(read, side), past

    def _now(self, past: FileHistory) -> float:
        """One tick after the last event, on a time that the user can write."""
        last, clock = past.table.time[-1], past.table.schema.clock
        tick = math.ceil(self._spec.tick) if clock.kind == "integer" else self._spec.tick
        return float(max(last + tick, np.nextafter(last, np.inf)))

    def _training_cases(self, given: FileHistory | None, count: int) -> list[Case]:
        """Those that the run's study had. Of a given history, the training period, or all of it if
        it has none of that."""
        if given is None:
            history, examples = self._data.training_history, self._data.examples("train").links
        else:
            table, training_end = given.table, self._manifest["fitted"]["training_end"]
            part = slice(table.time.searchsorted(training_end, "right") or None)
            true = as_links(table.src[part], table.dst[part], table.time[part])
            sampler = RandomDestinations(np.unique(table.dst[part]), None)
            false = sampler.draw(true, 1, np.random.default_rng(EVALUATION_SEED))
            history, examples = given.history, Links.cat([true[:, None], false], dim=1)
        return sample_cases(self._model, history.to(self._device), examples, count, self._study)


def _only_table(events: Events | None, reading: dict[str, Any]) -> Events | None:
    """`events` with its reading options, for a call that reads no other table."""
    events = with_options(events, **reading)
    require(events is not None or not reading, f"{', '.join(reading)}: there is no table to read")
    return events
