"""Find a named data set's file, and download it if it is absent."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import platformdirs

from chronolens.errors import DataError
from chronolens.io.cache import file_digest, workspace

_allowed = ContextVar("downloads_allowed", default=True)


@contextmanager
def no_downloads() -> Iterator[None]:
    """Within this, an absent file is an error."""
    token = _allowed.set(False)
    try:
        yield
    finally:
        _allowed.reset(token)


def data_root() -> Path:
    default = platformdirs.user_cache_path("chronolens") / "data"
    return Path(os.environ.get("CHRONOLENS_DATA") or default).expanduser()


def locate(name: str, url: str) -> Path:
    """Where the file at `url` is, or belongs. A copy may be gzipped or unpacked."""
    path = data_root() / name / PurePosixPath(urlsplit(url).path).name
    other = path.with_suffix("") if path.suffix == ".gz" else path.with_name(f"{path.name}.gz")
    return other if other.is_file() and not path.is_file() else path


def fetch(
    name: str,
    url: str,
    sha256: str | None = None,
    check: Callable[[Path], object] | None = None,
) -> Path:
    """The file at `url`, kept in the folder of the set `name`.

    A download gets its name only once it has the checksum `sha256`, and `check` has raised no
    DataError. A file that is already there is the user's, and is returned as it is.
    """
    path = locate(name, url)
    if path.is_file():
        return path
    if not _allowed.get():
        raise DataError(f"{path} is absent: fetch {url} and put it there")
    from chronolens.io.transfer import Transfer  # requests is slow to import, and rarely needed

    try:
        with workspace(path, "CHRONOLENS_DATA") as partial:
            if not path.is_file():  # another job may have fetched it meanwhile
                download = Transfer(url, path).complete().rename(partial / path.name)
                if sha256 and file_digest(download) != sha256:
                    raise DataError("Its checksum is not the published file's")
                if check:
                    check(download)
                download.rename(path)
    except DataError as error:
        raise DataError(
            f"Could not download {name}. {error}.\n"
            f"Try again, or fetch {url} yourself and put it in {path.parent}"
        ) from None
    return path
