from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from chronolens.errors import ConfigError
from chronolens.graph import History, Queries
from chronolens.models import tgat
from chronolens.models.tgat import TGAT
from chronolens.models.tgn import TGN
from tests.models.plain_attention import attend, encode, last_events, logits, shaken
from tests.small import random_links, random_stream, spec_of


def plain_embedding(model, stream, node, time, depth, weight):
    """The embedding, and the attention that each layer paid to the node's own events."""
    if depth == 0:
        table = stream.node_features
        return (table.table.values[node] if table else torch.ones(1)), []
    own, paid = plain_embedding(model, stream, node, time, depth - 1, weight)
    events = [found for found in last_events(stream, node, time, 3) if weight[found[0]] > 0]
    rows = []
    for event, partner in events:
        then = float(stream.time[event])
        embedding, _ = plain_embedding(model, stream, partner, then, depth - 1, weight)
        age = encode(model.time_encoding, time - then)
        rows.append(torch.cat([embedding, age, stream.features.values[event]]))
    ids = [event for event, _ in events]
    embedding, attention = attend(model.layers[depth - 1], own, rows, [weight[e] for e in ids])
    return embedding, [
        *paid,
        torch.zeros(len(stream)).index_put((torch.tensor(ids).long(),), attention),
    ]


def plain_tgat(model, stream, links, weights):
    found, attention = [], []
    for i, weight in enumerate(weights):
        (src, by_src), (dst, by_dst) = (
            plain_embedding(
                model, stream, int(end[i]), float(links.time[i]), len(model.layers), weight
            )
            for end in (links.src, links.dst)
        )
        found.append(model.classifier(torch.cat([src, dst])))
        attention.append(sum(by_src + by_dst) / len(model.layers))
    return torch.cat(found), torch.stack(attention)


@pytest.mark.parametrize(
    ("layers", "features", "edited"), [(1, 2, False), (2, 0, False), (2, 2, True), (3, 0, True)]
)
def test_scores_attention_and_gradients_equal_a_plain_recursion(
    layers, features, edited, device, monkeypatch
):
    monkeypatch.setattr(tgat, "CHUNK_EVENTS", 30)
    torch.manual_seed(0)
    stream, links = random_stream(features=features, node_features=features), random_links(count=6)
    plain = shaken(TGAT(spec_of(stream), num_recent=3, width=8, num_layers=layers)).eval()
    model, history = deepcopy(plain).to(device), History.of(stream)
    events = torch.arange(len(stream)).expand(len(links), -1)
    weight, soft = torch.ones(events.shape), torch.rand(events.shape, requires_grad=True)
    if edited:
        weight = soft * (torch.rand(events.shape) > 0.3)
        history = history.weighted(events, weight)
    output = model(Queries.of(links).to(device), history.to(device))
    expected, attention = plain_tgat(plain, stream, links, weight)
    assert_close(output.logit.cpu(), expected, atol=1e-5, rtol=1e-4)
    with torch.no_grad():  # now the queries share the partners that their edits do not reach
        few = weight.where(torch.rand(events.shape) < 0.3, 1)
        found = logits(model, links, history.weighted(events, few))
        assert_close(found, plain_tgat(plain, stream, links, few)[0], atol=1e-5, rtol=1e-4)
    assert_close(output.attention.of(events.to(device)).cpu(), attention, atol=1e-5, rtol=1e-4)

    edits = [soft] if edited else []
    found = torch.autograd.grad(
        output.logit.sum(), [*model.parameters(), *edits], retain_graph=True
    )
    wanted = torch.autograd.grad(expected.sum(), [*plain.parameters(), *edits])
    assert_close(found, wanted, atol=1e-4, rtol=1e-3, check_device=False)


@pytest.mark.parametrize(("kind", "options"), [(TGAT, {}), (TGN, {"block_size": 16})])
def test_the_time_unit_and_origin_do_not_matter(kind, options):
    stream, links, found = random_stream(), random_links(), []
    for origin, unit in ((0, 1.0), (1.7e12, 1000.0)):
        torch.manual_seed(0)
        model = kind(replace(spec_of(stream), tick=unit), width=8, **options).eval()
        history = History.of(replace(stream, time=origin + unit * stream.time))
        found.append(logits(model, replace(links, time=origin + unit * links.time), history))
    assert_close(*found)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (TGAT, {"num_layers": 0}),
        (TGAT, {"num_recent": 200}),
        (TGAT, {"num_heads": 3}),
        (TGN, {"dropout": 1.0}),
        (TGN, {"block_size": 0}),
    ],
)
def test_a_bad_option_is_named(kind, options):
    with pytest.raises(ConfigError, match=f"model.{next(iter(options))}"):
        kind(spec_of(random_stream()), **options)
