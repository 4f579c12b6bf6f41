"""Nodes as a sentence names them."""

from dataclasses import dataclass, field

import numpy as np

from chronolens.data.schema import Schema

MAX_NAMES = 3


@dataclass(frozen=True, eq=False)
class Names:
    schema: Schema
    _known: dict[int, str] = field(default_factory=dict)
    _labels: set[str] = field(default_factory=set)  # the names that start with a word of ours

    def __call__(self, node: int) -> str:
        """A bare number is told as `node 17`, or by its side where both sides have a 17."""
        if node not in self._known:
            name = str(self.schema.node_ids([node])[0])
            if name.lstrip("-").isdigit():
                side = "destination" if self.schema.is_item[node] else "source"
                name = f"{side if self.schema.bipartite else 'node'} {name}"
                self._labels.add(name)
            self._known[node] = name
        return self._known[node]

    def listed(self, nodes: np.ndarray) -> str:
        """`A, B and C`, or `A, B and 5 others`."""
        names = [self(node) for node in nodes[: MAX_NAMES - (len(nodes) > MAX_NAMES)]]
        if len(nodes) > MAX_NAMES:
            names.append(f"{len(nodes) - len(names):,} others")
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

    def opening(self, clause: str) -> str:
        """With a capital, unless it starts with one of the user's own names."""
        is_ours = " ".join(clause.split(" ", 2)[:2]).rstrip(",") in self._labels
        return clause[0].upper() + clause[1:] if is_ours else clause
