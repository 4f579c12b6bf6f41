"""Explains a sample of a split's link predictions by their events, and tests the explanations."""

from collections.abc import Mapping
from functools import partial
from time import perf_counter

import numpy as np
import torch
from torch import Tensor

from chronolens.data.links import LinkData
from chronolens.explain.base import Explainer
from chronolens.explain.events.case import Case
from chronolens.explain.events.controls import CONTROLS
from chronolens.explain.events.faithfulness import Ablations, cause_precision
from chronolens.explain.events.ranking import Ranking, cases_of
from chronolens.explain.explanation import Findings
from chronolens.explain.margins import bootstrap, margins
from chronolens.explain.settings import StudySettings
from chronolens.graph import History, Links
from chronolens.models.base import LinkModel

MARGINS = ("fidelity@0.2", "agreement@0.2", "aufsc")


def study_events(
    model: LinkModel,
    data: LinkData,
    explainers: Mapping[str, Explainer],
    settings: StudySettings,
    device: torch.device,
) -> Findings:
    examples = data.examples(settings.split)
    item = settings.sample(len(examples.links))
    links = examples.links[item].flatten()
    order = links.time.argsort(stable=True)
    links, group, label = links[order], order // 2, order % 2 == 0
    history = data.past.history.to(device)
    cases = cases_of(model, history, links, settings.max_candidates, data.seed)

    start = perf_counter()
    logit = torch.cat([case.output.logit.float().cpu() for case in cases])
    metrics = {"speed/predict_seconds_per_query": (perf_counter() - start) / len(links)}
    # predictions.parquet lists all true events, then their random negatives.
    number = item[group] + len(examples.links) * ~label.numpy()
    queries = data.frame(examples).iloc[number].drop(columns="kind")
    queries = queries.assign(logit=logit.numpy(), probability=logit.sigmoid().numpy())

    def training_cases(count: int) -> list[Case]:
        training = data.examples("train").links
        return sample_cases(model, data.training_history.to(device), training, count, settings)

    explanations, resampled = {}, {}
    for name, explainer in {**explainers, **CONTROLS}.items():
        torch.default_generator.manual_seed(data.seed)  # whichever explainers came before
        explainer.fit(training_cases)
        ranking = Ranking.of(explainer, cases)
        explanations[name] = ranking.explanation(name, data.past, links.time, queries)
        ablations = Ablations.cat(list(map(Ablations.of, cases, ranking.rank)))
        found = ablations.measures(label, torch.ones(1, len(label)))
        found["seconds_per_query"] = torch.tensor(ranking.seconds / len(links))
        found |= _precision(ranking.events[label], examples.position[item[group[label]]], data)
        metrics |= {f"explain/{name}/{key}": float(value) for key, value in found.items()}
        resampled[name] = bootstrap(partial(ablations.measures, label), group)
    metrics |= margins(metrics, resampled, MARGINS)
    caveat = model.partial_removal and f"Fidelity is partial: {model.partial_removal}"
    if not caveat and data.preparation.landmarks is not None:
        caveat = "Fidelity is partial: removing an event does not change the landmark distances."
    return Findings(metrics, explanations, caveat)


def sample_cases(
    model: LinkModel, history: History, examples: Links, count: int, settings: StudySettings
) -> list[Case]:
    """About `count` queries of the [P, 2] `examples`, for an explainer to learn from."""
    links = examples[StudySettings(num_queries=max(count // 2, 1)).sample(len(examples))].flatten()
    return cases_of(model, history, links[links.time.argsort(stable=True)], settings.max_candidates)


def _precision(ranked: Tensor, position: np.ndarray, data: LinkData) -> dict[str, Tensor]:
    causes = data.table.causes
    if causes is None or not (causes[position] >= 0).any():
        return {}
    in_table = torch.from_numpy(data.past.positions(ranked.numpy())).masked_fill(ranked < 0, -1)
    return {"precision": cause_precision(in_table, torch.from_numpy(causes[position]))}
