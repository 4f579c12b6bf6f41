"""Links or forecasts to explain by their inputs, with the user's names for those inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.file_history import FileHistory
from chronolens.data.forecasting import Series
from chronolens.explain.inputs.case import InputCase, Targets, input_cases
from chronolens.graph import DataSpec, Links
from chronolens.graph.snapshots import Periods, Snapshots
from chronolens.models.gcn_gru import GCNGRU


@dataclass(frozen=True, eq=False)
class NamedTargets:
    """Held on the CPU."""

    snapshots: Snapshots
    targets: Targets
    node_ids: Callable[[np.ndarray], np.ndarray]
    step_labels: Callable[[np.ndarray], np.ndarray]
    features: Sequence[str]
    unit: float = 1.0  # an output of 1, in the data's units
    origin: float = 0.0  # and an output of 0

    @classmethod
    def of_links(cls, links: Links, past: FileHistory, spec: DataSpec) -> Self:
        periods, schema = Periods.of(past.history, spec), past.table.schema
        ends = torch.stack([links.src, links.dst], dim=1)

        def step_labels(steps: np.ndarray) -> np.ndarray:
            distinct, place = np.unique(steps, return_inverse=True)
            return schema.clock.format(periods.start_of(torch.tensor(distinct)).numpy())[place]

        landmarks = [f"landmark {number}" for number in range(spec.num_node_features)]
        targets = Targets(ends, periods.last_completed(links.time))
        features = schema.node_feature_names or landmarks
        return cls(periods, targets, schema.node_ids, step_labels, features)

    @classmethod
    def of_readings(cls, step: np.ndarray, node: np.ndarray, series: Series) -> Self:
        readings, units = series.readings, series.units
        return cls(
            series.signal,
            Targets(torch.tensor(node)[:, None], torch.tensor(step) - series.horizon),
            readings.node_ids,
            readings.step_labels,
            readings.channels,
            units.deviation[units.target],
            units.mean[units.target],
        )

    @property
    def is_link(self) -> bool:
        return self.targets.node.shape[1] == 2

    def cases(self, model: GCNGRU, device: torch.device, seed: int) -> Iterator[InputCase]:
        return input_cases(model, self.snapshots.to(device), self.targets.to(device), seed)

    def in_units(self, output: Tensor) -> Tensor:
        return output.cpu() * self.unit + self.origin

    def with_outputs(self, queries: pd.DataFrame, output: Tensor) -> pd.DataFrame:
        """`output` is in the data's units."""
        if self.is_link:
            return queries.assign(logit=output.numpy(), probability=output.sigmoid().numpy())
        return queries.assign(prediction=output.numpy())
