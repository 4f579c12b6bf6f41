"""The scale tables of docs/performance.md, on generated files. Run it on a quiet machine.

python -m benchmarks.scale [--device cuda] [events] [reddit]
"""

import argparse
import os
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch

from benchmarks.bench import stopwatch
from benchmarks.markdown import print_table
from benchmarks.steps import Stepper, seconds

COLUMNS = ("Load and index, s", "Step, ms", "Epoch at that rate, s", "Peak memory, GB")
NODES = 1_000_000
REDDIT = {"rows": 672_447, "users": 10_000, "items": 984, "features": 172}


def write_events(path: Path, count: int) -> None:
    """Every node appears, and a few are far busier than the rest."""
    rng = np.random.default_rng(0)
    src, dst = (NODES * rng.random((2, count)) ** 3).astype(np.int64)
    src[rng.choice(count, NODES, replace=False)] = np.arange(NODES)
    time = 1_700_000_000 + rng.integers(1, 10, count).cumsum()
    pyarrow.csv.write_csv(pa.table({"src": src, "dst": dst, "time": time}), path)


def write_reddit(path: Path) -> None:
    rng, rows = np.random.default_rng(0), REDDIT["rows"]
    columns = [rng.integers(REDDIT[side], size=rows) for side in ("users", "items")]
    columns += [np.sort(rng.uniform(0, 2_678_400, rows)).round(3), np.zeros(rows, dtype=int)]
    columns += [rng.normal(size=rows).round(4) for _ in range(REDDIT["features"])]
    with path.open("wb") as file:
        file.write(b"user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n")
        table = pa.table(columns, names=list(map(str, range(len(columns)))))
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def measure(overrides: list[str], device: torch.device) -> list[str]:
    """From an empty cache to the first step, then 120 steps, and the peak memory."""
    now = stopwatch(device)
    with TemporaryDirectory() as cache:
        os.environ["CHRONOLENS_CACHE"] = cache
        start = now()
        run = Stepper(overrides, device)
        run.step()  # builds the indices
        loaded = now()
        (step,) = seconds(device, run.step, calls=20)
        epoch = step * len(run.data.train_dataloader())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB
    return [f"{loaded - start:.1f}", f"{1e3 * step:.0f}", f"{epoch:,.0f}", f"{peak:.2f}"]


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, so that the peak memory is the function's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def events(path: Path, device: torch.device) -> None:
    rows = []
    for count in (1_000_000, 10_000_000):
        alone(write_events, path, count)
        options = ["data=events", f"data.path={path}"]
        rows.append([f"{count:,}", *alone(measure, options, device)])
    print_table(["Events", *COLUMNS], rows)


def reddit(path: Path, device: torch.device) -> None:
    alone(write_reddit, path)
    rows = []
    for model in ("sig_plus", "sig"):
        options = ["data=jodie", f"data.path={path}", f"model={model}"]
        rows.append([f"`{model}`", *alone(measure, options, device)])
    print_table(["Model", *COLUMNS], rows)


def main() -> None:
    parts = {"events": events, "reddit": reddit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"of {', '.join(parts)}")
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        for name in options.parts:
            parts[name](Path(folder) / f"{name}.csv", options.device)


if __name__ == "__main__":
    main()
