"""The rankings that an explainer has to beat. None looks at the model."""

import torch
from torch import Tensor

from chronolens.explain.base import Explainer
from chronolens.explain.events.case import Case
from chronolens.graph.sets import find


class Recent(Explainer):
    def score(self, case: Case) -> Tensor:
        return -case.age


class Random(Explainer):
    def score(self, case: Case) -> Tensor:
        return case.noise(purpose=1)


class PairFirst(Explainer):
    """The pair's own meetings, then the events with a partner that both ends have among the
    candidates, then the rest. Each group is latest first."""

    needs = frozenset({"edits"})

    def score(self, case: Case) -> Tensor:
        stream, links = case.history.stream, case.links[:, None]
        src, dst = stream.src[case.candidates], stream.dst[case.candidates]
        of_src, of_dst = (
            torch.where(src == end, dst, src).masked_fill(
                (src != end) & (dst != end) | ~case.real, -1
            )
            for end in (links.src, links.dst)
        )  # each end's partner in each candidate
        meeting = of_src == links.dst
        of_src, of_dst = (
            of.masked_fill((of == links.src) | (of == links.dst), -1) for of in (of_src, of_dst)
        )
        shared = find(of_src, of_dst)[1] | find(of_dst, of_src)[1]
        return 2 * meeting + shared - case.age.clamp(min=0).log1p() / 100


#: Those that can rank inputs as well as events.
CONTROLS: dict[str, Explainer] = {"recent": Recent(), "random": Random()}
EVENT_CONTROLS = {"pair_first": PairFirst(), **CONTROLS}
