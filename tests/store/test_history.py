"""Saving a run with the rows that were added to it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import chronolens
from chronolens.errors import RunFolderError
from chronolens.store import history
from chronolens.store.folder import RunFolder
from tests.messages import contents, messages_table, on

MONDAY = messages_table().head(6).assign(From="newcomer", Date="2024-03-04 10:00")
TUESDAY = messages_table().head(4).assign(To="stranger", Date="2024-03-05 10:00")


@pytest.fixture(scope="module")
def run(trained, messages):
    return chronolens.load(trained(*on(messages)))


def answers(run):
    return run.recommend(["newcomer", "hub"], k=99)


def test_the_saved_folder_is_whole_and_goes_on_from_day_to_day(run, tmp_path):
    before = contents(run.path)
    run.with_events(MONDAY).save(tmp_path / "today")
    moved = shutil.move(tmp_path / "today", tmp_path / "moved")
    assert answers(chronolens.load(moved)).equals(answers(run.with_events(MONDAY)))

    saved = chronolens.load(moved).with_events(TUESDAY).save(moved)
    both = run.with_events(MONDAY).with_events(TUESDAY)
    for later in (saved, chronolens.load(moved)):
        assert answers(later).equals(answers(both)) and later.path == moved
        assert later.log.added_at == (400, 406) and later.metrics == run.metrics
    assert len(list(moved.glob("history-*"))) == 1 and contents(run.path) == before


def test_whole_exports_keep_their_rows_from_save_to_save(run, tmp_path):
    export = messages_table()
    for day in (MONDAY, TUESDAY):
        export = pd.concat([export, day])
        run = chronolens.load(run.with_events(export).save(tmp_path / "today").path)
    assert sorted(run.log.table.row) == list(range(len(export)))
    found = run.surprises()
    assert len(found) and found["src"].tolist() == export["From"].iloc[found["row"]].tolist()


def test_a_save_loses_nothing(run, tmp_path):
    run.with_events(MONDAY).save(tmp_path / "today")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/notes.txt").write_text("mine")
    before = contents(tmp_path) | contents(run.path)
    with pytest.raises(RunFolderError, match="holds rows that this run lacks"):
        run.with_events(TUESDAY).save(tmp_path / "today")
    for folder in (run.path, tmp_path / "other", tmp_path / "other/notes.txt"):
        with pytest.raises(RunFolderError, match="no earlier save"):
            run.with_events(MONDAY).save(folder)
    assert contents(tmp_path) | contents(run.path) == before


@pytest.mark.parametrize("step", [(history, "_flush"), (RunFolder, "amend"), (shutil, "rmtree")])
def test_a_kill_leaves_the_old_history_or_the_new(run, tmp_path, monkeypatch, step):
    monday = run.with_events(MONDAY).save(tmp_path / "today")
    tuesday = monday.with_events(TUESDAY)

    def die(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*step, die)
        tuesday.save(monday.path)
    survivor = tuesday if step[1] == "rmtree" else monday
    assert answers(chronolens.load(monday.path)).equals(answers(survivor))
    assert answers(chronolens.load(tuesday.save(monday.path).path)).equals(answers(tuesday))


@pytest.mark.parametrize("name", ["format_1/stream", "format_2/tally", "format_2/snapshots"])
def test_a_released_folder_is_saved_whole_and_scores_as_before(name, tmp_path):
    old = chronolens.load(Path(__file__).parent / "saved" / name)
    queries = pd.read_parquet(old.path / "predictions.parquet")[["src", "dst", "time"]]
    saved = chronolens.load(old.save(tmp_path / "saved").path)
    assert saved.predict(queries).equals(old.predict(queries))
    assert (saved.path / "history.parquet").exists() == ("path" in old.config["data"])
