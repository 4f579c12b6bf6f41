"""Rows added to a history, and data that is given in memory."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from chronolens.data.events import EventTable
from chronolens.data.nodes import ids_like
from chronolens.data.readers import EventFile, append_events, as_table, read_later_events
from chronolens.errors import DataError, RunFolderError


def random_events(seed, count, latest):
    rng = np.random.default_rng(seed)
    src, dst = rng.integers(0, latest, (2, count))
    columns = {"src": src, "dst": dst, "time": rng.integers(-seed, latest, count)}
    return pd.DataFrame(columns | {"x": rng.random(count)})


def contents(events):
    return events.frame(range(len(events))).assign(x=events.features[:, 0])


@pytest.mark.parametrize("bipartite", [False, True])
def test_appending_equals_reading_all_rows_at_once(bipartite):
    parts = [random_events(0, 200, 30), random_events(1, 20, 40), random_events(2, 20, 50)]
    first = EventFile(parts[0], features="x", bipartite=bipartite).read()
    whole = EventFile(pd.concat(parts), features="x", bipartite=bipartite).read()
    for events in (
        append_events(first, parts[1:]),
        append_events(append_events(first, parts[1]), parts[2]),
        read_later_events(parts, first.schema),
    ):
        pd.testing.assert_frame_equal(contents(events), contents(whole))
        assert events.schema.nodes.ids[: first.schema.num_nodes] == first.schema.nodes.ids
        assert events.schema.num_nodes == whole.schema.num_nodes
    assert len(first) == 200


def test_two_continuations_of_one_history_stay_apart():
    schema = EventFile(pd.DataFrame({"src": ["a"], "dst": ["b"], "time": [1]})).read().schema
    (_, left), (_, right) = schema.lookup(["c"]), schema.lookup(["d"])
    for _ in range(10):  # by scanning at first, then by hashing
        assert left.lookup(["d", "c", "a"])[0].tolist() == [3, 2, 0]
        assert right.lookup(["d", "c", "a"])[0].tolist() == [2, 3, 0]


def test_rows_that_the_history_holds_are_not_added_again(write):
    header = "src,dst,time,x\n"
    first = EventFile(write(header + "a,b,1,5\na,b,2,5\na,b,2,5\n"), features="x").read()
    export = write(header + "a,b,2,5\n" * 3 + "a,b,2,6\nb,a,2,5\n" + "a,b,3,5\n" * 2, "day.csv")
    once = append_events(first, export)
    assert once.row.tolist() == [0, 1, 2, 3, 4, 5, 6, 7]  # true repeats stay
    pd.testing.assert_frame_equal(contents(append_events(once, export)), contents(once))


@pytest.mark.parametrize("start", [0, 2])
def test_the_rows_of_a_growing_file_keep_their_numbers(write, start):
    lines = ["a,b,1", ",b,2", "a,b;c,3", ",c,4", ",a,5", "b,a;c,6", ",a,7", "c,a,8", "c,b,9"]

    def export(first, end):
        return write("\n".join(["src,dst,time", *lines[first:end]]), f"{first}-{end}.csv")

    events = EventFile(export(0, 4), id_separator=";").read()
    for end in (4, 7, 7, 9):
        events = append_events(events, export(start, end))
        assert events.num_rows == end
    assert events.row.tolist() == [0, 2, 2, 5, 5, 7, 8]


def test_an_empty_day_adds_nothing(write):
    first = EventFile(frame := random_events(0, 20, 5)).read()
    files = [write("", "a.csv"), write("src,dst,time\n", "b.csv"), write("src,dst,time\n1,,3\n")]
    for empty in (frame[:0], pd.DataFrame(), [], *files):
        assert append_events(first, empty) is first
    assert len(read_later_events([files[1], frame, files[0]], first.schema)) == 20


def test_added_rows_are_judged_beside_the_history():
    def rows(*times):
        return pd.DataFrame({"src": 1, "dst": 2, "time": times})

    first = EventFile(rows(*range(10_000, 11_000))).read()
    for fine in (
        rows(10_500.5, *range(11_000, 11_020)),
        rows(13_000),
        rows(*range(20_000, 20_010)),
    ):
        assert len(append_events(first, fine)) == 1000 + len(fine)
    for far in (rows(0), rows(11_000, 0), rows(11_000, 15_000), rows(20_000)):
        with pytest.raises(DataError, match="1 time far from the others"):
            append_events(first, far)

    two_days = pd.date_range("2024-01-01", periods=1000, freq="3min")
    dated = EventFile(rows(*two_days)).read()
    assert len(append_events(dated, rows("2024-02-05"))) == 1001
    with pytest.raises(DataError, match="1 time far from the others"):
        append_events(dated, rows("2024-01-04", "2025-01-04"))


@pytest.mark.parametrize("is_kept", [False, True])
def test_continuations_of_a_mapped_table_leave_each_other_alone(tmp_path, monkeypatch, is_kept):
    old, left, right, more = (random_events(s, n, 30) for s, n in enumerate([400, 9, 10, 11]))
    old.to_csv(tmp_path / "old.csv", index=False)
    first = EventFile(tmp_path / "old.csv", features="x").read()
    if is_kept:
        monkeypatch.setattr("chronolens.data.events._MAPPED_ABOVE", 100)
        first.write(tmp_path / "history.parquet")
        first = EventTable.read(tmp_path / "history.parquet", first.schema)
    one, other = append_events(first, left), append_events(first, right)
    further = append_events(one, more)
    assert further.mapped is not None
    too_many = append_events(further, right)
    for events, parts in (
        (first, []),
        (one, [left]),
        (other, [right]),
        (further, [left, more]),
        (too_many, [left, more, right]),
    ):
        whole = EventFile(pd.concat([old, *parts]).astype({"src": str, "dst": str}), features="x")
        pd.testing.assert_frame_equal(contents(events), contents(whole.read()))


def test_a_written_table_reads_back_and_shows_damage(write, tmp_path):
    path = write("src,dst,time,type,x,set\na,b,2024-01-02,p,1,val\nb,a,2024-01-01,q,2,train\n")
    events, file = EventFile(path, type="type", features="x").read("set"), tmp_path / "h.parquet"
    events.write(file)
    again = EventTable.read(file, events.schema)
    pd.testing.assert_frame_equal(contents(again), contents(events))
    assert (again.digest, again.part.tolist(), again.notes) == (events.digest, [0, 1], events.notes)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(RunFolderError, match="damaged"):
        EventTable.read(file, events.schema)


def test_later_times_of_another_type(write):
    first = EventFile(
        write("src,dst,time\na,b,13/01/2024\na,,14/01/2024\n"), skip_bad_rows=True
    ).read()
    later = pd.DataFrame({"src": ["b"], "dst": ["a"], "time": pd.to_datetime(["2024-01-12"])})
    frame = append_events(first, later).frame([0, 1])
    assert frame[["row", "time"]].to_numpy().tolist() == [[2, "12/01/2024"], [0, "13/01/2024"]]


@pytest.mark.parametrize(
    ("ids", "like", "expected"),
    [
        (["7", "12"], pd.Series([1], dtype="int32"), pd.Series([7, 12], dtype="int32")),
        (["7", None], "Int64", pd.Series([7, None], dtype="Int64")),
        (["7"], pd.Series([1], dtype="category"), pd.Series([7])),
        ([7], pd.Series(["a"]), pd.Series(["7"])),
        (["7", "007"], int, pd.Series(["7", "007"])),
        (["7", "ann"], int, pd.Series(["7", "ann"])),
        (["7.5"], int, pd.Series(["7.5"])),
    ],
)
def test_ids_in_the_callers_type(ids, like, expected):
    pd.testing.assert_series_equal(ids_like(ids, like), expected)


def test_temporal_data():
    ends = {"src": torch.tensor([4, 5]), "dst": torch.tensor([5, 6])}
    data = SimpleNamespace(**ends, t=torch.tensor([9, 3]), msg=torch.eye(2, 3, requires_grad=True))
    path, options = as_table(data)
    events = EventFile(path, **options).read()
    assert events.frame([0, 1]).to_numpy().tolist() == [[1, 5, 6, 3], [0, 4, 5, 9]]
    assert events.features.tolist() == [[0, 1, 0], [1, 0, 0]]
    with pytest.raises(DataError, match="one entry for each event"):
        as_table(SimpleNamespace(**ends, t=torch.tensor([9])))
