"""Settings for a process that trains."""

import ctypes
import logging
import platform
import warnings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_ADVICE_THAT_DOES_NOT_APPLY = (
    ".*does not have many workers.*",  # batches are built in the training process, in microseconds
    ".*is smaller than the logging interval.*",
    ".*Checkpoint directory .* exists and is not empty.*",
    ".*your dataloader is not resumable.*",  # `RemainingBatches` makes it so
    ".*LeafSpec.*",
    "Glyph .* missing from font.*",  # in W&B's pictures; the report uses the browser's fonts
)


def keep_freed_memory() -> None:
    """glibc hands large temporaries back to the kernel after every step, and then pays a page
    fault for each of their pages in the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**27)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**29)


def prepare_process() -> None:
    keep_freed_memory()
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _ADVICE_THAT_DOES_NOT_APPLY:
        warnings.filterwarnings("ignore", message)
