"""The Tally under `sig_plus`."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from chronolens.data.links import LinkData
from chronolens.errors import require
from chronolens.models.objectives import TrainingPool, weighed_sum
from chronolens.models.sig.ranker import FittedTally
from chronolens.models.tally import Tally
from chronolens.progress import progress
from chronolens.tasks.links.patterns import FindPatterns, check_switches
from chronolens.tasks.optimization import cycle_length
from chronolens.tasks.soap import Soap
from chronolens.tasks.stage import Stage

WARM_UP = 0.1  # of the steps
EPOCHS = 4


@dataclass(frozen=True)
class FirstStage(Stage):
    """Trains Tally as `model=tally` does, in one cycle of as many batches, or else of `steps`.
    `clock` and `taste` are those of `FindPatterns`."""

    steps: int | None = None
    batch_size: int = 100
    lr: float = 0.02
    clock: bool | str = "auto"
    taste: bool | str = "auto"

    def __post_init__(self) -> None:
        numbers = (1 if self.steps is None else self.steps, self.batch_size, self.lr)
        require(min(numbers) > 0, "stages.tally takes positive numbers")
        check_switches("stages.tally", self.clock, self.taste)

    @classmethod
    def suiting(cls, module: nn.Module) -> Self | None:
        return cls() if isinstance(module, FittedTally) else None

    def __call__(self, data: LinkData) -> dict[str, Tensor]:
        tally, pool = Tally(data.spec), TrainingPool.of(data, Tally.offers)
        tally.patterns.load_state_dict(FindPatterns(self.clock, self.taste)(data))
        batches = data.training_batches(self.batch_size, epoch=lambda: 0)
        batches.events_per_epoch = tally.events_per_epoch
        steps = self.steps or EPOCHS * len(batches)
        optimizer = Soap(tally.parameters(), self.lr)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer,
            self.lr,
            cycle_length(steps, WARM_UP),
            pct_start=WARM_UP,
            cycle_momentum=False,
        )
        endless = batches.endless()
        for _ in progress(range(steps), "Fitting the tally"):
            terms = tally.batch_loss(next(endless), pool)
            optimizer.zero_grad()
            weighed_sum(terms, tally.loss_weights).backward()
            nn.utils.clip_grad_norm_(tally.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        return tally.state_dict() | {
            "num_destinations": torch.tensor(float(len(pool.destinations)))
        }
