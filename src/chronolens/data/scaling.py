"""Standardising features with the training split's statistics."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler

from chronolens.graph import Features

CHUNK = 2**15  # rows at a time, so that a memory-mapped table is never copied whole


@dataclass(frozen=True)
class Scaler:
    mean: list[float]
    scale: list[float]  # 1 / deviation, and 0 for a column that is constant in training

    @classmethod
    def fit(cls, values: np.ndarray, rows: np.ndarray) -> Self:
        if not values.shape[1]:
            return cls([], [])
        fitted = StandardScaler()
        for start in range(0, len(rows), CHUNK):
            fitted.partial_fit(values[rows[start : start + CHUNK]].astype(np.float64))
        varies = np.sqrt(fitted.var_) > 1e-9 * np.abs(fitted.mean_)
        return cls(fitted.mean_.tolist(), (varies / fitted.scale_).tolist())

    def __call__(self, values: np.ndarray) -> Features:
        return Features(torch.from_numpy(values), torch.tensor(self.mean), torch.tensor(self.scale))
