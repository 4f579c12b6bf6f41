"""Explainers of a prediction by its inputs, and the two that use the gradient."""

from dataclasses import dataclass

import torch
from torch import Tensor

from chronolens.explain.base import Explainer
from chronolens.explain.inputs.case import InputCase


@dataclass(frozen=True, eq=False)
class Attribution:
    """What an explainer gives the n inputs of a case."""

    values: Tensor  # [n, D] for each feature, or [n, 1] for the node as a whole
    importance: Tensor  # [n] ranks the inputs
    absorbed: Tensor | None = None  # [Q] the part of the output that reached no input

    @classmethod
    def signed(cls, values: Tensor, absorbed: Tensor | None = None) -> "Attribution":
        return cls(values, values.abs().sum(1), absorbed)

    @classmethod
    def by(cls, explainer: Explainer, case: InputCase) -> "Attribution":
        """A control gives only a ranking."""
        if isinstance(explainer, InputExplainer):
            return explainer.attribute(case)
        score = case.scaled(explainer.score(case))
        return cls(score[:, None], score)


class InputExplainer(Explainer):
    needs = frozenset({"relevance"})

    def attribute(self, case: InputCase) -> Attribution:
        raise NotImplementedError

    def score(self, case: InputCase) -> Tensor:
        return self.attribute(case).importance


def _inputs_and_gradient(case: InputCase) -> tuple[Tensor, Tensor]:
    """No two targets share an input, so one backward pass serves them all."""
    with torch.enable_grad():
        inputs = case.model.read(case.window).detach().requires_grad_()
        output = case.decode(case.model.encode(case.window, inputs).embeddings)
        return inputs.detach(), torch.autograd.grad(output.sum(), inputs)[0]


class Saliency(InputExplainer):
    """Sensitivity analysis: the norm of the gradient over a node's features."""

    @torch.no_grad()
    def attribute(self, case: InputCase) -> Attribution:
        _, gradient = _inputs_and_gradient(case)
        if case.model.one_hot:
            # The gradient on a one-hot row is W g, and |W g| = |R g| where W = Q R.
            gradient = gradient @ torch.linalg.qr(case.model.one_hot.weight, mode="r").R.T
        return Attribution.signed(gradient.norm(dim=1, keepdim=True))


class GradientTimesInput(InputExplainer):
    def attribute(self, case: InputCase) -> Attribution:
        inputs, gradient = _inputs_and_gradient(case)
        values = inputs * gradient
        return Attribution.signed(values.sum(1, keepdim=True) if case.model.one_hot else values)
