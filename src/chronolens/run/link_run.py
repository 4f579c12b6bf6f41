"""Predicting, recommending and explaining links with a finished run."""

from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.links import LinkData
from chronolens.data.negatives import RandomDestinations, as_links
from chronolens.data.past import Past
from chronolens.data.preparation import Preparation
from chronolens.data.protocol import EVALUATION_SEED
from chronolens.data.readers import read_later_events, read_queries
from chronolens.data.readers.later import QueryTable
from chronolens.data.schema import Schema
from chronolens.errors import DataError, require
from chronolens.explain.case import Case
from chronolens.explain.explanation import Explanation
from chronolens.explain.ranking import Ranking, cases_of
from chronolens.graph import History, Links, Queries
from chronolens.run.saved import Run, Table

BATCH_SIZE = 400
MAX_EXPLAINED = 200_000  # each query yields up to 2N rows


class LinkRun(Run):
    def predict(self, queries: Table, events: Table | None = None) -> pd.DataFrame:
        read, links, past = self._read(queries, self._past(events))
        frame = read.frame
        if np.isnan(read.time).all():
            frame = frame.assign(time=_times(read, links))
        return _with_scores(frame, self._logits(links, past.history))

    def recommend(
        self, src: Any, time: Any = None, k: int = 10, events: Table | None = None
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
        self, queries: Table, explainer: str | None = None, events: Table | None = None
    ) -> Explanation:
        name, method = self._explainer(explainer)
        read, links, past = self._read(queries, self._past(events))
        if not 0 < len(links) <= MAX_EXPLAINED:
            raise DataError(f"explain takes 1 to {MAX_EXPLAINED:,} queries, not {len(links):,}")
        history, limit = past.history.to(self._device), self.config["explain"]["max_candidates"]
        order = links.time.argsort(stable=True)
        cases = cases_of(self._model, history, links[order], limit, self.config["seed"])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.config["seed"])
            method.fit(lambda count: self._training_cases(past, count))
            ranking = Ranking.of(method, cases)
        asked = _asked(read, links).rename_axis("query").reset_index()
        logit = torch.cat([case.output.logit.cpu() for case in cases])
        asked = _with_scores(asked.iloc[order.numpy()], logit)
        return ranking.explanation(name, past, links.time[order], asked)

    @cached_property
    def _preparation(self) -> Preparation:
        with self._folder.reading("run.json"):
            return Preparation.from_dict(self._manifest["fitted"]["preparation"])

    @cached_property
    def _training_past(self) -> Past:
        return cast(LinkData, self._training_data()).past

    def _past(self, events: Table | None) -> Past:
        if events is None:
            return self._training_past
        table = read_later_events(events, Schema.load(self.path))
        return Past(History.of(self._preparation.stream(table)), table)

    def _read(self, queries: Table, past: Past) -> tuple[QueryTable, Links, Past]:
        """The queries as given, as links, and the past with their new nodes added."""
        read = read_queries(queries, past.table.schema)
        time = np.where(np.isnan(read.time), past.table.time[-1] + self._spec.tick, read.time)
        if read.schema.num_nodes > past.table.schema.num_nodes:
            table = replace(past.table, schema=read.schema, node_features=read.schema.node_features)
            past = replace(past, table=table)
            if table.node_features is not None:
                features = self._preparation.stream(table).node_features
                stream = replace(past.history.stream, node_features=features)
                past = replace(past, history=History.of(stream))
        return read, as_links(read.src, read.dst, time), past

    @torch.no_grad()
    def _logits(self, links: Links, history: History) -> Tensor:
        """Works in time order, then restores the caller's."""
        logit, history = torch.zeros(len(links)), history.to(self._device)
        for rows in links.time.argsort(stable=True).split(BATCH_SIZE) if len(links) else ():
            logit[rows] = self._model(Queries.of(links[rows]).to(self._device), history).logit.cpu()
        return logit

    def _training_cases(self, past: Past, count: int) -> list[Case]:
        """From the events of the training period, or from all if the history has none of it."""
        table, rng = past.table, np.random.default_rng(EVALUATION_SEED)
        training_end = self._manifest["fitted"]["training_end"]
        end = table.time.searchsorted(training_end, "right") or len(table)
        chosen = np.sort(rng.permutation(end)[: max(count // 2, 1)])
        true = as_links(table.src[chosen], table.dst[chosen], table.time[chosen])
        false = RandomDestinations(np.unique(table.dst[:end]), None).draw(true, 1, rng)
        links = Links.cat([true[:, None], false], dim=1).flatten()
        history = past.history.to(self._device)
        return cases_of(self._model, history, links, self.config["explain"]["max_candidates"])


def _times(read: QueryTable, links: Links) -> np.ndarray:
    """As the user wrote them, and in the same manner where they wrote none."""
    now = np.isnan(read.time)
    if now.all():
        return read.schema.clock.format(links.time.numpy())
    times = read.frame[read.columns["time"]].to_numpy(dtype=object, copy=True)
    if now.any():
        times[now] = pd.Series(read.schema.clock.format(links.time.numpy()[now])).astype(object)
    return times


def _asked(read: QueryTable, links: Links) -> pd.DataFrame:
    ends = {"src": read.schema.node_ids(read.src), "dst": read.schema.node_ids(read.dst)}
    return pd.DataFrame(ends | {"time": _times(read, links)}).infer_objects()


def _with_scores(frame: pd.DataFrame, logit: Tensor) -> pd.DataFrame:
    return frame.assign(logit=logit.numpy(), probability=logit.sigmoid().numpy())
