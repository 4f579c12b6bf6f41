"""The likeliest pairs of a whole graph, found without scoring nodes squared."""

import numpy as np

from chronolens.data.pairs import pair_codes
from chronolens.inference.chance.model import CHUNK, Hazard
from chronolens.inference.chance.moment import Moment
from chronolens.inference.pace import Pace

MET_PAIRS = 300_000  # the latest to have met
BUSIEST = 128  # every pair of this many sources and destinations
WALKERS = 2000  # the busiest sources, whose walks are followed
WALK_ENDS = 30_000  # the best of those by activity and number of walks


def likeliest(
    hazard: Hazard, time: float, k: int, new_only: bool, pace: Pace
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sources, destinations and chances, likeliest first. Without direction, a pair comes once."""
    moment = Moment(hazard.ledger, time)
    src, dst = _candidates(moment, k, new_only)
    if not hazard.ledger.directed:
        src, dst = np.minimum(src, dst), np.maximum(src, dst)
    codes = np.unique(pair_codes(src, dst))
    src, dst = codes >> 31, codes & (2**31 - 1)
    chance = np.zeros(len(src))
    for start in pace.all(range(0, len(src), CHUNK), "Scoring pairs"):
        rows = slice(start, start + CHUNK)
        chance[rows] = hazard.chance(src[rows], dst[rows], time)
    best = np.argsort(-chance, kind="stable")[:k]
    return src[best], dst[best], chance[best]


def _candidates(moment: Moment, k: int, new_only: bool) -> tuple[np.ndarray, np.ndarray]:
    ledger = moment.ledger
    src, dst = np.concatenate([_of_busy_nodes(moment, k), _at_walks_ends(moment, k)], axis=1)
    met_src, met_dst, last = moment.met
    wanted = (src != dst) | (met_src == met_dst).any()
    wanted &= ledger.last_meeting(src, dst, moment.count) < 0
    latest = _best(last + 1, 0 if new_only else max(MET_PAIRS, 4 * k))
    return np.append(src[wanted], met_src[latest]), np.append(dst[wanted], met_dst[latest])


def _of_busy_nodes(moment: Moment, k: int) -> np.ndarray:
    """[2, N]. The busiest node is paired with many others, and the nth with an nth of them."""
    as_src, as_dst = moment.activity
    budget = max(BUSIEST**2, 4 * k) // 2
    src, dst = _best(as_src, budget), _best(as_dst, budget)
    partners = np.minimum(budget // np.arange(1, len(src) + 1), len(dst))
    place = np.arange(partners.sum()) - np.repeat(partners.cumsum() - partners, partners)
    return np.stack([np.repeat(src, partners), dst[place]])


def _at_walks_ends(moment: Moment, k: int) -> np.ndarray:
    as_src, as_dst = moment.activity
    src = _best(as_src, WALKERS)
    ends = moment.ledger.walks(src, moment.count)
    codes, walks = np.unique(pair_codes(src[:, None], ends)[ends >= 0], return_counts=True)
    src, dst = codes >> 31, codes & (2**31 - 1)
    best = _best(walks * np.sqrt(as_src[src] * as_dst[dst]), max(WALK_ENDS, 4 * k))
    return np.stack([src[best], dst[best]])


def _best(score: np.ndarray, count: int) -> np.ndarray:
    """The places of the highest scores above 0, highest first."""
    return np.argsort(-score, kind="stable")[: min(count, np.count_nonzero(score))]
