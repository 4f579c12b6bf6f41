"""A model of one's own cannot read past the time of its query."""

import pytest
import torch

from chronolens.graph import History, Output, Queries
from chronolens.graph.guard import FutureReadError
from chronolens.models.base import LinkModel
from chronolens.models.tgat import TGAT
from tests.small import random_links, random_stream, spec_of

STREAM = random_stream(node_features=2)


class Reader(LinkModel):
    """Scores a pair by the sum of what `read(history, node, time)` gives for its ends."""

    def __init__(self, read):
        super().__init__()
        self.read, self.passes = read, 0

    def forward(self, queries, history):
        self.passes += 1
        found = self.read(history, queries.node, queries.time).reshape(len(queries.node), -1)
        return Output(found.sum(1)[queries.pair].sum(1).float())


def scores(model, history=None):
    return model(Queries.of(random_links()), history or History.of(STREAM)).logit


def latest(time):
    return time.max().expand_as(time)


def second_hop(history, node, time, then):
    return history.recent(history.recent(node, time, 3).partner, then[:, None], 3).id


def by_node(history, node, time, then):
    order = node.argsort()
    return history.recent(node[order], then[order], 3).id[order.argsort()]


LEAKS = {
    "a little later": lambda h, node, time: h.recent(node, time + 0.5, 3).id,
    "the batch's latest": lambda h, node, time: h.recent(node, latest(time), 3).id,
    "unused": lambda h, node, time: 0 * h.recent(node, latest(time), 3).id,
    "a pair": lambda h, node, time: h.between(node, node, latest(time), 3).id,
    "a span": lambda h, node, time: h.span(time, (time + 9).minimum(time.max()), 3).id,
    "node features": lambda h, node, time: h.node_features(node, latest(time)),
    "event features": lambda h, node, time: h.features(h.recent(node, time, 3).id * 0 + 149),
    "a second hop": lambda h, node, time: second_hop(h, node, time, latest(time)),
    "in another order": lambda h, node, time: by_node(h, node, time, latest(time)),
    "through an edit": lambda h, node, time: h.without(node[:, None]).recent(node, time + 1, 3).id,
}
HONEST = {
    "earlier": lambda h, node, time: h.recent(node, time - 5, 3).id,
    "a span": lambda h, node, time: h.span(time - 9, time, 3).id,
    "event features": lambda h, node, time: h.features(h.recent(node, time, 3).id.clamp(min=0)),
    "a second hop": lambda h, node, time: second_hop(h, node, time, time),
    "in another order": lambda h, node, time: by_node(h, node, time, time),
    "a fixed node": lambda h, node, time: h.recent(0 * node, time, 3).id,
    "at random": lambda h, node, time: by_node(h, node, time, time) * torch.rand(3),
}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", LEAKS)
def test_a_read_past_its_own_query_is_an_error(name, training):
    with pytest.raises(FutureReadError, match="Reader reads the future"):
        scores(Reader(LEAKS[name]).train(training))


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_model_scores_as_it_would_unguarded(name):
    model, queries = Reader(HONEST[name]), Queries.of(random_links())
    torch.manual_seed(0)
    expected, draw = model.forward(queries, History.of(STREAM)).logit, torch.rand(1)
    torch.manual_seed(0)
    assert scores(model).equal(expected) and torch.rand(1) == draw and model.training


def test_a_subclass_of_a_built_in_model_passes_with_edits_too():
    class Mine(TGAT):
        pass

    model = Mine(spec_of(STREAM), num_recent=3, width=4).eval()
    assert scores(model, History.of(STREAM).without(torch.arange(24)[:, None])).isfinite().all()


def test_audits_become_rare():
    model = Reader(HONEST["a second hop"]).eval()
    for _ in range(32):
        scores(model)
    assert model.passes == 32 + 2 * 6
