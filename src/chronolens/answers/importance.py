"""What a model relies on when it ranks destinations: kinds of evidence, and the user's columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.event_log import EventLog
from chronolens.data.protocol import EVALUATION_SEED
from chronolens.errors import DataError, require
from chronolens.explain.words import evidence
from chronolens.explain.words.evidence import Attribute, EvidenceFinder, Link
from chronolens.explain.words.reasons import logits_without
from chronolens.explain.words.times import TimeWords
from chronolens.graph import History, Links
from chronolens.graph.sets import where_true
from chronolens.io.clock import DAY, HOUR
from chronolens.models.scoring import Scorer
from chronolens.progress import progress

MAX_EVENTS = 100_000
LEAST_CANDIDATES = 100  # a slow model ranks among a sample: what it scores in a 100th of a second
REFERENCES = 3  # other candidates, on which a deletion's side effect is measured
MAX_NODE_COLUMNS = 50  # more than these are measured as one
DRIFT, DRIFT_PERIOD = 4 * HOUR, 2.6 * DAY  # a wave in time, too gentle to reorder events
_WHOSE = {"node_features": "nodes", "src_table": "sources", "dst_table": "destinations"}


@dataclass(frozen=True, eq=False)
class Scramble:
    """What is taken from the history, by shuffling it or by letting the clock drift."""

    event_columns: slice | None = None
    node_columns: slice | None = None
    types: bool = False
    clock: bool = False

    def __call__(self, scorer: Scorer, links: Links) -> tuple[Scorer, Links]:
        stream = scorer.history.stream
        if self.event_columns is not None:
            values = _shuffled(stream.features.values, self.event_columns)
            stream = replace(stream, features=replace(stream.features, values=values))
        if self.node_columns is not None and (nodes := stream.node_features) is not None:
            table = replace(nodes.table, values=_shuffled(nodes.table.values, self.node_columns))
            stream = replace(stream, node_features=replace(nodes, table=table))
        if self.clock:
            stream = replace(stream, time=_drifted(stream.time))
            links = replace(links, time=_drifted(links.time))
        if self.types and stream.type is not None:
            stream = replace(stream, type=_shuffled(stream.type[:, None], slice(None))[:, 0])
            return replace(scorer, history=History.of(stream)), links
        history = History(scorer.history.index.extended(stream, len(stream)))
        return replace(scorer, history=history), links


def importance(scorer: Scorer, log: EventLog, since: float, num_events: int = 200) -> pd.DataFrame:
    """name, importance, error and kind, the most important first.

    Sampled events later than `since` are each ranked among all destinations. An importance is how
    much of their mean reciprocal rank is owed to a column or to a kind of evidence, and `error` is
    its standard error.
    """
    require(
        isinstance(num_events, int) and 2 <= num_events <= MAX_EVENTS,
        f"num_events must be a whole number from 2 to {MAX_EVENTS:,}",
    )
    rng = np.random.default_rng(EVALUATION_SEED)
    links = _sampled(log, since, num_events, "types" in scorer.model.offers, rng)
    known = log.destinations(float(links.time[-1]))
    most = max(int(scorer.model.pairs_per_second / 100), LEAST_CANDIDATES)
    candidates = torch.from_numpy(np.sort(rng.permutation(known)[:most]))

    scrambles = list(_scrambles(log, links.type is not None))
    falls, plain = [], (scorer, links)
    if scrambles:
        whole = _reciprocal_ranks(scorer, links, candidates)[0]
        for name, kind, scramble in progress(scrambles, "Shuffling"):
            falls.append(
                (name, kind, whole - _reciprocal_ranks(*scramble(scorer, links), candidates)[0])
            )
        has_clock = any(scramble.clock for *_, scramble in scrambles)
        plain = Scramble(slice(None), slice(None), links.type is not None, has_clock)(scorer, links)
    if "edits" in scorer.model.offers:
        owed = _owed_to_evidence(*plain, candidates, log, Link.each_of(links))
        falls += [(name, "evidence", fall) for name, fall in owed.items()]
    rows = [
        (name, float(fall.mean()), float(fall.std()) / len(fall) ** 0.5, kind)
        for name, kind, fall in falls
    ]
    frame = pd.DataFrame(rows, columns=["name", "importance", "error", "kind"])
    return frame.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def num_rankings(scorer: Scorer, log: EventLog) -> int:
    """At most how often `importance` ranks each event: once for each scramble, once without any,
    and twice for the kinds of evidence."""
    with_types = "types" in scorer.model.offers and bool(log.schema.types)
    return len(list(_scrambles(log, with_types))) + 3


def _owed_to_evidence(
    scorer: Scorer, links: Links, candidates: Tensor, log: EventLog, asked: list[Link]
) -> dict[str, Tensor]:
    """Splits each event's reciprocal rank. What a source without a past would get is owed to the
    destination's activity. Of the rest, the pair's meetings get what is lost without them, shared
    partners what is lost without those as well, and the source's other destinations the remainder.
    """
    finder = EvidenceFinder(log)
    deleted = {evidence.MEETINGS: [_events(finder.meetings(link)) for link in asked]}
    if not log.schema.bipartite:
        deleted[evidence.SHARED_PARTNERS] = [
            np.concatenate([meetings, _events(finder.shared_partners(link)[-1:])])
            for link, meetings in zip(asked, deleted[evidence.MEETINGS], strict=True)
        ]
    lowered = [_lowered(scorer, links, candidates, events) for events in deleted.values()]
    whole, *without = _reciprocal_ranks(scorer, links, candidates, *lowered)
    stranger = replace(links, src=torch.full_like(links.src, log.schema.num_nodes))
    impersonal = _reciprocal_ranks(scorer, stranger, candidates)[0]

    owed, left = {}, whole
    for name, after in zip(deleted, without, strict=True):
        after = after.clamp(min=left.minimum(impersonal), max=left.maximum(impersonal))
        owed[name], left = left - after, after
    by_luck = (1 / torch.arange(1.0, len(candidates) + 1)).mean()
    owed[evidence.SIMILAR_DESTINATIONS] = left - impersonal
    owed[evidence.DESTINATION_ACTIVITY] = impersonal - by_luck
    return owed


def _lowered(scorer: Scorer, links: Links, candidates: Tensor, events: list[np.ndarray]) -> Tensor:
    """Each link's logit without its events, less what that deletion adds to any candidate of its
    source: without its habit, a source looks like a newcomer, who may go anywhere."""
    draws = torch.Generator().manual_seed(EVALUATION_SEED)
    drawn = torch.randint(len(candidates), (len(links), REFERENCES), generator=draws)
    others = links.questions.links(candidates[drawn])
    after = torch.stack([logits_without(scorer, others[:, n], events) for n in range(REFERENCES)])
    shift = (after.T - scorer.logits(others)).median(1).values
    return logits_without(scorer, links, events) - shift


def _reciprocal_ranks(scorer: Scorer, links: Links, candidates: Tensor, *lowered: Tensor) -> Tensor:
    """[1 + len(lowered), Q] of each link's own logit, and of others that are given for it."""
    logits, parts = torch.stack([scorer.logits(links), *lowered]), []
    for rows in torch.arange(len(links)).split(scorer.sources_at_once(len(candidates))):
        some = links[rows]
        others = scorer.score_all(some.src, some.time, candidates, type=some.type)
        column = where_true(others.amax(0) > -torch.inf)  # a search passes over nearly all
        scored = candidates[column]
        is_other = (scored != some.dst[:, None]) & (scored != some.src[:, None])
        lead = others[:, column] - logits[:, rows, None]
        ahead = ((lead > 1e-5) & is_other).sum(2) + ((lead.abs() <= 1e-5) & is_other).sum(2) / 2
        parts.append(1 / (1 + ahead.double()))
    return torch.cat(parts, dim=1)


