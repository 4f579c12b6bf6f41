"""Samples predictions of a split, for the study that suits the model and its explainers."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from chronolens.data.base import TemporalData
from chronolens.data.links import LinkData
from chronolens.data.signals import SignalData
from chronolens.explain.base import Explainer
from chronolens.explain.events.study import study_events
from chronolens.explain.explanation import Findings
from chronolens.explain.inputs.named_targets import NamedTargets
from chronolens.explain.inputs.study import study_inputs
from chronolens.explain.settings import StudySettings, explains_inputs
from chronolens.explain.words.reasons import LinkReasons
from chronolens.models.base import LinkModel, Model
from chronolens.models.forecasts import Forecaster
from chronolens.models.scoring import Scorer


def study(
    model: Model,
    data: TemporalData,
    explainers: Mapping[str, Explainer],
    settings: StudySettings,
    device: torch.device,
) -> Findings:
    """The model must be in evaluation mode, on `device`."""
    if isinstance(data, SignalData):
        subject, queries = sample_readings(
            Forecaster.validated(model, data, device), data, settings
        )
        causes = None if data.table.causes is None else torch.tensor(data.table.causes)
        if causes is not None:
            causes[:, 1] -= int(data.series.ahead[0])
        return study_inputs(subject, queries, explainers, settings, data.seed, causes)
    assert isinstance(model, LinkModel) and isinstance(data, LinkData)
    reasons, queries = sample_links(Scorer(model, data.past.history, device), data, settings)
    if not explains_inputs(type(model), explainers.values()):
        return study_events(reasons, queries, explainers, settings, data)
    return study_inputs(NamedTargets.of_links(reasons), queries, explainers, settings, data.seed)


def sample_links(
    scorer: Scorer, data: LinkData, settings: StudySettings
) -> tuple[LinkReasons, pd.DataFrame]:
    """True links, then their random negatives, with their rows of predictions.parquet."""
    examples = data.examples(settings.split)
    item = settings.sample(len(examples.links))
    row, column = np.tile(item, 2), np.repeat([0, 1], len(item))
    links = examples.links[torch.tensor(row), torch.tensor(column)]
    queries = data.evaluation.frame(examples).iloc[row + len(examples) * column]
    return LinkReasons(scorer, data.past, links), queries.drop(columns="kind")


def sample_readings(
    forecaster: Forecaster, data: SignalData, settings: StudySettings
) -> tuple[NamedTargets, pd.DataFrame]:
    """Forecasts whose readings are known, with their rows of predictions.parquet."""
    series, lasts = data.series, data.windows[settings.split]
    truth = data.targets(settings.split, lasts).numpy()
    known = np.flatnonzero(~np.isnan(truth))
    item = settings.sample(len(known))
    if settings.ranking == "graph" and settings.num_queries is not None:  # whole windows
        count = math.ceil(settings.num_queries / truth[0].size)
        chosen = replace(settings, num_queries=count).sample(len(lasts))
        item = np.flatnonzero(np.isin(known // truth[0].size, chosen))
    row, node, step = np.unravel_index(known[item], truth.shape)
    asked = lasts[row], node, series.ahead[step]
    queries = series.frame(*asked, None, target=truth[row, node, step])
    queries.insert(0, "query", item)
    return NamedTargets.of_readings(*asked, forecaster), queries
