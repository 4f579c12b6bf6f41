"""Weighs each kind of evidence by deleting its rows, for any model that can be edited."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.event_log import EventLog
from chronolens.errors import require
from chronolens.explain.words.evidence import (
    ATTRIBUTE,
    DESTINATION_ACTIVITY,
    SOURCE_ACTIVITY,
    Attribute,
    EvidenceFinder,
    Link,
    Reason,
)
from chronolens.explain.words.teller import Teller, Wording
from chronolens.explain.words.times import Lookback
from chronolens.graph import History, Links, Queries
from chronolens.graph.stream import Features
from chronolens.models.audit import device_of, evaluating
from chronolens.models.scoring import Scorer
from chronolens.progress import progress

COLUMNS = ["query", "reason", "score", "contrast", "rows", "kind"]
BATCH_SIZE = 250
NO_EFFECT = 1e-4  # of the logit, about what rounding moves it by
MOST = 2 / 3  # of two reasons of one kind, the narrower is told if it has this share of the effect
MAX_ATTRIBUTES = 20  # more columns than these are an embedding, and have no words
USUAL_CHOICES = (1, 200, 400, 600, 800)  # events ago; their candidates stand for the usual ones


@dataclass(frozen=True, eq=False)
class LinkReasons:
    """The reasons for some links in any order, worked out when they are first asked for. A query
    is a place in `links`."""

    scorer: Scorer
    log: EventLog
    links: Links
    wording: Wording = field(default_factory=Wording)
    _known: dict[int, tuple[float, list[Reason]]] = field(default_factory=dict)

    def frame(self) -> pd.DataFrame:
        """Each query's reasons, with the one that most sets it apart first."""
        teller, rows = Teller(self._finder, self.wording), []
        for query, (link, _, reasons) in enumerate(self.weighed(range(len(self.links)))):
            for reason in reasons:
                in_file = self.log.table.row[self.log.positions(reason.events[::-1])]
                sentence, numbers = teller.sentence(link, reason), pd.unique(in_file).tolist()
                rows.append((query, sentence, reason.score, reason.contrast, numbers, reason.kind))
        types = {"query": int, "score": float, "contrast": float}
        return pd.DataFrame(rows, columns=COLUMNS).astype(types)

    def texts(self, queries: Iterable[int] | None = None, verb: str | None = None) -> list[str]:
        """Up to four sentences for each query."""
        teller = Teller(self._finder, self.wording.with_verb(verb, self.links))
        wanted = range(len(self.links)) if queries is None else queries
        return [teller.text(*weighed) for weighed in self.weighed(wanted)]

    def weighed(self, queries: Iterable[int]) -> list[tuple[Link, float, list[Reason]]]:
        """Each query's link, its logit, and its reasons."""
        model, wanted = self.scorer.model, list(queries)
        require(
            "edits" in model.offers,
            f"{type(model).__name__} cannot score an edited history, so it has no reasons",
        )
        missing = sorted(set(wanted) - self._known.keys(), key=lambda query: self._each[query].time)
        here = self
        if missing and device_of(model) != self.scorer.device:
            here = replace(self, scorer=replace(self.scorer, device=device_of(model)))
        with torch.no_grad(), evaluating(model):
            for start in progress(range(0, len(missing), BATCH_SIZE), "Reasons"):
                batch = missing[start : start + BATCH_SIZE]
                self._known.update(zip(batch, here._weigh(self.links[batch]), strict=True))
        return [(self._each[query], *self._known[query]) for query in wanted]

    def _weigh(self, links: Links) -> list[tuple[float, list[Reason]]]:
        each, usual = Link.each_of(links), self._usual_choices(links)
        logits = self.scorer.logits(links)
        found = list(map(self._finder.reasons, each, self._merits(links)))
        found = self._scored(links, logits, found)
        activity, attributes = self._usual_activity(usual), self._attributes(links, usual)
        reasons = map(_in_order, each, found, activity, attributes)
        return list(zip(logits.tolist(), reasons, strict=True))

    def _scored(self, links: Links, logit: Tensor, found: list[list[Reason]]) -> list[list[Reason]]:
        query = [place for place, reasons in enumerate(found) for _ in reasons]
        events = [reason.events for reasons in found for reason in reasons]
        falls = iter((logit[query] - logits_without(self.scorer, links[query], events)).tolist())
        return [[replace(reason, score=next(falls)) for reason in some] for some in found]

    def _usual_choices(self, links: Links) -> Links:
        """[Q, K] each link's question, answered by some candidates that were chosen lately."""
        stream = self.log.history.stream
        before = self.log.history.count_before(links.time)[:, None]
        event = (before - torch.tensor(USUAL_CHOICES)) % before.clamp(min=1)
        chosen = torch.where(links.is_inverse[:, None], stream.src[event], stream.dst[event])
        return links.questions.links(chosen)

    def _usual_activity(self, usual: Links) -> list[float]:
        """What their own activity adds to the logits of the usual choices."""
        each = Link.each_of(usual.flatten())
        places = {link: place for place, link in enumerate(each)}  # a question's links share them
        distinct = usual.flatten()[list(places.values())]
        found = [self._finder.activity(link, _candidates_activity(link)) for link in places]
        found = self._scored(distinct, self.scorer.logits(distinct), found)
        scores = (some[0].score if some else 0.0 for some in found)
        score_of = dict(zip(places, scores, strict=True))
        table = torch.tensor([score_of[link] for link in each]).view_as(usual.src)
        return table.median(1).values.clamp(min=0).tolist()

    def _attributes(self, links: Links, usual: Links) -> list[list[Reason]]:
        """A reason for each column of the node tables in which an end has an unusual value.
        A column has no events to delete, so its table's nodes are all given its mean."""
        columns, no_events = self._columns, np.zeros(0, dtype=np.int64)
        found: list[list[Reason]] = [[] for _ in range(len(links))]
        if not 0 < len(columns) <= MAX_ATTRIBUTES:
            return found
        both = Links.cat([links[:, None], usual], dim=1)
        logits, ends = self.scorer.logits(both), torch.stack([links.src, links.dst], dim=1).numpy()
        for column in columns:
            fall = logits - _blind_to(self.scorer, column).logits(both)
            scores, of_usual = fall[:, 0].tolist(), fall[:, 1:].median(1).values.tolist()
            for reasons, pair, score, typical in zip(found, ends, scores, of_usual, strict=True):
                is_telling = [value not in ("", column.usual) for value in column.values(pair)]
                if nodes := tuple(compress(pair.tolist(), is_telling)):
                    reason = Reason(ATTRIBUTE, no_events, Lookback(), nodes, attribute=column)
                    reasons.append(replace(reason, score=score, contrast=_beyond(score, typical)))
        return found

    def _merits(self, links: Links) -> list[Mapping[int, float] | None]:
        """What the source's events with each destination add, by the model's own account."""
        scorer, stream = self.scorer, self.log.history.stream
        if "self" not in scorer.model.offers:
            return [None] * len(links)
        output = scorer.model(Queries.of(links).to(scorer.device), scorer.history.to(scorer.device))
        assert output.events is not None
        event = output.events.id.cpu()
        score = (output.events.score * torch.where(output.logit > 0, 1, -1)[:, None]).cpu()
        is_own = (event >= 0) & (stream.src[event] == links.src[:, None]) & (score != 0)
        merits: list[defaultdict[int, float]] = [defaultdict(float) for _ in range(len(links))]
        queries, nodes = is_own.nonzero()[:, 0].tolist(), stream.dst[event[is_own]].tolist()
        for query, node, value in zip(queries, nodes, score[is_own].tolist(), strict=True):
            merits[query][node] += value
        return list(merits)

    @cached_property
    def _each(self) -> list[Link]:
        return Link.each_of(self.links)

    @cached_property
    def _columns(self) -> list[Attribute]:
        return Attribute.each_of(self.log)

    @cached_property
    def _finder(self) -> EvidenceFinder:
        return EvidenceFinder(self.log)


