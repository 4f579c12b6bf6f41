"""Snapshot data: reading, gathering, splitting and negatives."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from chronolens.data.periods import default_period
from chronolens.data.readers import EventFile
from chronolens.data.snapshots import SnapshotData
from chronolens.errors import ChronolensError, DataError
from chronolens.graph.snapshots import Periods
from chronolens.io.clock import Clock
from chronolens.io.download import no_downloads
from chronolens.io.pickles import read_edges
from chronolens.store.config import composed
from chronolens.training.plan import Plan


def edges(times=(2001, 2002, 2005, 2006, 2007), count=30, nodes=15):
    rng = np.random.default_rng(0)
    src, dst = rng.integers(nodes, size=(2, count * len(times)))
    return pd.DataFrame({"snapshot": np.repeat(times, count), "src": src, "dst": dst})


def loaded(frame, **options):
    data = SnapshotData(EventFile, path=frame, **options)
    data.load()
    return data


def named(*overrides):
    data = Plan.of(composed(["model=gcn_gru", *overrides])).data
    with no_downloads():
        data.load()
    return data


def times_of(data):
    parts = ("train", "val", "test")
    return [data.table.frame(data.scored(part))["time"].unique().tolist() for part in parts]


@pytest.mark.parametrize("split", [(0.7, 0.15, 0.15), [3, 1, 1], [2006, 2007]])
def test_snapshots_with_gaps_in_their_numbers_follow_each_other(split):
    data = loaded(edges().sample(frac=1, random_state=0), split=split)
    assert times_of(data) == [[2002, 2005], [2006], [2007]]
    periods = Periods.of(data.past.history, data.spec)
    assert periods.last_completed(data.examples("train").links.time).unique().tolist() == [0, 1]


def test_a_period_gathers_events_and_keeps_an_empty_snapshot():
    days = ["2024-01-01 09:00", "2024-01-02 08:00", "2024-01-02 10:00", "2024-01-04 12:00"]
    data = loaded(edges([*days, "2024-01-05 09:00", "2024-01-06 20:00"]), period="1d")
    assert np.unique(data.table.time / 86_400).tolist() == [0, 1, 3, 4, 5]
    assert dict(data.describe())["Snapshots"] == "6, each 1 d long, directed, 1 without edges"
    assert times_of(data)[0] == days[2:]


def test_equal_spans_hold_the_last_event():
    data = loaded(edges(np.arange(157) * 7919, count=3), num_snapshots=156, split=[121, 1, 34])
    assert data.steps.max() == 155


def test_each_edge_is_predicted_once_against_a_non_edge():
    frame = edges(count=90)
    data = loaded(frame)
    test = frame[(frame["snapshot"] == 2007) & (frame["src"] != frame["dst"])].drop_duplicates()
    true, false = (
        set(zip(rows["src"], rows["dst"], strict=True))
        for _, rows in data.evaluation.frame(data.examples("test")).groupby(
            lambda row: row >= len(test)
        )
    )
    assert true == set(zip(test["src"], test["dst"], strict=True))
    assert not true & false and all(src != dst for src, dst in false)
    assert data.examples("test").links.src.shape == (len(test), 2)
    assert loaded(frame, seed=5).examples("test").links.src.equal(data.examples("test").links.src)
    earlier = frame[frame["snapshot"] < 2007]
    is_new = data.subsets(data.scored("test"))["new_link"]
    assert is_new.sum() == len(true - set(zip(earlier["src"], earlier["dst"], strict=True))) > 0


@pytest.mark.parametrize("fixed_nodes", [False, True])
def test_training_meets_a_later_node_only_if_all_nodes_exist_from_the_start(fixed_nodes):
    late = pd.DataFrame({"snapshot": 2007, "src": range(100, 120), "dst": 0})
    data = loaded(pd.concat([edges(), late]), fixed_nodes=fixed_nodes)
    (batch,) = data.train_dataloader()
    assert (data.table.schema.node_ids(batch.queries.node).max() >= 100) == fixed_nodes


def test_bipartite_negatives_go_from_a_source_to_a_destination():
    data = loaded(edges(), bipartite=True)
    links, is_item = data.examples("test").links, data.table.schema.is_item
    assert is_item[links.dst].all() and not is_item[links.src].any()


def test_an_undirected_edge_counts_once_whether_one_or_both_directions_are_listed():
    one = edges().query("src < dst").drop_duplicates().assign(w=lambda rows: rows["src"] + 1.0)
    both = pd.concat([one, one.rename(columns={"src": "dst", "dst": "src"})])
    for frame in (one, both):
        data = loaded(frame, directed=False, weight="W")
        assert len(data.table) == 2 * len(one)
        assert Periods.of(data.past.history, data.spec).adjacency.weight.sum() == 2 * one["w"].sum()
        rows = frame.iloc[data.table.row]
        assert (rows["src"] + rows["dst"]).tolist() == data.table.frame(
            range(len(data.table))
        ).eval("src + dst").tolist()


def test_a_training_batch_holds_neighbouring_snapshots_and_an_epoch_holds_every_edge():
    data = loaded(edges(range(12)), batch_size=10, traits=frozenset({"periods"}))
    batches = list(data.train_dataloader())
    assert max(len(batch.queries.time.unique()) for batch in batches) == 2
    starts = [float(batch.queries.time.min()) for batch in batches]
    assert starts != sorted(starts)
    items = sorted(item for batch in batches for item in batch.item.tolist())
    assert items == list(range(len(data.scored("train"))))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (edges([1, 2, 3]), {}, "has 3 snapshots. It needs at least 4"),
        (edges(), {"split": [1, 2, 2]}, "no training link"),
        (edges(), {"split": [5, 2, 2]}, "add up to the data's 5"),
        (edges([0, 1, 2, 4]), {"period": 1}, "no validation events"),
        (edges().assign(part=np.arange(150) // 50), {"split": "part"}, "cuts through a snapshot"),
        (edges(range(10_001), count=1), {}, "set data.period"),
        (edges(), {"period": 1e-9}, "more than 1,000,000 periods"),
        (edges(), {"period": 1, "num_snapshots": 5}, "make one null"),
        (edges().assign(w=1 - np.arange(150)), {"weight": "w"}, "row 2: a weight cannot be neg"),
        (edges().assign(w="a", x=1), {"weight": "w", "features": "x"}, "one number a row"),
        (edges(), {"directed": False, "bipartite": True}, "needs data.directed"),
    ],
)
def test_what_cannot_work_is_refused(frame, options, message):
    with pytest.raises(ChronolensError, match=message):
        loaded(frame, **options)


@pytest.mark.parametrize(
    ("in_seconds", "span", "tick", "period"),
    [(True, 45 * 86_400, 1, 86_400), (False, 7000, 1, 200), (False, 8, 1, 1), (True, 2, 1e-3, 0.1)],
)
def test_a_streams_default_period_is_round(in_seconds, span, tick, period):
    assert default_period(Clock("float", 0, in_seconds), span, tick) == pytest.approx(period)


def published_pickle(matrices):
    """With the module names of the SciPy and NumPy that wrote the published files."""
    content = pickle.dumps([csr_matrix(matrix) for matrix in matrices], protocol=3)
    return content.replace(b"sparse._csr", b"sparse.csr").replace(b"numpy._core", b"numpy.core")


def test_pickled_matrices_keep_their_isolated_nodes(tmp_path, monkeypatch):
    matrices = np.zeros((11, 9, 9), np.uint8)
    matrices[:, [0, 1, 2, 5], [1, 0, 5, 2]] = 1
    monkeypatch.setenv("CHRONOLENS_DATA", str(tmp_path))
    (tmp_path / "enron").mkdir()
    (tmp_path / "enron" / "adj_time_list.pickle").write_bytes(published_pickle(matrices))
    data = named("data=enron")
    assert (data.spec.num_nodes, len(data.table)) == (9, 44)
    assert times_of(data)[1:] == [[7], [8, 9, 10]]
    assert "Its checksum differs" in str(data.describe())


def test_a_pickle_that_names_anything_else_is_refused_and_nothing_runs(tmp_path):
    path, marker = tmp_path / "matrices.pickle", tmp_path / "ran"

    class Other:
        def __reduce__(self):
            return open, (str(marker), "w")

    for protocol in (0, 2, 5):
        path.write_bytes(pickle.dumps([Other()], protocol))
        with pytest.raises(DataError, match=r"names '_?io\.open', which is refused"):
            read_edges(path)
    assert not marker.exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        pickle.dumps([]),
        pickle.dumps({"a": 1}),
        published_pickle([np.eye(3)])[:-40],
        published_pickle([np.eye(3), np.eye(4)]),
        published_pickle([np.ones((2, 3))]),
    ],
    ids=["empty", "no matrix", "other values", "cut off", "two sizes", "not square"],
)
def test_a_damaged_pickle_is_named(tmp_path, content):
    (tmp_path / "matrices.pickle").write_bytes(content)
    with pytest.raises(DataError, match="is not a pickled list of sparse matrices"):
        read_edges(tmp_path / "matrices.pickle")


@pytest.mark.parametrize(
    ("name", "nodes", "snapshots"), [("enron", 184, 11), ("fb", 663, 9), ("colab", 315, 10)]
)
def test_the_published_sets(real_data, name, nodes, snapshots):
    real_data(f"{name}/adj_time_list.pickle")
    data = named(f"data={name}")
    assert (data.spec.num_nodes, data.warnings) == (nodes, ())
    assert times_of(data)[1:] == [[snapshots - 4], list(range(snapshots - 3, snapshots))]


def test_enrons_pickle_equals_its_edge_list(real_data):
    listed = pd.read_csv(real_data("samples/enron_snapshots.csv"))
    table = named("data=enron").table
    read = table.frame(range(len(table)))[["time", "src", "dst"]]
    assert sorted(read.to_numpy().tolist()) == sorted(listed.to_numpy().tolist())


def test_reddit_hyperlinks_joins_both_files_and_the_embeddings(real_data, tmp_path, monkeypatch):
    sample = real_data("samples/soc-redditHyperlinks-body-prefix.tsv.gz")
    header, *rows = gzip.decompress(sample.read_bytes()).decode().strip().splitlines()
    rows[-1] = "nan" + rows[-1][rows[-1].index("\t") :]
    for number, day in enumerate(pd.date_range("2014-01-01", periods=len(rows))):
        rows[number] = rows[number].replace(rows[number].split("\t")[3], str(day))  # fill 156 spans
    folder = tmp_path / "reddit_hyperlinks"
    folder.mkdir()
    for part, some in (("body", rows[:500]), ("title", rows[500:])):
        (folder / f"soc-redditHyperlinks-{part}.tsv").write_text("\n".join([header, *some]))
    vectors = [f"{name},{','.join([f'{n}.5'] * 300)}" for n, name in enumerate(["iama", "nan"])]
    (folder / "web-redditEmbeddings-subreddits.csv").write_text("\n".join(vectors))
    monkeypatch.setenv("CHRONOLENS_DATA", str(tmp_path))
    data = named("data=reddit_hyperlinks")
    assert (len(data.table), data.spec.num_node_features, data.spec.window) == (2000, 300, 6)
    assert np.unique(data.steps[data.split.test]).tolist() == list(range(122, 156))
    assert data.table.node_features[data.table.schema.lookup(["nan"])[0], 0] == 1.5
    assert "2,000 links, not 858,488" in str(data.describe())
    assert not named("data=reddit_hyperlinks", "data.embeddings=false").spec.num_node_features
