"""How far an explainer leads the controls, and how sure that is."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from chronolens.explain.events.controls import EVENT_CONTROLS

RESAMPLES = 1000


def bootstrap(measures: Callable[[Tensor], dict[str, Tensor]], group: Tensor) -> dict[str, Tensor]:
    """`measures(weight[B, Q])` on draws of the groups, such as a true link and its negative. The
    draws are the same on every call, so differences between explainers are paired."""
    generator, size = torch.Generator().manual_seed(0), int(group.max()) + 1
    parts = []
    for _ in range(RESAMPLES // 50):
        drawn = torch.randint(size, (50, size), generator=generator)
        counts = torch.zeros_like(drawn).scatter_add(1, drawn, torch.ones_like(drawn))
        parts.append(measures(counts[:, group]))
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def margins(
    metrics: dict[str, float], resampled: dict[str, dict[str, Tensor]], measures: Sequence[str]
) -> dict[str, float]:
    """Each explainer's lead over each control, with a paired 95% bootstrap interval."""
    found: dict[str, float] = {}
    controls = [name for name in resampled if name in EVENT_CONTROLS]
    for name in [name for name in resampled if name not in controls]:
        for control in controls:
            for measure in [measure for measure in measures if measure in resampled[name]]:
                lead = (
                    metrics[f"explain/{name}/{measure}"] - metrics[f"explain/{control}/{measure}"]
                )
                leads = resampled[name][measure] - resampled[control][measure]
                low, high = np.nanquantile(leads.numpy(), [0.025, 0.975]).tolist()
                key = f"explain/{name}/over_{control}/{measure}"
                found |= {key: lead, f"{key}/low": low, f"{key}/high": high}
    return found
