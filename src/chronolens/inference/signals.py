"""Forecasting and explaining readings with a finished run."""

import logging
from dataclasses import fields
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import torch

from chronolens.data.forecasting import Series, Units
from chronolens.data.readers.forecast_queries import aligned, read_forecast_queries
from chronolens.data.readers.readings_file import ReadingsLayout
from chronolens.data.readings import SensorGraph
from chronolens.data.signals import SignalData
from chronolens.explain.explanation import Explanation
from chronolens.explain.inputs.named_targets import NamedTargets
from chronolens.explain.studies import check_study
from chronolens.inference.run import Rows, Run, check_explained

log = logging.getLogger(__name__)


class SignalRun(Run):
    """A query is a node and a step, and `events` are readings on the run's graph."""

    @torch.no_grad()
    def predict(self, queries: Rows, events: Rows | None = None) -> pd.DataFrame:
        series = self._series(events)
        others, step, node = read_forecast_queries(queries, series.readings, series.horizon)
        signal, forecast = series.signal.to(self._device), torch.zeros(len(step))
        lasts, place = torch.from_numpy(step - series.horizon).unique(return_inverse=True)
        size = self.config["data"]["batch_size"]
        for batch, rows in pd.DataFrame({"batch": place // size}).groupby("batch").indices.items():
            found = self._model.forecast(lasts[batch * size :][:size].to(self._device), signal)
            forecast[rows] = found.cpu()[place[rows] % size, node[rows]]
        answers = others.assign(**series.frame(step, node))
        answers = answers[
            ["node", "step", *answers.columns.difference(["node", "step"], sort=False)]
        ]
        if isinstance(queries, pd.DataFrame):
            answers.index = queries.index
        return answers.assign(prediction=series.units.restored(forecast).numpy())

    def explain(
        self, queries: Rows, explainer: str | None = None, events: Rows | None = None
    ) -> Explanation:
        name, method = self._explainer(explainer)
        check_study(type(self._model), "signals", {name: method})
        series = self._series(events)
        _, step, node = read_forecast_queries(queries, series.readings, series.horizon)
        check_explained(len(step))
        subject = NamedTargets.of_readings(step, node, series)
        return self._relevance(name, method, subject, series.frame(step, node))

    @cached_property
    def _training_series(self) -> Series:
        return cast(SignalData, self._training_data()).series

    def _series(self, events: Rows | None) -> Series:
        if events is None:
            return self._training_series
        options, fitted = self.config["data"], self._manifest["fitted"]
        with self._folder.reading("nodes.parquet"):
            nodes = pq.read_table(self.path / "nodes.parquet", page_checksum_verification=True)
            ids = nodes["id"].combine_chunks()
        with self._folder.reading("graph.parquet"):
            edges = pq.read_table(self.path / "graph.parquet", page_checksum_verification=True)
            graph = SensorGraph(
                np.array(edges["src"]), np.array(edges["dst"]), np.array(edges["weight"])
            )
        with self._folder.reading("run.json"):
            units, channels = Units(**fitted["units"]), fitted["channels"]
        layout = ReadingsLayout(*(options.get(field.name) for field in fields(ReadingsLayout)))
        readings = layout.read(events, ids)
        for warning in readings.warnings:
            log.warning(warning)
        return Series(aligned(readings, ids, channels), graph, units, options["horizon"])
