"""`explainer=pgexplainer`: PGExplainer (Luo et al. 2020, arXiv 2011.04573), on events."""

from collections.abc import Callable
from math import inf, isfinite

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chronolens.errors import require, require_count
from chronolens.explain.base import Explainer
from chronolens.explain.case import Case
from chronolens.graph.sets import find
from chronolens.models.layers import MLP
from chronolens.progress import progress

BATCH_SIZE = 64
HIDDEN = 64
TEMPERATURES = (2.0, 0.5)  # of the first step and the last


class PGExplainer(Explainer):
    """An MLP that learns, on training queries, which events the model's output cannot do without.
    An event's score is the log-odds of keeping it."""

    needs = frozenset({"edits"})

    def __init__(
        self,
        num_queries: int = 2000,
        num_steps: int = 200,
        lr: float = 0.01,
        budget: float = 0.2,
        size_penalty: float = 0.01,
        entropy_penalty: float = 0.01,
    ) -> None:
        require_count("pgexplainer's num_queries", num_queries)
        require_count("pgexplainer's num_steps", num_steps)
        for name, value in (("size_penalty", size_penalty), ("entropy_penalty", entropy_penalty)):
            require(_is_within(value, inf), f"pgexplainer's {name} must be a number from 0")
        require(_is_within(lr, inf) and lr > 0, "pgexplainer's lr must be a positive number")
        require(_is_within(budget, 1), "pgexplainer's budget must be a share from 0 to 1")
        self.num_queries, self.num_steps, self.lr = num_queries, num_steps, lr
        self.budget, self.size_penalty, self.entropy_penalty = budget, size_penalty, entropy_penalty
        self.network: MaskNetwork | None = None

    def fit(self, training_cases: Callable[[int], list[Case]]) -> None:
        """Random draws are made on the host, so they are the same for every device, and from a
        copy of its generator, so they do not depend on which other explainers are fitted."""
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            self.network = self._trained(training_cases(self.num_queries))

    @torch.no_grad()
    def score(self, case: Case) -> Tensor:
        assert self.network is not None, "call fit first"
        batches = torch.arange(len(case.links), device=case.real.device).split(BATCH_SIZE)
        return torch.cat([self.network(describe(case, query)) for query in batches])

    def _trained(self, cases: list[Case]) -> "MaskNetwork":
        sample = [(case, _batch_of(case)) for case in cases]
        seen = torch.cat([describe(case, query)[case.real[query]] for case, query in sample])
        network = MaskNetwork(seen).to(seen.device)
        parameters = list(network.parameters())
        optimizer = torch.optim.Adam(parameters, lr=self.lr)
        sizes = torch.tensor([len(case.links) for case in cases], dtype=torch.float32)
        hot, cold = TEMPERATURES
        drawn = sizes.multinomial(self.num_steps, True).tolist()
        for step, number in enumerate(progress(drawn, "Fitting pgexplainer")):
            case, temperature = cases[number], hot * (cold / hot) ** (step / self.num_steps)
            query = _batch_of(case)
            loss = self._loss(case, query, network(describe(case, query)), temperature)
            optimizer.zero_grad()
            loss.backward(inputs=parameters)  # the model gets no gradient
            optimizer.step()
        return network

    def _loss(self, case: Case, query: Tensor, log_odds: Tensor, temperature: float) -> Tensor:
        noise = torch.rand(log_odds.shape).logit(eps=1e-6).to(log_odds.device)
        # Equation 4. The floor keeps 1 / weight finite in the gradient of a weighted mean.
        mask = ((log_odds + noise) / temperature).sigmoid().clamp(min=1e-6)
        original = case.output.logit[query].float().sigmoid()
        change = F.binary_cross_entropy_with_logits(case.logits(mask, query), original)  # eq. 6
        keep, real = log_odds.sigmoid(), case.real[query]
        # The budget constraint. A mean or a softmax ignores the scale of its weights, so with no
        # free budget all of them would sink together, at no cost, and their order would be noise.
        size = ((keep - self.budget) * real).sum(1).relu().mean()
        entropy = ((F.softplus(log_odds) - keep * log_odds) * real).sum() / real.sum().clamp(min=1)
        return change + self.size_penalty * size + self.entropy_penalty * entropy


class MaskNetwork(nn.Module):
    """An MLP on inputs that are standardised like the [rows, inputs] that it is built from."""

    mean: Tensor
    spread: Tensor

    def __init__(self, seen: Tensor) -> None:
        super().__init__()
        spread = seen.std(0) if len(seen) > 1 else seen.new_ones(seen.shape[1])
        self.register_buffer("mean", seen.mean(0).nan_to_num())
        self.register_buffer("spread", spread.masked_fill(spread < 1e-6, 1))
        self.mlp = MLP(seen.shape[1], HIDDEN, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.mlp((inputs - self.mean) / self.spread).squeeze(-1)


def describe(case: Case, query: Tensor) -> Tensor:
    """[len(query), C, inputs] each candidate and how it stands to its query. No id and none of the
    model's embeddings are among them, so one network suits every model, and new nodes."""
    history, links, events = case.history, case.links[query, None], case.candidates[query]
    real, src, dst = events >= 0, history.stream.src[events], history.stream.dst[events]
    roles = [(node == end) & real for end in (links.src, links.dst) for node in (src, dst)]
    # An event's third node is the one that is not in the query; a meeting of the pair has none.
    from_src, to_src, from_dst, to_dst = roles
    src_is_end, dst_is_end = from_src | from_dst, to_src | to_dst
    third = torch.where(src_is_end, dst, src).masked_fill(src_is_end & dst_is_end | ~real, -1)
    shared = [find(third, third.masked_fill(~role, -1))[1] & ~role for role in roles]
    place = torch.arange(real.shape[1], device=real.device).expand_as(real)
    columns = [
        *roles,
        *shared,  # whether another candidate ties the third node to the query in each role
        src_is_end & dst_is_end,
        case.age[query].masked_fill(~real, 1).log(),
        place.log1p(),
        case.output.logit[query, None].float().sigmoid().expand_as(real),
    ]
    nodes = [node.expand_as(src) for node in (src, dst, links.src, links.dst)]
    on_nodes = [history.node_features(node, links.time) for node in nodes]
    plain = torch.stack([column.float() for column in columns], dim=-1)
    return torch.cat([plain, history.features(events), *on_nodes], dim=-1)


def _batch_of(case: Case) -> Tensor:
    """A random few of its queries, in order."""
    return torch.randperm(len(case.links))[:BATCH_SIZE].sort().values.to(case.real.device)


def _is_within(value: object, limit: float) -> bool:
    return isinstance(value, int | float) and isfinite(value) and 0 <= value <= limit
