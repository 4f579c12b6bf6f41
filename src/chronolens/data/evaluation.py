"""The fixed queries on which every model of a stream is scored."""

import hashlib
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from chronolens.data.batches import LabelledLinks
from chronolens.data.generated.table import GeneratedTable
from chronolens.data.negatives import HistoricalPairs, RandomDestinations, with_negatives
from chronolens.data.pairs import distinct_nodes
from chronolens.data.protocol import BLOCK, EVALUATION_SEED, LARGEST_SAMPLE
from chronolens.data.ranking_queries import CandidateLists, RankingQueries
from chronolens.data.split_stream import SplitStream
from chronolens.data.splits import PARTS
from chronolens.errors import DataError

#: Each draw has a random stream of its own.
_DRAWS = {"random": 0, "historical": 1, "inductive": 2, "ranked": 4, "sample": 5, "new nodes": 6}


class EvaluationSets:
    """Nothing here depends on the model, its seed, the batch size or the number of devices."""

    def __init__(self, data: SplitStream) -> None:
        self.data, self.table, self.protocol = data, data.table, data.protocol
        self._examples: dict[str, LabelledLinks] = {}

    def examples(self, part: str) -> LabelledLinks:
        """A split's events, or a sample of a long split's, each with one random negative."""
        if part not in self._examples:
            positions = self._affordable(part)
            positives = self.data.links(positions)
            negatives = self.data.sampler(part).draw(positives, 1, _rng(part, "random"))
            if isinstance(self.table, GeneratedTable) and self.table.decoy is not None:
                decoys = torch.from_numpy(self.table.decoy[positions, None])
                negatives = replace(negatives, dst=decoys)
            links = with_negatives(positives, negatives)
            self._examples[part] = LabelledLinks(links, positions, ("random",))
        return self._examples[part]

    @cached_property
    def final_examples(self) -> dict[str, LabelledLinks]:
        """What the best checkpoint is scored on: every kind of negative."""
        pairs = HistoricalPairs(self.table.src, self.table.dst, self.table.time)
        sets = {part: self._with_every_kind(part, pairs) for part in ("val", "test")}
        if self.protocol.new_nodes_apart and (apart := self._of_new_nodes()) is not None:
            sets["new_node"] = apart
        return sets

    def is_sampled(self, part: str) -> bool:
        limit = self.protocol.sample_above
        return limit is not None and len(self.data.scored(part)) > limit

    def ranking_queries(self, part: str, count: int | None = None) -> RankingQueries:
        """The first `count` of a split's events in a seeded order, so that samples are nested."""
        positions = _rng(part, "ranked").permutation(self.data.scored(part))[:count]
        if self.protocol.both_directions:
            positions = positions.repeat(2)
            links = self.data.links(positions)
            links = replace(links, inverse=torch.arange(len(links)) % 2 == 1)
            return RankingQueries(positions, links, self.candidates(part), self_loops=True)
        links, self_loops = self.data.links(positions), self._has_self_loops(part)
        return RankingQueries(positions, links, self.candidates(part), self_loops, self.lists)

    def candidates(self, part: str) -> Tensor:
        """The nodes among which an answer of the split is ranked."""
        nodes = [self.data.pool("dst", part)]
        if self.protocol.both_directions:
            nodes.append(self.data.pool("src", part))
        if self.lists:
            nodes.append(self.lists.nodes)
        return torch.from_numpy(distinct_nodes(*nodes))

    @cached_property
    def lists(self) -> CandidateLists | None:
        """Those that came with the data, if the protocol wants them."""
        if not (self.protocol.stored_rivals and hasattr(self.data.reader, "candidate_lists")):
            return None
        lists: CandidateLists | None = self.data.reader.candidate_lists(self.table)
        later = np.concatenate([self.data.split.val, self.data.split.test])
        if lists and len(unlisted := later[lists.end[later] < 0]):
            raise DataError(
                f"{self.table.name}: TGB's files of negatives lack {len(unlisted):,} validation or "
                f"test events, such as data row {self.table.row[unlisted[0]]}. They go with TGB's "
                "edge list and the default data.split. protocol.stored_rivals=false does without"
            )
        return lists

    def block_starts(self, positions: np.ndarray) -> Tensor:
        """The first time of the block of its split that holds each event."""
        scored = self.data.scored("val" if positions[0] < self.data.split.test[0] else "test")
        first = scored[scored.searchsorted(positions) // BLOCK * BLOCK]
        return torch.from_numpy(self.table.time[first])

    @cached_property
    def digest(self) -> str:
        """Of the history and the stored lists."""
        stream, digest = self.data.past.history.stream, hashlib.sha256()
        arrays = [stream.src.numpy(), stream.dst.numpy(), stream.time.numpy()]
        if stream.type is not None:
            arrays.append(stream.type.numpy())
        if self.lists:
            arrays += vars(self.lists).values()
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def frame(self, examples: LabelledLinks) -> pd.DataFrame:
        """The true events, then each kind of negative, in the user's ids and times."""
        true, schema = self.table.frame(examples.position), self.table.schema
        parts = [true.assign(kind="true", label=1)]
        for column, kind in enumerate(examples.kinds, start=1):
            links = examples.links[:, column]
            moved = not links.time.equal(examples.links.time[:, 0])
            parts.append(
                true.assign(
                    src=schema.node_ids(links.src.numpy()),
                    dst=schema.node_ids(links.dst.numpy()),
                    time=schema.clock.format(links.time.numpy()) if moved else true["time"],
                    kind=kind,
                    label=0,
                )
            )
        return pd.concat(parts, ignore_index=True).rename_axis("query").reset_index()

    def _has_self_loops(self, part: str) -> bool:
        """Whether one is predicted by the end of the split."""
        is_loop = self.table.src == self.table.dst
        parts = PARTS[: PARTS.index(part) + 1]
        return any(is_loop[self.data.scored(earlier)].any() for earlier in parts)

    def _affordable(self, part: str) -> np.ndarray:
        """A long split's sample holds whole blocks where the figures are means over blocks."""
        positions = self.data.scored(part)
        if not self.is_sampled(part):
            return positions
        size = self.protocol.block or 1
        count = min(LARGEST_SAMPLE, self.protocol.sample_above or 0) // size
        drawn = np.sort(_rng(part, "sample").choice(len(positions) // size, count, replace=False))
        return positions[(drawn[:, None] * size + np.arange(size)).ravel()]

    def _with_every_kind(self, part: str, pairs: HistoricalPairs) -> LabelledLinks:
        base, scored = self.examples(part), self.data.scored(part)
        first = scored.searchsorted(base.position) // BLOCK * BLOCK
        last = np.minimum(first + BLOCK, len(scored)) - 1
        blocks = np.stack([scored[first], scored[last]], axis=1)
        positives, start = base.links[:, 0], self.table.time[self.data.split[part][0]]
        historical = pairs.draw(positives, blocks, _rng(part, "historical"))
        inductive = pairs.draw(positives, blocks, _rng(part, "inductive"), since=start)
        links = with_negatives(positives, base.links[:, 1:], historical, inductive)
        return LabelledLinks(links, base.position, ("random", "historical", "inductive"))

    def _of_new_nodes(self) -> LabelledLinks | None:
        """As DyGLib has it: a split of their own, with negatives among its own destinations."""
        positions = self.examples("test").position
        positions = positions[self.data.subsets(positions)["new_node"]]
        if not len(positions):
            return None
        avoid = self.data.true_events if self.protocol.check_negatives else None
        sampler = RandomDestinations(distinct_nodes(self.table.dst[positions]), avoid)
        positives = self.data.links(positions)
        negatives = sampler.draw(positives, 1, _rng("test", "new nodes"))
        return LabelledLinks(with_negatives(positives, negatives), positions, ("random",))


def _rng(part: str, draw: str) -> np.random.Generator:
    return np.random.default_rng([EVALUATION_SEED, PARTS.index(part), _DRAWS[draw]])
