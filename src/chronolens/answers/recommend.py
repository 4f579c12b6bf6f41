"""Who is next: the best candidates of many nodes at one time, by the model's score or by chance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from chronolens.data.event_log import EventLog
from chronolens.errors import require, require_count
from chronolens.graph import Links, Questions
from chronolens.graph.candidates import likely_candidates
from chronolens.graph.meetings import columns_of, meetings
from chronolens.models.scoring import Scorer
from chronolens.progress import Deadline

MAX_SHORTLIST = 100_000
SEARCH_ABOVE, SEARCHED = 20_000, 2048  # among more candidates, only so many get a chance


@dataclass(frozen=True, eq=False)
class Recommender:
    scorer: Scorer
    log: EventLog
    k: int
    new_only: bool
    exhaustive: bool
    shortlist: int | None
    chance_of: Callable[[Links], Tensor] | None  # what ranks in place of the model

    def __post_init__(self) -> None:
        require_count("k", self.k)
        if self.shortlist is not None:
            require_count("shortlist", self.shortlist)
            require(self.shortlist <= MAX_SHORTLIST, f"shortlist can be at most {MAX_SHORTLIST:,}")
            require(not self.exhaustive, "shortlist goes with neither candidates nor exhaustive")

    def best(
        self, questions: Questions, candidates: Tensor, deadline: Deadline
    ) -> tuple[Links, Tensor]:
        """Each question's k best links in turn, and their scores. The candidates ascend."""
        links, values = [questions[:0].answered(candidates[:0])], [torch.zeros(0)]
        step = self.scorer.sources_at_once(self.shortlist or len(candidates))
        starts = range(0, len(questions) if len(candidates) else 0, step)
        for start in deadline.some(starts, "Recommending"):
            some = questions[start : start + step]
            is_barred = self._barred(some, candidates)
            score = self._scores(some, candidates, is_barred).masked_fill_(is_barred, -torch.inf)
            row, column = _top(score.numpy(), self.k)
            links.append(some[row].answered(candidates[column]))
            values.append(score[row, column])
        return Links.cat(links), torch.cat(values)

    def _barred(self, questions: Questions, candidates: Tensor) -> Tensor:
        """[B, D] the candidates that cannot answer each question."""
        is_barred = torch.zeros(len(questions), len(candidates), dtype=torch.bool)
        if not self.log.has_self_loops(float(questions.time[0])):
            own = columns_of(questions.node, candidates)
            is_barred[own >= 0, own[own >= 0]] = True
        if self.new_only:
            met = meetings(self.log.history.index, questions.node, questions.time, candidates)
            is_barred[met[:2]] = True
        return is_barred

    def _scores(self, questions: Questions, candidates: Tensor, is_barred: Tensor) -> Tensor:
        """[B, D], with -inf for the candidates that are passed over."""
        if self.shortlist is not None:
            return self._of_likely(questions, candidates, is_barred, self.shortlist)
        if self.chance_of is None:
            asked = {"type": questions.type, "inverse": questions.inverse}
            node, time = questions.node, questions.time
            return self.scorer.score_all(node, time, candidates, self.exhaustive, **asked)
        if len(candidates) > SEARCH_ABOVE and not self.exhaustive:
            return self._of_likely(questions, candidates, is_barred, SEARCHED)
        return self.chance_of(questions.links(candidates).flatten()).view(len(questions), -1)

    def _of_likely(
        self, questions: Questions, candidates: Tensor, is_barred: Tensor, size: int
    ) -> Tensor:
        """Scores the `size` likeliest candidates that are not barred."""
        sought = size + int(is_barred.count_nonzero(1).max())
        likely = likely_candidates(self.log.history, questions, self.log.schema.bipartite, sought)
        column = columns_of(likely, candidates)
        is_open = (column >= 0) & ~is_barred.gather(1, column.clamp(min=0))
        row, slot = (is_open & (is_open.cumsum(1) <= size)).nonzero(as_tuple=True)
        found = (self.chance_of or self.scorer.logits)(questions[row].answered(likely[row, slot]))
        scores = found.new_full((len(questions), len(candidates)), -torch.inf)
        scores[row, column[row, slot]] = found
        return scores


def _top(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each row's k best finite scores. Earlier columns win ties."""
    rows, columns = [], []
    for row, values in enumerate(scores):
        column = np.flatnonzero(values > -np.inf)
        if len(column) > k:
            kth_best = np.partition(values[column], -k)[-k]
            column = column[values[column] >= kth_best]
        columns.append(column[np.argsort(-values[column], kind="stable")[:k]])
        rows.append(np.full(len(columns[-1]), row))
    return np.concatenate(rows), np.concatenate(columns)
