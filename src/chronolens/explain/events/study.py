"""Explains a sample of a split's link predictions by their events, and tests the explanations."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import ceil
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from chronolens.data.links import LinkData
from chronolens.explain.base import Explainer
from chronolens.explain.case import Case
from chronolens.explain.events import faithfulness as measure
from chronolens.explain.events.controls import EVENT_CONTROLS, SEARCH, bootstrap, with_margins
from chronolens.explain.events.ranking import EventRanking, cases_of, sample_cases, time_order
from chronolens.explain.explanation import Findings
from chronolens.explain.settings import StudySettings
from chronolens.explain.words.reasons import LinkReasons
from chronolens.io.terminal import say
from chronolens.progress import progress

MARGINS = ("fidelity@0.2", "agreement@0.2", "aufsc", "fall@5", "first_time/fall@5")
MAX_SEARCHED = 1000  # links of each group


def study_events(
    reasons: LinkReasons,
    queries: pd.DataFrame,
    explainers: Mapping[str, Explainer],
    settings: StudySettings,
    data: LinkData,
) -> Findings:
    """Of true links, then their negatives. Tensors here are in the cases' order, that of time."""
    scorer = reasons.scorer
    cases, order = cases_of(scorer, reasons.links, settings, data.seed), time_order(reasons.links)
    num_true = len(order) // 2
    label, group = order < num_true, order % num_true

    say(f"Explaining {len(order):,} predictions by {', '.join(explainers)} and the controls")
    start = perf_counter()
    logit = torch.cat([case.logit.cpu() for case in cases])
    metrics = {"speed/predict_seconds_per_query": (perf_counter() - start) / len(order)}
    queries = queries.assign(logit=logit[order.argsort()].numpy())

    predicted = {"": logit > 0, "first_time/": (logit > 0) & ~scorer.have_met(reasons.links[order])}
    searched = _searched(predicted, min(ceil(settings.search_share * num_true), MAX_SEARCHED))
    groups = predicted | {f"beside_search/{prefix}": mask for prefix, mask in searched.items()}
    true_rows = queries["query"].to_numpy()[order[label].numpy()]
    position = data.examples(settings.split).position[true_rows]

    def training_cases(count: int) -> list[Case]:
        training = replace(scorer, history=data.training_history)
        return sample_cases(training, data.examples("train").links, settings, count)

    explanations, figures = {}, {}
    for name, explainer in {**explainers, **EVENT_CONTROLS}.items():
        torch.default_generator.manual_seed(data.seed)  # whichever explainers came before
        explainer.fit(training_cases)
        ranking = EventRanking.of(explainer, cases, f"Explaining by {name}")
        explanations[name] = ranking.explanation(name, reasons, queries)
        after = torch.cat(list(map(measure.without_top, cases, ranking.ranked)))
        found = bootstrap(partial(measure.fall_measures, logit, after, groups), group)
        if settings.fidelity:
            each = map(measure.ablated, progress(cases, f"Fidelity of {name}"), ranking.ranked)
            fidelity = partial(measure.fidelity_measures, logit, torch.cat(list(each)), label)
            found |= bootstrap(fidelity, group)
        found["seconds_per_query"] = torch.tensor([ranking.seconds / len(order)])
        figures[name] = found | _sizes(predicted) | _precision(ranking, label, position, data)
    metrics |= with_margins(figures, MARGINS)
    if searched[""].any():
        once = torch.ones(1, len(order))
        found = measure.fall_measures(logit, _search(cases, searched), searched, once)
        metrics |= with_margins({SEARCH: found | _sizes(searched)}, ())

    caveats = [scorer.model.partial_removal] if scorer.model.partial_removal else []
    if data.preparation.landmarks is not None:
        caveats.append("removing an event does not change the landmark distances.")
    caveat = f"Fidelity is partial: {' Also, '.join(caveats)}" if caveats else None
    return Findings(metrics, explanations, caveat)


def _searched(groups: dict[str, Tensor], count: int) -> dict[str, Tensor]:
    """The first `count` of each group in one seeded order, so that the groups overlap."""
    order = torch.randperm(len(groups[""]), generator=torch.Generator().manual_seed(0))
    return {
        prefix: mask & (mask[order].cumsum(0) <= count)[order.argsort()]
        for prefix, mask in groups.items()
    }


def _search(cases: list[Case], groups: dict[str, Tensor]) -> Tensor:
    masks = torch.stack(list(groups.values())).any(0).split([len(case.links) for case in cases])
    asked = [mask.nonzero()[:, 0].to(cases[0].real.device) for mask in masks]
    steps = progress(cases, "Searching for the ceiling")
    return torch.cat(list(map(measure.without_searched, steps, asked)))


def _sizes(groups: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}num_links": mask.sum()[None] for prefix, mask in groups.items()}


def _precision(
    ranking: EventRanking, label: Tensor, position: np.ndarray, data: LinkData
) -> dict[str, Tensor]:
    """`position` is that of each true link in the table."""
    causes = data.table.causes
    if causes is None or not (causes[position] >= 0).any():
        return {}
    rows = [row for part in ranking.ranked for row in part.cpu()]
    ranked = pad_sequence(rows, batch_first=True, padding_value=-1)[label]
    in_table = torch.from_numpy(data.past.positions(ranked.numpy())).masked_fill(ranked < 0, -1)
    return {"precision": measure.cause_precision(in_table, torch.tensor(causes[position]))[None]}
