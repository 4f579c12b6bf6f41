"""DIDA against a loop over nodes and heads, and what snapshot models see of a stream."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from chronolens.graph import DataSpec, History, Links, Output, Queries
from chronolens.models.dida import DIDA
from chronolens.models.gcn_gru import GCNGRU
from tests.small import random_links, random_stream, spec_of


def plain_summaries(model, stream, node, last, depth):
    """The invariant and variant summaries, and the attention on each (step, neighbour)."""
    layer, weights = model.layers[depth - 1], {}
    for src, dst, time in zip(
        *(p.tolist() for p in (stream.src, stream.dst, stream.time)), strict=True
    ):
        step = int(time // 10)
        if src != dst and node in (src, dst) and last - (model.window or 99) < step <= last:
            edge = (step, src + dst - node)
            weights[edge] = weights.get(edge, 0) + 0.5

    def state(step, node):
        if depth == 1:
            return model.embed.weight[node]
        return sum(plain_summaries(model, stream, node, step, depth - 1)[:2])

    own = state(last, node)
    read = [layer.key_value(own) + layer.age[0]]
    read += [layer.key_value(state(*edge)) + layer.age[last - edge[0] + 1] for edge in weights]
    keys, values = torch.stack(read).chunk(2, dim=1)
    log_weight = torch.tensor([1.0, *weights.values()]).log()
    invariant, variant, attention = [], [], 0
    for head in torch.arange(len(own)).chunk(layer.num_heads):
        score = keys[:, head] @ layer.query(own)[head] / len(head) ** 0.5
        invariant.append((log_weight + score).softmax(0) @ values[:, head])
        variant.append((log_weight - score).softmax(0) @ values[:, head])
        attention = attention + (log_weight + score).softmax(0) / layer.num_heads
    invariant = torch.cat(invariant) * layer.feature_mask.softmax(0) * len(own) + own
    variant = torch.cat(variant)
    on_edges = dict(zip(weights, attention[1:].tolist(), strict=True))
    return invariant + layer.invariant(invariant), variant + layer.variant(variant), on_edges


@pytest.mark.parametrize("options", [{}, {"window": 2}, {"num_layers": 2}], ids=str)
@torch.no_grad()
def test_it_equals_a_plain_loop_and_an_event_takes_its_edges_attention(options, device):
    stream, links = random_stream(num_events=60), random_links(count=6)
    torch.manual_seed(0)
    model = DIDA(spec_of(stream), width=8, num_heads=2, **options).eval()
    for parameter in model.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    queries, history = Queries.of(links).to(device), History.of(stream).to(device)
    output, candidates = model.to(device)(queries, history), model.candidates(queries, history)
    scores, candidates = output.events.of(candidates).cpu(), candidates.cpu()
    model.cpu()
    assert scores.sum() > 1
    for q, time in enumerate(links.time.tolist()):
        ends, last = (int(links.src[q]), int(links.dst[q])), int(time // 10) - 1
        found = [plain_summaries(model, stream, end, last, len(model.layers)) for end in ends]
        invariant, variant = (torch.stack([of[part] for of in found])[None] for part in (0, 1))
        logits = torch.stack([output.logit[q], output.heads["variant"][q]]).cpu()
        expected = torch.cat([model.invariant_head(invariant), model.variant_head(variant)])
        assert_close(logits, expected, atol=1e-4, rtol=1e-4)
        for event, score in zip(candidates[q].tolist(), scores[q].tolist(), strict=True):
            pair, step = {int(stream.src[event]), int(stream.dst[event])}, stream.time[event] // 10
            total = sum(
                on_edges[int(step), (pair - {end}).pop()]
                for end, (*_, on_edges) in zip(ends, found, strict=True)
                if event >= 0 and end in pair
            )
            assert score == pytest.approx(total, abs=1e-5)


def test_the_intervention_loss_is_the_mean_and_variance_over_detached_variant_predictions():
    model = DIDA(DataSpec(2), num_interventions=7, lambda_do=0.5)
    logit, variant = torch.randn(2, 10, generator=torch.Generator().manual_seed(0)).requires_grad_()
    labels = torch.arange(10) % 2.0
    torch.manual_seed(0)
    loss = model.loss(Output(logit, {"variant": variant}), labels)["intervention"]
    torch.manual_seed(0)
    drawn = variant[torch.randint(10, (7,))].sigmoid()
    losses = torch.stack([F.binary_cross_entropy(logit.sigmoid() * one, labels) for one in drawn])
    assert_close(loss, losses.mean() + losses.var())
    assert torch.autograd.grad(loss, variant, allow_unused=True) == (None,)
    assert model.loss_weights == {"intervention": 0.5}


def test_the_variant_head_does_not_shape_the_attention():
    stream = random_stream()
    model = DIDA(spec_of(stream))
    model(Queries.of(random_links()), History.of(stream)).heads["variant"].sum().backward()
    gradients = {name: one.grad for name, one in model.named_parameters() if one.grad is not None}
    taught = {name for name, gradient in gradients.items() if gradient.any()}
    assert taught and all(".variant." in name or "variant_head" in name for name in taught)


@pytest.mark.parametrize("kind", [DIDA, GCNGRU])
@torch.no_grad()
def test_a_query_sees_the_completed_periods_of_its_window_and_no_others(kind):
    stream = random_stream()
    model = kind(spec_of(stream), window=3).eval()

    def score(events):
        link = Links(torch.tensor([0]), torch.tensor([1]), torch.tensor([67.0]).double())
        return float(model(Queries.of(link), History.of(stream.select(events))).logit)

    full = score(stream.time >= 0)
    moved = [abs(score(stream.time // 10 != period) - full) > 1e-6 for period in range(8)]
    assert moved == [False, False, False, True, True, True, False, False]
