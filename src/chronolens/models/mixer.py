"""The MLP-Mixer over a node's last events, shared by GraphMixer and SIG."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chronolens.errors import require
from chronolens.graph import DataSpec, Events, History
from chronolens.models.layers import FixedTimeEncoding, LogTimeEncoding

LOG_TIME_WIDTH = 16


class MixerLayer(nn.Module):
    """Mixes across events, then across channels."""

    def __init__(self, length: int, width: int, expansion: float, dropout: float) -> None:
        super().__init__()
        require(width * expansion >= 1, "model.expansion x model.width must be at least 1")
        require(0 <= dropout < 1, "model.dropout must be from 0 to under 1")
        self.event_norm = nn.LayerNorm(width)
        self.event_in = nn.Linear(length, max(length // 2, 1))
        self.event_out = nn.Linear(max(length // 2, 1), length)
        self.channel_norm = nn.LayerNorm(width)
        self.channel_in = nn.Linear(width, round(width * expansion))
        self.channel_out = nn.Linear(round(width * expansion), width)
        self.dropout = dropout

    def forward(self, tokens: Tensor, weight: Tensor) -> Tensor:
        """[M, N, d], [M, N] -> [M, N, d]. A token without weight reaches no other."""
        visible = self.event_norm(tokens) * weight.unsqueeze(-1)
        tokens = tokens + _across(self.event_out, F.gelu(_across(self.event_in, visible)))
        update = _skipping_padding(self._mix_channels, tokens, weight)
        if self.training and self.dropout:
            # One mask for all of a node's events: a mask per event costs as much as the layer.
            return tokens.addcmul(update, F.dropout(torch.ones_like(update[:, :1]), self.dropout))
        return tokens + update

    def _mix_channels(self, tokens: Tensor) -> Tensor:
        return self.channel_out(F.gelu(self.channel_in(self.channel_norm(tokens))))


def _skipping_padding(layer: Callable[[Tensor], Tensor], tokens: Tensor, weight: Tensor) -> Tensor:
    """Applies `layer` to each token that has weight. Counting those would make the host wait for
    a GPU and would split a compiled graph, so there it takes the padding too."""
    if not tokens.is_cpu or torch.compiler.is_compiling():
        return layer(tokens)
    flat, real = tokens.flatten(0, 1), weight.flatten().nonzero().squeeze(1)
    found = layer(flat.index_select(0, real))
    return found.new_zeros(flat.shape).index_add_(0, real, found).view_as(tokens)


def _across(layer: nn.Linear, tokens: Tensor) -> Tensor:
    """Applies `layer` along the event axis without transposing the tokens."""
    return torch.baddbmm(layer.bias[:, None], layer.weight.expand(len(tokens), -1, -1), tokens)


class EventEncoder(nn.Module):
    """F = MLP-mixer([cos(age x w) || event features])."""

    def __init__(
        self,
        spec: DataSpec,
        length: int,
        width: int,
        num_layers: int,
        expansion: float,
        dropout: float,
        log_time: bool = False,
    ) -> None:
        super().__init__()
        self.time_encoding = (
            LogTimeEncoding(LOG_TIME_WIDTH, spec.tick, spec.span)
            if log_time
            else FixedTimeEncoding(width, spec.tick)
        )
        self.has_features = spec.num_event_features > 0
        self.project = nn.Linear(self.time_encoding.width + spec.num_event_features, width)
        self.layers = nn.ModuleList(
            MixerLayer(length, width, expansion, dropout) for _ in range(num_layers)
        )

    def forward(self, events: Events, history: History) -> Tensor:
        """[M, N] events -> [M, N, d]. The rows of padding are the caller's to mask."""
        inputs = self.time_encoding(events.age)
        if self.has_features:
            inputs = torch.cat([inputs, history.features(events.id)], dim=-1)
        tokens: Tensor = self.project(inputs)
        for layer in self.layers:
            tokens = layer(tokens, events.weight)
        return tokens
