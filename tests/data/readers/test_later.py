"""Later events and queries go through the saved schema."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from chronolens.data.nodes import NodeMap
from chronolens.data.readers import (
    EventFile,
    InputFile,
    append_events,
    read_later_events,
    read_queries,
)
from chronolens.data.schema import Schema
from chronolens.errors import DataError, RunFolderError

HEADER = "when,payer,payee,kind,x\n"


@pytest.fixture
def folder(write, tmp_path):
    EventFile(
        write(HEADER + "100,7,ann,buy,1\n110,ann,007,sell,2\n"),
        src="payer",
        dst="payee",
        time="when",
        features=["kind", "x"],
        node_features=write("id,age\n7,1\nann,2\n007,3\nzed,10\n", "nodes.csv"),
    ).read().schema.save(tmp_path / "schema")
    (tmp_path / "nodes.csv").unlink()
    return tmp_path / "schema"


@pytest.fixture
def schema(folder):
    return Schema.load(folder)


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "130,zed,7,gift,5\n90,007,new,sell,6\n",
        "130,zed,7,gift,5\n90,007,new,sell,6\n",
        "X;Kind;src;dst;time\n5;gift;zed;7;130\n6;sell;007;new;90\n",
    ],
)
def test_later_events_keep_numbers_origin_and_categories(write, schema, caplog, content):
    events = read_later_events(write(content, "later.csv"), schema)
    assert (events.src.tolist(), events.dst.tolist()) == ([2, 3], [4, 0])
    assert events.time.tolist() == [-10, 30]
    assert events.features.tolist() == [[6, 0, 1], [5, 0, 0]]
    assert events.node_features.ravel().tolist() == [1, 2, 3, 10, 4]
    assert events.frame([0]).iloc[0].tolist() == [1, "007", "new", 90]
    assert schema.num_nodes == 4  # zed is known from the table of nodes
    assert "'gift' in" in caplog.text


def test_later_events_need_the_features(write, schema):
    with pytest.raises(DataError, match=r"lacks features.*'x', 'kind'"):
        read_later_events(write("src,dst,time\n7,ann,120\n"), schema)


def test_a_file_without_a_header_then_plain_files(write):
    schema = EventFile(write("1,2,5,100\n2,3,4,110\n"), time=3).read().schema
    for content in ("3,1,9,120\n", "3,1,120\n", "time,dst,src\n120,1,3\n", "a,b,c,d\n3,1,9,120\n"):
        for reader in (read_later_events, read_queries):
            later = reader(write(content), schema)
            assert (later.src[0], later.dst[0], later.time[0]) == (2, 0, 20)


@pytest.mark.parametrize(
    "header", ["src,dst,time\n", "payer,payee,when\n", "From,To,Timestamp\n", ""]
)
def test_queries_keep_their_order_and_may_leave_out_the_time(write, schema, header):
    queries = read_queries(write(header + "ann,new,\n007,7,150\nnew,ann,120\n"), schema)
    assert (queries.src.tolist(), queries.dst.tolist()) == ([1, 2, 4], [4, 0, 1])
    np.testing.assert_array_equal(queries.time, [np.nan, 50, 20])
    assert queries.frame[queries.columns["src"]].tolist() == ["ann", "007", "new"]
    assert queries.frame[queries.columns["time"]].tolist() == [pd.NA, 150, 120]
    assert queries.schema.node_features.shape == (5, 1)


def test_queries_without_a_time_column(write, schema):
    for content in ("src,dst\nann,7\n", "ann,7\n", "src,dst,time\nann,7,\n"):
        assert np.isnan(read_queries(write(content), schema).time).tolist() == [True]


@pytest.mark.parametrize("name", ["moment", "sent_at", "InvoiceDate"])
def test_a_column_that_looks_like_the_time_is_not_ignored(write, schema, name):
    path = write(f"src,dst,{name},time_spent\nann,7,120,5\n")
    with pytest.raises(DataError, match=rf"data\.time={name}.*as_written=\[columns\]"):
        read_queries(path, schema)
    assert read_queries(InputFile(path, time=name), schema).time.tolist() == [20]
    assert np.isnan(read_queries(InputFile(path, as_written="columns"), schema).time).all()


def test_types_of_queries_and_of_added_rows(write, schema):
    header = "src,dst,time,act\n"
    events = EventFile(write(header + "a,b,2,sell\nb,a,1,buy\n"), type="act").read()
    typed = events.schema
    assert (typed.types, events.type.tolist()) == (("buy", "sell"), [0, 1])
    for name in ("act", "type"):
        queries = read_queries(write(f"src,dst,{name}\na,b,sell\na,b,\n"), typed)
        assert (queries.type.tolist(), queries.columns["type"]) == ([1, -1], name)
    assert read_queries(write("src,dst\na,b\n"), typed).type is None
    for content, run, message in (
        ("src,dst,type\na,b,sel\n", typed, "no type 'sel'. The nearest are 'sell'"),
        ("src,dst,what\na,b,sell\n", typed, r"data\.type=what"),
        ("src,dst,type\nann,7,sell\n", schema, "the run knows none"),
    ):
        with pytest.raises(DataError, match=message):
            read_queries(write(content), run)

    respelled = EventFile(write(header + "a,b,1,buy\na,b,2,Buy.\n"), type="act").read()
    assert (respelled.schema.types, respelled.schema.type_numbers(["BUY"])) == (("buy",), [0])
    with pytest.raises(DataError, match=r"no type 'lend'.*as_written=\[types\]"):
        append_events(events, write(header + "a,b,3,lend\n"))
    added = write(header + "a,b,3,Sell\n")
    assert append_events(events, added).type.tolist() == [0, 1, 1]
    later = append_events(events, InputFile(added, as_written="types"))
    assert later.frame([0, 1, 2])["type"].tolist() == ["buy", "sell", "Sell"]
    with pytest.raises(DataError, match="one column of types"):
        append_events(events, write("src,dst,time\na,b,3\n"))


def test_only_some_types_are_kept_of_every_file(write):
    rows = "src,dst,time,type,x\na,b,1,buy,5\nc,d,2,return,6\nb,a,3,buy,7\n"
    events = EventFile(write(rows), type="type", only_types="buy", features="x").read()
    assert (events.row.tolist(), events.features.tolist()) == ([0, 2], [[5], [7]])
    assert (events.schema.num_nodes, events.schema.types) == (2, ("buy",))
    assert len(append_events(events, write("src,dst,time,type,x\na,b,4,return,1\n"))) == 2
    with pytest.raises(DataError, match="no event of the type 'bye'"):
        EventFile(write(rows), type="type", only_types="bye").read()


def test_later_ids_in_another_spelling(write, schema):
    path = write(HEADER + "120,Ann,7,buy,1\n")
    with pytest.raises(DataError, match=r"'Ann' differ.*data\.ids=loose"):
        read_later_events(path, schema)
    assert read_later_events(InputFile(path, ids="loose"), schema).src.tolist() == [1]
    assert read_later_events(InputFile(path, as_written="ids"), schema).src.tolist() == [4]


def test_dataframe_queries(schema):
    frame = pd.DataFrame({"src": [7], "dst": ["ann"], "time": [None], "tag": [{}]}, index=[5])
    queries = read_queries(frame, schema)
    assert queries.frame is frame
    assert queries.schema is schema
    assert (queries.src[0], queries.dst[0]) == (0, 1)
    assert len(read_queries(frame[:0], schema)) == 0


def test_bad_queries_name_the_row(write, schema):
    with pytest.raises(DataError, match=r"line 4 .*'soon'"):
        read_queries(write("src,dst,time\n7,ann,\n7,ann,5\n7,ann,soon\n"), schema)
    with pytest.raises(DataError, match="one column of destinations"):
        read_queries(write("src,time\n7,5\n"), schema)


def test_lookup_by_side():
    frame = pd.DataFrame({"src": [1], "dst": [1], "time": [0]})
    schema = EventFile(frame, bipartite=True).read().schema
    assert schema.lookup(["1"], "src")[0].tolist() == [0]
    nodes, extended = schema.lookup([2, 1, 2], "dst")
    assert nodes.tolist() == [2, 1, 2]
    assert extended.is_item.tolist() == [False, True, True]
    assert extended.node_ids(np.array([[2, 0]])).tolist() == [[2, 1]]
    assert schema.lookup(["007"])[1].node_ids([0, 2]).tolist() == ["1", "007"]
    assert schema.lookup([])[0].tolist() == []


def test_one_id_is_told_from_others_with_the_same_letters():
    ids = pa.array(["x", "ab", "ba", "é", "ab"], pa.large_string())[1:]
    nodes = NodeMap(ids, np.array([False, False, False, True]), bipartite=True)
    asked = [("ab", False), ("ba", False), ("é", False), ("ab", True), ("ba", True), ("x", False)]
    found = [
        nodes.find(pa.array([text], ids.type), np.array([is_item]))[0] for text, is_item in asked
    ]
    assert found == [0, 1, 2, 3, -1, -1]


@pytest.mark.parametrize("name", ["schema.json", "nodes.parquet", "node_features.parquet"])
def test_a_damaged_schema_is_refused(folder, name):
    path = folder / name
    for damage in (lambda: path.write_bytes(path.read_bytes()[:-20]), path.unlink):
        damage()
        with pytest.raises(RunFolderError, match="missing or damaged"):
            Schema.load(folder)


@pytest.mark.parametrize("change", [{"format": 99}, {"num_nodes": 2}, {"clock": {}}])
def test_a_newer_or_edited_schema_is_refused(folder, change):
    path = folder / "schema.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(RunFolderError, match="newer" if "format" in change else "damaged"):
        Schema.load(folder)
