import math
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

from chronolens.explain.events.case import Case
from chronolens.explain.events.controls import Random, Recent
from chronolens.explain.events.faithfulness import SPARSITIES, Ablations, cause_precision, ranks
from chronolens.explain.margins import bootstrap
from chronolens.graph import History, Queries
from chronolens.models.graphmixer import GraphMixer
from tests.small import random_links, random_stream, spec_of


@pytest.fixture
def case(device):
    """No node has more events than the model reads, so removing one is deleting it."""
    torch.manual_seed(0)
    stream = random_stream(num_events=40)
    model = GraphMixer(spec_of(stream), num_recent=20, width=8).eval().requires_grad_(False)
    case = Case.of(model.to(device), History.of(stream).to(device), random_links().to(device))
    model.classifier.second.bias -= case.output.logit.median() + 1e-3  # so that decisions differ
    return Case.of(model, case.history, case.links)


def test_the_measures_equal_a_loop_that_deletes_events(case):
    score, label = Random().score(case), torch.arange(len(case.links)) % 2
    found = Ablations.of(case, ranks(score, case.real, case.noise(0))).measures(
        label, torch.ones(1, 24)
    )

    def logit(q, deleted):
        keep = torch.ones(40, dtype=torch.bool, device=score.device)
        keep[deleted] = False
        history = History.of(case.history.stream.select(keep))
        return float(case.model(Queries.of(case.links[q : q + 1]), history).logit)

    full, curve = case.output.logit.cpu().numpy(), [0.0]
    for s in SPARSITIES:
        without, only = [], []
        for q, real in enumerate(case.real):
            best = case.candidates[q, real][score[q, real].argsort(descending=True)]
            size = math.ceil(round(s * len(best), 9))
            without.append(logit(q, best[:size]))
            only.append(logit(q, best[size:]))
        curve.append(float(found[f"fidelity@{s}"]))
        expected = average_precision_score(label, full) - average_precision_score(label, without)
        assert curve[-1] == pytest.approx(
            expected, abs=0.02 if s > 0.5 else 1e-6
        )  # ties when empty
        assert found[f"agreement@{s}"] == pytest.approx(np.mean((np.array(only) > 0) == (full > 0)))
    assert found["aufsc"] == pytest.approx(np.trapezoid(curve, dx=0.2))
    assert (
        found["best_fidelity"]
        == max(curve[1:])
        == found[f"fidelity@{float(found['best_sparsity'])}"]
    )


def test_ties_are_broken_by_a_seeded_draw_that_ignores_the_batch(case):
    rank = ranks(torch.zeros_like(case.candidates), case.real, case.noise(0))
    assert (rank[case.real] < case.real.sum(1, keepdim=True).expand_as(rank)[case.real]).all()
    assert (rank[case.real[:, 0], 0] > 0).float().mean() > 0.5
    alone = Case.of(case.model, case.history, case.links[-1:])
    assert alone.noise(0).equal(case.noise(0)[-1:])
    assert float(case.noise(1)[case.real].mean()) == pytest.approx(0.5, abs=0.08)


def test_recent_ranks_by_age_and_the_cap_keeps_the_latest(case):
    assert (Recent().score(case).diff()[case.real[:, 1:]] <= 0).all()
    capped = Case.of(case.model, case.history, case.links, max_candidates=3)
    assert capped.candidates.equal(case.candidates[:, :3])


def test_precision_is_the_share_of_k_causes_in_the_top_k():
    ranked = torch.tensor([[5, 3, 4], [1, 2, -1], [7, 8, 9]])
    assert cause_precision(ranked, torch.tensor([[3, 4], [1, -1], [-1, -1]])) == 0.75


def test_the_bootstrap_resamples_whole_pairs_and_is_the_same_for_every_explainer():
    label, group = torch.arange(400) % 2, torch.arange(400) // 2
    full = 2.0 * label - 1
    flipped = torch.where(group < 100, -full, full)[:, None].expand(-1, 5)
    measures = partial(Ablations(full, flipped, flipped).measures, label)
    first, second = (bootstrap(measures, group) for _ in range(2))
    assert first["aufsc"].equal(second["aufsc"])
    assert float(first["agreement@0.2"].std()) == pytest.approx(math.sqrt(0.25 / 200), rel=0.1)
