"""The tables of docs/results.md, from the folders that benchmarks/results.py fills."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

from benchmarks.markdown import print_table
from benchmarks.studies import (
    ABLATIONS,
    MASKED,
    PROTOCOLS,
    PUBLISHED_AP,
    RANKED,
    RANKERS,
    RIVALS,
    SHIFTS,
)

TITLES = {
    "wikipedia": "Wikipedia",
    "uci": "UCI",
    "enron": "Enron events",
    "bitcoinalpha": "Bitcoin Alpha",
    "icews14": "ICEWS14",
    "mathoverflow": "Math Overflow",
    "USLegis": "USLegis",
}
# Test AP with random / historical negatives, in the order of PUBLISHED_AP (arXiv 2410.04013,
# tables 1, 7 and 9). Their Wikipedia has its features.
PUBLISHED = {
    "TPNet": ("97.35 / 86.34", "99.32 / 81.55", "92.90 / 80.79", "80.58 / 94.55"),
    "DyGFormer": ("95.79 / 82.17", "99.03 / 82.23", "92.47 / 75.63", "71.11 / 85.30"),
    "GraphMixer": ("93.25 / 84.11", "97.25 / 90.90", "82.25 / 77.98", "70.74 / 81.65"),
    "TGN": ("92.34 / 80.43", "98.45 / 86.86", "86.53 / 73.91", "75.99 / 74.00"),
    "TGAT": ("79.63 / 68.27", "96.94 / 87.38", "71.12 / 64.07", "68.52 / 62.14"),
}
ACCURACY = {
    "AP": "test/ap",
    "AP, historical": "test/historical/ap",
    "AP, inductive": "test/inductive/ap",
}
LEADERBOARD = {"wikipedia": "0.827"}  # TPNet's test MRR on tgbl-wiki-v2, January 2026


@dataclass(frozen=True)
class Results:
    folder: Path

    def values(self, study: str, key: str) -> list[float]:
        files = sorted((self.folder / study).glob("seed*/metrics.json"))
        return [run[key] for run in (json.loads(f.read_text()) for f in files) if key in run]

    def cell(self, study: str, key: str, percent: bool = True, spread: bool = True) -> str:
        """The mean over the seeds, and their standard deviation."""
        values = [value * (100 if percent else 1) for value in self.values(study, key)]
        if not values:
            return "–"
        figures = [mean(values), stdev(values)] if spread and values[1:] else [mean(values)]
        return " ± ".join(f"{figure:.{2 if percent else 3}f}" for figure in figures)

    def seeds(self, study: str) -> int:
        return len(self.values(study, "test/ap"))


def print_tables(results: Results) -> None:
    for table in (ranking, accuracy, rivals, explainers, shift, ablation, protocols, checks):
        print(f"\n## {table.__name__}")
        table(results)


def ranking(results: Results) -> None:
    overall, first_time = [], []
    for name in RANKED:
        studies = tally, sig_plus = [f"rank/{name}/{model}" for model in RANKERS]
        for rows, key in ((overall, "rank/mrr"), (first_time, "rank/first_time/hits@10")):
            rule = results.cell(tally, f"rule/{key}", percent=False, spread=False)
            ours = [results.cell(study, f"test/{key}", percent=False) for study in studies]
            rows.append([TITLES[name], rule, *ours])
        seeds = " / ".join(str(results.seeds(study)) for study in studies)
        overall[-1] += [LEADERBOARD.get(name, ""), seeds]
        first_time[-1].append(
            results.cell(sig_plus, "test/rank/shortlist_recall", percent=False, spread=False)
        )
    models = ["The rule", *(f"`{model}`" for model in RANKERS)]
    print_table(["Test MRR", *models, "Published leader", "Seeds"], overall)
    print_table(["First-time pairs, hits@10", *models, "Shortlist recall, all pairs"], first_time)


def accuracy(results: Results) -> None:
    def cell(study: str, prefix: str) -> str:
        keys = (f"{prefix}/ap", f"{prefix}/historical/ap")
        return " / ".join(results.cell(study, key, spread=False) for key in keys)

    ours = {
        "`sig_plus`": ("sig_plus", "test"),
        "`sig_plus`, trained on random negatives alone": ("random_only", "test"),
        "The rule": ("sig_plus", "rule"),
    }
    rows = [
        [label, *(cell(f"ap/{name}/{variant}", prefix) for name in PUBLISHED_AP)]
        for label, (variant, prefix) in ours.items()
    ]
    rows += [[f"{model}, published", *cells] for model, cells in PUBLISHED.items()]
    print_table(["Test AP, random / historical", *(TITLES[name] for name in PUBLISHED_AP)], rows)


def rivals(results: Results) -> None:
    keys = {"AUC": "test/auc"} | ACCURACY
    rows = [
        [f"`{model}`", results.seeds(study), *(results.cell(study, key) for key in keys.values())]
        for model in RIVALS
        for study in [f"uci/{model}"]
    ]
    print_table(["Model", "Seeds", *keys], rows)


def explainers(results: Results) -> None:
    rows = []
    for model, names in MASKED.items():
        study = f"uci/{model}/masked"
        for name in (*names, "recent", "random"):
            cells = [results.cell(study, f"explain/{name}/{m}") for m in ("fidelity@0.2", "aufsc")]
            rows.append([f"`{model}`", f"`{name}`", results.seeds(study), *cells])
    print_table(["Model", "Explainer", "Seeds", "`fidelity@0.2`", "`aufsc`"], rows)


def shift(results: Results) -> None:
    parts = ["", *(f"/shift{share}" for share in SHIFTS)]
    rows = [
        [f"`{model}`", *(results.cell(f"uci/{model}{part}", "test/ap") for part in parts)]
        for model in RIVALS
    ]
    print_table(["Test AP", "Clean", *(f"Shift {share}" for share in SHIFTS)], rows)


def ablation(results: Results) -> None:
    rows = []
    for loss in ("nothing", *ABLATIONS):
        uci = "uci/sig" if loss == "nothing" else f"uci/sig-{loss}"
        studies = (uci, f"{uci}/shift0.6", f"shortcut/sig-{loss}")
        rows.append([loss, results.seeds(uci), *(results.cell(s, "test/ap") for s in studies)])
    print_table(["Loss removed", "Seeds", "UCI", "UCI, shift 0.6", "`shortcut`"], rows)


def protocols(results: Results) -> None:
    rows = []
    for model in ("sig", "graphmixer"):
        studies = [f"wikipedia/{model}-{protocol}" for protocol in PROTOCOLS]
        seeds = min(map(results.seeds, studies))
        rows.append([f"`{model}`", seeds, *(results.cell(study, "test/ap") for study in studies)])
    print_table(["Test AP", "Seeds", *(f"`{protocol}`" for protocol in PROTOCOLS)], rows)


def checks(results: Results) -> None:
    wanted = [("noise", "test/auc"), ("planted", "test/ap"), ("planted", "rule/ap")]
    wanted += [
        ("planted", f"explain/{name}/precision") for name in ("self", "pair_first", "recent")
    ]
    rows = [
        [f"`{data}`", f"`{key}`", *(results.cell(f"{data}/{model}", key) for model in RANKERS)]
        for data, key in wanted
    ]
    print_table(["Data", "Figure", *(f"`{model}`" for model in RANKERS)], rows)
