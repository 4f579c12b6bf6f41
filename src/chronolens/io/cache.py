"""Folders that are built once, whole or not at all, however many jobs ask for them."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock

from chronolens.errors import DataError

_MANIFEST = ".sizes.json"


def cache_root() -> Path:
    folder = os.environ.get("CHRONOLENS_CACHE") or platformdirs.user_cache_dir("chronolens")
    return Path(folder).expanduser()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached(key: Sequence[object], build: Callable[[Path], object]) -> Path:
    """The folder for `key`, which `build` fills if no job has yet.

    The key's parts are JSON values, and the first names the kind of entry, such as "events".
    """
    digest = hashlib.sha256(json.dumps(list(key), sort_keys=True).encode()).hexdigest()
    folder = cache_root() / str(key[0]) / digest[:32]
    if _is_whole(folder):
        return folder
    with workspace(folder, "CHRONOLENS_CACHE") as partial:
        if not _is_whole(folder):
            build(partial)
            sizes = {
                str(path.relative_to(partial)): path.stat().st_size
                for path in partial.rglob("*")
                if path.is_file()
            }
            (partial / _MANIFEST).write_text(json.dumps(sizes), encoding="utf-8")
            shutil.rmtree(folder, ignore_errors=True)
            partial.rename(folder)
    return folder


@contextmanager
def workspace(target: Path, variable: str) -> Iterator[Path]:
    """An empty folder beside `target`, held under a lock that ends with its process.

    `variable` is the environment variable that would move `target` somewhere writable.
    """
    partial = target.with_name(f".{target.name}.partial")
    with ExitStack() as stack:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(target.with_name(f".{target.name}.lock")))
            shutil.rmtree(partial, ignore_errors=True)  # what a killed job left
            partial.mkdir()
        except OSError as error:
            raise DataError(
                f"Cannot write to {target.parent} ({error.strerror}): "
                f"set {variable} to a folder that you can write to"
            ) from None
        stack.callback(shutil.rmtree, partial, ignore_errors=True)
        yield partial


def _is_whole(folder: Path) -> bool:
    """Sizes give away a file that a power cut shortened or a clean-up removed."""
    try:
        sizes = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False
