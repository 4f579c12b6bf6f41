"""`explainer=lrp`: DGExplainer (Xie et al. 2022), section III and algorithm 1."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from chronolens.errors import require
from chronolens.explain.inputs.attribution import Attribution, InputExplainer
from chronolens.explain.inputs.case import InputCase
from chronolens.graph.window import Hop, Window
from chronolens.models.forecast_head import ForecastHead
from chronolens.models.gcn_gru import GCNGRU, Activations, Convolution, GRUCell, GRUStep
from chronolens.models.layers import MLP
from chronolens.models.snapshot import PairHead

#: For each hop that relevance crosses: its number, and the [K] relevance on each of its entries.
Flows = list[tuple[int, Tensor]]


class DGExplainer(InputExplainer):
    """Layer-wise relevance propagation through the head, the GRU and the GCN.

    Gates are constants, and activations pass relevance on unchanged. An edge scores the relevance
    that crosses it, summed over the layers.
    """

    needs = frozenset({"relevance"})

    def __init__(self, epsilon: float = 1e-4) -> None:
        require(epsilon > 0, "explainer.lrp.epsilon must be positive")
        self.epsilon = epsilon

    @torch.no_grad()
    def attribute(self, case: InputCase) -> Attribution:
        """Algorithm 1, for all of the case's targets at once."""
        model, window = case.model, case.field
        assert isinstance(model, GCNGRU) and isinstance(window, Window)
        inputs, head = model.read(window), model.head
        trace = model.encode(window, inputs)
        x = model.with_context(window, inputs, trace.embeddings)
        if isinstance(head, ForecastHead):
            output, on_head = self.through_forecast_head(head, x, case.ahead)
        else:
            output, on_head = self.through_head(head, x, case.ahead)
        on_x, on_h = [], on_head[:, -model.width :]
        for update in reversed(trace.updates):
            on_step, on_h = self.through_gru(model.cell, update, on_h)
            on_x.append(on_step)
        flows: Flows = []
        on_steps = torch.stack(on_x[::-1])[window.real]
        relevance = self.through_gcn(model, window, trace, on_steps, flows)
        if isinstance(head, ForecastHead):
            relevance += self.through_lagged(window, inputs, on_head[:, : head.parts[0]], flows)

        context, edges = case.context(on_head), None
        absorbed = output - case.total(relevance.sum(1))
        if context is not None:
            absorbed -= context.sum(1)
        if case.edges is not None:
            edges = torch.stack([case.edges.totals(*flow) for flow in flows]).sum(0)
        return replace(Attribution.signed(relevance, context, edges), absorbed=absorbed)

    def stable(self, z: Tensor) -> Tensor:
        """Epsilon takes the sign of z, so that it never cancels it."""
        return torch.full_like(z, self.epsilon).copysign_(z).add_(z)

    def linear(self, x: Tensor, weight: Tensor, z: Tensor, relevance: Tensor) -> Tensor:
        """Equation 1, for z = x W^T + b."""
        return x * ((relevance / self.stable(z)) @ weight)

    def through_head(self, head: MLP, embeddings: Tensor, ahead: Tensor) -> tuple[Tensor, Tensor]:
        """The [Q] outputs, and the relevance of the embeddings."""
        width, x = embeddings.shape[1], embeddings
        if isinstance(head, PairHead):
            x = head.joined(embeddings.view(-1, 2, width))
        z = head.first(x)
        outputs = head.second(z.relu())
        explained = _only(outputs, ahead)
        on_hidden = self.linear(z.relu(), head.second.weight, outputs, explained)
        on_x = self.linear(x, head.first.weight, z, on_hidden).unflatten(1, (-1, width))
        if isinstance(head, PairHead) and head.product:
            on_x = on_x[:, :2] + on_x[:, 2:] / 2  # two factors share a product equally
        return explained.sum(1), on_x.flatten(0, 1)

    def through_forecast_head(
        self, head: ForecastHead, x: Tensor, ahead: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The [Q] outputs, and the relevance of all that the head reads."""
        plain, first_weight = x[:, : head.linear.in_features], head.first_weight
        first = nn.functional.linear(x, first_weight, head.first.bias)
        second = head.second(first.relu())
        outputs = head(x).value
        explained = _only(outputs, ahead)
        on_second = self.linear(
            second.relu(), head.trust * head.correction.weight, outputs, explained
        )
        on_first = self.linear(first.relu(), head.second.weight, second, on_second)
        on_x = self.linear(x, first_weight, first, on_first)
        weight = head.rule_weight + head.trust * head.linear.weight
        on_x[:, : plain.shape[1]] += self.linear(plain, weight, outputs, explained)
        return explained.sum(1), on_x

    def through_lagged(self, window: Window, x: Tensor, relevance: Tensor, flows: Flows) -> Tensor:
        """From the columns of `Window.lagged` to the [n, D] inputs."""
        lagged = relevance.unflatten(1, (2, -1, x.shape[1])).permute(1, 2, 0, 3)  # [2, count, M, D]
        unread = len(window.real) - lagged.shape[1]
        on_own, on_near = nn.functional.pad(lagged, (0, 0, 0, 0, unread, 0))[:, window.real]
        hop = window.hops[0].without_self()
        near = hop @ x
        per_near = torch.zeros_like(near).index_add_(0, window.first, on_near) / self.stable(near)
        flows.append((0, _crossing(hop, x, per_near)))
        return (x * hop.transposed(per_near)).index_add_(0, window.own, on_own)

    def through_gru(self, cell: GRUCell, step: GRUStep, on_h: Tensor) -> tuple[Tensor, Tensor]:
        """The relevance of the step's input, and of the state before it. Equations 4 and 6 share
        that of h between its two terms, and 10 and 11 that of n among its three."""
        width = step.h.shape[1]
        w_in, b_in = cell.on_x.weight[-width:], cell.on_x.bias[-width:]
        w_hn, b_hn = cell.on_h.weight[-width:], cell.on_h.bias[-width:]
        per_h = on_h / self.stable(step.h)
        on_n = step.z * step.n * per_h  # equation 7
        carried = (1 - step.z) * step.previous * per_h  # 8
        n1, n2 = step.from_x - b_in, step.r * (step.from_h - b_hn)  # 9a, 9b
        per_n = on_n / self.stable(step.from_x + step.r * step.from_h)  # n1 + n2 + bn of 9c
        on_x = self.linear(step.x, w_in, n1, n1 * per_n)  # 12, 14
        through_n = self.linear(step.previous, w_hn, n2, step.r * n2 * per_n)  # 13, 15
        return on_x, carried + through_n  # 5, 16

    def through_gcn(
        self, model: GCNGRU, window: Window, trace: Activations, on_x: Tensor, flows: Flows
    ) -> Tensor:
        """From the GRU's inputs at the real steps to [n, D], or to [n, 1] for one-hot nodes."""
        on_output, on_own = on_x[:, : model.width], on_x[:, model.width :]
        relevance = torch.zeros_like(trace.convolutions[-1].z)
        relevance.index_add_(0, window.output, on_output)
        layers = zip(window.hops, model.layers, trace.convolutions, strict=True)
        for number, (hop, layer, found) in reversed(list(enumerate(layers))):
            if isinstance(layer, nn.Linear):
                on_p = self.linear(found.p, layer.weight, found.z, relevance)  # equations 19, 21
                per_p = on_p / self.stable(found.p)
                relevance = found.f * hop.transposed(per_p)  # 20, 22
                flows.append((number, _crossing(hop, found.f, per_p)))
            else:
                flow = self.to_one_hot(hop, found, relevance)
                relevance = found.f.new_zeros(hop.num_columns, 1)
                relevance.index_add_(0, hop.column, flow[:, None])
                flows.append((number, flow))
        if not model.skip:
            return relevance
        if model.one_hot:
            own = trace.convolutions[0].f[window.own]
            on_own = (own / self.stable(own) * on_own).sum(1, keepdim=True)
        return relevance.index_add_(0, window.own, on_own)

    def to_one_hot(self, hop: Hop, found: Convolution, relevance: Tensor) -> Tensor:
        """[K] equations 21 and 22 where F is the identity, P is V, and `found.f` holds W."""
        damped = replace(hop, weight=hop.weight * hop.weight / self.stable(hop.weight))
        return _crossing(damped, found.f, relevance / self.stable(found.z))


def _only(outputs: Tensor, column: Tensor) -> Tensor:
    """[Q, S] with zeros outside each row's `column`."""
    return outputs * (torch.arange(outputs.shape[1], device=column.device) == column[:, None])


def _crossing(hop: Hop, f: Tensor, per_row: Tensor) -> Tensor:
    """[K] the terms of equation 22, each summed over the features."""
    terms = f.index_select(0, hop.column).mul_(per_row.index_select(0, hop.row))
    return terms.sum(1) * hop.weight
