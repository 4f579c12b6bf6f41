"""`explainer=self`: the explanation that a model gives with its prediction."""

from torch import Tensor

from chronolens.explain.base import Explainer
from chronolens.explain.events.case import Case
from chronolens.graph.sets import distinct


class OwnExplanation(Explainer):
    needs = frozenset({"self", "edits"})

    def score(self, case: Case) -> Tensor:
        assert case.output.events is not None
        return case.output.events.of(case.candidates)

    def score_nodes(self, case: Case) -> tuple[Tensor, Tensor] | None:
        if case.output.nodes is None:
            return None
        nodes = distinct(case.output.nodes.id)
        return nodes, case.output.nodes.of(nodes)
