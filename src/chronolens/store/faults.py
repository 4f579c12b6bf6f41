"""A full disk and a lack of memory, each told in one line."""

import errno
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from chronolens.errors import ChronolensError, DataError, RunFolderError

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)
_SMALLER = "choose a smaller model (model.width, model.num_recent) or data.batch_size"


@contextmanager
def plain_faults(go_on: str = "try again") -> Iterator[None]:
    remedy = f"Make room or mend the permissions, then {go_on}"
    try:
        yield
    except (DataError, RunFolderError) as error:
        if not str(error).startswith("Cannot write") or "set CHRONOLENS" in str(error):
            raise
        raise type(error)(f"{error}. {remedy}") from None
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        file, verb = error.filename or "a file", "use" if error.errno == errno.EACCES else "write"
        raise RunFolderError(f"Cannot {verb} {file}: {error.strerror}. {remedy}") from None
    except (MemoryError, RuntimeError) as error:
        is_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not (is_memory or "DefaultCPUAllocator" in str(error)):
            raise
        raise ChronolensError(f"There is not enough memory: {_SMALLER}") from None


@contextmanager
def within_memory(copies: int) -> Iterator[None]:
    """Stops a model from being built if that many copies of its weights would not fit. Linux
    grants the memory, and would kill the process without a word as the weights are filled in."""
    limit, total = _memory(), 0

    def count(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        nonlocal total
        total += 0 if nn.parameter.is_lazy(weight) else copies * weight.nbytes
        if total > limit:
            raise ChronolensError(
                f"There is not enough memory: this model needs over {total / 1e9:,.0f} GB and "
                f"this machine has {limit / 1e9:,.0f}, so {_SMALLER}"
            )

    with plain_faults(), nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def _memory() -> float:
    if os.name == "nt":  # Windows refuses an allocation that it cannot keep
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
