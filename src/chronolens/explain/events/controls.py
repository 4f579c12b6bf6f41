"""The rankings that an explainer has to beat. Neither looks at the model."""

from torch import Tensor

from chronolens.explain.base import Explainer
from chronolens.explain.events.case import Case


class Recent(Explainer):
    def score(self, case: Case) -> Tensor:
        return -case.age


class Random(Explainer):
    def score(self, case: Case) -> Tensor:
        return case.noise(purpose=1)


CONTROLS: dict[str, Explainer] = {"recent": Recent(), "random": Random()}
