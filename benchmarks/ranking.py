"""The speed tables of docs/ranking.md. Run it on a quiet machine.

    git worktree add ../release 01ebc24
    python -m benchmarks.ranking outputs/speed --release ../release [uci] [million]

Every run and every timing has a process of its own, and uses the public interface alone, so that
the release can take part. A run that the folder already holds is not made again.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import mean, median
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.markdown import print_table

NODES = 1_000_000
RELEASE = "release"
REPEATS, REPLIES, TRIANGLES = 0.4, 0.1, 0.1  # shares of the generated events


def write_events(path: Path, count: int) -> None:
    """Every node is a destination, and a few are far busier than the rest. Some events close a
    triangle, and some repeat or answer an earlier one."""
    rng, here = np.random.default_rng(0), np.arange(count)
    src, dst = (NODES * rng.random((2, count)) ** 3).astype(np.int64)
    kind = rng.random(count)
    kind[debut := rng.choice(count, NODES, replace=False)] = 1
    dst[debut] = np.arange(NODES)
    earlier = here - (np.maximum(here, 1) ** rng.random(count)).astype(np.int64).clip(max=here)

    order = np.lexsort((here, src))
    sent = (src * count + here)[order]
    onward = order[(sent.searchsorted(dst[earlier] * count + here) - 1).clip(min=0)]
    closes = (kind < TRIANGLES) & (src[onward] == dst[earlier])
    src, dst = np.where(closes, src[earlier], src), np.where(closes, dst[onward], dst)

    copies = (kind >= TRIANGLES) & (kind < TRIANGLES + REPEATS + REPLIES)
    origin, turned = np.where(copies, earlier, here), copies & (kind < TRIANGLES + REPLIES)
    while (origin[origin] != origin).any():
        origin, turned = origin[origin], turned ^ turned[origin]
    src, dst = (
        np.where(turned, dst[origin], src[origin]),
        np.where(turned, src[origin], dst[origin]),
    )
    time = 1_700_000_000 + rng.integers(1, 10, count).cumsum()
    pd.DataFrame({"src": src, "dst": dst, "time": time}).to_csv(path, index=False)


def in_bulk(folder: str, count: int) -> float:
    """Milliseconds a source. The release takes one source a call."""
    import chronolens

    run = chronolens.load(folder)
    sources = pd.read_parquet(Path(folder, "predictions.parquet"))["src"].unique()[:count].tolist()
    run.recommend(sources[0])
    times = []
    for _ in range(3):
        start = perf_counter()
        for some in sources if Path(folder).name == RELEASE else [sources]:
            run.recommend(some)
        times.append(1000 * (perf_counter() - start) / len(sources))
    return median(times)


def singly(folder: str, count: int, checked: int) -> tuple[float, float | None]:
    """Milliseconds a call, and the share of the exhaustive top 10 that it finds. The sources are
    those of random test events, so busy ones come up as often as they act."""
    import chronolens

    run = chronolens.load(folder)
    events = pd.read_parquet(Path(folder, "predictions.parquet")).query("label == 1")
    first, *sources = events["src"].sample(count + 1, random_state=0).tolist()
    run.recommend(first)
    times, found = [], []
    for source in sources:
        start = perf_counter()
        found.append(set(run.recommend(source)["dst"]))
        times.append(1000 * (perf_counter() - start))
    shares = [
        run.recommend(source, exhaustive=True)["dst"].isin(best).mean()
        for source, best in zip(sources[:checked], found, strict=False)
    ]
    return median(times), mean(shares) if shares else None


def once_on(folder: str, events: str) -> float:
    """Milliseconds for a run of other data to read `events` and answer for one source."""
    import chronolens

    run, start = chronolens.load(folder), perf_counter()
    run.recommend(0, events=events)
    return 1000 * (perf_counter() - start)


class Bench:
    def __init__(self, folder: Path, release: Path | None) -> None:
        self.folder, self.release = folder.resolve(), release
        self.folder.mkdir(parents=True, exist_ok=True)

    def train(self, data: str, model: str, *options: str) -> list[str]:
        """The seconds and the peak memory of the whole command, with an empty cache."""
        out, cost = self.folder / data / model, self.folder / f"{data}-{model}.json"
        if not cost.exists():
            chosen = [] if model == RELEASE else [f"model={model}"]
            arguments = ["-m", "chronolens", "train", *options, *chosen, f"hydra.run.dir={out}"]
            start, process = perf_counter(), self._start(data, model, arguments, subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, f"{model} failed on {data}"
            cost.write_text(json.dumps([perf_counter() - start, usage.ru_maxrss * 1024 / 1e9]))
        seconds, gigabytes = json.loads(cost.read_text())
        return [f"{seconds:.0f}", f"{gigabytes:.1f}"]

    def time(self, data: str, model: str, function: str, *arguments: Any) -> Any:
        call = f"{function}(*{(str(self.folder / data / model), *arguments)!r})"
        program = f"from benchmarks.ranking import *; print(json.dumps({call}))"
        output, _ = self._start(data, model, ["-c", program], subprocess.PIPE).communicate()
        return json.loads(output.splitlines()[-1])

    def _start(self, data: str, model: str, arguments: list[str], out: int) -> subprocess.Popen:
        variables = {"CHRONOLENS_CACHE": str(self.folder / "cache" / data / model)}
        if model == RELEASE and self.release:
            variables["PYTHONPATH"] = str(self.release.resolve() / "src")
        variables |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
        command = [sys.executable, *arguments]
        return subprocess.Popen(command, env=os.environ | variables, stdout=out)


def uci(bench: Bench) -> None:
    rows = []
    for model in ["rule", "tally", "sig_plus"] + [RELEASE] * bool(bench.release):
        seconds, _ = bench.train("uci", model, "data=uci")
        each = bench.time("uci", model, "in_bulk", 10 if model == RELEASE else 1000)
        rows.append([model, seconds, f"{each:.2f}"])
    print_table(["UCI", "From the command to the report, s", "Top 10 of a source, ms"], rows)


def million(bench: Bench) -> None:
    file, rows = bench.folder / "ten_million.csv", []
    if not file.exists():
        write_events(file, 10 * NODES)
    for model in ("rule", "tally"):
        cost = bench.train("million", model, "data=events", f"data.path={file}")
        each, share = bench.time("million", model, "singly", 100, 30 * (model == "tally"))
        rows.append([model, *cost, f"{each:,.0f}", "" if share is None else f"{share:.1%}"])
    if bench.release:
        bench.train("uci", RELEASE, "data=uci")
        each = bench.time("uci", RELEASE, "once_on", str(file))
        rows.append([RELEASE, "", "", f"{each:,.0f}", ""])
    header = ["A whole run, s", "Peak memory, GB", "One source, ms", "Of the exhaustive top 10"]
    print_table(["10 million events", *header], rows)


def main() -> None:
    parts = {"uci": uci, "million": million}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=parts, help=f"of {', '.join(parts)}")
    parser.add_argument("--release", type=Path, help="a checkout of 01ebc24")
    options = parser.parse_intermixed_args()
    for name in options.parts:
        parts[name](Bench(options.folder, options.release))


if __name__ == "__main__":
    main()
