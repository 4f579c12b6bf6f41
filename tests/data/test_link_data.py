"""Splits, negatives, the shift and what is fitted, against plain loops."""

from collections import Counter
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from chronolens.data.base import Shard
from chronolens.data.links import LinkData, TrainingNegatives
from chronolens.data.preparation import FAR
from chronolens.data.protocol import BLOCK, Protocol
from chronolens.data.readers import EventFile
from chronolens.errors import ConfigError, DataError

DYGLIB = Protocol(check_negatives=False, mean_over_blocks=True, held_out_nodes=0.1)


def events(count=3000, nodes=80, moments=700, seed=0):
    rng = np.random.default_rng(seed)
    src, dst = (rng.random((2, count)) ** 2 * nodes).astype(int)
    time = np.sort(rng.integers(moments, size=count))
    return pd.DataFrame({"src": src, "dst": dst, "time": time, "size": time + rng.random(count)})


def loaded(frame=None, **options):
    data = LinkData(partial(EventFile, events() if frame is None else frame), **options)
    data.load()
    return data


def triples(links):
    return list(
        zip(*(part.flatten().tolist() for part in (links.src, links.dst, links.time)), strict=True)
    )


def happened(data):
    return triples(data.links(np.arange(len(data.table))))


def test_equal_times_never_straddle_a_cut():
    data = loaded(events(moments=12))
    time, split = data.table.time, data.split
    assert time[split.train].max() == np.quantile(time, 0.7) < time[split.val].min()
    assert time[split.val].max() < time[split.test].min()


def test_a_split_by_count_by_times_and_by_column():
    assert len(loaded(protocol=Protocol(split_by="count")).split.train) == 2100
    frame = events()
    frame["part"] = (frame["time"] >= 300).astype(int) + (frame["time"] >= 500)
    for option in ([300, 500], "part"):
        split = loaded(frame, split=option).split
        assert [len(split[part]) for part in ("train", "val", "test")] == np.bincount(
            frame["part"]
        ).tolist()


def test_splits_that_cannot_work_are_refused():
    with pytest.raises(DataError, match="too short to split"):
        loaded(events(moments=2))
    with pytest.raises(DataError, match="not in time order"):
        loaded(events().assign(part=np.arange(3000) % 3), split="part")
    with pytest.raises(ConfigError, match=r"data\.split"):
        loaded(split=[0.5, 0.2, 0.2])


def test_evaluation_negatives_ignore_the_seed_and_the_batch_size():
    first, second = loaded(), loaded(seed=7, batch_size=13, traits=frozenset({"time_order"}))
    for name, examples in first.evaluation.final_examples.items():
        assert triples(examples.links) == triples(second.evaluation.final_examples[name].links)


def test_random_negatives_keep_source_and_time_and_are_checked_only_by_default():
    frame = events(nodes=12, moments=60)
    for protocol, collides in ((Protocol(), False), (Protocol(check_negatives=False), True)):
        data = loaded(frame, protocol=protocol)
        links = data.examples("test").links
        assert bool(set(triples(links[:, 1])) & set(happened(data))) == collides
        assert links.time[:, 0].equal(links.time[:, 1])
        assert (links.src[:, 0] == links.src[:, 1]).float().mean() > 0.95


def test_the_sig_papers_negatives_include_users_and_ours_do_not():
    for source, users in (("destinations", False), ("nodes", True)):
        data = loaded(bipartite=True, protocol=Protocol(negatives_from=source))
        assert (~data.table.schema.is_item[data.examples("test").links.dst[:, 1]]).any() == users


@pytest.mark.parametrize("column", [2, 3], ids=["historical", "inductive"])
def test_hard_negatives_come_from_each_blocks_pool_and_fill_up_outside_the_block(column):
    data = loaded()
    stream, links = happened(data), data.evaluation.final_examples["test"].links
    began = data.table.time[data.split.test[0]]
    for start in range(0, len(links), BLOCK):
        block = links[start : start + BLOCK]
        first, last = block.time[0, 0], block.time[-1, 0]
        busy = {(s, d) for s, d, t in stream if first <= t <= last}
        pool = {(s, d) for s, d, t in stream if t <= first} - busy
        if column == 3:
            pool -= {(s, d) for s, d, t in stream if t < began}
        drawn = [(s, d) for s, d, _ in triples(block[:, column])]
        assert not set(drawn) & busy
        assert len(set(drawn) & pool) == min(len(pool), len(drawn))


