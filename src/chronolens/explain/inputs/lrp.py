"""`explainer=lrp`: DGExplainer (Xie et al. 2022), section III and algorithm 1."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from chronolens.errors import require
from chronolens.explain.inputs.attribution import Attribution, InputExplainer
from chronolens.explain.inputs.case import InputCase
from chronolens.graph.window import Hop, Window
from chronolens.models.gcn_gru import GCNGRU, Convolution, GRUCell, Trace, Update
from chronolens.models.layers import MLP
from chronolens.models.snapshot import PairHead


class DGExplainer(InputExplainer):
    """Layer-wise relevance propagation through the head, the GRU and the GCN.

    Gates are constants, and activations pass relevance on unchanged.
    """

    def __init__(self, epsilon: float = 1e-4) -> None:
        require(epsilon > 0, "explainer.lrp.epsilon must be positive")
        self.epsilon = epsilon

    @torch.no_grad()
    def attribute(self, case: InputCase) -> Attribution:
        model, window = case.model, case.window
        trace = model.encode(window)
        output, on_h = self.through_head(model.head, trace.embeddings)
        on_x = []
        for update in reversed(trace.updates):
            on_step, on_h = self.through_gru(model.cell, update, on_h)
            on_x.append(on_step)
        relevance = self.through_gcn(model, window, trace, torch.stack(on_x[::-1])[window.real])
        return Attribution.signed(relevance, output - case.total(relevance.sum(1)))

    def stable(self, z: Tensor) -> Tensor:
        """Epsilon takes the sign of z, so that it never cancels it."""
        return torch.full_like(z, self.epsilon).copysign_(z).add_(z)

    def linear(self, x: Tensor, weight: Tensor, z: Tensor, relevance: Tensor) -> Tensor:
        """Equation 1, for z = x W^T + b."""
        return x * ((relevance / self.stable(z)) @ weight)

    def through_head(self, head: MLP, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """The [Q] outputs, and the relevance of the embeddings."""
        width, x = embeddings.shape[1], embeddings
        if isinstance(head, PairHead):
            x = head.joined(embeddings.view(-1, 2, width))
        z = head.first(x)
        output = head.second(z.relu())
        on_hidden = self.linear(z.relu(), head.second.weight, output, output)
        on_x = self.linear(x, head.first.weight, z, on_hidden).unflatten(1, (-1, width))
        if isinstance(head, PairHead) and head.product:
            on_x = on_x[:, :2] + on_x[:, 2:] / 2  # two factors share a product equally
        return output.flatten(), on_x.flatten(0, 1)

    def through_gru(self, cell: GRUCell, step: Update, on_h: Tensor) -> tuple[Tensor, Tensor]:
        """The relevance of the step's input, and of the state before it."""
        width = step.h.shape[1]
        w_in, b_in = cell.on_x.weight[-width:], cell.on_x.bias[-width:]
        w_hn, b_hn = cell.on_h.weight[-width:], cell.on_h.bias[-width:]
        per_h = on_h / self.stable(step.h)
        on_n = step.z * step.n * per_h  # 7
        carried = (1 - step.z) * step.previous * per_h  # 8
        n1, n2 = step.from_x - b_in, step.r * (step.from_h - b_hn)  # 9
        per_n = on_n / self.stable(step.from_x + step.r * step.from_h)
        on_x = self.linear(step.x, w_in, n1, n1 * per_n)  # 12, 14
        through_n = self.linear(step.previous, w_hn, n2, step.r * n2 * per_n)  # 13, 15
        return on_x, carried + through_n  # 16

    def through_gcn(self, model: GCNGRU, window: Window, trace: Trace, on_x: Tensor) -> Tensor:
        """From the GRU's inputs at the real steps to [n, D], or to [n, 1] for one-hot nodes."""
        on_output, on_own = on_x[:, : model.width], on_x[:, model.width :]
        relevance = torch.zeros_like(trace.convolutions[-1].z)
        relevance.index_add_(0, window.output, on_output)
        layers = zip(window.hops, model.layers, trace.convolutions, strict=True)
        for hop, layer, found in reversed(list(layers)):
            if isinstance(layer, nn.Linear):
                on_p = self.linear(found.p, layer.weight, found.z, relevance)  # 21
                relevance = found.f * hop.transposed(on_p / self.stable(found.p))  # 22
            else:
                relevance = self.to_one_hot(hop, found, relevance)
        if not model.skip:
            return relevance
        if model.one_hot:
            own = trace.convolutions[0].f[window.own]
            on_own = (own / self.stable(own) * on_own).sum(1, keepdim=True)
        return relevance.index_add_(0, window.own, on_own)

    def to_one_hot(self, hop: Hop, found: Convolution, relevance: Tensor) -> Tensor:
        """Equations 21 and 22 where F is the identity, P is V, and `found.f` holds W."""
        damped = replace(hop, weight=hop.weight * hop.weight / self.stable(hop.weight))
        return (found.f * damped.transposed(relevance / self.stable(found.z))).sum(1, keepdim=True)
