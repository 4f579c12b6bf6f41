"""The Temporal Graph Benchmark's link sets: an edge list, and stored negatives beside it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.events import EventTable
from chronolens.data.features import FeatureEncoder
from chronolens.data.ranking_queries import CandidateLists
from chronolens.data.readers.event_file import JodieFile, reading_code
from chronolens.data.rows import EventRows
from chronolens.errors import DataError, require
from chronolens.io import cache
from chronolens.io.format import Columns
from chronolens.io.pickles import read_lists
from chronolens.io.sources import existing_file
from chronolens.io.table import Table

IN_JODIE_LAYOUT = ("wiki", "subreddit", "lastfm", "uci", "enron")
#: The sets whose rows begin with time, source and destination, and their columns of numbers.
TIME_FIRST = {"coin": [3], "review": [3], "comment": [3, 4], "flight": []}
_FILE = re.compile(r"(tgbl-(\w+?))_edgelist(_v\d+)?\.csv(\.\w+)?")


@dataclass(eq=False)
class TgbFile(JodieFile):
    """A file named as TGB names it, such as `tgbl-wiki_edgelist_v2.csv`: that tells its layout."""

    layout = "tgb"

    def __post_init__(self) -> None:
        super().__post_init__()
        name = Path(self.path).name if isinstance(self.path, str | os.PathLike) else ""
        found, known = _FILE.fullmatch(name), [*IN_JODIE_LAYOUT, *TIME_FIRST]
        require(
            found and found[2] in known,
            f"data.path must be a file named tgbl-<set>_edgelist[_v2].csv, not {name!r}. "
            f"The sets are {', '.join(known)}",
        )
        assert found
        self._stem, self._set, self._version = found[1], found[2], found[3] or ""

    def candidate_lists(self, table: EventTable) -> CandidateLists | None:
        """TGB's negatives for the events of `table`, or None if neither of its files is there."""
        folder = existing_file(self.path).parent
        paths = [folder / f"{self._stem}_{part}_ns{self._version}.pkl" for part in ("val", "test")]
        if not any(path.exists() for path in paths):
            return None

        def build(entry: Path) -> None:
            for name, array in vars(self._matched(table, paths)).items():
                np.save(entry / f"{name}.npy", array)

        digests = [cache.file_digest(existing_file(path)) for path in paths]
        entry = cache.cached(["tgb", reading_code(self), self._set, table.digest, digests], build)
        names = ("start", "end", "nodes")
        return CandidateLists(*(np.load(entry / f"{name}.npy", mmap_mode="r") for name in names))

    def _matched(self, table: EventTable, paths: list[Path]) -> CandidateLists:
        numbers = self._tgb_numbers(table)
        known = pd.Index(numbers)

        def read(path: Path) -> tuple[np.ndarray, ...]:
            keys, lengths, negatives = read_lists(path)
            node = known.get_indexer(pd.Index(negatives)).astype(np.int32)
            # TGB draws from a range of numbers. One that no event has is a node without a past.
            node[node < 0] = len(numbers)
            return keys, lengths, node

        keys, lengths, nodes = zip(*map(read, paths), strict=True)
        listed = pd.MultiIndex.from_arrays(list(np.concatenate(keys).T))
        if not listed.is_unique:
            raise DataError(f"{paths[0]} and {paths[1].name} list the same events")
        time = table.schema.clock.origin + np.floor(table.time).astype(np.int64)
        events = pd.MultiIndex.from_arrays([numbers[table.src], numbers[table.dst], time])
        entry, length = listed.get_indexer(events), np.concatenate(lengths)
        end = np.append(length.cumsum(), -1)[entry]  # an unlisted event gets -1
        return CandidateLists(end - np.append(length, 0)[entry], end, np.concatenate(nodes))

    def _tgb_numbers(self, table: EventTable) -> np.ndarray:
        """[V] the number by which TGB's loader calls each node."""
        if self._set in TIME_FIRST:  # as they first appear in the file
            ends = np.stack([table.src, table.dst], axis=1)[np.argsort(table.row)]
            return np.argsort(pd.unique(ends.ravel()))
        try:
            ids = np.asarray(table.schema.nodes.ids.cast(pa.int64()))
        except pa.ArrowInvalid:
            raise DataError(f"{table.name}: the ids of this TGB set must be integers") from None
        is_item = table.schema.is_item
        return np.where(is_item, ids + ids[~is_item].max() + 1, ids)

    def _given_columns(self) -> dict[str, Columns]:
        if self._set in TIME_FIRST:
            return {"time": 0, "src": 1, "dst": 2}
        return super()._given_columns()

    def _is_bipartite(self, rows: EventRows) -> bool:
        return self._set in IN_JODIE_LAYOUT

    def _encoder(self, table: Table, roles: dict[str, int]) -> FeatureEncoder:
        if self._set in IN_JODIE_LAYOUT:
            return super()._encoder(table, roles)
        wanted = TIME_FIRST[self._set] if self.features else []
        return FeatureEncoder(table, [table.find(position, "data.features") for position in wanted])
