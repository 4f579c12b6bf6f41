"""Settings for a process that trains."""

import logging
import warnings

from chronolens.callbacks.heap import keep_freed_memory

_ADVICE_THAT_DOES_NOT_APPLY = (
    ".*does not have many workers.*",  # batches are built in the training process, in microseconds
    ".*is smaller than the logging interval.*",
    ".*Checkpoint directory .* exists and is not empty.*",
    ".*your dataloader is not resumable.*",  # `RemainingBatches` makes it so
    ".*LeafSpec.*",
    "Glyph .* missing from font.*",  # in W&B's pictures; the report uses the browser's fonts
)


def prepare_process() -> None:
    keep_freed_memory()
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _ADVICE_THAT_DOES_NOT_APPLY:
        warnings.filterwarnings("ignore", message)
