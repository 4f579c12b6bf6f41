"""The SIG paper's comparisons, and AP beside published models, as docs/results.md has them.

    python -m benchmarks.sig_tables OUT [--only 'uci/sig*' ...] [--seeds 0 1 2] [--print]

Runs that OUT already holds are not made again, so it can be stopped and resumed. It reads DyGLib's
ml_*.csv files from $CHRONOLENS_DATA/dyglib. Unlike `experiment=sig_accuracy` and its kin, it uses
the usual protocol and each model's own optimiser, for a few epochs.
"""

import argparse
import io
import json
import os
import shutil
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from statistics import mean, stdev
from time import process_time

from benchmarks.markdown import print_table
from chronolens.store.config import composed
from chronolens.store.folder import RunFolder
from chronolens.training.evaluate import evaluate_run
from chronolens.training.process import prepare_process
from chronolens.training.train import train

MODELS = {
    "sig": "model=sig",
    "gm_ori": "experiment=with/gm_ori",
    "tgn": "model=tgn",
    "dida": "model=dida",
    "tgat": "model=tgat",
    "gm_50n": "experiment=with/gm_50n",
}
POST_HOC = ("attention", "pbone", "pgexplainer", "tgnnexplainer")
EXPLAINERS = {"sig": ("sig_paper", "self"), "tgn": POST_HOC, "dida": ("self",), "tgat": POST_HOC}
SHIFTS = (0.4, 0.6, 0.8)
ABLATIONS = ("confounders", "dictionary", "iid", "temporal", "structural")
PROTOCOLS = ("default", "sig_paper")
PUBLISHED = ("uci", "wikipedia", "enron", "USLegis")  # the sets of other papers' tables of AP
OURS = {
    "tally": ["model=tally"],
    "sig_plus": ["model=sig_plus"],
    "sig_plus-random": ["model=sig_plus", "negatives.historical_share=0"],
}
QUIET = ("logger=csv", "trainer.enable_progress_bar=false", "report.answers=false")
NO_RANKING = ("protocol.rank_queries=0", "protocol.val_rank_queries=0")


@dataclass(frozen=True)
class Study:
    """One training for each seed, then further evaluations of its checkpoint."""

    train: list[str]
    evaluate: dict[str, list[str]] = field(default_factory=dict)


def studies() -> dict[str, Study]:
    """By name, most important first."""

    def data(name: str) -> list[str]:
        path = Path(os.environ.get("CHRONOLENS_DATA", "."), "dyglib", f"ml_{name}.csv")
        path = path if path.exists() else path.with_suffix(".csv.gz")
        return ["data=dyglib", f"data.path={path}", "explainer=none"]

    found = {}
    uci = [*data("uci"), *NO_RANKING, "protocol=dyglib", "trainer.max_epochs=3"]
    for model, choice in MODELS.items():
        later = {f"shift{share}": [f"data.shift={share}"] for share in SHIFTS}
        if names := EXPLAINERS.get(model):
            later["masked"] = [f"explainer=[{','.join(names)}]", "explain=full"]
            later["masked"] += ["explain.removal=mask", "explain.search_share=0"]
            later["masked"] += ["trainer.limit_test_batches=1"]  # accuracy is known already
            if names == POST_HOC:
                later["masked"].append("explain.max_candidates=20")
        found[f"uci/{model}"] = Study([*uci, choice], later)
    for protocol in PROTOCOLS:
        for model in ("sig", "graphmixer"):
            options = [f"model={model}", f"protocol={protocol}", "protocol.sample_above=null"]
            found[f"wikipedia/{model}-{protocol}"] = Study(
                [*data("wikipedia"), *NO_RANKING, *options, "trainer.max_epochs=1"]
            )
    for part in ABLATIONS:
        options = [*uci, "model=sig", f"experiment=ablate/{part}"]
        found[f"uci/sig-{part}"] = Study(options, {"shift0.8": ["data.shift=0.8"]})
    found["uci/sig-ages"] = Study([*uci, "model=sig", "model.limit_age=false"])
    for name in PUBLISHED:
        for model, options in OURS.items():
            found[f"published/{name}/{model}"] = Study([*data(name), "protocol=dyglib", *options])
    return found