def _sampled(
    log: EventLog, since: float, count: int, with_types: bool, rng: np.random.Generator
) -> Links:
    """True events in time order."""
    table = log.table
    later = np.arange(table.time.searchsorted(since, "right"), len(table))
    if len(later) < 2:
        raise DataError(f"{table.name} has too few events after the training period to rank")
    links = log.links(np.sort(rng.choice(later, min(count, len(later)), replace=False)))
    return links if with_types else replace(links, type=None)


def _scrambles(log: EventLog, with_types: bool) -> Iterator[tuple[str, str, Scramble]]:
    """A name, a kind, and what takes it away."""
    schema = log.schema
    if TimeWords(schema.clock, log.period).has_hours:
        yield evidence.TIME_OF_DAY, "evidence", Scramble(clock=True)
    if with_types:
        yield schema.columns["type"].name, "column", Scramble(types=True)
    ends = accumulate(feature.width for feature in schema.features)
    for feature, end in zip(schema.features, ends, strict=True):
        yield feature.name, "column", Scramble(event_columns=slice(end - feature.width, end))
    if log.history.stream.node_features is None:
        return
    columns = Attribute.each_of(log)
    if not 0 < len(columns) <= MAX_NODE_COLUMNS:
        name = "node features" if columns else "landmark distances"
        yield name, "column", Scramble(node_columns=slice(None))
        return
    for column in columns:
        name = f"{column.name} (of {_WHOSE[column.table.option]})"
        yield name, "column", Scramble(node_columns=column.place)


def _events(reasons: list[evidence.Reason]) -> np.ndarray:
    return np.concatenate([np.zeros(0, dtype=np.int64), *(reason.events for reason in reasons)])


def _drifted(time: Tensor) -> Tensor:
    """The same hour of two days is then hours apart."""
    return time + DRIFT * torch.sin(2 * torch.pi * time / DRIFT_PERIOD)


def _shuffled(values: Tensor, columns: slice) -> Tensor:
    order = torch.randperm(len(values), generator=torch.Generator().manual_seed(0))
    found = values.clone()
    found[:, columns] = values[order, columns]
    return found
