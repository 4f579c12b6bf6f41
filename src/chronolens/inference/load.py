"""Opening a run folder."""

from pathlib import Path

from chronolens.inference.links import LinkRun
from chronolens.inference.run import Run
from chronolens.inference.signals import SignalRun
from chronolens.inference.snapshots import SnapshotRun
from chronolens.store.folder import RunFolder

RUNS: dict[str, type[Run]] = {"stream": LinkRun, "snapshots": SnapshotRun, "signals": SignalRun}


def load_run(path: str | Path, device: str = "cpu") -> Run:
    folder = RunFolder.finished(path)
    with folder.reading("run.json"):
        kind = RUNS[folder.manifest()["kind"]]
    return kind(folder, device)
