"""Whatever is fitted before training."""

from typing import Any

from torch import Tensor


class Stage:
    """Named under `stages` in a model's YAML; its tensors go into the submodule of that name.

    It runs on the CPU before the Trainer exists, with its own random stream. The result is cached
    by the data, the protocol, the seed and the stage's own settings.
    """

    def __call__(self, data: Any) -> dict[str, Tensor]:
        raise NotImplementedError
