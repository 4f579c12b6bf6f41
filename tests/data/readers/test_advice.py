"""Files that need an option. Each must get a message, and obeying it must give the right value."""

import zipfile
from datetime import datetime, timedelta
from itertools import count, permutations

import numpy as np
import pandas as pd
import pytest

from chronolens.data.readers import InputFile, read_later_events, read_queries
from chronolens.errors import DataError
from tests.data.readers.advised import advice_in, followed, read, warnings_of

PAIRS = [pair for index, pair in enumerate(permutations(range(6), 2)) if index % 4][:20]
PAIRS = [PAIRS[7 * index % 20] for index in range(20)]
EVENTS = [(i, 71 + a, 71 + b) for i, (a, b) in enumerate(PAIRS)]
NAMES = dict(zip(range(71, 77), ["Ida", "Jon Ek", "Kim", "Léa", "Max", "Noor"], strict=True))
UNIX = 1_600_000_000
SPEEDS = np.random.default_rng(0).uniform(40, 60, (12, 4)).round(1)
SENSORS = (11, 22, 33, 44)
HOURS = [f"2023-10-28 {hour:02}:00" for hour in range(12)]
CHAIN = "from,to\n11,22\n22,33\n33,44\n"


def lines(header, row, rows=EVENTS):
    return header + "".join(f"{row(*values)}\n" for values in rows)


def day(index, pattern):
    return (datetime(2022, 12, 20) + timedelta(days=index)).strftime(pattern)


def wide(first="time", times=HOURS, rows=SPEEDS):
    cells = zip(times, rows, strict=True)
    return lines(f"{first},11,22,33,44\n", lambda t, row: ",".join(map(str, [t, *row])), cells)


def long(header, row):
    number = count(1)
    cells = [(t, s, SPEEDS[i, j]) for j, s in enumerate(SENSORS) for i, t in enumerate(HOURS)]
    return lines(header, lambda *values: row(next(number), *values), cells)


HEAD = "src,dst,time\n"
CLEAN = lines(HEAD, lambda i, a, b: f"{a},{b},{i}")
# The file, the options that the user gave, then the events, nodes and time span.
EVENT_FILES = {
    "time first": (lines("", lambda i, a, b: f"{UNIX + 20 * i} {a} {b}"), {}, (20, 6, 380)),
    "small times first": (lines("", lambda i, a, b: f"{20 * i} {a} {b}"), {}, (20, 6, 380)),
    "times first, then names": (
        lines("", lambda i, a, b: f"{UNIX + i},{NAMES[a]},{NAMES[b]}"),
        {},
        (20, 6, 19),
    ),
    "blank in the time": (lines("", lambda i, a, b: f"{a}\t{b}\t1 {i}"), {}, (20, 6, 19)),
    "a Python list": (CLEAN + """71,"['72', '73']",20\n""", {}, (22, 6, 20)),
    "dates first": (lines("", lambda i, a, b: f"{day(i, '%F')},{a},{b}"), {}, (20, 6, 19 * 86400)),
    "quadruples": (
        lines("", lambda i, a, b: f"{a - 71}\t{i % 2}\t{b - 71}\t{i}"),
        {"time": 3},
        (20, 6, 19),
    ),
    "row number first": (lines("", lambda i, a, b: f"{i},{a},{b},{i}"), {"time": 3}, (20, 6, 19)),
    "mixed blanks": (lines("% sym\n", lambda i, a, b: f"{a} {b}\t1\t{i}"), {}, (20, 6, 19)),
    "mixed blanks, time": (lines("", lambda i, a, b: f"{a} {b}\t1\t{i}"), {"time": 3}, (20, 6, 19)),
    "double colons": (lines("", lambda i, a, b: f"{a}::{b}::5::{i}"), {"time": 3}, (20, 6, 19)),
    "tildes": (CLEAN.replace(",", "~"), {}, (20, 6, 19)),
    "users and films": (
        CLEAN.replace("src,dst", "userId,movieId"),
        {"dst": "movieId"},
        (20, 12, 19),
    ),
    "two counts from 1": (
        lines("pupil,quiz,time\n", lambda i, a, b: f"{a - 70},{i % 3 + 1},{i}"),
        {"src": "pupil", "dst": "quiz"},
        (20, 9, 19),
    ),
    "letter case": (
        lines(HEAD, lambda i, a, b: f"{NAMES[a]},{NAMES[b].upper()},{i}"),
        {},
        (20, 6, 19),
    ),
    "leading zeros": (lines(HEAD, lambda i, a, b: f"{a},{b:04},{i}"), {}, (20, 6, 19)),
    "null": (CLEAN + "71,NULL,20\n\\N,72,21\n", {}, (20, 6, 19)),
    "a formula that failed": (CLEAN + "71,#REF!,20\n", {}, (20, 6, 19)),
    "minus one": (CLEAN + "71,-1,20\n", {}, (20, 6, 19)),
    "nan among names": (
        lines(HEAD, lambda i, a, b: f"{NAMES[a]},{NAMES[b]},{i}") + "Ida,nan,20\n",
        {},
        (20, 6, 19),
    ),
    "recipients": (CLEAN + '71,"72; 73",20\n', {}, (22, 6, 20)),
    "empty end": (CLEAN + "71,,20\n", {}, (20, 6, 19)),
    "total row": (CLEAN + "Total,20\n", {}, (20, 6, 19)),
    "bad date": (
        HEAD + "71,72,0000-00-00\n" + lines("", lambda i, a, b: f"{a},{b},{day(i, '%d/%m/%Y')}"),
        {},
        (20, 6, 19 * 86400),
    ),
    "compact dates": (
        lines(HEAD, lambda i, a, b: f"{a},{b},{day(i, '%Y%m%d')}"),
        {},
        (20, 6, 19 * 86400),
    ),
    "serial dates": (
        lines("src,dst,date\n", lambda i, a, b: f"{a},{b},{45000 + i / 2}"),
        {},
        (20, 6, 19 * 43200),
    ),
    "date and time": (
        lines("src,dst,date,time\n", lambda i, a, b: f"{a},{b},2024-01-05,{i:02}:30"),
        {},
        (20, 6, 19 * 3600),
    ),
    "date and hour": (
        lines("src,dst,date,at\n", lambda i, a, b: f"{a},{b},2024-01-05,{i:02}:30"),
        {},
        (20, 6, 19 * 3600),
    ),
    "cp1252": (
        lines(HEAD, lambda i, a, b: f"{NAMES[a]},{NAMES[b]},{i}").encode("cp1252"),
        {},
        (20, 6, 19),
    ),
    "utf-16": (CLEAN.encode("utf-16"), {}, (20, 6, 19)),
}


