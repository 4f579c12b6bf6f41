"""Distribution shift: extra history that is never scored (SIG, section 6.4)."""

import numpy as np
import torch

from chronolens.data.negatives import REDRAWS
from chronolens.data.pairs import DistinctPairs
from chronolens.data.protocol import EVALUATION_SEED
from chronolens.graph import Stream
from chronolens.graph.index import pair_code

RATE = 2  # added events for each of a node's own


def added_events(
    stream: Stream, train: np.ndarray, is_item: np.ndarray, share: float, start: float
) -> Stream:
    """Events from `start` to the stream's end, for each node at twice its training rate.

    `share` of them repeat a partner that the node had by then, and the rest go to a training node
    that it had not met. Each copies the features and the type of a random training event.
    """
    rng = np.random.default_rng(EVALUATION_SEED)
    src, dst, time = stream.src.numpy(), stream.dst.numpy(), stream.time.numpy()
    activity = np.bincount(np.concatenate([src[train], dst[train]]), minlength=len(is_item))
    duration = (time[-1] - start) / (time[train[-1] + 1] - time[0])
    node = np.repeat(np.arange(len(activity)), rng.poisson(RATE * activity * duration))
    when = rng.uniform(start, time[-1], len(node))

    both_ways = np.stack([src, dst], axis=1)
    met = DistinctPairs(both_ways.ravel(), both_ways[:, ::-1].ravel(), time.repeat(2))
    first, end = met.partners_before(node, when)
    repeats = rng.random(len(node)) < share
    pick = first + (rng.random(len(node)) * (end - first)).astype(np.int64)
    partner = np.where(end > first, met.partners.take(pick, mode="clip"), -1)
    partner[~repeats] = _strangers(node[~repeats], when[~repeats], met, activity > 0, is_item, rng)

    order = np.flatnonzero(partner >= 0)
    order = order[np.argsort(when[order])]
    node, partner, when = node[order], partner[order], when[order]
    copied = torch.from_numpy(rng.choice(train, len(node)))
    return Stream(
        torch.from_numpy(np.where(is_item[node], partner, node)),
        torch.from_numpy(np.where(is_item[node], node, partner)),
        torch.from_numpy(when),
        stream.features,
        stream.feature_row[copied],
        type=None if stream.type is None else stream.type[copied],
    )


def _strangers(
    node: np.ndarray,
    when: np.ndarray,
    met: DistinctPairs,
    known: np.ndarray,
    is_item: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A node on the right side that each had not met by then, or -1 where none turns up."""
    users = np.flatnonzero(known & ~is_item)
    items = np.flatnonzero(known & is_item) if is_item.any() else users
    codes = pair_code(met.src, met.dst)
    order = np.argsort(codes)
    codes, first_time = codes[order], met.first_time[order]
    stranger, todo = np.full(len(node), -1), np.arange(len(node))
    for _ in range(REDRAWS):
        drawn = np.where(
            is_item[node[todo]], rng.choice(users, len(todo)), rng.choice(items, len(todo))
        )
        code = pair_code(node[todo], drawn)
        slot = codes.searchsorted(code).clip(max=len(codes) - 1)
        unfit = ((codes[slot] == code) & (first_time[slot] < when[todo])) | (drawn == node[todo])
        stranger[todo[~unfit]] = drawn[~unfit]
        todo = todo[unfit]
    return stranger


def merged(stream: Stream, added: Stream) -> tuple[Stream, np.ndarray]:
    """Both in time order, and each event's id in `stream`, which is -1 for an added one."""
    time, order = torch.cat([stream.time, added.time]).sort(stable=True)
    types = None
    if stream.type is not None and added.type is not None:
        types = torch.cat([stream.type, added.type])[order]
    both = Stream(
        torch.cat([stream.src, added.src])[order],
        torch.cat([stream.dst, added.dst])[order],
        time,
        stream.features,
        torch.cat([stream.feature_row, added.feature_row])[order],
        stream.node_features,
        type=types,
    )
    return both, order.masked_fill(order >= len(stream), -1).numpy()
