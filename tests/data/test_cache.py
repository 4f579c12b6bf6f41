import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chronolens.data.readers import EventFile
from chronolens.errors import DataError
from chronolens.io.cache import cached


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("CHRONOLENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "events.csv").write_text("src,dst,time,x\na,b,1,5\nb,c,2,6\n")
    return tmp_path / "events.csv"


def test_the_same_bytes_are_parsed_once_and_mapped(path, monkeypatch):
    first = EventFile(path).read()
    monkeypatch.delattr("chronolens.data.readers.reader.read_table")
    moved = path.rename(path.with_name("moved.csv"))
    second = EventFile(moved).read()
    assert (second.digest, second.name) == (first.digest, str(moved))
    assert not second.time.flags.owndata
    second.time[0] = 99
    assert EventFile(moved).read().time.tolist() == [0, 1]


def test_an_edit_or_another_option_rebuilds(path):
    before, status = EventFile(path).read(), path.stat()
    path.write_text(path.read_text().replace("b,c,2", "b,c,3"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = EventFile(path).read()
    assert after.time.tolist() == [0, 2]
    assert after.digest != before.digest
    assert EventFile(path, features="x").read().features.tolist() == [[5], [6]]


def test_a_damaged_entry_is_rebuilt(path, root):
    EventFile(path).read()
    next(root.rglob("src.npy")).write_bytes(b"")
    assert EventFile(path).read().src.tolist() == [0, 1]


def test_concurrent_jobs_build_once():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "value").write_text("whole")

    def job(_):
        return (cached(["test", 1], build) / "value").read_text()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(4))) == ["whole"] * 4
    assert len(builds) == 1


KILLED = """
import os, signal
from chronolens.io.cache import cached
def build(folder):
    (folder / "half").touch()
    os.kill(os.getpid(), signal.SIGKILL)
cached(["test", 1], build)
"""


def test_a_killed_job_leaves_no_entry_and_no_lock(root):
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    folder = cached(["test", 1], lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists()
    assert not list(root.rglob("half"))


def test_an_unwritable_cache_names_the_variable(path, monkeypatch):
    monkeypatch.setenv("CHRONOLENS_CACHE", str(path / "below_a_file"))
    with pytest.raises(DataError, match="set CHRONOLENS_CACHE"):
        EventFile(path).read()