@pytest.mark.parametrize("name", EVENT_FILES)
def test_events(write, name):
    content, options, expected = EVENT_FILES[name]
    events, messages = followed("events", path=write(content), **options)
    assert len(messages) == 1
    assert (len(events), events.schema.num_nodes, events.time[-1]) == expected


@pytest.mark.parametrize(
    ("separator", "amounts", "fee"),
    [
        (";", ("12", "1.832"), "0,5"),
        (";", ("12", "1,832"), "0.5"),
        (";", ("12", "1 832"), "0,5"),
        (",", ("12", '"1,832.00"'), "0.5"),
    ],
)
def test_grouped_thousands(write, separator, amounts, fee):
    rows = [("src", "dst", "time", "amount", "fee"), *(("a", "b", "1", a, fee) for a in amounts)]
    path = write("\n".join(map(separator.join, rows)))
    events, messages = followed("events", path=path, features=["amount", "fee"])
    assert (events.features.tolist(), len(messages)) == ([[12, 0.5], [1832, 0.5]], 1)


AGES = [(row, node, 30 + node) for row, node in enumerate([3, 5, 0, 1, 4, 2])]
NODE_FILES = {
    "saved index": lines(",person,age\n", lambda r, n, age: f"{r},{n},{age}", AGES),
    "header behind a hash": lines("# index, id, age\n", lambda r, n, age: f"{r},{n},{age}", AGES),
    "named index": lines("index,sensor,age\n", lambda r, n, age: f"{r + 100},{n},{age}", AGES),
    "index beside an id": lines("index,id,age\n", lambda r, n, age: f"{r},{n},{age}", AGES),
    "gephi": lines("Id,Label,timeset,age\n", lambda r, n, age: f"{n},{NAMES[71 + n]},,{age}", AGES),
    "utf-16": lines("id,age\n", lambda r, n, age: f"{n},{age}", AGES).encode("utf-16"),
}


@pytest.mark.parametrize("name", NODE_FILES)
def test_node_files(write, name):
    path = write(lines(HEAD, lambda i, a, b: f"{a - 71},{b - 71},{i}"))
    events, messages = followed("events", path=path, node_features=write(NODE_FILES[name], "n.csv"))
    assert messages
    assert events.schema.node_feature_names == ["age"]
    assert events.node_features[:, 0].tolist() == [
        30 + int(n) for n in events.schema.node_ids(range(6))
    ]


