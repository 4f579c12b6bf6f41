"""`explainer=attention`: ATTN."""

from torch import Tensor

from chronolens.explain.base import Explainer
from chronolens.explain.events.case import Case


class Attention(Explainer):
    """Each event's attention weight, averaged over heads and layers."""

    needs = frozenset({"attention", "edits"})

    def score(self, case: Case) -> Tensor:
        assert case.output.attention is not None
        return case.output.attention.of(case.candidates)
