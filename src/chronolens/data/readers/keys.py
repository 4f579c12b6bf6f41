"""The `data.*` options that several readers share, and the checks of their values."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args

import pandas as pd

from chronolens.data.spelling import Spelling
from chronolens.errors import ConfigError, require
from chronolens.io.options import ColumnKey, as_list, as_separator

AROUND_LISTED_IDS = " \t\u00a0[]'\""  # as in `['a', 'b']`, which pandas writes for a list
Columns = ColumnKey | Sequence[ColumnKey] | None


@dataclass(eq=False, kw_only=True)
class TableKeys:
    """`conf/data/base/table.yaml` describes each field."""

    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    exclude: Columns = None
    timezone: str | None = None
    skip_bad_rows: bool = False
    max_row_mb: int = 4
    ids: Spelling | None = None  # None: as "exact", but with the warnings that "exact" turns off


@dataclass(eq=False, kw_only=True)
class NodeFileKeys:
    """`conf/data/base/node_file.yaml` describes each field."""

    node_id: ColumnKey | None = None
    node_exclude: Columns = None
    node_separator: str | None = None
    node_encoding: str | None = None
    node_header: bool | int | None = None
    node_decimal: str | None = None
    node_sheet: str | int | None = None


@dataclass(frozen=True)
class IdOptions:
    """How the cells of a source or a destination become ids."""

    ids: Spelling | None = None
    skip_ids: tuple[str, ...] = ()
    id_separator: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        ids = options.get("ids")
        choices = get_args(Spelling)
        require(ids in (None, *choices), f"data.ids must be {', '.join(choices)}, not {ids!r}")
        skipped: list[str] = []
        for value in as_list(options.get("skip_ids")):  # Hydra reads a bare NULL as None
            skipped += ["NULL", "null"] if value is None else [str(value)]
        separator = as_separator("data.id_separator", options.get("id_separator"))
        return cls(ids, tuple(skipped), separator)

    @property
    def spelling(self) -> Spelling:
        return self.ids or "exact"


def check_source(option: str, source: object) -> None:
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise ConfigError(f"data.{option} must be a file's path, not {source!r}")


def check_column(option: str, column: object) -> None:
    is_position = type(column) is int and column >= 0
    require(
        column is None or is_position or isinstance(column, str),
        f"data.{option} takes a column's name, or its position from 0, not {column!r}",
    )


def check_switch(option: str, value: object) -> None:
    require(isinstance(value, bool), f"data.{option} must be true or false, not {value!r}")


def checked_time(value: Any) -> Columns:
    """`data.time`: a column, or a list of those that are joined."""
    parts = as_list(value)
    require(value is None or (parts and None not in parts), "data.time must name a column")
    for part in parts:
        check_column("time", part)
    return parts if len(parts) > 1 else next(iter(parts), None)


def require_unset(options: Mapping[str, Any], names: Sequence[str], reason: str) -> None:
    for name in names:
        require(options.get(name) is None, f"data.{name} {reason}")
