"""Running an explainer over any number of link queries."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.file_history import FileHistory
from chronolens.explain.base import Explainer
from chronolens.explain.events.case import Case
from chronolens.explain.events.faithfulness import ranks
from chronolens.explain.explanation import Explanation, no_rows
from chronolens.graph import History, Links
from chronolens.models.base import LinkModel

CASE_SIZE = 500  # queries in a case


def cases_of(
    model: LinkModel,
    history: History,
    links: Links,
    max_candidates: int | None = None,
    seed: int = 0,
) -> list[Case]:
    """`links` are [Q], in time order; `history` is on the model's device."""
    links = links.to(history.stream.time.device)
    return [
        Case.of(model, history, links[start : start + CASE_SIZE], max_candidates, seed)
        for start in range(0, len(links), CASE_SIZE)
    ]


@dataclass(frozen=True, eq=False)
class Ranking:
    """An explainer's answer for a list of cases."""

    rank: list[Tensor]  # for each case [Q, C], in the order of its candidates
    events: Tensor  # [all Q, C] best first, padded with -1
    scores: Tensor  # likewise
    nodes: tuple[Tensor, Tensor] | None
    seconds: float  # with the forward pass, where the explainer needs it

    @classmethod
    def of(cls, explainer: Explainer, cases: list[Case]) -> Self:
        rank, events, scores, nodes = [], [], [], []
        seconds = 0.0
        for case in map(replace, cases):  # a fresh case has not yet run the model
            start = perf_counter()
            score = explainer.score(case).detach()
            on_host = score.double().cpu()
            seconds += perf_counter() - start
            rank.append(ranks(score, case.real, case.noise(purpose=0)))
            order = rank[-1].argsort(dim=1).cpu()
            events.append(case.candidates.cpu().gather(1, order))
            scores.append(on_host.gather(1, order))
            if (scored := explainer.score_nodes(case)) is not None:
                nodes.append(scored)
        on_nodes = None
        if nodes:
            on_nodes = (_stacked([ids for ids, _ in nodes]), _stacked([of for _, of in nodes]))
        return cls(rank, _stacked(events), _stacked(scores), on_nodes, seconds)

    def explanation(
        self, name: str, past: FileHistory, time: Tensor, queries: pd.DataFrame
    ) -> Explanation:
        """`queries` and `time` describe the cases' queries, in the cases' order."""
        number, schema = queries["query"].to_numpy(), past.table.schema
        row, slot = np.nonzero(self.events.numpy() >= 0)
        event = self.events.numpy()[row, slot]
        age = time.numpy()[row] - past.history.stream.time.numpy()[event]
        events = past.frame(event).assign(
            query=number[row],
            score=self.scores.numpy()[row, slot],
            age=age,
            age_label=[schema.clock.describe(value) for value in age.tolist()],
        )
        nodes = no_rows("nodes")
        if self.nodes is not None:
            ids, scores = (part.numpy() for part in self.nodes)
            row, slot = np.nonzero(ids >= 0)
            nodes = pd.DataFrame(
                {
                    "query": number[row],
                    "node": schema.node_ids(ids[row, slot]),
                    "step": None,
                    "feature": None,
                    "score": scores[row, slot],
                }
            ).sort_values(["query", "score"], ascending=[True, False], ignore_index=True)
        return Explanation(
            name,
            queries.sort_values("query", ignore_index=True),
            events.sort_values("query", kind="stable", ignore_index=True),
            nodes,
            schema.bipartite,
        )


def _stacked(parts: list[Tensor]) -> Tensor:
    """[Q, C] parts of any widths, one under the other, padded with -1."""
    width = max(part.shape[1] for part in parts)
    pad = torch.nn.functional.pad
    return torch.cat([pad(part.cpu(), (0, width - part.shape[1]), value=-1) for part in parts])
