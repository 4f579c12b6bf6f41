"""`implicit`'s ALS and a LightGBM ranker beside the default model, on the bipartite sets.

    pip install -e '.[benchmark]'
    OMP_NUM_THREADS=1 python -m benchmarks.recommenders outputs/accuracy [--sets retail]

All rank the same test events among all destinations, and see only what is earlier than each.
Settings are chosen on validation. It shares its folder and its runs with benchmarks.accuracy.
"""

import argparse
import json
from itertools import product
from pathlib import Path
from time import process_time

import lightgbm
import numpy as np
import torch
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from torch import Tensor

import chronolens
from benchmarks import accuracy
from benchmarks.markdown import print_table
from chronolens.data.links import LinkData
from chronolens.graph import History, Questions
from chronolens.graph.meetings import columns_of, events_of
from chronolens.models.base import LinkModel
from chronolens.models.ranking import rank
from chronolens.models.rules import every_rule
from chronolens.models.rules.best import HALF_LIVES
from chronolens.models.rules.rules import MetLast, SharedPartners

SETS = ("flights", "retail", "grocery", "journey", "wikipedia")
VALIDATION_EVENTS = 1500
TRAINING_EVENTS = 5000  # of the ranker, from the last third of the training split
SHORTLIST = 16  # that each rule adds to the ranker's candidates


def mrr(model: LinkModel, data: LinkData, split: str, count: int) -> float:
    ranks = rank(model, data.evaluation.ranking_queries(split, count), data.past.history)
    return float((1 / ranks.overall).mean())


class Als(LinkModel):
    """The destinations' factors are fitted on all that is before a split. A source's are solved
    for at each query, from all of its earlier events. Older events weigh less."""

    def __init__(
        self, data: LinkData, split: str, factors: int, alpha: float, half_life: float
    ) -> None:
        super().__init__()
        stream, self.nodes = data.past.history.stream, data.spec.num_nodes
        self.half_life, self.met_last = half_life * data.spec.span, False
        start = stream.time[data.split[split][0]]
        known = stream.select(stream.time < start)
        self.als = AlternatingLeastSquares(
            factors, regularization=10.0, alpha=alpha, iterations=8, num_threads=1, random_state=0
        )
        matrix = self._confidence(known.src, known.dst, start - known.time, self.nodes)
        self.als.fit(matrix, show_progress=False)

    def _confidence(self, row: Tensor, dst: Tensor, age: Tensor, num_rows: int) -> csr_matrix:
        weight = (-age / self.half_life).exp2().float().numpy()
        counts = csr_matrix((weight, (row.numpy(), dst.numpy())), shape=(num_rows, self.nodes))
        counts.data = np.log1p(counts.data) + 1 / self.als.alpha  # `implicit` multiplies by alpha
        return counts

    def score_candidates(
        self, questions: Questions, destinations: Tensor, history: History
    ) -> Tensor:
        src, time = questions.node, questions.time
        before, stream = history.index.count_before(time), history.stream
        row, event = events_of(history.index, src, torch.zeros_like(before), before)
        own = self._confidence(row, stream.dst[event], time[row] - stream.time[event], len(src))
        factors = self.als.recalculate_user(np.arange(len(src)), own)
        logit = torch.from_numpy(factors @ self.als.item_factors[destinations.numpy()].T)
        if self.met_last:
            logit[row, columns_of(stream.dst[event], destinations)] = -torch.inf
        return logit


def tuned_als(data: LinkData) -> tuple[LinkModel, str]:
    tried = {}
    for setting in product((32, 96), (3.0, 30.0), (1 / 2, 1 / 32)):
        model = Als(data, "val", *setting)
        for model.met_last in (False, True):
            tried[setting, model.met_last] = mrr(model, data, "val", VALIDATION_EVENTS)
    setting, met_last = max(tried, key=tried.get)
    model = Als(data, "test", *setting)
    model.met_last = met_last
    words = "{} factors, alpha {:g}, half-life {:g} of the span".format(*setting)
    return model, words + (", met last" if met_last else "")


