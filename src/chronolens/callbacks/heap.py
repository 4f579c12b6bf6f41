"""When glibc gives freed memory back to the kernel. Other C libraries are left alone."""

import ctypes
import platform
from typing import Any

from lightning import Callback

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
BATCHES_PER_TRIM = 100


def keep_freed_memory() -> None:
    """glibc hands large temporaries back to the kernel after every step, and then pays a page
    fault for each of their pages in the next."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**27)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**29)


class TrimHeap(Callback):
    """Small results that outlive their batch leave holes in the heap that large temporaries no
    longer fit. Untrimmed, a process grows with each test batch, and with each job of a sweep."""

    def on_train_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if _GLIBC and batch_idx % BATCHES_PER_TRIM == 0:
            _GLIBC.malloc_trim(0)

    on_validation_batch_start = on_test_batch_start = on_train_batch_start