def test_training_negatives_are_fresh_each_epoch_and_come_from_the_training_split():
    frame = events()
    frame.loc[2500:, "dst"] += 1000
    data = loaded(frame, negatives=TrainingNegatives(per_positive=3, historical_share=0.5))
    batches, epochs = data.train_dataloader(), []
    for epoch in (0, 1, 0):
        batches.epoch = lambda epoch=epoch: epoch
        epochs.append([link for batch in batches for link in triples(batch.queries.links)])
    assert epochs[0] == epochs[2] != epochs[1]
    assert Counter(epochs[0][::4]) == Counter(happened(data)[: len(data.split.train)])
    negatives = [link for place, link in enumerate(epochs[0]) if place % 4]
    assert {dst for _, dst, _ in negatives} <= set(data.table.dst[data.split.train])
    assert not set(negatives) & set(happened(data))


def test_held_out_nodes_vanish_from_training_but_not_from_evaluation():
    whole, data = loaded(), loaded(protocol=DYGLIB)
    stream, train = data.training_history.stream, slice(len(data.split.train))
    seen = set(stream.src[train].tolist()) | set(stream.dst[train].tolist())
    assert data.spec.num_nodes - len(seen) == data.spec.num_nodes // 10
    assert len(stream) - len(data.split.train) == len(whole.split.val) + len(whole.split.test)
    assert len(data.past.history.stream) == 3000
    assert data.subsets(data.split.test)["new_node"].any()


def test_features_are_scaled_by_the_training_split_alone():
    data = loaded(features=["size"])
    values = data.past.history.features(torch.arange(3000)).flatten()
    assert values[data.split.train].mean() == pytest.approx(0, abs=1e-3)
    assert values[data.split.train].std() == pytest.approx(1, abs=1e-3)
    assert values[data.split.test].mean() > 2


def test_landmark_distances_are_networkxs_on_earlier_events_only():
    data = loaded(events(count=300, nodes=150), landmarks=5)
    landmarks, nodes = data.preparation.landmarks, torch.arange(data.spec.num_nodes)
    for now in (0.0, landmarks.times[2], landmarks.times[2] + 1, 1e6):
        since = max((time for time in landmarks.times if time <= now), default=-1)
        graph = nx.Graph((s, d) for s, d, t in happened(data) if t < since)
        read = data.past.history.node_features(nodes, torch.tensor(now).double())
        for column, landmark in enumerate(landmarks.nodes):
            hops = nx.shortest_path_length(graph, landmark) if landmark in graph else {}
            expected = [1 - min(hops.get(node, FAR), FAR) / FAR for node in nodes.tolist()]
            assert read[:, column].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("bipartite", [False, True])
def test_a_shift_adds_history_over_the_test_period_and_changes_no_query(bipartite):
    frame = events(nodes=300)
    clean, data = (loaded(frame, bipartite=bipartite, shift=share) for share in (None, 0.6))
    assert triples(data.evaluation.final_examples["test"].links) == triples(
        clean.evaluation.final_examples["test"].links
    )
    stream, added = data.past.history.stream, data.past.position < 0
    assert stream.time[added].min() >= data.table.time[data.split.test[0]]
    assert added.sum() == pytest.approx(4 * len(data.split.test), rel=0.15)  # 2 for each end
    first_met = {frozenset((s, d)): t for s, d, t in reversed(happened(data))}
    extra = triples(stream.select(torch.from_numpy(added)))
    repeats = [first_met.get(frozenset((s, d)), np.inf) < t for s, d, t in extra]
    assert np.mean(repeats) == pytest.approx(0.6, abs=0.04)
    is_item = data.table.schema.is_item
    assert not is_item[stream.src].any() and is_item[stream.dst].all() == bipartite
    shown = data.past.frame(np.arange(len(stream)))
    assert shown["added"].equals(shown["row"].isna()) and shown["added"].sum() == added.sum()


def test_a_shift_can_cover_training_too():
    data = loaded(shift=0.4, shift_training=True, protocol=DYGLIB)
    early = data.training_history.stream.time <= data.table.time[data.split.train[-1]]
    assert early.sum() > 3 * len(data.split.train)


@pytest.mark.parametrize("count", [2, 7, 200, 201, 401])
def test_shards_cover_every_item_once_in_equally_many_batches(count):
    parts = [list(Shard(rank, 2).batches(torch.arange(count), 200)) for rank in (0, 1)]
    assert len(parts[0]) == len(parts[1]) and all(len(batch) for batch in parts[1])
    assert sorted(torch.cat(parts[0] + parts[1]).tolist()) == list(range(count))
