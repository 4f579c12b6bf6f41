"""How unexpected each event was, just before it happened."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch.nn import functional as F

from chronolens.data.event_log import EventLog
from chronolens.graph import ANY_TYPE
from chronolens.models.scoring import Scorer

LATEST = 1000  # events, where the caller names none


def surprises(
    scorer: Scorer, log: EventLog, since: float | None, k: int, type: int
) -> pd.DataFrame:
    """The k events whose destinations the model found least likely, given their sources and types.
    `attrs["examined"]` counts the rows that they were chosen from."""
    table, positions = log.table, _examined(log, since, type)
    links = log.links(positions)
    events = torch.stack([links.src, links.dst, links.time, links.type_or_any], dim=1)
    _, first, repeats = np.unique(events, axis=0, return_index=True, return_counts=True)
    links = links[first]
    logit = scorer.logits(links if "types" in scorer.model.offers else replace(links, type=None))
    worst = np.lexsort([first, logit.numpy()])[:k]
    frame = table.frame(positions[first[worst]]).assign(
        events=repeats[worst],
        surprise=F.softplus(-logit[worst]).numpy() / math.log(2),
        first_time=~scorer.have_met(links[worst]).numpy(),
    )
    frame.attrs["examined"] = len(positions)
    return log.labelled(frame)


def _examined(log: EventLog, since: float | None, type: int) -> np.ndarray:
    """The positions of the events from `since` on, or else the last added, or else the latest."""
    table = log.table
    if since is not None:
        return chosen_events(log, table.time >= since, type)
    if log.added_at:
        return chosen_events(log, table.row >= log.added_at[-1], type)
    return chosen_events(log, np.ones(len(table), dtype=bool), type, LATEST)


def chosen_events(log: EventLog, is_chosen: np.ndarray, type: int, last: int = 0) -> np.ndarray:
    """The positions of the chosen events of the type, or of the `last` of them. An undirected edge
    is two events, of which one is taken."""
    if type != ANY_TYPE:
        is_chosen = is_chosen & (log.table.type == type)
    return np.flatnonzero(is_chosen & ~log.is_reverse)[-last:]
