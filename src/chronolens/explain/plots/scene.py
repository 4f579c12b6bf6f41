"""Where each part of an explained link goes in its picture (SIG, figure 5).

The figure and the report draw the same scene. Lengths are in pixels, and y points down. A part's
rank is that of its best event, from 0: the part is in colour once more events than that are chosen.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal, Self
from unicodedata import east_asian_width

import numpy as np
import pandas as pd

WIDTH = 1040
_CENTRE, _HALF_LINK, _SPOKE, _ROW = WIDTH / 2, 140, 225, 31
_PER_SIDE, _IN_MIDDLE = 13, 6  # nodes; those of lower rank are drawn as one
_AGES_SHOWN = 2

Key = tuple[str, str]  # a node's kind and name
Side = Literal["left", "right", "middle"]
Point = complex  # x + iy


@dataclass(frozen=True)
class Node:
    at: Point
    name: str
    kind: str  # "node", "item" in a bipartite graph, or "others" for several
    rank: int
    side: Side | None = None  # None for an end of the explained link

    @property
    def label(self) -> str:
        return shortened(self.name, 20 if self.side else 15)

    @property
    def label_width(self) -> int:
        """In Latin letters, of which an East Asian character takes two."""
        return sum(1 + (east_asian_width(letter) in "WF") for letter in self.label)

    @property
    def label_at(self) -> Point:
        outward = math.copysign(17, self.at.imag) * 1j
        return self.at + {"left": -13, "right": 13, "middle": outward, None: 0}[self.side]


@dataclass(frozen=True)
class Curve:
    """A cubic Bézier curve."""

    points: tuple[Point, Point, Point, Point]

    @classmethod
    def between(cls, start: Point, end: Point, bend: float = 0.0) -> Self:
        """`bend` moves it to the left of its direction, as a share of its length."""
        step, aside = (end - start) / 3, (end - start) * bend * -1j
        return cls((start, start + step + aside, end - step + aside, end))

    @classmethod
    def loop(cls, at: Point, height: float) -> Self:
        return cls((at, at + height * (-0.6 - 1.33j), at + height * (0.6 - 1.33j), at))

    def at(self, t: float) -> Point:
        a, b, c, d = self.points
        return (1 - t) ** 3 * a + 3 * (1 - t) * t * ((1 - t) * b + t * c) + t**3 * d

    def head(self, t: float, forward: bool = True) -> tuple[Point, ...]:
        """The corners of an arrowhead."""
        along = self.at(t + 0.01) - self.at(t - 0.01)
        along *= (1 if forward else -1) / abs(along)
        return tuple(self.at(t) + along * corner for corner in (7, -6 + 5j, -3, -6 - 5j))


@dataclass(frozen=True)
class Edge:
    """All the events between two nodes."""

    curve: Curve
    heads: list[tuple[tuple[Point, ...], int]]  # for each direction: corners, and rank
    ranks: list[int]
    labels: list[str]  # labels[n]: the ages to show when its n best events are chosen
    label_at: Point
    added: bool  # a shift added all of its events


@dataclass(frozen=True)
class Scene:
    """The link's ends face each other, with shared partners between them and the rest outside."""

    link: Curve
    nodes: list[Node]
    edges: list[Edge]  # worst first, so that the best are drawn on top
    height: float  # y runs from -height / 2 to height / 2
    #: By rank, the score from 0 (the median, or below) to 1. A sparsity may well choose events that
    #: score no more than the rest, and those must not look like reasons.
    strength: list[float]

    @classmethod
    def of(cls, src: Any, dst: Any, events: pd.DataFrame, bipartite: bool) -> Self:
        """`events` are one query's, best first."""
        dst_kind = "item" if bipartite else "node"
        source, target = ("node", str(src)), (dst_kind, str(dst))
        pairs = [
            (("node", str(u)), (dst_kind, str(v)))
            for u, v in zip(events["src"], events["dst"], strict=True)
        ]
        nodes = _placed(source, target, pairs)
        start, end = nodes[source].at, nodes[target].at
        link = Curve.loop(start, -80) if source == target else Curve.between(start, end)
        edges = _edges([(nodes[u], nodes[v]) for u, v in pairs], events)
        reach = max(abs(node.at.imag) + 34 * bool(node.side) for node in nodes.values())
        drawn = list(dict.fromkeys(nodes.values()))
        return cls(link, drawn, edges, 2 * max(reach, 100), _strength(events["score"]))

    def width(self, rank: int) -> float:
        return 1.3 + 2.7 * self.strength[rank]

    def stands_out(self, rank: int) -> bool:
        return self.strength[rank] >= 0.2


def chosen_count(count: int, sparsity: float) -> int:
    """As in the faithfulness measures: the top ceil(s x candidates)."""
    return math.ceil(count * sparsity - 1e-9)


