"""The tables of docs/results.md, from the folders that benchmarks/results.py fills."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

from benchmarks.markdown import print_table
from benchmarks.studies import ABLATIONS, POST_HOC, PROTOCOLS, RIVALS, SHIFTS

SETS = {
    "uci": "UCI",
    "wikipedia": "Wikipedia, no features",
    "enron": "Enron events",
    "USLegis": "USLegis",
    "mathoverflow": "Math Overflow",
    "bitcoinalpha": "Bitcoin Alpha",
}
# Test AP with random / historical negatives on the first four sets (arXiv 2410.04013, tables 1,
# 7 and 9). Their Wikipedia has its features.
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
    "AP, new nodes": "test/new_node/ap",
    "MRR": "test/mrr",
}


@dataclass(frozen=True)
class Results:
    folder: Path

    def values(self, study: str, key: str) -> list[float]:
        files = sorted((self.folder / study).glob("seed*/metrics.json"))
        return [run[key] for run in (json.loads(f.read_text()) for f in files) if key in run]

    def cell(self, study: str, key: str, scale: float = 100, spread: bool = True) -> str:
        """The mean over the seeds, and their standard deviation."""
        values = [scale * value for value in self.values(study, key)]
        if not values:
            return "–"
        return f"{mean(values):.2f}" + (f" ± {stdev(values):.2f}" if spread and values[1:] else "")

    def seeds(self, study: str) -> int:
        return len(self.values(study, "test/ap"))


def print_tables(results: Results) -> None:
    for table in (accuracy, faithfulness, rivals, explainers, shift, ablation, protocols, checks):
        print(f"\n## {table.__name__}")
        table(results)


def accuracy(results: Results) -> None:
    rows = []
    for name, title in SETS.items():
        study = f"{name}/sig_plus"
        ours = [results.cell(study, key) for key in ACCURACY.values()]
        control = [
            results.cell(study, f"control/{key}", spread=False) for key in ("ap", "historical/ap")
        ]
        rows.append([title, results.seeds(study), *ours, " / ".join(control)])
    print_table(["Data", "Seeds", *ACCURACY, "Linked before: AP / historical"], rows)
    print_table(
        ["Published", "UCI", "Wikipedia, with features", "Enron events", "USLegis"],
        [[model, *cells] for model, cells in PUBLISHED.items()],
    )


def faithfulness(results: Results) -> None:
    for measure, names in (("fidelity", ("pbone", "recent", "random")), ("agreement", ("recent",))):
        rows = []
        for name, title in SETS.items():
            study = f"{name}/sig_plus"
            cells = [results.cell(study, f"explain/{e}/{measure}@0.2") for e in ("self", *names)]
            lows = results.values(study, f"explain/self/over_recent/{measure}@0.2/low")
            rows.append([title, *cells, f"{100 * min(lows):.2f}" if lows else "–"])
        lead = "Lead over `recent`, at least"
        print_table([f"`{measure}@0.2`", "`self`", *(f"`{name}`" for name in names), lead], rows)


def rivals(results: Results) -> None:
    keys = {"AUC": "test/auc"} | ACCURACY
    rows = [
        [f"`{model}`", results.seeds(study), *(results.cell(study, key) for key in keys.values())]
        for model in (*RIVALS, "sig_plus")
        for study in [f"uci/{model}"]
    ]
    print_table(["Model", "Seeds", *keys], rows)


def explainers(results: Results) -> None:
    rows = []
    for model in ("tgat", "tgn", "dida", "sig", "sig_plus"):
        post_hoc = model in ("tgat", "tgn")
        study = f"uci/{model}/explained" if post_hoc else f"uci/{model}"
        for name in (*(POST_HOC if post_hoc else ["self"]), "recent", "random"):
            key = f"explain/{name}"
            best = results.cell(study, f"{key}/best_fidelity", spread=False)
            sparsity = results.cell(study, f"{key}/best_sparsity", 1, spread=False)
            cells = [results.cell(study, f"{key}/{m}") for m in ("fidelity@0.2", "aufsc")]
            seeds = results.seeds(study)
            rows.append([f"`{model}`", f"`{name}`", seeds, *cells, f"{best} ({sparsity})"])
    print_table(["Model", "Explainer", "Seeds", "`fidelity@0.2`", "`aufsc`", "FID(SP)"], rows)


def shift(results: Results) -> None:
    parts = ["", *(f"/shift{share}" for share in SHIFTS)]
    rows = [
        [f"`{model}`", *(results.cell(f"uci/{model}{part}", "test/ap") for part in parts)]
        for model in (*RIVALS, "sig_plus")
    ]
    print_table(["Test AP", "Clean", *(f"Shift {share}" for share in SHIFTS)], rows)


def ablation(results: Results) -> None:
    rows = []
    for model in ("sig", "sig_plus"):
        for loss in ("nothing", *ABLATIONS):
            uci = f"uci/{model}" if loss == "nothing" else f"uci/{model}-{loss}"
            studies = (uci, f"{uci}/shift0.6", f"shortcut/{model}-{loss}")
            cells = [results.cell(study, "test/ap") for study in studies]
            rows.append([f"`{model}`", loss, results.seeds(uci), *cells])
    print_table(["Model", "Loss removed", "Seeds", "UCI", "UCI, shift 0.6", "`shortcut`"], rows)


def protocols(results: Results) -> None:
    rows = []
    for model in ("sig", "graphmixer"):
        studies = [f"wikipedia/{model}-{protocol}" for protocol in PROTOCOLS]
        seeds = min(map(results.seeds, studies))
        rows.append([f"`{model}`", seeds, *(results.cell(study, "test/ap") for study in studies)])
    print_table(["Test AP", "Seeds", *(f"`{protocol}`" for protocol in PROTOCOLS)], rows)


def checks(results: Results) -> None:
    wanted = {
        "collegemsg/sig": ("model=sig data=uci", ["test/ap", "control/ap"], "aufsc"),
        "planted/sig_plus": ("data=planted", ["test/ap", "control/ap"], "precision"),
        "noise/sig_plus": ("data=noise", ["test/auc"], None),
        "noise/sig_plus/shift0.6": ("data=noise data.shift=0.6", ["test/auc"], None),
    }
    rows = []
    for study, (options, keys, measure) in wanted.items():
        names = ("self", "recent", "random") if measure else ()
        for key in [*keys, *(f"explain/{name}/{measure}" for name in names)]:
            rows.append([f"`{options}`", f"`{key}`", results.cell(study, key)])
    print_table(["Options", "Figure", "Value"], rows)
