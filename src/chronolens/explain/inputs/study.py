"""Explains a sample of a split's predictions by their inputs, and tests the explanations."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from time import perf_counter
from typing import TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.links import LinkData
from chronolens.data.protocol import EVALUATION_SEED
from chronolens.data.signals import SignalData
from chronolens.explain.base import Explainer
from chronolens.explain.events.controls import CONTROLS
from chronolens.explain.explanation import Explanation, Findings
from chronolens.explain.inputs import measures as measure
from chronolens.explain.inputs.attribution import Attribution
from chronolens.explain.inputs.case import InputCase
from chronolens.explain.inputs.named_targets import NamedTargets
from chronolens.explain.inputs.relevance import Collector
from chronolens.explain.margins import bootstrap, margins
from chronolens.explain.settings import StudySettings
from chronolens.models.gcn_gru import GCNGRU

MARGINS = ("change@0.1", "fidelity@0.1", "aufsc")
SCORES_KEPT = 200  # of each query, unless explain.max_candidates says otherwise
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Sample:
    subject: NamedTargets
    queries: pd.DataFrame  # as in predictions.parquet
    truth: Tensor  # [Q] labels as booleans, or readings
    group: Tensor  # [Q] what the bootstrap draws together
    causes: Tensor | None = None  # [V, 2] each node's driver, and its lag from the last step seen


def study_inputs(
    model: GCNGRU,
    data: LinkData | SignalData,
    explainers: Mapping[str, Explainer],
    settings: StudySettings,
    device: torch.device,
) -> Findings:
    sample = sample_of(data, settings)
    subject, cases = sample.subject, partial(sample.subject.cases, model, device, data.seed)
    trials = [
        _Trial(
            Collector(name, explainer, subject, settings.max_candidates or SCORES_KEPT),
            measure.GraphRanking.of(explainer, cases()) if settings.ranking == "graph" else None,
            sample,
        )
        for name, explainer in {**explainers, **CONTROLS}.items()
    ]
    added = subject.snapshots.adjacency.with_random_edges(
        measure.ADDED_EDGES, model.spec.num_nodes, EVALUATION_SEED
    )
    denser = replace(subject.snapshots, adjacency=added).to(device)
    reading = predicting = 0.0
    for case in cases():
        reading += _timed(attrgetter("window"), case)[1]
        predicting += _timed(attrgetter("output"), case)[1]
        perturbed = replace(case, snapshots=denser)
        for trial in trials:
            trial.add(case, perturbed)

    count = len(subject.targets)
    metrics = {"speed/predict_seconds_per_query": (reading + predicting) / count}
    explanations: dict[str, Explanation] = {}
    resampled = {}
    for trial in trials:
        name = trial.collector.name
        found = trial.measures() | {"seconds_per_query": (reading + trial.seconds) / count}
        metrics |= {f"explain/{name}/{key}": value for key, value in found.items()}
        explanations[name] = trial.collector.explanation(sample.queries)
        resampled[name] = bootstrap(trial.removal_measures, sample.group)
    return Findings(metrics | margins(metrics, resampled, MARGINS), explanations)


class _Trial:
    """One explainer's measurements, case by case."""

    def __init__(
        self, collector: Collector, ranking: measure.GraphRanking | None, sample: Sample
    ) -> None:
        self.collector, self.ranking, self.sample = collector, ranking, sample
        self.seconds = 0.0
        self._without: list[Tensor] = []
        self._by_target: dict[str, list[Tensor]] = defaultdict(list)

    def add(self, case: InputCase, denser: InputCase) -> None:
        attribute = partial(Attribution.by, self.collector.explainer)
        found, seconds = _timed(attribute, case)
        self.seconds += seconds
        self.collector.add(case, found)
        share = case.shares(found.importance)
        removal = share if self.ranking is None else self.ranking.shares(case)
        self._without.append(self.sample.subject.in_units(measure.without_top(case, removal)))
        measured = measure.sparsity(case, found.importance)
        after = attribute(denser).importance
        measured["stability"] = measure.stability(case, found.importance, denser, after)
        if self.sample.causes is not None:
            target = case.targets.node[case.inputs.query, 0]
            driver, lag = self.sample.causes.to(target.device)[target].T
            is_cause = (case.inputs.node == driver) & (case.lag == lag)
            measured["precision"] = case.total((is_cause & (share == 0)).double())
        for name, values in measured.items():
            self._by_target[name].append(values[case.sizes > 0].cpu())

    def removal_measures(self, weight: Tensor) -> dict[str, Tensor]:
        full, without = torch.cat(self.collector.outputs), torch.cat(self._without)
        return measure.removal_measures(full, without, self.sample.truth, weight)

    def measures(self) -> dict[str, float]:
        found = self.removal_measures(torch.ones(1, len(self.sample.truth)))
        found |= {name: torch.cat(parts).mean() for name, parts in self._by_target.items()}
        if self.collector.absorbed:
            outputs = torch.cat(self.collector.outputs) - self.sample.subject.origin
            found["absorbed"] = torch.cat(self.collector.absorbed).abs().sum() / outputs.abs().sum()
        return {name: float(value.nan_to_num()) for name, value in found.items()}


def sample_of(data: LinkData | SignalData, settings: StudySettings) -> Sample:
    if isinstance(data, SignalData):
        return _sample_readings(data, settings)
    return _sample_links(data, settings)


def _sample_links(data: LinkData, settings: StudySettings) -> Sample:
    """True links, then their random negatives, as predictions.parquet lists them."""
    examples = data.examples(settings.split)
    item = settings.sample(len(examples.links))
    group = torch.arange(len(item)).repeat(2)
    label = torch.arange(len(group)) < len(item)
    links = examples.links[torch.from_numpy(item)[group], (~label).long()]
    queries = data.frame(examples).iloc[np.concatenate([item, item + len(examples.links)])]
    subject = NamedTargets.of_links(links, data.past, data.spec)
    return Sample(subject, queries.drop(columns="kind"), label, group)


def _sample_readings(data: SignalData, settings: StudySettings) -> Sample:
    step, node = data.examples(settings.split)
    item = settings.sample(len(step))
    if settings.ranking == "graph" and settings.num_queries is not None:  # whole steps
        steps = data.steps[settings.split]
        count = -(-settings.num_queries // data.spec.num_nodes)
        chosen = steps[replace(settings, num_queries=count).sample(len(steps))]
        item = np.flatnonzero(np.isin(step, chosen))
    queries = data.frame(step[item], node[item])
    queries.insert(0, "query", item)
    causes = data.table.causes
    return Sample(
        NamedTargets.of_readings(step[item], node[item], data.series),
        queries,
        torch.tensor(queries["target"].to_numpy()),
        torch.arange(len(item)),
        None if causes is None else torch.tensor(causes - [0, data.horizon]),
    )


def _timed(work: Callable[[InputCase], T], case: InputCase) -> tuple[T, float]:
    start, result = perf_counter(), work(case)
    if (device := case.targets.node.device).type != "cpu":
        torch.accelerator.synchronize(device)
    return result, perf_counter() - start
