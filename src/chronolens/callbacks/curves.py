"""The figures of each epoch."""

from pathlib import Path
from typing import Any

import pandas as pd
from lightning import Callback, Trainer

from chronolens.io.write import write_table


class Curves(Callback):
    """Keeps one row per epoch in a CSV file, and in checkpoints so that a resumed run goes on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: list[dict[str, float]] = []

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        figures = {name: float(value) for name, value in trainer.callback_metrics.items()}
        self.rows.append({"epoch": trainer.current_epoch, **figures, **pl_module.epoch_losses()})
        if trainer.is_global_zero:
            write_table(pd.DataFrame(self.rows), self.path)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]
