from collections import defaultdict
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from chronolens.graph import History, Links
from chronolens.models.tgn import TGN
from tests.models.plain_attention import attend, encode, last_events, logits, shaken
from tests.small import random_links, random_stream, spec_of

BLOCK, WIDTH = 8, 6


def build(stream, seed=0):
    torch.manual_seed(seed)
    model = TGN(spec_of(stream), num_recent=3, width=WIDTH, dropout=0.0, block_size=BLOCK)
    return shaken(model).eval()


def plain_memory(model, stream, time):
    """Replays the complete blocks before `time`. Only a node's last update has a gradient."""
    memory, updated = defaultdict(lambda: torch.zeros(WIDTH)), {}
    for start in range(0, int((stream.time < time).sum()) - BLOCK + 1, BLOCK):
        last = {}
        for event in range(start, start + BLOCK):
            src, dst = int(stream.src[event]), int(stream.dst[event])
            last |= {src: (event, dst), dst: (event, src)}
        new = {}
        for node, (event, partner) in last.items():
            own, now = memory[node].detach(), float(stream.time[event])
            gap = encode(model.memory.time_encoding, now - updated.get(node, now))
            message = [own, memory[partner].detach(), gap, stream.features.values[event]]
            new[node], updated[node] = model.memory.updater(torch.cat(message), own), now
        memory.update(new)
    return memory


def plain_tgn(model, stream, links, weights=None):
    found = []
    for i, time in enumerate(links.time.tolist()):
        weight = torch.ones(len(stream)) if weights is None else weights[i]
        state, ends = plain_memory(model, stream, time), []
        if stream.node_features:
            for node, features in enumerate(stream.node_features.table.values):
                state[node] = state[node] + model.from_features(features)
        for node in (int(links.src[i]), int(links.dst[i])):
            events = [pair for pair in last_events(stream, node, time, 3) if weight[pair[0]] > 0]
            rows = []
            for event, partner in events:
                age = encode(model.memory.time_encoding, time - stream.time[event])
                rows.append(torch.cat([state[partner], age, stream.features.values[event]]))
            ends.append(attend(model.attention, state[node], rows, [weight[e] for e, _ in events]))
        found.append(model.classifier(torch.cat([embedding for embedding, _ in ends])))
    return torch.cat(found)


def same(first, second):
    assert_close(first, second, atol=2e-5, rtol=1e-3, check_device=False)


@pytest.fixture
def stream():
    return random_stream(num_events=70)


@pytest.fixture
def links():
    return random_links(count=6)


@pytest.mark.parametrize("features", [0, 2])
def test_scores_and_gradients_equal_a_plain_replay(features, links, device):
    stream = random_stream(num_events=70, features=features, node_features=features)
    plain = build(stream)
    model, expected = deepcopy(plain).to(device), plain_tgn(plain, stream, links)
    same(logits(model, links, History.of(stream)), expected)
    in_training = logits(model.train(), links, History.of(stream))
    same(in_training, expected)
    same(
        torch.autograd.grad(in_training.sum(), list(model.parameters())),
        torch.autograd.grad(expected.sum(), list(plain.parameters())),
    )


def test_edits_reach_the_attention_with_their_gradient(stream, links):
    model, events = build(stream), torch.arange(len(stream)).expand(len(links), -1)
    soft = torch.rand(events.shape, requires_grad=True)
    weight = soft * (torch.rand(events.shape) > 0.3)
    found = logits(model, links, History.of(stream).weighted(events, weight))
    expected = plain_tgn(model, stream, links, weight)
    same(found, expected)
    same(*(torch.autograd.grad(of.sum(), soft, retain_graph=True) for of in (found, expected)))


def train_an_epoch(model, history):
    optimizer = torch.optim.Adam(model.train().parameters(), lr=0.05, fused=True)
    for start in range(0, 24, 6):
        optimizer.zero_grad()
        logits(model, random_links()[start : start + 6], history).sum().backward()
        optimizer.step()


@pytest.mark.parametrize("change", ["training", "loading", "by hand", "another history"])
@pytest.mark.parametrize("training", [False, True])
def test_the_cache_never_outlives_what_it_was_made_from(change, training, stream, links):
    model, history = build(stream), History.of(stream)
    logits(model, links, history)
    if change == "training":
        train_an_epoch(model, history)
    elif change == "loading":
        model.load_state_dict(build(stream, seed=1).state_dict())
    elif change == "by hand":
        model.memory.time_encoding.phase.data += 1
    else:
        history = History.of(replace(stream, dst=stream.dst.flip(0)))
    fresh = build(stream)
    fresh.load_state_dict(model.state_dict())
    same(logits(model.train(training), links, history), logits(fresh, links, history))


def test_each_block_is_replayed_once_in_any_order_of_queries(stream, links):
    model, history, calls = build(stream), History.of(stream), []
    model.memory.updater.register_forward_hook(lambda *_: calls.append(1))
    for row in (2, 5, 0, 4, 5, 1):
        events = torch.tensor([[row]])
        logits(model, links[row : row + 1], history.weighted(events, torch.zeros(1, 1)))
    assert len(calls) == len(stream) // BLOCK


def test_inference_mode_and_low_precision_leave_no_trace(stream, links):
    model, history = build(stream), History.of(stream)
    with torch.inference_mode(), torch.autocast("cpu"):
        logits(model, links[:4], history)
    same(logits(model, links, history), logits(build(stream), links, history))


def test_the_checkpoint_holds_weights_only(stream, links):
    model = build(stream)
    logits(model, links, History.of(stream))
    assert set(model.state_dict()) == {name for name, _ in model.named_parameters()}


def test_nothing_grows_with_the_number_of_nodes(stream, links):
    apart = 10**8
    model = TGN(spec_of(stream, 12 * apart), num_recent=3, width=WIDTH, block_size=BLOCK).eval()
    spread = History.of(replace(stream, src=stream.src * apart, dst=stream.dst * apart))
    found = logits(model, Links(links.src * apart, links.dst * apart, links.time), spread)
    same(found, logits(model, links, History.of(stream)))
