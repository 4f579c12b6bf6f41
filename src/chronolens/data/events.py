"""A stream of events as arrays in time order, with the way back to the user's rows."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from chronolens.data.stored import load_columns, save_columns, sound
from chronolens.io import cache
from chronolens.io.cells import Cells, as_cells, is_numeric

if TYPE_CHECKING:
    from chronolens.data.schema import Schema

HISTORY_FILE = "history.parquet"  # a run folder's own copy of the events
_ARRAYS = ("src", "dst", "time", "row", "features", "type", "part")
_FACTS = ("name", "digest", "notes", "num_rows")
_MAPPED_ABOVE = 1_000_000  # events: a larger history is unpacked once, into the cache


@dataclass(frozen=True, eq=False)
class MappedArrays:
    """Arrays that are copy-on-write maps of files with spare rows at their end.

    A longer array is another map of the same file, so adding rows costs only the pages they touch.
    """

    folder: Path
    arrays: dict[str, np.ndarray]
    unchanged: int  # their first rows, which are as in the files

    def longer(self, name: str, old: np.ndarray, length: int) -> np.ndarray | None:
        """An array of `length` rows that begins as `old` does, if the file has room."""
        with suppress(OSError, ValueError):  # the entry has been evicted
            if old is self.arrays.get(name) and len(new := _mapped(self.folder, name)) >= length:
                new[self.unchanged : len(old)] = old[self.unchanged :]
                return new[:length]
        return None


@dataclass(frozen=True, eq=False)
class EventTable:
    """Events, stably sorted by time. An event's position is its index in that order."""

    name: str  # for messages
    digest: str  # a hash of what was read, whatever the file's format
    schema: Schema
    src: np.ndarray  # int64[E]; nodes are numbered as they first appear in time
    dst: np.ndarray  # int64[E]
    time: np.ndarray  # float64[E], since the clock's origin
    row: np.ndarray  # int64[E], the data row in the user's file, from 0
    features: np.ndarray  # float32[E, F], unscaled, categories one-hot
    part: np.ndarray | None = None  # int8[E]: 0 train, 1 validation, 2 test
    causes: np.ndarray | None = None  # int64[E, K] positions, padded with -1; generated data only
    written_time: Cells | None = None  # [E], as in the file
    notes: tuple[tuple[str, str], ...] = ()  # how the file was understood
    num_rows: int = 0  # of the file, skipped ones included
    type: np.ndarray | None = None  # int64[E], into `schema.types`
    mapped: MappedArrays | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.time)

    @property
    def node_features(self) -> np.ndarray | None:
        return self.schema.node_features

    def frame(self, positions: Any) -> pd.DataFrame:
        """The events at `positions` as the user wrote them: row, src, dst, time and any type."""
        positions = np.asarray(positions, dtype=np.int64).ravel()
        if self.written_time is None:
            time = self.schema.clock.format(self.time[positions])
        else:
            time = _take(self.written_time, positions % len(self)).to_pandas()
        frame = pd.DataFrame(
            {
                "row": self.row[positions],
                "src": self.schema.node_ids(self.src[positions]),
                "dst": self.schema.node_ids(self.dst[positions]),
                "time": time,
            }
        )
        if self.type is not None:
            frame["type"] = np.array(self.schema.types, object)[self.type[positions]]
        return frame

    def describe(self) -> list[tuple[str, str]]:
        """What was understood, as labelled lines of plain text."""
        schema = self.schema
        nodes = f"{schema.num_nodes:,}"
        if schema.bipartite:
            items = int(schema.is_item.sum())
            nodes += f" (bipartite: {schema.num_nodes - items:,} sources, {items:,} destinations)"
        first, last = self.frame([0, -1])["time"]
        span = schema.clock.describe(float(self.time[-1] - self.time[0]))
        return [
            ("Data", self.name),
            *self.notes,
            ("Events", f"{len(self):,}"),
            ("Nodes", nodes),
            ("Time span", f"{first} to {last} ({span})"),
        ]

    def take(self, positions: np.ndarray) -> Self:
        """The events at `positions`, which must leave them in time order."""
        taken: dict[str, Any] = {name: array[positions] for name, array in self._arrays()}
        if self.written_time is not None:
            taken["written_time"] = _take(self.written_time, positions)
        return replace(self, **taken, mapped=None)

    def widths_until(self, end: int) -> list[int]:
        """Each feature's width, counting only the categories of the first `end` events."""
        widths, start = [], 0
        for feature in self.schema.features:
            width = feature.width
            if feature.kind == "category":  # they are in order of appearance
                width = int(self.features[:end, start : start + width].any(axis=0).sum())
            widths.append(width)
            start += feature.width
        return widths

    def narrowed(self, widths: list[int] | None) -> Self:
        """With only the first categories of each feature. The others then count as none."""
        if widths is None or sum(widths) == self.features.shape[1]:
            return self
        features, is_kept = [], []
        for feature, width in zip(self.schema.features, widths, strict=True):
            features.append(replace(feature, width=width, categories=feature.categories[:width]))
            is_kept += [index < width for index in range(feature.width)]
        schema = replace(self.schema, features=tuple(features))
        return replace(self, schema=schema, features=self.features.compress(is_kept, axis=1))

    def without(self, held: EventTable) -> Self:
        """The events that `held` lacks. Of one that this has three times and `held` once, two.

        Their rows are numbered as if the file lacked the rows that `held` has counted.
        """
        times = np.unique(self.time)
        starts, ends = held.time.searchsorted(times), held.time.searchsorted(times, side="right")
        counts = ends - starts
        alike = np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)
        alike = alike[np.isin(held.src[alike], self.src)]
        if not len(alike):
            return self
        own, theirs = self._identities(np.arange(len(self))), held._identities(alike)
        _, event = np.unique(np.concatenate([own, theirs]), return_inverse=True)
        num_held = np.bincount(event[len(own) :], minlength=len(event))
        copy_number = pd.Series(event[: len(own)]).groupby(event[: len(own)]).cumcount().to_numpy()
        is_new = copy_number >= num_held[event[: len(own)]]
        if is_new.all():
            return self
        # `held` has also counted the skipped rows among its own, and those at its end.
        skipped_at_end = held.num_rows - 1 - held.row.max()
        is_counted = np.arange(self.num_rows) > self.row[~is_new].max() + skipped_at_end
        is_counted[self.row[is_new]] = True
        new = self.take(np.flatnonzero(is_new))
        return replace(new, row=is_counted.cumsum()[new.row] - 1, num_rows=int(is_counted.sum()))

    def followed_by(self, later: EventTable) -> Self:
        """As if both stood in one file, without a split. `later` was read through this schema."""
        joined = replace(
            self,
            schema=later.schema,
            digest=cache.digest_of([self.digest, later.digest]),
            num_rows=self.num_rows + later.num_rows,
            part=None,
        )
        if not len(later):
            return joined
        place = self.time.searchsorted(later.time, side="right")
        start, length = int(place[0]), len(self) + len(later)  # usually near the end
        moved = len(self) - start
        tail = np.insert(np.arange(moved), place - start, moved + np.arange(len(later)))
        later = replace(later, row=later.row + self.num_rows)
        arrays: dict[str, Any] = {}
        remapped = {}
        for name, old in joined._arrays():
            new = self.mapped.longer(name, old, length) if self.mapped else None
            if new is None:
                new = np.empty((length, *old.shape[1:]), old.dtype)
                new[:start] = old[:start]
            else:
                remapped[name] = new
            new[start:] = np.concatenate([old[start:], getattr(later, name)])[tail]
            arrays[name] = new
        mapped = None
        if self.mapped and remapped:
            unchanged = min(self.mapped.unchanged, start)
            mapped = replace(self.mapped, arrays=remapped, unchanged=unchanged)
        written = None
        if both := self._written_alike(later):
            old_times, new_times = map(_chunked, both)
            rest = pa.concat_arrays([*old_times[start:].chunks, *new_times.chunks]).take(tail)
            written = pa.chunked_array([*old_times[:start].chunks, rest])
        return replace(joined, **arrays, written_time=written, mapped=mapped)

    def write(self, file: Path) -> None:
        """As one compact Parquet file with checksums. The schema is saved apart from it."""
        columns = {**dict(self._arrays()), "written_time": self.written_time}
        save_columns(file, columns, **self._facts())

    @classmethod
    def read(cls, file: Path, schema: Schema) -> EventTable:
        """What `write` wrote."""

        def unpacked() -> EventTable:
            saved = load_columns(file)
            saved.setdefault("features", np.zeros((len(saved["time"]), 0), np.float32))
            return cls._restored(saved, schema)

        with sound(file):
            if pq.read_metadata(file).num_rows <= _MAPPED_ABOVE:
                return unpacked()
            key = ("history", cache.code_digest(cls), cache.file_digest(file))
            return cls.load(cache.cached(key, lambda folder: unpacked().save(folder)), schema)

    def save(self, folder: Path) -> None:
        """For the cache, in forms that can be memory-mapped. The schema is saved apart."""
        for name, array in self._arrays():
            shape = (len(self) + len(self) // 16, *array.shape[1:])  # the spare rows take no disk
            with (folder / f"{name}.npy").open("wb") as file:
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                size = file.tell() + shape[0] * array[:1].nbytes
                array.tofile(file)
                file.truncate(size)
        times = pa.table({"time": self.written_time or pa.nulls(len(self))})
        with pa.ipc.new_file(str(folder / "written_time.arrow"), times.schema) as file:
            file.write_table(times)
        (folder / "events.json").write_text(json.dumps(self._facts()), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, schema: Schema) -> Self:
        """Map a saved table copy-on-write: torch wants writable arrays, and jobs share pages."""
        times = pa.ipc.open_file(pa.memory_map(str(folder / "written_time.arrow"))).read_all()[0]
        names = [name for name in _ARRAYS if (folder / f"{name}.npy").exists()]
        arrays: dict[str, Any] = {name: _mapped(folder, name)[: len(times)] for name in names}
        saved = json.loads((folder / "events.json").read_text(encoding="utf-8")) | arrays
        saved["written_time"] = None if times.null_count else times
        return cls._restored(saved | {"mapped": MappedArrays(folder, arrays, len(times))}, schema)

    @classmethod
    def _restored(cls, saved: dict[str, Any], schema: Schema) -> Self:
        saved["notes"] = tuple(map(tuple, saved["notes"]))
        return cls(schema=schema, **saved)

    def _arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        """Those that have a row for each event."""
        for name in _ARRAYS:
            if (array := getattr(self, name)) is not None:
                yield name, array

    def _facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FACTS}

    def _identities(self, positions: np.ndarray) -> np.ndarray:
        """For each event one value, which is equal where ends, time, type and features are."""
        columns = [self.src, self.dst, self.time, self.features]
        if self.type is not None:
            columns.append(self.type)
        table = np.column_stack([column[positions] for column in columns]) + 0.0  # -0 becomes 0
        return np.ascontiguousarray(table).view(f"V{table[:1].nbytes}").ravel()

    def _written_alike(self, later: EventTable) -> tuple[Cells, Cells] | None:
        """Both tables' times as the user wrote them, in one type: this table's, if it can be."""
        old, new = self.written_time, later.written_time
        if old is None or new is None:
            return None
        clock = self.schema.clock
        if old.type == new.type and (not clock.has_dates or not is_numeric(old)):
            return old, new
        if not clock.has_dates:
            return old.cast(pa.float64(), safe=False), new.cast(pa.float64(), safe=False)
        with suppress(pa.ArrowInvalid):  # a later time may be finer than this type can hold
            if not pa.types.is_temporal(old.type):
                return old, as_cells(clock.format(later.time)).cast(old.type)
            if pa.types.is_timestamp(old.type) and old.type.tz == clock.zone:
                return old, as_cells(clock.dates(later.time)).cast(old.type)
        return None


def _mapped(folder: Path, name: str) -> np.ndarray:
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c"))


def _take(cells: Cells, positions: np.ndarray) -> pa.Array:
    """Arrow's own `take` would first join all the chunks."""
    chunks = _chunked(cells).chunks
    ends = np.cumsum([len(chunk) for chunk in chunks])
    chunk_of = ends.searchsorted(positions, side="right")
    parts = [
        chunk.take(positions[chunk_of == index] - (ends[index] - len(chunk)))
        for index, chunk in enumerate(chunks)
    ]
    if len(parts) == 1:
        return parts[0]
    return pa.concat_arrays(parts).take(np.argsort(np.argsort(chunk_of, kind="stable")))


def _chunked(cells: Cells) -> pa.ChunkedArray:
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
