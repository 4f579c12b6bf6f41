from math import comb
from random import Random

import pytest

from chronolens.explain.events.subset_search import SubsetSearch


@pytest.mark.parametrize(("count", "size"), [(0, 0), (1, 1), (5, 5), (6, 1), (8, 3)])
@pytest.mark.parametrize("at_once", [1, 10])
def test_each_leaf_is_reached_once_and_the_best_is_kept(count, size, at_once):
    search, rng, rewards = SubsetSearch(count, size, exploration=1.0), Random(0), {}
    while paths := [path for _ in range(at_once) if (path := search.rollout())]:
        for path in paths:
            assert path[-1].kept not in rewards
            rewards[path[-1].kept] = rng.gauss()
            search.report(path, rewards[path[-1].kept])
    assert len(rewards) == comb(count, size)
    assert search.best_path[-1] == max(rewards, key=rewards.get)
    assert [kept.bit_count() for kept in search.best_path] == list(range(count, size - 1, -1))


def test_the_first_rollout_follows_the_navigator():
    assert [node.kept for node in SubsetSearch(4, 2, 5.0).rollout()] == [0b1111, 0b1110, 0b1100]
