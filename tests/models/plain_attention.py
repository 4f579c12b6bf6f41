"""Temporal attention as the TGAT paper writes it, one node and one head at a time."""

import torch

from chronolens.graph import Queries


def shaken(model):
    """With weights large enough for every input to matter."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return model


def logits(model, links, history):
    device = next(model.parameters()).device
    return model(Queries.of(links).to(device), history.to(device)).logit.cpu()


def last_events(stream, node, time, n):
    """(event, partner), latest first."""
    rows = zip(stream.src.tolist(), stream.dst.tolist(), stream.time.tolist(), strict=True)
    found = [
        (event, dst if src == node else src)
        for event, (src, dst, at) in enumerate(rows)
        if at < time and node in (src, dst)
    ]
    return found[::-1][:n]


def encode(encoding, age):
    return torch.cos(float(age) / encoding.tick * encoding.log_frequency.exp() + encoding.phase)


def attend(layer, own, rows, weights):
    """The embedding, and each row's mean attention."""
    query = layer.query(own)
    if not rows:
        return layer.merge(torch.cat([torch.zeros_like(query), own])), torch.zeros(0)
    z, weights = torch.stack(rows), torch.stack(weights)
    heads, attentions = [], []
    for head in torch.arange(len(query)).chunk(layer.num_heads):
        score = layer.key(z)[:, head] @ query[head] / len(head) ** 0.5
        attentions.append(weights * score.exp() / (weights * score.exp()).sum())
        heads.append(attentions[-1] @ layer.value(z)[:, head])
    return layer.merge(torch.cat([*heads, own])), torch.stack(attentions).mean(0)