def run(study: Study, folder: Path, seed: int) -> None:
    trained = RunFolder(folder / f"seed{seed}")
    if not trained.is_finished:
        shutil.rmtree(trained.path, ignore_errors=True)
        train(composed([*study.train, *QUIET, f"seed={seed}"]), trained.path)
    for name, overrides in study.evaluate.items():
        again = RunFolder(folder / name / f"seed{seed}")
        if not again.is_finished:
            shutil.rmtree(again.path, ignore_errors=True)
            evaluate_run(trained, [*overrides, *QUIET], again.path)


def print_tables(out: Path) -> None:
    def values(study: str, key: str) -> list[float]:
        files = sorted((out / study).glob("seed*/metrics.json"))
        return [run[key] for run in (json.loads(file.read_text()) for file in files) if key in run]

    def cell(study: str, key: str = "test/ap", factor: float = 100) -> str:
        found = [factor * value for value in values(study, key)]
        if len(found) < 2:
            return f"{found[0]:.2f}" if found else "–"
        return f"{mean(found):.2f} ± {stdev(found):.2f}"

    rows = []
    for model in MODELS:
        study = f"uci/{model}"
        clean = [cell(study, f"test/{key}") for key in ("auc", "ap", "historical/ap")]
        shifted = [cell(f"{study}/shift{share}") for share in SHIFTS]
        rows.append([f"`{model}`", len(values(study, "test/ap")), *clean, *shifted])
    unlimited = [cell("uci/sig-ages", f"test/{key}") for key in ("auc", "ap", "historical/ap")]
    rows.append(["`sig`, `limit_age=false`", "", *unlimited, *[""] * len(SHIFTS)])
    header = ["AUC", "AP", "AP, historical", *(f"AP, shift {share}" for share in SHIFTS)]
    print_table(["Tables 1 and 5", "Seeds", *header], rows)

    rows = []
    for model, names in EXPLAINERS.items():
        for name in (*names, "recent", "random"):
            study, key = f"uci/{model}/masked", f"explain/{name}"
            figures = [cell(study, f"{key}/fidelity@0.2"), cell(study, f"{key}/aufsc")]
            time = cell(study, f"{key}/seconds_per_query", 1000)
            rows.append([f"`{model}`", f"`{name}`", *figures, time])
    print_table(["Tables 2 and 4", "Explainer", "`fidelity@0.2`", "`aufsc`", "ms a query"], rows)

    ablated = {"nothing": "uci/sig"} | {part: f"uci/sig-{part}" for part in ABLATIONS}
    rows = [[part, cell(study), cell(f"{study}/shift0.8")] for part, study in ablated.items()]
    print_table(["Table 8: removed", "AP", "AP, shift 0.8"], rows)

    rows = [
        [f"`{model}`", *(cell(f"wikipedia/{model}-{protocol}") for protocol in PROTOCOLS)]
        for model in ("sig", "graphmixer")
    ]
    print_table(["Wikipedia, AP", *(f"`{protocol}`" for protocol in PROTOCOLS)], rows)

    def both_kinds(name: str, model: str, who: str = "test") -> str:
        keys = (f"{who}/ap", f"{who}/historical/ap")
        return " / ".join(cell(f"published/{name}/{model}", key) for key in keys)

    rows = [[f"`{model}`", *(both_kinds(name, model) for name in PUBLISHED)] for model in OURS]
    rows.append(["The rule", *(both_kinds(name, "tally", "rule") for name in PUBLISHED)])
    print_table(["AP, random / historical", *PUBLISHED], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns of the studies' names")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--print", action="store_true", help="make no runs")
    options = parser.parse_args()
    prepare_process()
    every = studies()
    patterns = [] if options.print else options.only
    chosen = [name for pattern in patterns for name in every if fnmatch(name, pattern)]
    for seed in options.seeds:
        for name in chosen:
            start = process_time()
            with redirect_stdout(io.StringIO()):
                run(every[name], options.out / name, seed)
            print(f"{name}, seed {seed}: {process_time() - start:.0f} s", flush=True)
    print_tables(options.out)


if __name__ == "__main__":
    main()
