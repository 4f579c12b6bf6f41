"""Tally and the SIG that ranks on top of it. test_contract.py holds what all models must do."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from chronolens.data.batches import LinkBatch
from chronolens.graph import Features, History, Links, NodeFeatures, Queries, Questions
from chronolens.graph.candidates import likely_candidates
from chronolens.graph.pairs import CandidatePairs
from chronolens.models.base import LinkModel
from chronolens.models.objectives import NEWCOMERS, TrainingPool, TrainingQuestions
from chronolens.models.sig.ranker import RankingSIG
from chronolens.models.tally import Tally
from chronolens.models.tally import model as tally_module
from tests.small import (
    END,
    NUM_NODES,
    asked_of,
    random_links,
    random_stream,
    spec_of,
    with_patterns,
)

STREAM = random_stream(node_features=2, types=3)
HISTORY, NODES = History.of(STREAM), torch.arange(NUM_NODES)


def built(kind, stream=STREAM, num_nodes=NUM_NODES):
    torch.manual_seed(0)
    if kind == "tally":
        return with_patterns(Tally(spec_of(stream, num_nodes), width=16), stream).eval()
    options = {"num_recent": 4, "width": 8, "pair_evidence": True, "num_meetings": 2}
    model = with_patterns(RankingSIG(spec_of(stream, num_nodes), num_nodes, **options), stream)
    first = model.tally.score_all(
        NODES, torch.full((NUM_NODES,), 60.0).double(), NODES, History.of(stream)
    )
    model.tally.num_destinations *= first.median().exp()  # about half of the pairs are listed
    return model.eval()


@pytest.mark.parametrize("kind", ["tally", "sig_plus"])
@pytest.mark.parametrize("one_moment", [False, True])
@torch.no_grad()
def test_scoring_everyone_equals_scoring_each_pair(kind, one_moment, monkeypatch):
    monkeypatch.setattr(tally_module, "PASS_PAIRS", 60 if one_moment else 7)
    model, links = built(kind), random_links()
    asked = links.src, torch.full_like(links.time, 70) if one_moment else links.time, NODES, HISTORY
    assert_close(model.score_all(*asked), LinkModel.score_all(model, *asked), atol=1e-5, rtol=1e-4)
    questions = replace(asked_of(model, links).questions, time=asked[1])
    by_pairs = LinkModel.score_candidates(model, questions, NODES, HISTORY)
    assert_close(model.score_candidates(questions, NODES, HISTORY), by_pairs, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("inverse", [False, True])
@torch.no_grad()
def test_a_candidate_is_read_again_after_its_own_events_and_when_its_features_change(inverse):
    versions = Features.unscaled(torch.randn(2 * NUM_NODES, 2))
    changing = NodeFeatures(versions, torch.tensor([-torch.inf, 40.0], dtype=torch.float64))
    history = History.of(replace(STREAM, node_features=changing))
    model, links = built("tally"), random_links(count=60)
    questions = Questions.of(links.src, links.time, inverse=inverse)
    by_pairs = model.logits(questions.links(NODES).flatten(), history).view(len(links), -1)
    assert_close(model.score_candidates(questions, NODES, history), by_pairs, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["tally", "sig_plus"])
@torch.no_grad()
def test_a_search_passes_nodes_over_and_changes_no_score(kind, monkeypatch):
    monkeypatch.setattr(tally_module, "SEARCH_ABOVE", 4)
    monkeypatch.setattr(tally_module, "SEARCH_SIZE", 3)
    monkeypatch.setattr(tally_module, "MATCHED", 2)
    model, links = built(kind), random_links()[4:]
    asked = links.src, links.time, NODES[1:], HISTORY
    searched, everyone = model.score_all(*asked), model.score_all(*asked, exhaustive=True)
    found = searched.isfinite()
    assert everyone.isfinite().all() and set(found.sum(1).tolist()) <= {2, 3, 4, 5}
    assert (searched[~found] == -torch.inf).all()
    assert_close(searched[found], everyone[found], atol=1e-5, rtol=1e-4)


def test_the_search_finds_partners_and_sees_nothing_of_its_own_time():
    stream = random_stream(num_events=2000, num_nodes=300)
    src, time = stream.src[-20:], torch.full((20,), 80.0).double()
    found = likely_candidates(History.of(stream), Questions(src, time), bipartite=False, size=64)
    earlier = stream.select(stream.time < 80)
    assert found.equal(likely_candidates(History.of(earlier), Questions(src, time), False, size=64))
    for node, row in zip(src, found.tolist(), strict=True):
        assert len(set(row)) == 64 and set(earlier.dst[earlier.src == node].tolist()) <= set(row)


def test_walks_of_one_and_two_steps_are_those_that_plain_loops_find():
    model, ends = (
        Tally(spec_of(STREAM), breadth=32),
        list(zip(STREAM.src.tolist(), STREAM.dst.tolist(), strict=True)),
    )

    def partners(node):
        return [u + v - node for u, v in ends if node in (u, v)]

    askers = model.askers(Questions(NODES, torch.full((NUM_NODES,), float(END)).double()), HISTORY)
    pairs = CandidatePairs.every(NUM_NODES, NODES)
    one, two, _ = (Counter(walks.pair.tolist()) for walks in model.evidence(askers, pairs).walks)
    for pair, (u, v) in enumerate(
        zip(pairs.question.tolist(), pairs.candidate.tolist(), strict=True)
    ):
        assert one[pair] == partners(u).count(v)
        assert two[pair] == (u != v) * sum(partners(w).count(v) for w in set(partners(u)) - {u})


@pytest.mark.parametrize("stretch", [1, 10**6], ids=["table", "binary search"])
def test_pairs_are_located(stretch):
    node = torch.tensor([[2, -1, 5, 2], [9, 5, 0, -1]])
    pairs, _ = CandidatePairs.of(torch.tensor([0, 1, 1]), torch.tensor([2, 0, 5]) * stretch, 2)
    slot, pair = pairs.locate(torch.where(node < 0, -1, node * stretch))
    assert (slot.tolist(), pair.tolist()) == ([0, 3, 5, 6], [0, 0, 2, 1])


def batch_of(positives, history, num_nodes, item):
    false = replace(positives, dst=item % num_nodes)
    return LinkBatch.of(Links.cat([positives[:, None], false[:, None]], dim=1), history, item)


@torch.no_grad()
def test_the_candidates_estimate_the_softmax_over_all_destinations_without_bias():
    stream = random_stream(num_events=900, num_nodes=150)
    model, history, pool = built("tally", stream, 150), History.of(stream), torch.arange(150)
    model.network.hidden.weight *= 20  # so that the scores differ
    event = Links(stream.src, stream.dst, stream.time)[torch.full((400,), 800)]
    batch = batch_of(event, history, 150, torch.arange(400))
    sample, evidence = model.sampled(TrainingQuestions.of(batch, TrainingPool(pool, pool, 150)))
    estimates = (model.network(evidence)[sample.contenders] + sample.log_weight).exp().sum(1)
    everyone = model.score_all(event.src[:1], event.time[:1], torch.arange(151), history)[0].exp()
    exact = everyone[:150].sum() + NEWCOMERS * 150 * everyone[150]
    assert everyone.max() > 3 * everyone.min()
    assert abs(estimates.mean() - exact) < 3 * estimates.std() / 20 < 0.1 * exact


@pytest.mark.parametrize("kind", ["tally", "sig_plus"])
def test_the_loss_is_the_same_however_a_batch_is_divided_and_reaches_every_weight(kind):
    model, item = built(kind).train(), torch.arange(100, 140)
    events = Links(STREAM.src, STREAM.dst, STREAM.time, STREAM.type)
    pool = TrainingPool(NODES, NODES, NUM_NODES, False, 0.3, 0.3, complete_before=END)

    def loss(item):
        batch = batch_of(events[item], HISTORY, NUM_NODES, item)
        return sum(model.batch_loss(batch, pool).values())

    whole = loss(item)
    assert_close(whole, (loss(item[::2]) + loss(item[1::2])) / 2, atol=1e-3, rtol=0)
    whole.backward()
    assert all(p.grad.any() for p in model.parameters() if p.requires_grad)


@torch.no_grad()
def test_sig_moves_only_the_shortlist_and_the_others_keep_their_order_and_sign():
    model, time = built("sig_plus"), torch.full((NUM_NODES,), 60.0).double()
    first, before = (of.score_all(NODES, time, NODES, HISTORY) for of in (model.tally, model))
    model.iid_temporal.second.bias += 1
    listed = model.score_all(NODES, time, NODES, HISTORY) != before
    links = Links(*torch.broadcast_tensors(NODES[:, None], NODES, time[:, None])).flatten()
    assert 0.3 < listed.float().mean() < 0.7
    assert (listed.flatten() != model.shortlisted(links, HISTORY)).sum() <= 1  # the median itself
    for tallied, final, off in zip(first, before, ~listed, strict=True):
        assert tallied[off].argsort().equal(final[off].argsort())
        assert tallied[off].sign().equal(final[off].sign())


def test_scores_do_not_depend_on_how_nodes_are_numbered():
    stream = random_stream(num_events=1500, num_nodes=60)
    model, links = built("tally", stream, 60), random_links(num_nodes=60)
    new = torch.randperm(60, generator=torch.Generator().manual_seed(0))
    renamed = [replace(of, src=new[of.src], dst=new[of.dst]) for of in (links, stream)]
    expected = model(Queries.of(links), History.of(stream)).logit
    found = with_patterns(model, renamed[1])(Queries.of(renamed[0]), History.of(renamed[1])).logit
    assert_close(found, expected, atol=1e-4, rtol=0)  # the tables hold 16-bit weights
