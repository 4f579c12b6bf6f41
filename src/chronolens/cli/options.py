"""The NAME=VALUE arguments of the commands that use a finished run."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chronolens.errors import ConfigError, DataError, require
from chronolens.store.folder import RunFolder

_LISTS = ("events", "add", "src")  # may be given several times, or as [A,B]
_FLAGS = {"true": True, "false": False}


class Options:
    """Any name that is not the command's own says how to read its files, with or without `data.`"""

    def __init__(
        self, arguments: Sequence[str], required: list[str], optional: list[str], reads: bool = True
    ) -> None:
        self._values: dict[str, list[str]] = {}
        reading: dict[str, str] = {}
        for argument in arguments:
            name, _, value = argument.partition("=")
            is_own = name in required + optional
            if not value or not (is_own or (reads and _is_for_reading(name))):
                known = ", ".join(f"{option}=..." for option in required + optional)
                raise ConfigError(f"Cannot use '{argument}': the options are {known}")
            if is_own:
                require(name in _LISTS or name not in self._values, f"{name}= is given twice")
                self._values.setdefault(name, []).extend(_split(name, value))
            else:
                require(name.removeprefix("data.") not in reading, f"{name}= is given twice")
                reading[name.removeprefix("data.")] = value
        for name in required:
            require(name in self._values, f"{name}=... is missing: see --help")
        self.run = RunFolder.finished(self["run"])
        self.reading = _parsed(reading) if reading else {}

    def __getitem__(self, name: str) -> str:
        return self._values[name][0]

    def get(self, name: str) -> str | None:
        return self[name] if self.all(name) else None

    def all(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def given(self, **kinds: type) -> dict[str, Any]:
        """Those of the named options that were given, each as its kind: str, int, float or bool."""
        return {name: _typed(name, self[name], kinds[name]) for name in kinds if self.all(name)}

    def ids_in(self, name: str) -> list[str] | None:
        """The ids in the option's file, which has one on each line."""
        if not self.all(name):
            return None
        try:
            lines = Path(self[name]).expanduser().read_text(encoding="utf-8-sig").split("\n")
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
            raise DataError(f"Cannot read {self[name]}: {cause}") from None
        return [line.strip() for line in lines if line.strip()]

    def new_file(self) -> Path | None:
        if not self.all("out"):
            return None
        out = Path(self["out"]).expanduser()
        require(not os.path.lexists(out), f"{out} exists: choose a new file for out=")
        from chronolens.io.write import check_suffix

        check_suffix(out)
        return out


def _split(name: str, value: str) -> list[str]:
    if len(value) > 2 and value[0] == value[-1] and value[0] in "'\"":  # as train's values may be
        return [value[1:-1]]
    if name in _LISTS and len(value) > 2 and value[0] + value[-1] == "[]":
        return next(csv.reader([value[1:-1]], skipinitialspace=True))
    return [value]


def _typed(name: str, text: str, kind: type) -> Any:
    try:
        return _FLAGS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise ConfigError(f"{name} must be {wanted}, not '{text}'") from None


def _is_for_reading(name: str) -> bool:
    from chronolens.data.readers import READING_OPTIONS

    return name.removeprefix("data.") in READING_OPTIONS


def _parsed(reading: dict[str, str]) -> dict[str, Any]:
    from chronolens.data.readers import InputFile

    return InputFile.parsed(reading)
