"""A download that goes on from where it broke off, in this call or in a later one."""

from pathlib import Path

import requests
from tqdm import tqdm

from chronolens.errors import DataError

_TIMEOUT_SECONDS = 30
_ATTEMPTS = 5
_CHUNK_BYTES = 2**16


class Transfer:
    """Its bytes wait beside `target`, with the server's name for the version that they are of."""

    def __init__(self, url: str, target: Path) -> None:
        self.url, self.name = url, target.name
        self._bytes = target.with_name(f".{target.name}.download")
        self._version = target.with_name(f".{target.name}.version")

    def complete(self) -> Path:
        """The whole file. After a break it tries again at once, as long as that gets further."""
        for attempt in range(1, _ATTEMPTS + 1):
            before = self._size()
            try:
                self._go_on()
                break
            except OSError as error:  # requests' errors among them
                is_break = isinstance(error, requests.RequestException)
                if not is_break or self._size() <= before or attempt == _ATTEMPTS:
                    raise self._failure(error) from None
        self._version.unlink()
        return self._bytes

    def _go_on(self) -> None:
        headers = {"Accept-Encoding": "identity"}  # so that our count of bytes is the server's
        if start := self._size():
            headers["Range"] = f"bytes={start}-"
            if version := self._version.read_text(encoding="utf-8"):
                headers["If-Range"] = version  # a file that has changed is sent whole
        with requests.get(
            self.url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
        ) as reply:
            is_rest = reply.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if start and reply.status_code in (206, 416) and not is_rest:
                self._bytes.unlink()
                return self._go_on()
            reply.raise_for_status()
            if not is_rest:
                start = 0
                self._bytes.write_bytes(b"")
                self._version.write_text(_version_of(reply), encoding="utf-8")
            self._receive(reply, start)

    def _receive(self, reply: requests.Response, start: int) -> None:
        length = reply.headers.get("Content-Length", "")
        total = start + int(length) if length.isdecimal() else None
        with (
            self._bytes.open("ab") as file,
            tqdm(desc=self.name, total=total, initial=start, unit="B", unit_scale=True) as bar,
        ):
            for chunk in reply.iter_content(_CHUNK_BYTES):
                bar.update(file.write(chunk))

    def _size(self) -> int:
        is_begun = self._bytes.is_file() and self._version.is_file()
        return self._bytes.stat().st_size if is_begun else 0

    def _failure(self, error: OSError) -> DataError:
        cause = error.strerror or "The connection failed or was cut off"
        if isinstance(error, requests.HTTPError) and error.response is not None:
            cause = f"The server answered {error.response.status_code}"
        if size := self._size():
            return DataError(f"{cause}. Its first {size:,} bytes are kept for the next try")
        self._bytes.unlink(missing_ok=True)
        self._version.unlink(missing_ok=True)
        return DataError(cause)


def _version_of(reply: requests.Response) -> str:
    """If-Range takes a strong ETag or a date."""
    tag = reply.headers.get("ETag", "W/")
    return reply.headers.get("Last-Modified", "") if tag.startswith("W/") else tag
