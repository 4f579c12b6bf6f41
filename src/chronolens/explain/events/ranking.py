"""Running an explainer over any number of link queries."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Self

import pandas as pd
import torch
from torch import Tensor

from chronolens.explain.base import Explainer
from chronolens.explain.case import Case
from chronolens.explain.explanation import Explanation
from chronolens.explain.settings import StudySettings
from chronolens.explain.words.reasons import LinkReasons
from chronolens.graph import Links, Scores
from chronolens.models.scoring import Scorer
from chronolens.progress import progress

CASE_SIZE = 250  # queries in a case, which is also a step of the progress


def best_first(case: Case, score: Tensor) -> Tensor:
    """[Q, C] the slots of the candidates. A seeded draw, and not their position, breaks ties."""
    shuffle = case.noise(purpose=0).argsort(dim=1)
    shuffled = score.double().masked_fill(~case.real, -torch.inf).gather(1, shuffle)
    return shuffle.gather(1, shuffled.argsort(dim=1, descending=True, stable=True))


def time_order(links: Links) -> Tensor:
    """The places of the links, as their cases hold them."""
    return links.time.argsort(stable=True)


def cases_of(scorer: Scorer, links: Links, settings: StudySettings, seed: int = 0) -> list[Case]:
    history, cases = scorer.history.to(scorer.device), []
    for rows in time_order(links).split(CASE_SIZE):
        some = links[rows].to(scorer.device)
        case = Case.of(scorer.model, history, some, settings.max_candidates, seed, settings.removal)
        cases.append(case)
    return cases


def sample_cases(
    scorer: Scorer, examples: Links, settings: StudySettings, count: int
) -> list[Case]:
    """About `count` queries of the [P, 2] `examples`, for an explainer to learn from."""
    chosen = StudySettings(num_queries=max(count // 2, 1)).sample(len(examples))
    return cases_of(scorer, examples[chosen].flatten(), settings)


@dataclass(frozen=True, eq=False)
class EventRanking:
    """An explainer's answer for a list of cases."""

    ranked: list[Tensor]  # for each case, [Q, C] its events, best first
    #: row (among all the cases' queries), id, score and kept.
    events: pd.DataFrame
    nodes: pd.DataFrame | None
    seconds: float  # with the forward pass, where the explainer needs it

    @classmethod
    def of(cls, explainer: Explainer, cases: list[Case], label: str = "Explaining") -> Self:
        ranked: list[Tensor] = []
        events, nodes, seconds = [], [], 0.0
        for given in progress(cases, label):
            case, start = replace(given), perf_counter()  # a copy has not yet run the model
            score = explainer.score(case).detach()
            on_host = score.cpu()
            seconds += perf_counter() - start

            kept_events = kept_nodes = None
            if "subgraphs" in case.model.offers and case.output.kept is not None:
                kept_events, kept_nodes = case.output.kept
            order, first = best_first(case, score), sum(map(len, ranked))
            ranked.append(case.candidates.gather(1, order))
            events.append(_rows(first, ranked[-1], on_host.gather(1, order.cpu()), kept_events))
            if (scored := explainer.score_nodes(case)) is not None:
                nodes.append(_rows(first, *scored, kept_nodes))
        return cls(ranked, pd.concat(events), pd.concat(nodes) if nodes else None, seconds)

    def explanation(self, name: str, reasons: LinkReasons, queries: pd.DataFrame) -> Explanation:
        """The cases are those of `reasons.links`, and `queries` has a row for each of those."""
        log, order = reasons.log, time_order(reasons.links)
        number, time = queries["query"].to_numpy()[order.numpy()], reasons.links.time[order].numpy()
        row, event = self.events["row"].to_numpy(), self.events["id"].to_numpy()
        events = log.frame(event).assign(
            query=number[row],
            event=event,
            score=self.events["score"].array,
            age=time[row] - log.history.stream.time.numpy()[event],
            kept=self.events["kept"].array,
        )
        events = events.sort_values("query", kind="stable", ignore_index=True)
        why = Explanation(name, queries.reset_index(drop=True), events, reasons=reasons)
        if self.nodes is None:
            return why
        ids = log.schema.node_ids(self.nodes["id"].to_numpy())
        nodes = self.nodes.assign(
            query=number[self.nodes["row"]], node=ids, step=None, feature=None
        )
        nodes = nodes.sort_values(["query", "score"], ascending=[True, False], ignore_index=True)
        return replace(why, nodes=nodes.drop(columns=["row", "id"]))


def _rows(first: int, ids: Tensor, score: Tensor, kept: Scores | None) -> pd.DataFrame:
    """`kept` is missing where the model picks no subgraph."""
    is_real = ids.cpu() >= 0
    columns = {
        "row": first + is_real.nonzero()[:, 0].numpy(),
        "id": ids.cpu()[is_real].numpy(),
        "score": score.cpu()[is_real].double().numpy(),
        "kept": pd.NA if kept is None else (kept.of(ids).cpu()[is_real] > 0).numpy(),
    }
    return pd.DataFrame(columns).astype({"kept": "boolean"})
