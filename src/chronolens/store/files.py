"""Writing files whole or not at all, and making folders that nobody else has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

from chronolens.errors import RunFolderError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write beside `path`, which takes its name once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunFolderError(f"Cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def save_checkpoint(checkpoint: Any, path: Path) -> None:
    import torch

    whole = BytesIO()  # writing to a file, torch hides why the write failed
    torch.save(checkpoint, whole)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(whole.getbuffer())


@contextmanager
def making(path: Path, new: bool = False) -> Iterator[Path]:
    """Makes a folder, and afterwards removes what it made if nothing was put there.

    With `new`, a name that is taken gets a number, so two commands never share the folder.
    """
    path = path.expanduser().absolute()
    missing = [parent for parent in path.parents if not parent.exists()]
    for attempt in count(1):
        folder = path if attempt == 1 else path.with_name(f"{path.name}-{attempt}")
        try:
            folder.mkdir(parents=True)
            missing.insert(0, folder)
            break
        except OSError as error:
            if folder.is_dir() and not new:
                break
            if not (new and folder.exists()):
                raise RunFolderError(f"Cannot make the folder {folder}: {error.strerror}") from None
    try:
        yield folder
    finally:
        with suppress(OSError):  # it is not empty
            for made in missing:
                made.rmdir()
