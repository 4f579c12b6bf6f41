"""Predicting, recommending and explaining links with a finished run."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.events import EventTable
from chronolens.data.file_history import FileHistory
from chronolens.data.links import LinkData
from chronolens.data.negatives import RandomDestinations, as_links
from chronolens.data.preparation import Preparation
from chronolens.data.protocol import EVALUATION_SEED
from chronolens.data.readers import read_later_events, read_queries
from chronolens.data.readers.with_schema import QueryTable
from chronolens.data.schema import Schema
from chronolens.errors import require
from chronolens.explain.base import Explainer
from chronolens.explain.events.case import Case
from chronolens.explain.events.ranking import Ranking, cases_of
from chronolens.explain.events.study import sample_cases
from chronolens.explain.explanation import Explanation
from chronolens.explain.inputs.named_targets import NamedTargets
from chronolens.explain.studies import explains_inputs
from chronolens.graph import History, Links, Queries
from chronolens.inference.run import Rows, Run, check_explained

BATCH_SIZE = 400


class LinkRun(Run):
    def predict(self, queries: Rows, events: Rows | None = None) -> pd.DataFrame:
        read, links, past = self._read(queries, self._past(events))
        frame = read.frame
        if np.isnan(read.time).any():
            frame = frame.copy()
            frame[read.columns.get("time", "time")] = _times(read, links)
        return _with_scores(frame, self._logits(links, past.history))

    def recommend(
        self, src: Any, time: Any = None, k: int = 10, events: Rows | None = None
    ) -> pd.DataFrame:
        require(isinstance(k, int | np.integer) and k >= 1, "k must be a whole number from 1")
        require(
            pd.api.types.is_scalar(src) and pd.api.types.is_scalar(time),
            "recommend takes one source and one time",
        )
        past = self._past(events)
        table = past.table
        row = {"src": [src], "dst": table.frame([0])["dst"], "time": [time]}  # any dst will do
        asked = pd.DataFrame(row).rename(columns=lambda role: table.schema.columns[role].name)
        read, link, past = self._read(asked, past)
        known = slice(table.time.searchsorted(float(link.time)))  # later nodes do not exist yet
        nodes = np.unique(table.dst[known])
        if not table.schema.bipartite:
            nodes = np.union1d(nodes, table.src[known])
            if not (table.src[known] == table.dst[known]).any():
                nodes = nodes[nodes != int(link.src)]
        links = replace(
            link[torch.zeros(len(nodes), dtype=torch.long)], dst=torch.from_numpy(nodes)
        )
        logit = self._logits(links, past.history)
        best = logit.argsort(descending=True, stable=True)[:k].numpy()
        frame = _asked(read, link).iloc[np.zeros_like(best)].reset_index(drop=True)
        return _with_scores(frame.assign(dst=table.schema.node_ids(nodes[best])), logit[best])

    def explain(
        self, queries: Rows, explainer: str | None = None, events: Rows | None = None
    ) -> Explanation:
        name, method = self._explainer(explainer)
        known = self._past(events)
        read, links, past = self._read(queries, known)
        check_explained(len(links))
        if explains_inputs(type(self._model), [method]):
            subject = NamedTargets.of_links(links, past, self._spec)
            return self._relevance(name, method, subject, _asked(read, links))
        history, limit = past.history.to(self._device), self._study.max_candidates
        order = links.time.argsort(stable=True)
        cases = cases_of(self._model, history, links[order], limit, self.config["seed"])
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.config["seed"])
            if events is not None:
                method.fit(partial(self._training_cases, known))
            elif name not in self._fitted:
                method.fit(partial(self._training_cases, None))
                self._fitted[name] = method
            ranking = Ranking.of(self._fitted[name] if events is None else method, cases)
        asked = _asked(read, links).rename_axis("query").reset_index()
        logit = torch.cat([case.output.logit.cpu() for case in cases])
        asked = _with_scores(asked.iloc[order.numpy()], logit)
        return ranking.explanation(name, past, links.time[order], asked)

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

    def _past(self, events: Rows | None) -> FileHistory:
        if events is None:
            return self._data.past
        table = self._events(events)
        return FileHistory(History.of(self._preparation.stream(table)), table)

    def _events(self, events: Rows) -> EventTable:
        return read_later_events(events, self._schema)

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
                past = replace(past, history=History.of(stream))
        return read, as_links(read.src, read.dst, time), past

    def _now(self, past: FileHistory) -> float:
        """One tick after the last event, on a time that the user can write."""
        last, clock = past.table.time[-1], past.table.schema.clock
        tick = math.ceil(self._spec.tick) if clock.kind == "integer" else self._spec.tick
        return float(max(last + tick, np.nextafter(last, np.inf)))

    @torch.no_grad()
    def _logits(self, links: Links, history: History) -> Tensor:
        """Works in time order, then restores the caller's."""
        logit, history = torch.zeros(len(links)), history.to(self._device)
        for rows in links.time.argsort(stable=True).split(BATCH_SIZE) if len(links) else ():
            logit[rows] = self._model(Queries.of(links[rows]).to(self._device), history).logit.cpu()
        return logit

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


def _times(read: QueryTable, links: Links) -> np.ndarray:
    """As the user wrote them, and in the same manner where they wrote none."""
    now = np.isnan(read.time)
    if now.all():
        return read.schema.clock.format(links.time.numpy())
    times = read.frame[read.columns["time"]].to_numpy(dtype=object, copy=True)
    if now.any():
        times[now] = pd.Series(read.schema.clock.format(links.time.numpy()[now])).astype(object)
    return pd.Series(times).infer_objects().to_numpy()


def _asked(read: QueryTable, links: Links) -> pd.DataFrame:
    ends = {"src": read.schema.node_ids(read.src), "dst": read.schema.node_ids(read.dst)}
    return pd.DataFrame(ends | {"time": _times(read, links)})


def _with_scores(frame: pd.DataFrame, logit: Tensor) -> pd.DataFrame:
    return frame.assign(logit=logit.numpy(), probability=logit.sigmoid().numpy())