FALL_BACK = [f"2023-10-29 {hour:02}:00" for hour in (0, 1, 2, *range(2, 11))]
READINGS = {
    "unix times under another name": wide("t", [UNIX + 300 * step for step in range(12)]),
    "dates under another name": wide("period"),
    "compact dates": wide("date", [day(step, "%Y%m%d") for step in range(12)]),
    "an index beside the times": wide("idx,time", [f"{i / 2},{t}" for i, t in enumerate(HOURS)]),
    "clocks go back": wide(times=FALL_BACK),
    "a row twice": wide() + wide().splitlines()[3],
    "row numbers": long("No,date,station,v\n", lambda n, t, s, v: f"{n},{t},{s},{v}"),
    "text": long("date,station,v,wind\n", lambda n, t, s, v: f"{t},{s},{v},SE"),
    "an empty channel": long("date,station,v,rain\n", lambda n, t, s, v: f"{t},{s},{v},"),
    "libcity": long("dyna_id,type,time,entity_id,v\n", lambda n, t, s, v: f"{n},state,{t},{s},{v}"),
    "date and time": long(
        "date,time,node,v\n", lambda n, t, s, v: f"{t.replace(' ', ',')},{s},{v}"
    ),
    "clocks go back, by node": long(
        "time,node,v\n", lambda n, t, s, v: f"{FALL_BACK[HOURS.index(t)]},{s},{v}"
    ),
}


@pytest.mark.parametrize("name", READINGS)
def test_readings(write, name):
    table, messages = followed("signals", path=write(READINGS[name]), graph=write(CHAIN, "g.csv"))
    assert messages
    assert table.readings.ids.to_pylist() == ["11", "22", "33", "44"]
    np.testing.assert_array_equal(table.readings.values, SPEEDS[:, :, None].astype(np.float32))


def test_first_readings_that_pass_for_ids(write):
    path, ring = write("12,7,30\n2,32,9\n13,17.5,25\n"), write("0,1,1\n1,0,1\n1,1,0\n", "g.csv")
    table, _ = followed("signals", path=path, graph=ring)
    assert table.readings.values[:, 0, 0].tolist() == [12, 2, 13]


GRAPHS = {
    "saved index": ",a,b\n0,11,22\n1,22,33\n2,33,44\n",
    "libcity": "rel_id,type,origin_id,destination_id\n0,geo,11,22\n1,geo,22,33\n2,geo,33,44\n",
    "id first": "edge,a,b\n0,11,22\n1,22,33\n2,33,44\n",
    "id first, no header": "0,11,22\n1,22,33\n2,33,44\n",
    "other sensors": CHAIN + "44,55\n",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(write, name):
    table, messages = followed("signals", path=write(wide()), graph=write(GRAPHS[name], "g.csv"))
    assert (table.graph.src.tolist(), table.graph.dst.tolist(), len(messages)) == (
        [0, 1, 2],
        [1, 2, 3],
        1,
    )


@pytest.mark.parametrize("edges", ["0,0,1\n1,1,2\n2,2,3\n", "0,2,3\n1,0,1\n2,1,2\n"])
def test_edge_ids_that_pass_for_nodes(write, tmp_path, edges):
    np.save(tmp_path / "speeds.npy", SPEEDS)
    graph = write("edge_id,a,b\n" + edges)
    table, _ = followed("signals", path=tmp_path / "speeds.npy", graph=graph)
    assert (table.graph.src.tolist(), table.graph.dst.tolist()) == ([0, 1, 2], [1, 2, 3])
    with pytest.raises(DataError, match="counts nodes from 1"):
        read("signals", path=tmp_path / "speeds.npy", graph=write("1,2\n3,4\n"), skip_bad_rows=True)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("11,11,0\n11,22,100\n22,33,900\n33,44,5000\n", {}),
        ("from,to,km\n11,22,0.1\n22,33,0.9\n33,44,5\n", {"weight": "km"}),
        ("0,1,10,60\n1,0,9,59\n10,9,0,50\n60,59,50,0\n", {}),
        ("0,1,inf,inf\n1,0,9,inf\ninf,9,0,50\ninf,inf,50,0\n", {}),
    ],
)
def test_distances(write, content, options):
    table, _ = followed("signals", path=write(wide()), graph=write(content, "g.csv"), **options)
    near, middle, far = table.graph.weight[table.graph.dst == table.graph.src + 1]
    assert 1 > near > middle > far > 0