class Ranker(LinkModel):
    """LambdaMART over the simple rules' scores, among the candidates that some rule puts first."""

    def __init__(self, data: LinkData) -> None:
        super().__init__()
        spans = [share * data.spec.span for share in HALF_LIVES[1::2]]
        self.rules = [
            rule
            for rule in every_rule(data.spec)
            if not isinstance(rule, MetLast | SharedPartners) and rule.half_life not in spans
        ]
        self.booster = None

    def shortlist(
        self, questions: Questions, candidates: Tensor, history: History
    ) -> tuple[Tensor, Tensor, np.ndarray]:
        """(row, column) of each question's candidates, and their features."""
        scores = [rule.score_candidates(questions, candidates, history) for rule in self.rules]
        has_met = scores[0] > 0  # by recency
        listed = torch.zeros_like(has_met)
        count = min(SHORTLIST, len(candidates))
        for score in scores:
            listed.scatter_(1, score.topk(count).indices, True)
            listed.scatter_(1, score.masked_fill(has_met, -torch.inf).topk(count).indices, True)
        row, column = listed.nonzero(as_tuple=True)
        features = [score[row, column] for score in scores]
        features += [score[row, column] - score.amax(1)[row] for score in scores]
        features.append(has_met.sum(1)[row].double())
        return row, column, torch.stack(features, dim=1).float().numpy()

    def examples(
        self,
        data: LinkData,
        positions: np.ndarray,
        candidates: Tensor,
        reference: lightgbm.Dataset | None = None,
    ) -> lightgbm.Dataset:
        """A query whose answer is not shortlisted teaches nothing, and is left out."""
        features, labels, sizes = [], [], []
        for part in np.array_split(np.sort(positions), max(len(positions) // 50, 1)):
            links = data.links(part)
            row, column, found = self.shortlist(links.questions, candidates, data.past.history)
            is_true = candidates[column] == links.dst[row]
            teaches = torch.isin(row, row[is_true])
            features.append(found[teaches])
            labels.append(is_true[teaches].numpy())
            sizes += row[teaches].unique(return_counts=True)[1].tolist()
        matrix, label = np.concatenate(features), np.concatenate(labels)
        return lightgbm.Dataset(matrix, label, group=sizes, reference=reference)

    def score_candidates(
        self, questions: Questions, candidates: Tensor, history: History
    ) -> Tensor:
        row, column, features = self.shortlist(questions, candidates, history)
        logit = torch.full((len(questions), len(candidates)), -torch.inf, dtype=torch.float64)
        logit[row, column] = torch.from_numpy(self.booster.predict(features, num_threads=1))
        return logit


def tuned_ranker(data: LinkData) -> tuple[LinkModel, str]:
    model, late = Ranker(data), data.split.train[2 * len(data.split.train) // 3 :]
    drawn = np.random.default_rng(0).permutation(late)[:TRAINING_EVENTS]
    training = model.examples(data, drawn, torch.from_numpy(data.pool("dst", "train")))
    queries = data.evaluation.ranking_queries("val", VALIDATION_EVENTS)
    validation = model.examples(data, queries.position, queries.candidates, training)
    settings = {"objective": "lambdarank", "metric": "ndcg", "eval_at": 10, "learning_rate": 0.07}
    settings |= {"min_data_in_leaf": 200, "lambda_l2": 10, "feature_fraction": 0.5, "seed": 0}
    settings |= {"num_threads": 1, "verbose": -1}
    boosters = [
        lightgbm.train(
            settings | {"num_leaves": leaves},
            training,
            num_boost_round=400,
            valid_sets=[validation],
            callbacks=[lightgbm.early_stopping(25, verbose=False)],
        )
        for leaves in (7, 31)
    ]
    model.booster = max(boosters, key=lambda booster: booster.best_score["valid_0"]["ndcg@10"])
    leaves = model.booster.params["num_leaves"]
    return model, f"{model.booster.best_iteration} trees of {leaves} leaves"


def measured(folder: Path, name: str, method: str, count: int) -> dict:
    """The MRR, and the processor seconds of fitting (with tuning) and of ranking."""
    options = list(accuracy.SETS[name].options)
    if method == "tally":
        done = accuracy.trained(folder / name / "seed0", [*options, "seed=0"])
        ranks = accuracy.ranked(folder / name / "seed0", "test", count)
        figures = {"mrr": (1 / ranks["model"]).mean(), "ranking": float(ranks["seconds"])}
        return figures | {"fitting": done["seconds"], "setting": "the default"}
    file = folder / name / f"{method}-{count}.json"
    if not file.exists():
        _, data = chronolens.build(None, "model=rule", *options)
        start = process_time()
        model, setting = {"als": tuned_als, "lightgbm": tuned_ranker}[method](data)
        fitted = process_time()
        found = {"mrr": mrr(model, data, "test", count), "setting": setting}
        found |= {"fitting": fitted - start, "ranking": process_time() - fitted}
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(found))
    return json.loads(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    methods = ["als", "lightgbm", "tally"]
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--events", type=int, default=3000, help="test events to rank")
    options = parser.parse_args()
    rows = []
    for name, method in product(options.sets, options.methods):
        found = measured(options.folder, name, method, options.events)
        times = [f"{found['fitting']:.0f}", f"{1000 * found['ranking'] / options.events:.1f}"]
        rows.append([accuracy.SETS[name].title, method, f"{found['mrr']:.3f}", *times])
        rows[-1].append(found["setting"])
    header = ["Data", "Method", "Test MRR", "Fitting and tuning, s", "A query, ms", "Chosen"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
