import numpy as np
import pytest

from chronolens.data.generated import Hawkes, Noise, Planted, Shortcut
from chronolens.data.links import LinkData


def test_a_stream_follows_from_its_own_seed():
    assert Noise().read().digest == Noise().read().digest != Noise(stream_seed=1).read().digest


def test_planted_causes_are_the_question_or_the_triangles_two_sides():
    table = Planted().read()
    src, dst, (first, second) = table.src, table.dst, table.causes.T
    answer, triangle = (first >= 0) & (second < 0), second >= 0
    assert min(answer.sum(), triangle.sum()) > 2500
    assert (src[first] == dst)[answer].all() and (dst[first] == src)[answer].all()
    closes = (src[first] == src) & (dst[first] == src[second]) & (dst[second] == dst)
    assert closes[triangle].all()
    assert (table.time[table.causes] < table.time[:, None])[table.causes >= 0].all()


def test_the_bridge_comes_before_true_links_in_training_and_false_ones_in_testing():
    data = LinkData(Shortcut)
    data.load()
    table = data.table
    bridging = table.schema.node_ids(table.src) == "bridge"

    def bridged(links):
        age = links.time.numpy()[:, None] - table.time[bridging]
        return ((links.dst.numpy()[:, None] == table.dst[bridging]) & (age > 0) & (age < 600)).any(
            1
        )

    for part, column in (("val", 0), ("test", 1)):
        links = data.examples(part).links
        assert bridged(links[:, column]).mean() > 0.99 > 0.02 > bridged(links[:, 1 - column]).mean()
    assert (table.causes[data.scored("test")] >= 0).all()


def kinds(table):
    ends = table.frame(np.arange(len(table)))
    return (ends["src"] + ends["dst"]).to_numpy()


def test_hawkes_has_the_rates_and_parents_of_its_process():
    table = Hawkes().read()
    kind = kinds(table)
    rate = {name: (kind == name).sum() / table.time[-1] for name in set(kind)}
    assert [rate["ab"], rate["db"]] == pytest.approx([0.5, 0.5], rel=0.07)
    assert rate["cd"] == pytest.approx(2 * rate["bc"], rel=0.07)
    assert 0.4 < rate["bc"] / rate["ab"] < 1
    parent = table.causes[:, 0]
    assert set(kind[parent[kind == "cd"]]) == {"bc"} and set(kind[parent[kind == "bc"]]) == {"ab"}
    assert (table.time - table.time[parent])[kind == "cd"].mean() == pytest.approx(0.1, rel=0.1)
    inhibited = kinds(Hawkes(variant=2).read())
    assert (inhibited == "cd").sum() < 1.3 * (inhibited == "bc").sum()


def test_hawkes_negatives_are_the_scored_pair_at_other_times():
    data = LinkData(Hawkes, num_events=1000)
    data.load()
    frame = data.evaluation.frame(data.examples("test"))
    assert set(frame["src"] + frame["dst"]) == {"cd"}
    assert frame["time"].is_unique