def test_sheets_and_long_rows(write, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name in ("events", "notes"):
            pd.read_csv(write(CLEAN)).to_excel(book, sheet_name=name, index=False)
    assert len(followed("events", path=tmp_path / "book.xlsx")[0]) == 20
    with zipfile.ZipFile(tmp_path / "long.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("long.csv", "src,dst,time,text\na,b,1,\nb,a,2," + "x" * 5_000_000 + "\n")
    with pytest.raises(DataError, match="past the limit of 4 MB"):
        read("events", path=tmp_path / "long.zip")
    assert len(read("events", path=tmp_path / "long.zip", max_row_mb=6)) == 2


@pytest.mark.parametrize("reader", [read_queries, read_later_events])
@pytest.mark.parametrize(
    "content",
    [
        "src,dst,time\nLéa,Kim,06/03/2024\n",
        "src,dst,time\nLéa,Kim,20240306\n",
        "src,dst,date,time\nLéa,Kim,2024-03-06,00:00\n",
        "src,dst,time\nLéa,Kim,2024-03-06\n,Kim,2024-03-07\n",
        "src,dst,time\nLéa,Kim,2024-03-06\n".encode("cp1252"),
        "src::dst::time\nLéa::Kim::2024-03-06\n",
    ],
)
def test_files_for_a_run(write, reader, content):
    schema = read("events", path=write(HEAD + "Léa,Kim,2024-03-01\n")).schema
    path = write(content, "later.csv")
    with pytest.raises(DataError) as error:
        reader(path, schema)
    found = reader(InputFile(path, **advice_in(str(error.value))), schema)
    assert (found.src.tolist(), found.dst.tolist(), found.time.tolist()) == ([0], [1], [5 * 86400])


def test_what_cannot_be_told_is_stated(write):
    path = write(lines("", lambda i, a, b: f"{a - 70}\t{i % 4 + 1}\t{i % 5 + 1}\t{UNIX + i}"))
    events = read("events", path=path, time=3)
    assert (events.warnings, events.schema.num_nodes) == ((), 6)
    advice = advice_in(" ".join(text for _, text in events.describe()))
    events = read("events", path=path, time=3, **advice)
    assert events.schema.num_nodes == 10
    assert events.frame([0])["time"][0] == pd.Timestamp("2020-09-13 12:26:40")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (
            lines(
                "",
                lambda i, a, b: f"{a} {b} {UNIX - 7 * i % 11}",
                sorted(EVENTS, key=lambda e: e[1]),
            ),
            {},
        ),
        (CLEAN.replace("src,dst", "payer,payee"), {"src": "payer", "dst": "payee"}),
        (CLEAN.replace("src,dst", "user,item"), {"bipartite": False}),
        (HEAD + 'NA,null,1\nnull,NA,2\n"Korea, South",nan,3\nnan,"Korea, South",4\n', {}),
        (HEAD + "aB,Ab,1\nNULL,aB,2\n", {"ids": "exact"}),
        ("src,dst,time,x\na,b,1,1.832\nb,a,2,2.5\n", {"features": "x"}),
    ],
)
def test_clean_files_get_no_warning(write, content, options):
    assert read("events", path=write(content), **options).warnings == ()


@pytest.mark.parametrize(
    ("kind", "path", "options"),
    [
        ("events", "icews14/events.csv.gz", {}),
        ("events", "samples/soc-sign-bitcoinalpha.csv.gz", {"time": 3, "features": 2}),
        ("events", "samples/soc-redditHyperlinks-body-prefix.tsv.gz", {}),
        ("dyglib", "dyglib/ml_USLegis.csv", {}),
        ("jodie", "samples/jodie_mooc_head.csv", {}),
        ("signals", "los_loop/los_speed.csv", {"graph": "los_loop/los_adj.csv"}),
        ("signals", "samples/SZ_taxi.npz", {"graph": "samples/sz_adj.csv"}),
        (
            "signals",
            "england_covid/cases.csv",
            {"graph": "england_covid/mobility.csv.gz", "graph_time": "step"},
        ),
    ],
)
def test_real_sets_get_no_warning(real_data, kind, path, options):
    graph = {"graph": real_data(options["graph"])} if "graph" in options else {}
    assert warnings_of(read(kind, path=real_data(path), **options | graph)) == ()
