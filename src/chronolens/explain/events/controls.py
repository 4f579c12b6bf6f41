"""The rankings that an explainer has to beat, and by how much it does. None looks at the model."""

from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor

from chronolens.explain.base import Explainer
from chronolens.explain.case import Case
from chronolens.graph.sets import find
from chronolens.metrics.bootstrap import percentile_interval, resampled, with_interval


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

        def partners_of(end: Tensor) -> Tensor:
            involves = case.real & ((src == end) | (dst == end))
            return torch.where(involves, src + dst - end, -1)

        def third(node: Tensor) -> Tensor:
            return node.masked_fill((node == links.src) | (node == links.dst), -1)

        meeting = partners_of(links.src) == links.dst
        of_src, of_dst = third(partners_of(links.src)), third(partners_of(links.dst))
        shared = find(of_src, of_dst)[1] | find(of_dst, of_src)[1]
        group = torch.where(meeting, 2, shared.long())
        return group - case.age.clamp(min=0).log1p() / 100


#: Those that can rank inputs as well as events.
CONTROLS: dict[str, Explainer] = {"recent": Recent(), "random": Random()}
EVENT_CONTROLS = {"pair_first": PairFirst(), **CONTROLS}
SEARCH = "search"  # the ceiling, whose figures stand among the explainers'


def bootstrap(measures: Callable[[Tensor], dict[str, Tensor]], group: Tensor) -> dict[str, Tensor]:
    """`measures(weight[B, Q])` on draws of the groups, such as a true link and its negative."""
    return resampled(lambda weight: measures(weight[:, group]), int(group.max()) + 1)


def with_margins(
    figures: dict[str, dict[str, Tensor]], measures: Sequence[str]
) -> dict[str, float]:
    """Each explainer's figures, and on `measures` its lead over each control, with a paired 95%
    interval. A figure's first value is that on the sample, and any others are `bootstrap`'s."""
    found = {
        f"explain/{name}/{key}": float(values[0])
        for name, own in figures.items()
        for key, values in own.items()
    }
    explainers = [name for name in figures if name not in EVENT_CONTROLS]
    controls = [name for name in figures if name in EVENT_CONTROLS]
    for name, control, measure in product(explainers, controls, measures):
        if measure in figures[name] and measure in figures[control]:
            lead = figures[name][measure] - figures[control][measure]
            key = f"explain/{name}/over_{control}/{measure}"
            found |= with_interval(key, float(lead[0]), percentile_interval(lead))
    return found
