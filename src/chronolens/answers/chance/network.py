"""A small network from a subject's evidence to its hazard in each of a few growing intervals."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from chronolens.answers.chance.cutoff import Cutoff
from chronolens.answers.chance.evidence import GROUPS
from chronolens.answers.chance.past import Past
from chronolens.progress import progress

CUTOFFS, DRAWS, LINKS_PER_INTERVAL = 32, 700, 100
WIDTH, BATCH_SIZE, LEARNING_RATE = 48, 512, 1.5e-2
MIN_STEPS, MAX_STEPS = 150, 800
MAX_LOG_HAZARD = 2.0  # a chance of 0.9994 within one interval
PRIOR = 20.0  # the pull of the weights towards 0, which fades as the history grows


class HazardExamples(NamedTuple):
    """Subjects as they were at past cut-offs, and what they did in each complete interval after."""

    evidence: Tensor  # [N, F]
    group: Tensor  # [N]
    type: Tensor  # [N]
    pace: Tensor  # [N, K] how busy each interval's hours usually are
    linked: Tensor  # [N, K], weighted: it linked first in this interval
    waited: Tensor  # [N, K], weighted: it had not linked by the interval's end

    @classmethod
    def of(cls, past: Past, edges: np.ndarray, cutoff_at: Callable[[float], Cutoff]) -> Self:
        """A cut-off holds tables over all nodes, so only one is alive at a time."""
        rng = Generator().manual_seed(0)
        times = progress(cutoff_times(past, edges[0]), "Sampling the past")
        parts = [cls._at(cutoff_at(time), edges, rng) for time in times]
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    @classmethod
    def _at(cls, cutoff: Cutoff, edges: np.ndarray, rng: Generator) -> Self:
        past = cutoff.past
        left = past.running_at(past.end) - past.running_at(cutoff.time)
        complete = edges[edges <= left + past.scale.tick * 1e-3]
        sample = cutoff.sample(cutoff.counts_after(complete), DRAWS, LINKS_PER_INTERVAL, rng)
        # Busy times and long intervals would otherwise drown the rest.
        say = F.pad((sample.arrivals + 10).rsqrt(), (0, len(edges) - len(complete)))
        say = say * math.exp(-left / past.length)  # the latest cut-offs matter most
        weight = (sample.weight[:, None] * say).float()
        first, intervals = sample.first[:, None], torch.arange(len(edges))
        return cls(
            sample.evidence.values,
            sample.evidence.group,
            sample.links.type_or_any,
            pace_of(past, sample.links.time, edges),
            linked=weight * (first == intervals),
            waited=weight * (first > intervals),
        )


def pace_of(past: Past, time: Tensor, edges: np.ndarray) -> Tensor:
    """[Q, K] each interval's busy time over its length."""
    ends = torch.from_numpy(np.append(0, edges))
    return (past.busy_time(time, ends).diff() / ends.diff()).float()


def cutoff_times(past: Past, shortest: float) -> list[float]:
    """Closer together near the end. Most are spread over the running time, and the others over the
    events, so that a long, thin start does not take them all."""

    def shares(count: int) -> np.ndarray:
        return 0.95 * np.linspace(0, 1, count + 1)[1:] ** 1.7

    by_time = shares(CUTOFFS * 5 // 8) * past.length
    event = (past.count * (1 - shares(CUTOFFS * 3 // 8))).astype(int).clip(max=past.count - 1)
    by_count = past.running_at(past.end) - past.running_time.numpy()[event]
    back = shortest + np.concatenate([[0], by_time, by_count])
    back = np.unique(np.ceil(back / past.scale.tick - 1e-6)) * past.scale.tick
    return [float(time) for time in past.before(past.end, back[back < past.length])]


class HazardNetwork(nn.Module):
    """A subject that has not linked yet does so in interval k with the chance 1 - exp(-hazard)."""

    mean: Tensor
    scale: Tensor
    usual: Tensor

    def __init__(self, inputs: int, intervals: int, types: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.register_buffer("usual", torch.zeros(len(GROUPS), intervals))  # log hazards
        self.first, self.second = nn.Linear(inputs, WIDTH), nn.Linear(WIDTH, WIDTH)
        # The last row serves any type, and those that came after the fit.
        self.types = nn.Parameter(torch.zeros(types + 1, WIDTH))
        self.direct = nn.Parameter(torch.zeros(inputs, 1))
        self.shared, self.own = nn.Linear(WIDTH, 1), nn.Linear(WIDTH, intervals)

    def forward(self, evidence: Tensor, group: Tensor, type: Tensor, pace: Tensor) -> Tensor:
        """[N, K] log hazards."""
        inputs = (evidence - self.mean) * self.scale
        hidden = self.first(inputs)
        if len(self.types) > 1:
            hidden = hidden + self.types.index_select(0, type.clamp(max=len(self.types) - 1))
        hidden = F.silu(self.second(F.silu(hidden)))
        of_all = self.shared(hidden) + inputs @ self.direct
        free = self.usual[group] + pace.log() + of_all + 0.3 * self.own(hidden)
        return MAX_LOG_HAZARD - F.softplus(MAX_LOG_HAZARD - free)

    @classmethod
    def fit(cls, examples: HazardExamples, occasions: int) -> Self:
        """`occasions` is the size of the history behind the examples."""
        evidence, linked, waited = examples.evidence, examples.linked, examples.waited
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            network = cls(evidence.shape[1], linked.shape[1], int(examples.type.max()) + 1)
            network.mean = evidence.mean(dim=0)
            network.scale = 1 / (evidence.std(dim=0, correction=0) + 0.3)
            for group in GROUPS:
                rows = (examples.group == group).float()
                links, waits = rows @ linked, rows @ waited
                network.usual[group] = ((links + 0.01) / (links + waits + 0.1)).log()
            network._learn(examples, occasions)
        return network

    def _learn(self, examples: HazardExamples, occasions: int) -> None:
        size = len(examples.evidence)
        steps = min(max(int(1.8 * math.sqrt(occasions)), MIN_STEPS), MAX_STEPS)
        epochs = [torch.randperm(size) for _ in range(math.ceil(steps * BATCH_SIZE / size))]
        weights = [parameter for parameter in self.parameters() if parameter.dim() == 2]
        biases = [parameter for parameter in self.parameters() if parameter.dim() != 2]
        optimizer = torch.optim.Adam(biases, fused=True)
        optimizer.add_param_group({"params": weights, "weight_decay": PRIOR / occasions})
        links_a_batch = examples.linked.sum().clamp(min=1) * BATCH_SIZE / size
        batches = torch.cat(epochs).split(BATCH_SIZE)[:steps]
        for step, rows in enumerate(progress(batches, "Fitting")):
            *inputs, linked, waited = (part.index_select(0, rows) for part in examples)
            hazard = self(*inputs).clamp(min=-40).exp()
            loss = (waited * hazard - linked * (-torch.expm1(-hazard)).log()).sum() / links_a_batch
            for group in optimizer.param_groups:
                group["lr"] = LEARNING_RATE * min((step + 1) / 20, 1 - step / steps)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(weights + biases, 5.0, foreach=True)
            optimizer.step()

    def save(self, path: Path) -> None:
        np.savez(path, **{name: value.numpy() for name, value in self.state_dict().items()})

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as file:
            state = {name: torch.from_numpy(value) for name, value in file.items()}
        with torch.device("meta"):
            network = cls(len(state["mean"]), state["usual"].shape[1], len(state["types"]) - 1)
        network.load_state_dict(state, assign=True)
        return network.requires_grad_(False)
