"""A finished run as a comparison reads it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import pandas as pd
import torch

from chronolens.metrics.figures import rank_values
from chronolens.store.folder import RunFolder
from chronolens.store.overrides import flat

_CURVE_POINT = re.compile(r"explain/([^/]+)/([^/@]+)@(\d+(?:\.\d+)?)")


@dataclass(frozen=True, eq=False)
class RunResult:
    name: str
    folder: RunFolder
    config: dict[str, Any]  # flat, with dotted names
    metrics: dict[str, float]
    data_hash: str
    #: The figure that chose its checkpoint, and "max" or "min". Format 1 does not record them.
    monitor: str | None
    mode: str | None
    caveat: str | None  # on its explainers' figures

    @classmethod
    def of(cls, folder: RunFolder) -> Self:
        with folder.reading("run.json"):
            manifest = folder.manifest()
            data_hash = manifest["data_hash"]
        recorded = {name: manifest.get(name) for name in ("monitor", "mode", "caveat")}
        config = flat(folder.config())
        return cls(str(folder.path), folder, config, folder.metrics(), data_hash, **recorded)

    def table(self, name: str) -> pd.DataFrame:
        with self.folder.reading(f"{name}.parquet") as path:
            return pd.read_parquet(path)

    def num_ranked(self, part: str) -> int:
        key = "ranked/events" if part == "test" else "ranked/val_events"
        return int(self.metrics.get(key, 0))


def curve_points(metrics: Mapping[str, float]) -> pd.DataFrame:
    """A row for each key of the form explain/<explainer>/<measure>@<x>."""
    rows = [
        (found[1], found[2], float(found[3]), value)
        for key, value in metrics.items()
        if (found := _CURVE_POINT.fullmatch(key))
    ]
    return pd.DataFrame(rows, columns=["explainer", "measure", "x", "value"])


def shared_ranks(runs: Sequence[RunResult], part: str) -> list[pd.DataFrame]:
    """Each run's ranks of the queries that all have ranked, in one order."""
    tables = []
    for run in runs:
        table = run.table("ranks" if part == "test" else "val_ranks")
        tables.append(
            table.set_index([*table.columns.intersection(["row", "src", "dst", "inverse"])])
        )
    shared = reduce(pd.Index.intersection, (table.index for table in tables))
    return [table.loc[shared] for table in tables]


def on_one_validation_sample(runs: Sequence[RunResult]) -> list[RunResult]:
    """Samples differ in difficulty, so the best is chosen on the events that all runs ranked."""
    ranked = [run for run in runs if run.num_ranked("val")]
    if len({run.num_ranked("val") for run in ranked}) < 2:
        return list(runs)
    again = {}
    for run, ranks in zip(ranked, shared_ranks(ranked, "val"), strict=True):
        metrics = {key: value for key, value in run.metrics.items() if "val/rank/" not in key}
        for column, prefix in (("rank", "val/rank"), ("first_time_rank", "val/rank/first_time")):
            rank = torch.tensor(ranks[column].dropna().to_numpy())
            if len(rank):
                for name, values in rank_values(rank).items():
                    metrics[f"{prefix}/{name}"] = float(values.mean())
        again[run] = replace(run, metrics=metrics)
    return [again.get(run, run) for run in runs]
