import numpy as np
import pandas as pd
import pytest

from chronolens.data.readers import EventFile, features
from chronolens.errors import DataError

EVENTS = "src,dst,time\nann,7,1\n007,ann,2\n"


@pytest.fixture
def read(write):
    def read(*values, separator="\t"):
        rows = [["src", "dst", "time", "x"], *(["a", "b", "1", value] for value in values)]
        content = "".join(separator.join(row) + "\n" for row in rows)
        return EventFile(write(content), features="x").read()

    return read


def test_numbers_vectors_and_categories_follow_their_rows(write):
    path = write(
        'src,dst,time,kind,x,v\na,b,3,sell,1.5,"1,2,3"\na,b,1,buy,-2,"4,5,6"\na,b,2,,0,"7,8,9"\n'
    )
    assert EventFile(path).read().features.shape == (3, 0)
    events = EventFile(path, features=["kind", "x", "v"]).read()
    assert events.schema.feature_names == ["x", "v[0]", "v[1]", "v[2]", "kind=buy", "kind=sell"]
    assert events.features.dtype == np.float32
    assert events.features.tolist() == [
        [-2, 4, 5, 6, 1, 0],
        [0, 7, 8, 9, 0, 0],
        [1.5, 1, 2, 3, 0, 1],
    ]


def test_typed_columns():
    frame = pd.DataFrame({"src": 1, "dst": 2, "time": [1, 2], "flag": [True, False]})
    frame["v"] = [np.array([1.0, 2.0]), np.array([3.0, 4.0])]
    frame["code"] = pd.Categorical([404, 200])
    frame["bin"] = pd.cut([1, 2], [0, 5])
    events = EventFile(frame, features=["flag", "v", "code", "bin"]).read()
    assert events.features.tolist() == [[1, 1, 2, 1, 0, 1], [0, 3, 4, 0, 1, 1]]


def test_other_spellings_of_numbers(read):
    assert read("1,5", "2", separator=";").features.tolist() == [[1.5], [2]]
    assert read("[1, 2]", "[3.5, 4]").features.tolist() == [[1, 2], [3.5, 4]]


@pytest.mark.parametrize("bad", ["", "nan", "inf", "n/a", "1e39", "oops", "1,200", "$5"])
def test_a_bad_number_is_an_error_and_not_a_category(read, bad):
    with pytest.raises(DataError, match=r"line 4 \(data row 2\), column 'x'"):
        read("1", "2", bad)


@pytest.mark.parametrize(
    "values", [("1,5", "2,5"), ("1,234,567", "2,345,678"), ("5%", "7%"), ("nan", "nan")]
)
def test_unclear_numbers_are_refused(read, values):
    with pytest.raises(DataError, match="line 2"):
        read(*values)


def test_bad_vectors_name_their_row(read):
    with pytest.raises(DataError, match=r"line 4 .*not a list of 3 numbers"):
        read("1,2,3", "1,2,3", "1,2")
    with pytest.raises(DataError, match=r"line 4 .*'nan'"):
        read("1,2,3", "1,2,3", "1,nan,3")


def test_categories_that_look_alike_get_a_warning(read, caplog):
    assert read("buy", "Buy", "sell").features.shape == (3, 3)
    assert "'buy', 'Buy' count as different" in caplog.text


def test_limits(read, monkeypatch):
    monkeypatch.setattr(features, "MAX_CATEGORIES", 2)
    with pytest.raises(DataError, match="limit of 2 categories"):
        read("p", "q", "r")
    monkeypatch.setattr(features, "MAX_VALUES", 2)
    for values in (["1", "2", "3"], ["p", "q"]):
        with pytest.raises(DataError, match="limit of 2 feature values"):
            read(*values)


@pytest.mark.parametrize(
    "content",
    [
        "id,age\nzed,50\n007,10\nann,30\n",
        "zed,50\n007,10\nann,30\n",
        "People\nAccount;Age\nzed;50\n007;10\nann;30\n",
        ",age,Node\n0,50,zed\n1,10,007\n2,30,ann\n",
        "id,2024\nzed,50\n007,10\nann,30\n",
        ",0\nzed,50\n007,10\nann,30\n",
    ],
)
def test_node_features_are_matched_by_id(write, caplog, content):
    reader = EventFile(write(EVENTS), node_features=write(content, "nodes.csv"))
    for _ in ("parsed", "cached"):
        caplog.clear()
        assert reader.read().node_features.tolist() == [[30], [30], [10]]
        assert "No node features for '7'" in caplog.text


def test_node_features_of_two_sides(write):
    events = write("src,dst,time\n1,1,5\n")
    nodes = pd.DataFrame({"id": [1, 1], "side": ["dst", "src"], "x": [2.0, 3.0]})
    table = EventFile(events, node_features=nodes, bipartite=True).read()
    assert table.node_features.tolist() == [[3], [2]]
    with pytest.raises(DataError, match="could be a source or a destination"):
        EventFile(events, node_features=nodes[["id", "x"]][:1], bipartite=True).read()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,x\nann,1\nann,2\n", "line 3.*listed twice"),
        ("id,x\nzed,1\n", "lists none of the events' nodes"),
        ("id\nann\n", "needs a column of ids, then features"),
    ],
)
def test_bad_node_files(write, content, message):
    with pytest.raises(DataError, match=rf"nodes\.csv.*{message}"):
        EventFile(write(EVENTS), node_features=write(content, "nodes.csv")).read()