def logits_without(scorer: Scorer, links: Links, events: list[np.ndarray]) -> Tensor:
    """Each link's logit without its own list of events. Lists of like length go together, since
    a pass costs what its longest does."""
    logit, size = torch.zeros(len(links)), np.array([len(some) for some in events])
    magnitude = np.log(size.clip(min=8)) // np.log(6)
    for group in np.unique(magnitude):
        chosen = np.flatnonzero(magnitude == group)
        padded = np.full((len(chosen), size[chosen].max()), -1)
        for row, place in enumerate(chosen):
            padded[row, : size[place]] = events[place]
        logit[chosen] = scorer.logits(links[chosen], without=torch.from_numpy(padded))
    return logit


@dataclass(frozen=True, eq=False)
class _LevelledFeatures(Features):
    """Some rows read `level` in some columns, so that the table need not be copied."""

    is_levelled: Tensor  # [R]
    columns: slice
    level: Tensor

    def __getitem__(self, row: Tensor) -> Tensor:
        scaled, is_levelled = super().__getitem__(row), self.is_levelled[row].unsqueeze(-1)
        scaled[..., self.columns] = torch.where(is_levelled, self.level, scaled[..., self.columns])
        return scaled


def _blind_to(scorer: Scorer, column: Attribute) -> Scorer:
    stream = scorer.history.stream
    assert stream.node_features is not None
    whole = stream.node_features.table
    level = whole[torch.from_numpy(column.active)][:, column.place].mean(0).nan_to_num()
    is_listed = torch.from_numpy(column.rows >= 0)
    table = _LevelledFeatures(whole.values, whole.mean, whole.scale, is_listed, column.place, level)
    stream = replace(stream, node_features=replace(stream.node_features, table=table))
    return replace(scorer, history=History(scorer.history.index.extended(stream, len(stream))))


def _candidates_activity(link: Link) -> str:
    return SOURCE_ACTIVITY if link.inverse else DESTINATION_ACTIVITY


def _beyond(score: float, usual: float) -> float:
    """The part of a score that is left when the usual one is taken away."""
    return float(np.clip(score - usual, min(score, 0), max(score, 0)))


def _in_order(
    link: Link, scored: list[Reason], usual_activity: float, attributes: list[Reason]
) -> list[Reason]:
    """One of each kind that has an effect, the largest contrast first."""
    of_kind: dict[str, Reason] = {}
    for reason in scored:
        narrower = of_kind.setdefault(reason.kind, reason)
        if narrower.score * np.sign(reason.score) < MOST * abs(reason.score):
            of_kind[reason.kind] = reason
    reasons = [max(attributes, key=lambda reason: abs(reason.contrast))] if attributes else []
    for reason in of_kind.values():
        contrast = reason.score
        if reason.kind == _candidates_activity(link):
            contrast = _beyond(reason.score, usual_activity)
        elif reason.kind in (SOURCE_ACTIVITY, DESTINATION_ACTIVITY):
            contrast = 0  # its rows are the same for every candidate
        reasons.append(replace(reason, contrast=contrast))
    reasons = [reason for reason in reasons if abs(reason.score) > NO_EFFECT]
    return sorted(reasons, key=lambda reason: (-abs(reason.contrast), -abs(reason.score)))