def shortened(name: object, length: int) -> str:
    """On one line, and cut in the middle, because long ids often differ only at their end."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def age_ticks(events: pd.DataFrame, count: int = 7) -> list[tuple[float, str]]:
    """Ages of some of the events, with their labels, well apart on a logarithmic axis."""
    by_age = events.sort_values("age")
    ages = by_age["age"].to_numpy(float)
    gap, ticks = np.log(ages[-1] / ages[0]) / count, [0]
    for index, age in enumerate(ages):
        if np.log(age / ages[ticks[-1]]) > gap:
            ticks.append(index)
    labelled = {by_age["age_label"].iloc[index]: float(ages[index]) for index in ticks}
    return [(age, label) for label, age in labelled.items()]


def _strength(scores: pd.Series) -> list[float]:
    score = np.nan_to_num(scores.to_numpy(float))
    lead = (score - np.median(score)).clip(min=0) if len(score) else score
    strength = lead / lead.max() if lead.any() else score == score[:1]  # most tie for the best
    return [float(value) for value in strength]


def _placed(source: Key, target: Key, pairs: list[tuple[Key, Key]]) -> dict[Key, Node]:
    rank: dict[Key, int] = {}
    partners: dict[Key, set[Key]] = defaultdict(set)
    for number, (u, v) in enumerate(pairs):
        for node, partner in ((u, v), (v, u)):
            rank.setdefault(node, number)
            partners[node].add(partner)

    sides: dict[Side, list[Key]] = {"left": [], "right": [], "middle": []}
    for number, key in enumerate(key for key in rank if key not in (source, target)):
        of_source, of_target = source in partners[key], target in partners[key]
        if source == target:
            sides["right" if number % 2 else "left"].append(key)
        else:
            side: Side = "middle" if of_source == of_target else "left" if of_source else "right"
            sides[side].append(key)

    half = 0 if source == target else _HALF_LINK
    nodes = {
        source: Node(complex(_CENTRE - half), source[1], source[0], 0),
        target: Node(complex(_CENTRE + half), target[1], target[0], 0),
    }
    for side, keys in sides.items():
        limit = _IN_MIDDLE if side == "middle" else _PER_SIDE
        count = min(len(keys), limit)
        for slot, key in enumerate(keys[:count]):
            at = _in_middle(slot) if side == "middle" else _on_arc(slot, count, side, half)
            nodes[key] = Node(at, key[1], key[0], rank[key], side)
        if len(keys) > limit:
            rest = keys[limit - 1 :]
            others = Node(at, f"{len(rest):,} others", "others", rank[rest[0]], side)
            nodes |= dict.fromkeys(rest, others)
    return nodes


def _in_middle(slot: int) -> Point:
    """In turn above and below the link, the best nearest to it."""
    return complex(_CENTRE, (100 + 48 * (slot // 2)) * (1 if slot % 2 else -1))


def _on_arc(slot: int, count: int, side: Side, half: float) -> Point:
    """The best at the top, in rows, so that names never overlap."""
    y = (slot - (count - 1) / 2) * min(_ROW * _PER_SIDE / count, 1.6 * _ROW)
    x = half + _SPOKE * math.sqrt(1 - (y / 250) ** 2)
    return complex(_CENTRE + (x if side == "right" else -x), y)


def _edges(pairs: list[tuple[Node, Node]], events: pd.DataFrame) -> list[Edge]:
    bundles: dict[tuple[Node, ...], list[int]] = defaultdict(list)
    for rank, pair in enumerate(pairs):
        # Between the link's ends, each direction has its own edge. Others start at the end.
        outward = sorted(pair, key=lambda node: (bool(node.side), node.at.real, node.at.imag))
        bundles[tuple(outward) if outward[1].side else pair].append(rank)
    added = events["added"].to_numpy(bool)
    ages = [f"{age}{'*' * int(mark)}" for age, mark in zip(events["age_label"], added, strict=True)]

    edges = []
    for (start, end), ranks in reversed(bundles.items()):
        curve, label_t, forward_t = _route(start, end)
        best = {pairs[rank] == (start, end): rank for rank in reversed(ranks)}
        heads = [
            (curve.head(forward_t if forward else 0.37, forward), rank)
            for forward, rank in best.items()
        ]
        first = [ages[rank] for rank in ranks[:_AGES_SHOWN]]
        labels = [
            " · ".join(first[:n]) if n <= _AGES_SHOWN else f"{first[0]}, {n - 1} more"
            for n in range(len(ranks) + 1)
        ]
        edges.append(Edge(curve, heads, ranks, labels, curve.at(label_t), all(added[ranks])))
    return edges


def _route(start: Node, end: Node) -> tuple[Curve, float, float]:
    """A curve, and how far along it the label and the forward arrowhead go."""
    if start == end:
        return Curve.loop(start.at, 30 if start.side else 72), 0.5, 0.8
    if not end.side:
        return Curve.between(start.at, end.at, bend=0.22), 0.5, 0.72
    return Curve.between(start.at, end.at, bend=0.2 if start.side else 0), 0.64, 0.9
