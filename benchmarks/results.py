"""Makes the runs of benchmarks/studies.py that are missing, and prints docs/results.md's tables.

python -m benchmarks.results outputs/results [--only 'uci/*'] [--workers 4] [--print]
"""

import argparse
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from fnmatch import fnmatch
from multiprocessing import get_context
from pathlib import Path

from benchmarks.result_tables import Results, print_tables
from benchmarks.studies import Study, studies


def run(study: Study, folder: Path, seed: int, device: str) -> None:
    from chronolens.store.config import composed
    from chronolens.store.folder import RunFolder
    from chronolens.training.evaluate import evaluate_run
    from chronolens.training.train import train

    place = [f"trainer.accelerator={device}", "trainer.enable_progress_bar=false", "logger=csv"]
    place.append("report.answers=false")
    trained = RunFolder(folder / f"seed{seed}")
    with Path(os.devnull).open("w") as quiet, redirect_stdout(quiet):
        if not trained.is_finished:
            train(composed([*study.train, *place, f"seed={seed}"]), trained.path)
        for name, overrides in study.evaluate.items():
            again = RunFolder(folder / name / f"seed{seed}")
            if not again.is_finished:
                shutil.rmtree(again.path, ignore_errors=True)
                evaluate_run(trained, [*overrides, *place], again.path)
    print(f"Finished {trained.path}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns of study names")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--device", default="auto", help="cpu or cuda")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--print", action="store_true", help="make no runs")
    options = parser.parse_args()

    threads = max(1, (os.cpu_count() or 1) // options.workers)
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # the workers inherit it
    patterns = [] if options.print else options.only
    chosen = {n: s for pattern in patterns for n, s in studies().items() if fnmatch(n, pattern)}
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        jobs = {
            (name, seed): pool.submit(run, study, options.folder / name, seed, options.device)
            for name, study in chosen.items()
            for seed in options.seeds
        }
        for (name, seed), job in jobs.items():
            if error := job.exception():
                print(f"{name} failed with seed {seed}: {error!r}", flush=True)
    print_tables(Results(options.folder))


if __name__ == "__main__":
    main()
