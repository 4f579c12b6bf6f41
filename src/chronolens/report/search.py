"""The nodes that the page can find, with their next links, as its script reads them."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from chronolens.answers.links import LinkRun
from chronolens.data.event_log import EventLog
from chronolens.explain.names import label_and_id, names_of, shortened
from chronolens.models.base import LinkModel
from chronolens.report.glossary import number

LINKS_EACH, MAX_LISTED = 5, 30_000
NAME_LENGTH, TEXT_LENGTH = 120, 1200
PAIRS_ONE_BY_ONE = LinkModel.pairs_per_second
#: The shares of the time for each list: half for its links, and half for their reasons.
_SHARES = {"next": 0.4, "coming": 0.1}
_REASON_SECONDS, _PAIRS_A_REASON = 4e-3, 50  # at least; and what a slow model scores for one
LEAST_NODES, SHORTLIST = 5, 100


@dataclass(eq=False)
class NodeSearch:
    #: label, id, is_item and events by node number, the most active first.
    nodes: pd.DataFrame
    num_nodes: int
    #: By node number: under "next" and "coming", lines of [name, score, is first time, reasons];
    #: and a sentence under "activity".
    answers: defaultdict[Any, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    shortlist: int | None = None  # where some lists were chosen among so few candidates

    @classmethod
    def of(cls, log: EventLog) -> Self:
        """An undirected edge is in the table both ways."""
        table, schema = log.table, log.schema
        events = np.bincount(table.src, minlength=schema.num_nodes)
        if log.is_directed:
            events += np.bincount(table.dst[table.src != table.dst], minlength=schema.num_nodes)
        active = np.argsort(-events, kind="stable")[: np.count_nonzero(events)]
        is_item = schema.is_item[active]
        share = MAX_LISTED // 2 if schema.bipartite else MAX_LISTED
        listed = np.concatenate([active[~is_item][:share], active[is_item][:share]])
        columns = {"label": schema.labels(listed), "id": schema.node_ids(listed)}
        columns |= {"is_item": schema.is_item[listed], "events": events[listed]}
        return cls(pd.DataFrame(columns, listed), len(active))

    def add_next_links(self, run: LinkRun, most: int, seconds: float) -> None:
        """For the most active sources, and who will come to the most active destinations."""
        self._add(run, "next", self.nodes.query("~is_item").head(most), _SHARES["next"] * seconds)
        if run.log.is_directed:
            destinations = self.nodes[self.nodes["is_item"] == run.log.schema.bipartite]
            self._add(run, "coming", destinations.head(most), _SHARES["coming"] * seconds)

    def _add(self, run: LinkRun, topic: str, nodes: pd.DataFrame, seconds: float) -> None:
        given, other = ("src", "dst") if topic == "next" else ("dst", "src")
        each, shortlist = ranking_seconds(run, inverse=topic == "coming"), None
        if each * LEAST_NODES > seconds and each > SHORTLIST / PAIRS_ONE_BY_ONE:
            self.shortlist = shortlist = SHORTLIST
            each = SHORTLIST / PAIRS_ONE_BY_ONE
        ids = nodes["id"].head(int(np.clip(seconds / each, 1, len(nodes))))
        found = run.recommend(**{given: ids}, k=LINKS_EACH, shortlist=shortlist)
        if found.empty:
            return
        telling = LINKS_EACH * max(_REASON_SECONDS, _PAIRS_A_REASON / run.model.pairs_per_second)
        told = found.head(LINKS_EACH * int(min(seconds / telling, len(ids))))
        reasons = run.reasons(told) if len(told) and "edits" in run.model.offers else []

        links, names = run.log.queries(found).links, names_of(found[other], other, run.log.schema)
        asked, have_met = getattr(links, given).tolist(), run.scorer.have_met(links).tolist()
        reasons += [""] * (len(found) - len(reasons))
        lines = zip(asked, have_met, found["logit"], names, reasons, strict=True)
        for node, has_met, logit, name, text in lines:
            name, text = shortened(name, NAME_LENGTH), shortened(text, TEXT_LENGTH)
            line = [name, number(logit, "+", 2), int(not has_met), text]
            self.answers[node].setdefault(topic, []).append(line)

    def as_json(self, room: int) -> str:
        """Of about `room` bytes at most, which the names may take half of. The least active nodes
        lose their answers first."""
        nodes = []
        for label, node, is_item, events in self.nodes.astype({"is_item": int}).to_numpy():
            name, id_ = label_and_id(label, node)
            name, id_ = shortened(name, NAME_LENGTH), shortened(id_, NAME_LENGTH)
            nodes.append([name, id_, is_item, events])
        nodes = _fitting(nodes, room // 2)
        by_activity = np.argsort(-self.nodes["events"].to_numpy()[: len(nodes)], kind="stable")
        answered = zip(by_activity.tolist(), self.nodes.index[by_activity], strict=True)
        pairs = [(place, self.answers[node]) for place, node in answered if node in self.answers]
        answers = dict(_fitting(pairs, room - _size(nodes)))
        unlisted = self.num_nodes - len(nodes)
        return _in_script({"nodes": nodes, "answers": answers, "numUnlisted": unlisted})


def ranking_seconds(run: LinkRun, inverse: bool = False) -> float:
    """What scoring every candidate for one node is reckoned to take."""
    schema, rate = run.log.schema, run.model.pairs_per_second
    candidates = np.count_nonzero(schema.is_item == (schema.bipartite and not inverse))
    if inverse and "inverse" not in run.model.offers:
        rate = min(rate, PAIRS_ONE_BY_ONE)
    return float(max(candidates / rate, 1e-4))


def _fitting(values: list[Any], room: int) -> list[Any]:
    return values[: np.searchsorted(np.cumsum(list(map(_size, values))), room)]


def _size(value: object) -> int:
    return len(_in_script(value).encode(errors="backslashreplace")) + 1


def _in_script(value: object) -> str:
    """JSON that cannot end its script element, or open a comment in it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
