"""Which updates a stream makes to TGN's memory. They do not depend on any weight."""

import torch
from torch import Tensor

from chronolens.graph import Stream


class Updates:
    """Each complete block of events updates each of its nodes once, by the node's last event.

    Updates are numbered from 1, block by block. Number 0 stands for the empty memory.
    """

    def __init__(self, stream: Stream, block_size: int) -> None:
        num_blocks, device = len(stream) // block_size, stream.src.device
        self._stride = num_blocks + 1
        ends = torch.stack([stream.src, stream.dst], dim=1)[: num_blocks * block_size].flatten()
        block = torch.arange(len(ends), device=device) // (2 * block_size)
        keys, end = (ends * self._stride + block).sort(stable=True)
        is_last = keys.diff(append=keys.new_tensor([-1])) != 0
        end, order = end[is_last].sort()
        self._keys = _after(-1, keys[is_last])  # a node's updates lie together, in time order
        self._number = _after(0, order.argsort() + 1)

        block = block[end]
        #: Block b makes the updates from `starts[b]` up to `starts[b + 1]`.
        self.starts: list[int] = _after(1, block.bincount().cumsum(0) + 1).tolist()
        #: For each update: its event, and the updates that its node and the partner had last.
        self.event = _after(0, end // 2)
        self.own = _after(0, self.latest(ends[end], block))
        self.partner = _after(0, self.latest(ends[end ^ 1], block))
        #: The time since the node's previous update; 0 for its first.
        self.gap = (stream.time[self.event] - stream.time[self.event[self.own]]) * (self.own > 0)

    def __len__(self) -> int:
        return len(self.event)

    def latest(self, node: Tensor, block: Tensor) -> Tensor:
        """The number of each node's last update before `block`; 0 if it has none, or is padding."""
        first = node.clamp(min=0) * self._stride
        slot = torch.searchsorted(self._keys, first + block) - 1
        return self._number[slot] * ((self._keys[slot] >= first) & (node >= 0))


def _after(first: int, values: Tensor) -> Tensor:
    return torch.cat([values.new_tensor([first]), values])
