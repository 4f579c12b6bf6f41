"""Explains a sample of a split's predictions by their inputs, and tests the explanations."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.protocol import EVALUATION_SEED
from chronolens.explain.base import Explainer
from chronolens.explain.events.controls import CONTROLS, bootstrap, with_margins
from chronolens.explain.explanation import Explanation, Findings
from chronolens.explain.inputs import measures as measure
from chronolens.explain.inputs.attribution import Attribution
from chronolens.explain.inputs.case import InputCase, field_sizes
from chronolens.explain.inputs.named_targets import NamedTargets
from chronolens.explain.inputs.relevance import MAX_ROWS, InputScorer
from chronolens.explain.settings import StudySettings

MARGINS = ("change@0.1", "fidelity@0.1", "aufsc", "edge_change@0.1")
SCORES_KEPT = 200  # of each query, unless explain.max_candidates says otherwise
LARGE_FIELD, MAX_EDGES, LEAST_QUERIES = 2**17, 2**25, 5  # see `_affordable`


@torch.inference_mode(False)  # some explainers take gradients
def study_inputs(
    subject: NamedTargets,
    queries: pd.DataFrame,
    explainers: Mapping[str, Explainer],
    settings: StudySettings,
    seed: int = 0,
    causes: Tensor | None = None,
) -> Findings:
    """`causes` are those of `measures.precision`."""
    subject, queries, caveat = _affordable(subject, queries)
    kept = min(settings.max_candidates or SCORES_KEPT, max(MAX_ROWS // len(queries), 1))
    trials = {
        name: InputTrial(
            InputScorer(name, explainer, subject, seed, kept), settings.ranking, causes
        )
        for name, explainer in {**explainers, **CONTROLS}.items()
    }
    added = subject.snapshots.adjacency.with_random_edges(
        measure.ADDED_EDGES, subject.model.spec.num_nodes, EVALUATION_SEED
    )
    denser, reading, predicting = replace(subject.snapshots, adjacency=added), 0.0, 0.0
    for case in subject.cases(seed):
        start = perf_counter()
        case.sizes.cpu()  # finds the field, which predicting and explaining both need
        reading += perf_counter() - start
        case.output.cpu()
        predicting += perf_counter() - start
        denser = denser.to(case.output.device)
        perturbed = replace(case, snapshots=denser, with_edges=False)
        for trial in trials.values():
            trial.add(case, perturbed)

    explanations: dict[str, Explanation] = {}
    figures = {}
    for name, trial in trials.items():
        outputs, inputs = pd.concat(trial.outputs), pd.concat(trial.inputs)
        explanations[name] = trial.scorer.explanation(queries, outputs, inputs)
        seconds = torch.tensor([(reading + trial.seconds) / len(queries)])
        figures[name] = trial.figures(explanations[name].queries) | {"seconds_per_query": seconds}
    metrics = {"speed/predict_seconds_per_query": predicting / len(queries)}
    return Findings(metrics | with_margins(figures, MARGINS), explanations, caveat)


def _affordable(
    subject: NamedTargets, queries: pd.DataFrame
) -> tuple[NamedTargets, pd.DataFrame, str | None]:
    """On a dense graph one forecast reads millions of edges, and only a few are explained."""
    if subject.forecaster is None:
        return subject, queries, None
    count = len(queries)
    size = field_sizes(subject.model, subject.snapshots, subject.targets).mean()
    if size <= LARGE_FIELD or count <= (few := max(int(MAX_EDGES / size), LEAST_QUERIES)):
        return subject, queries, None
    item = np.linspace(0, count - 1, few).round().astype(int)
    caveat = f"Each forecast reads about {size:,.0f} edges, so {few} of {count:,} were explained."
    return subject.only(item), queries.iloc[item], caveat


class InputTrial:
    """One explainer's measurements, case by case."""

    def __init__(self, scorer: InputScorer, ranking: str, causes: Tensor | None) -> None:
        self.scorer, self.causes, self.seconds = scorer, causes, 0.0
        self.shared_ranking = None
        if ranking == "graph":
            cases = scorer.subject.cases(scorer.seed)
            self.shared_ranking = measure.GraphRanking.of(scorer.explainer, cases)
        self.outputs: list[pd.DataFrame] = []
        self.inputs: list[pd.DataFrame] = []
        self._without: dict[str, list[Tensor]] = defaultdict(list)  # by the measures' prefix
        self._by_target: dict[str, list[Tensor]] = defaultdict(list)

    def add(self, case: InputCase, denser: InputCase) -> None:
        scorer, start = self.scorer, perf_counter()
        found = Attribution.by(scorer.explainer, case)
        found.importance.cpu()  # waits for the device
        self.seconds += perf_counter() - start
        self.outputs.append(scorer.outputs(case, found))
        self.inputs.append(scorer.inputs(case, found))

        share, edge_share = case.shares(found.importance), None
        removal = share if self.shared_ranking is None else self.shared_ranking.shares(case)
        self._without[""].append(measure.without_top(case, removal))
        if found.edges is not None:
            edge_share = case.edge_shares(found.edges.abs())
            self._without["edge_"].append(measure.without_top_edges(case, edge_share))
        measured = measure.sparsity(case, found.importance)
        after = Attribution.by(scorer.explainer, denser).importance
        measured["stability"] = measure.stability(case, found.importance, denser, after)
        if self.causes is not None:
            measured |= measure.precision(case, self.causes, share, edge_share)
        for name, values in measured.items():
            self._by_target[name].append(values[case.sizes > 0].cpu())

    def figures(self, queries: pd.DataFrame) -> dict[str, Tensor]:
        """As `with_margins` takes them. A true link and its negative are drawn together."""
        subject, group = self.scorer.subject, torch.arange(len(queries))
        if subject.forecaster is None:
            full, truth = torch.tensor(queries["logit"].to_numpy()), group < len(group) // 2
            group = group % (len(group) // 2)
        else:
            full, truth = torch.tensor(queries[["prediction", "target"]].to_numpy()).T
        found = {name: torch.cat(parts).mean() for name, parts in self._by_target.items()}
        if "absorbed" in queries:
            absorbed = float(queries["absorbed"].abs().sum())
            found["absorbed"] = absorbed / (full - subject.origin).abs().sum()
        found = {name: value.nan_to_num()[None] for name, value in found.items()}
        for prefix, parts in self._without.items():
            without = subject.in_units(torch.cat(parts))
            draws = bootstrap(partial(measure.removal_measures, full, without, truth), group)
            found |= {prefix + name: values for name, values in draws.items()}
        return found
