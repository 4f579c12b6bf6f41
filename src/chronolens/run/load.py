"""Opening a run folder."""

from pathlib import Path

from chronolens.run.folder import RunFolder
from chronolens.run.link_run import LinkRun
from chronolens.run.saved import Run
from chronolens.run.signal_run import SignalRun
from chronolens.run.snapshot_run import SnapshotRun

RUNS: dict[str, type[Run]] = {"stream": LinkRun, "snapshots": SnapshotRun, "signals": SignalRun}


def load_run(path: str | Path, device: str = "cpu") -> Run:
    folder = RunFolder.finished(path)
    with folder.reading("run.json"):
        kind = RUNS[folder.manifest()["kind"]]
    return kind(folder, device)
