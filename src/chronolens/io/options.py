"""How a user says that a table is to be read, and how a message spells such an option."""

import codecs
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias
from zoneinfo import ZoneInfo

from chronolens.errors import ConfigError, require

ColumnKey: TypeAlias = str | int  # a name, or a position from 0

WHITESPACE = "whitespace"  # any run of spaces and tabs
# Words spare the user from quoting for both the shell and Hydra.
SEPARATOR_WORDS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "bar": "|"}
# Values of `date_format` for dates that are numbers: the Unix time of their 0, and their unit.
EPOCHS = {
    "unix": (0, 1.0),
    "unix_ms": (0, 1e-3),
    "unix_us": (0, 1e-6),
    "unix_ns": (0, 1e-9),
    "excel": (-2_209_161_600, 86_400.0),
}
_DECIMAL_WORDS = {"comma": ",", "point": "."}
_BARE = re.compile(r"(?!(?i:null|true|false|nan|inf)$)[A-Za-z_][\w/.-]*", re.ASCII)


@dataclass(frozen=True)
class TableOptions:
    """`conf/data/base/table.yaml` describes each field. None leaves it to the file's content."""

    separator: str | None = None
    encoding: str | None = None
    header: bool | int | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    exclude: Sequence[ColumnKey] = ()
    date_format: str | None = None
    timezone: str | None = None
    skip_bad_rows: bool = False
    max_row_mb: int = 4
    prefix: str = ""  # of the options' names, for a second file: "graph_" or "node_"
    is_shared: bool = (
        False  # among files of any layout, so that one which does not apply is no fault
    )

    def __post_init__(self) -> None:
        for name, value in {
            "separator": as_separator(self.name("separator"), self.separator),
            "decimal": _DECIMAL_WORDS.get(str(self.decimal), self.decimal),
            "exclude": as_columns(self.name("exclude"), self.exclude),
        }.items():
            object.__setattr__(self, name, value)
        header, limit = self.header, self.max_row_mb
        is_pattern = self.date_format in (None, *EPOCHS) or "%" in str(self.date_format)
        for name, is_valid, wanted in (
            ("encoding", _is_encoding(self.encoding), "an encoding, such as cp1252 or utf-16"),
            (
                "header",
                isinstance(header, bool | None) or _is_count(header),
                "true, false or a line from 1",
            ),
            ("decimal", self.decimal in (None, ",", "."), "comma or point"),
            ("sheet", isinstance(self.sheet, str | int | None), "a name, or a position from 0"),
            ("date_format", is_pattern, f"a pattern such as '%d/%m/%Y', or {', '.join(EPOCHS)}"),
            ("timezone", _is_zone(self.timezone), "a time zone, such as Europe/Paris"),
            ("skip_bad_rows", isinstance(self.skip_bad_rows, bool), "true or false"),
            ("max_row_mb", _is_count(limit) and limit <= 1000, "a whole number from 1 to 1000"),
        ):
            require(is_valid, f"{self.name(name)} must be {wanted}, not {getattr(self, name)!r}")

    @classmethod
    def of(cls, options: Mapping[str, Any], prefix: str = "", is_shared: bool = False) -> Self:
        """From the `data.*` options, of which `graph_header` is the header of the graph's file."""
        names = [field.name for field in fields(cls) if field.name not in ("prefix", "is_shared")]
        given: dict[str, Any] = {name: options.get(_key(prefix, name)) for name in names}
        given = {name: value for name, value in given.items() if value is not None}
        return cls(**given, prefix=prefix, is_shared=is_shared)

    @property
    def is_default(self) -> bool:
        """Whether nothing is said that only a table could mean."""
        given = (self.separator, self.encoding, self.header, self.decimal, self.sheet)
        return given == (None,) * 5 and not (self.exclude or self.date_format)

    def name(self, option: str) -> str:
        return f"data.{_key(self.prefix, option)}"

    def advice(self, **values: Any) -> str:
        """These options of this file, as the user would type them."""
        return typed(**{_key(self.prefix, option): value for option, value in values.items()})


def typed(**values: Any) -> str:
    """`data.*` options in a form that passes through both a shell and Hydra."""
    overrides = []
    for option, value in values.items():
        text = f"data.{option}={_spelled(value)}"
        if re.search(r"[$`!]", text):  # a shell acts on these between double quotes
            text = shlex.quote(text.replace("'", '"'))
        elif re.search(r"['\[]", text):
            text = f'"{text}"'
        overrides.append(text)
    return " ".join(overrides)


def separator_word(separator: str) -> str:
    return next((word for word, own in SEPARATOR_WORDS.items() if own == separator), separator)


def as_separator(option: str, value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str) or not value or re.search(r'[\r\n"]', value):
        words = ", ".join([*SEPARATOR_WORDS, WHITESPACE])
        raise ConfigError(f"{option} must be {words} or the separator itself, not {value!r}")
    return SEPARATOR_WORDS.get(value, value.replace("\\t", "\t"))


def as_columns(option: str, value: Any) -> tuple[ColumnKey, ...]:
    """One column, a list of them or None, as a tuple."""
    columns = as_list(value)
    for column in columns:
        require(column is not None, f"{option} cannot list null")
        require(
            isinstance(column, str) or (type(column) is int and column >= 0),
            f"{option} takes a column's name, or its position from 0, not {column!r}",
        )
    return tuple(columns)


def as_list(value: Any) -> list[Any]:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


def _key(prefix: str, option: str) -> str:
    is_for_all_files = option in ("skip_bad_rows", "max_row_mb", "timezone")
    return option if is_for_all_files else prefix + option


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, str):
        return value if _BARE.fullmatch(value) else f"'{value}'"
    return "null" if value is None else str(value).lower()


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value >= 1


def _is_encoding(name: Any) -> bool:
    try:
        return name is None or codecs.decode(b"", name) == ""
    except (LookupError, TypeError, ValueError):
        return False


def _is_zone(name: Any) -> bool:
    try:
        return name is None or bool(ZoneInfo(name))
    except (LookupError, TypeError, ValueError, OSError):
        return False
