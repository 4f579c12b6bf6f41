"""The likeliest pairs of a whole graph, found without scoring nodes squared."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from chronolens.answers.chance.cutoff import PairCutoff
from chronolens.answers.chance.evidence import last_steps
from chronolens.answers.chance.model import Chances
from chronolens.answers.chance.reasons import chance_reasons
from chronolens.answers.frames import with_chances
from chronolens.data.event_log import EventLog
from chronolens.errors import require
from chronolens.explain.words.teller import Wording
from chronolens.graph import ANY_TYPE, Links
from chronolens.graph.index import pair_code

MAX_LINES = 1_000_000
LATEST = 500_000  # the occasions that are counted, unless the outlook is a long one
MET_PAIRS = 3000  # the best by each of a few decayed counts
DECAYS = (0.25, 2, 16)  # in horizons
BUSIEST = 2048  # the nth busiest source is paired with an nth of this many busy destinations
WALKERS = 2000  # the busiest sources, whose walks are followed
WALK_ENDS = 10_000  # the best of those by activity and number of walks


def outlook(
    chances: Chances,
    time: Any,
    horizon: float,
    k: int,
    new_only: bool,
    type: int,
    wording: Wording,
    verb: str | None,
) -> pd.DataFrame:
    """`time` is the user's."""
    log, when = chances.log, chances.log.time(time)
    chances.check(when, horizon)
    links = promising_pairs(log, PairCutoff(chances.past(when), when, type), horizon, k, new_only)
    chance = chances.of(links, horizon)
    best = chance.argsort(descending=True, stable=True)[:k]
    frame = log.link_frame(links[best], log.written_time(time))
    reasons = chance_reasons(chances, links[best], horizon, wording.with_verb(verb, links))
    return with_chances(frame, chance[best].numpy(), horizon).assign(reasons=reasons)


def promising_pairs(
    log: EventLog, cutoff: PairCutoff, horizon: float, k: int, new_only: bool = False
) -> Links:
    """Those among which the k likeliest are sought. Without direction, a pair comes once."""
    require(k <= MAX_LINES, f"An outlook has at most {MAX_LINES:,} lines, not {k:,}")
    codes = [_at_walks_ends(cutoff, k), _of_busy_nodes(cutoff, k), *_met(cutoff, horizon, k)]
    src, dst = _ends(np.concatenate(codes))
    if not log.is_directed:
        src, dst = np.minimum(src, dst), np.maximum(src, dst)
    links = cutoff.links(*map(torch.from_numpy, _ends(np.unique(pair_code(src, dst)))))
    if not log.has_self_loops(cutoff.time):
        links = links[links.src != links.dst]
    return links[~cutoff.have_met(links)] if new_only else links


def _met(cutoff: PairCutoff, horizon: float, k: int) -> list[np.ndarray]:
    """The pairs with the most occasions lately, or events of the type, and their reverses."""
    past, stream = cutoff.past, cutoff.past.events.stream
    counted = [past.occasions.is_occasion]
    if cutoff.type != ANY_TYPE:
        counted.append(past.events.index.types == cutoff.type)
    best = []
    for is_counted in counted:
        event = np.flatnonzero(is_counted[: cutoff.count])[-max(LATEST, 4 * k) :]
        src, dst = stream.src.numpy()[event], stream.dst.numpy()[event]
        codes, pair = np.unique(pair_code(src, dst), return_inverse=True)
        time = past.running_time.numpy()[event]
        age = (time[-1:] - time) / max(horizon, past.scale.day)
        for decay in DECAYS:
            weight = np.exp(-np.minimum(age / decay, 600))  # never 0
            best.append(codes[_best(np.bincount(pair, weight), max(MET_PAIRS, 4 * k))])
    if past.bipartite:
        return best
    return best + [pair_code(dst, src) for src, dst in map(_ends, best)]


def _of_busy_nodes(cutoff: PairCutoff, k: int) -> np.ndarray:
    budget = max(BUSIEST, k)
    src, dst = (_best(share.numpy(), budget) for share in cutoff.activity)
    pairs = [pair_code(node, dst[: budget // place]) for place, node in enumerate(src, start=1)]
    return np.concatenate(pairs)


def _at_walks_ends(cutoff: PairCutoff, k: int) -> np.ndarray:
    as_src, as_dst = cutoff.activity.numpy()
    src = torch.from_numpy(_best(as_src, WALKERS))
    ends = last_steps(cutoff.past, src, cutoff.links(src, src).time).node.numpy()
    codes = pair_code(src.numpy()[:, None], ends)[ends >= 0]
    codes, walks = np.unique(codes, return_counts=True)
    source, end = _ends(codes)
    promise = walks * np.sqrt(as_src[source] * as_dst[end])
    return codes.take(_best(promise, max(WALK_ENDS, 4 * k)))


def _ends(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return codes >> 31, codes & (2**31 - 1)


def _best(score: np.ndarray, count: int) -> np.ndarray:
    """The places of the highest scores above 0, highest first."""
    return np.argsort(-score, kind="stable")[: min(count, np.count_nonzero(score))]
