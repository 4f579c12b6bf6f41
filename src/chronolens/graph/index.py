"""Sorted keys that find a node's or a pair's last events by binary search."""

from functools import cached_property

import torch
from torch import Tensor

from chronolens.graph.stream import Stream


def pair_code(src: Tensor, dst: Tensor) -> Tensor:
    return (src << 31) | dst


class Index:
    """Keys are `owner * stride + event`, so an owner's events lie together, in time order."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._stride = len(stream) + 1
        self._copies: dict[torch.device, Index] = {stream.src.device: self}

    def to(self, device: torch.device | str) -> "Index":
        """One copy per device, made on first use."""
        device = torch.empty(0, device=device).device  # "cuda" and "cuda:0" are one device
        if device not in self._copies:
            self._copies[device] = Index(self.stream.to(device))
        return self._copies[device]

    def count_before(self, time: Tensor) -> Tensor:
        """How many events are strictly earlier."""
        return torch.searchsorted(self.stream.time, time.contiguous())

    def of_node(self, node: Tensor, time: Tensor, n: int) -> Tensor:
        """[...] -> [..., n] event ids, latest first, padded with -1."""
        return self._last(self._node_keys, node, time, n)

    def of_pair(self, src: Tensor, dst: Tensor, time: Tensor, n: int) -> Tensor:
        """As `of_node`, for the events from `src` to `dst`."""
        codes, keys = self._pair_keys
        code = pair_code(src, dst)
        pair = torch.searchsorted(codes, code).clamp(max=len(codes) - 1)
        return self._last(keys, torch.where(codes[pair] == code, pair, -1), time, n)

    def _last(self, keys: Tensor, owner: Tensor, time: Tensor, n: int) -> Tensor:
        base = owner * self._stride
        end = torch.searchsorted(keys, base + self.count_before(time))
        slot = end.unsqueeze(-1) - torch.arange(1, n + 1, device=keys.device)
        event = keys.take(slot.clamp(min=0)) - base.unsqueeze(-1)
        return event.masked_fill((slot < 0) | (event < 0), -1)  # an earlier owner's key

    @cached_property
    def _node_keys(self) -> Tensor:
        src, dst = self.stream.src, self.stream.dst
        event = torch.arange(len(src), device=src.device)
        incoming = (dst * self._stride + event)[src != dst]  # a self-loop counts once
        return _sorted(torch.cat([src * self._stride + event, incoming]))

    @cached_property
    def _pair_keys(self) -> tuple[Tensor, Tensor]:
        code, event = pair_code(self.stream.src, self.stream.dst).sort(stable=True)
        codes, pair = code.unique_consecutive(return_inverse=True)
        return codes, pair * self._stride + event


def _sorted(keys: Tensor) -> Tensor:
    if keys.is_cpu:
        keys.numpy().sort()  # in place and without the indices, which would triple the memory
        return keys
    return keys.sort().values
