"""Where each part of an explained link goes in its picture (SIG, figure 5).

The figure and the report draw the same scene. Lengths are in pixels, and y points down from the
middle. A part is drawn as its strongest event is, and is in colour once that event is shown.
"""

import math
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, Self

from chronolens.explain.names import shortened
from chronolens.explain.plots.evidence import ShownEvent, ShownLink
from chronolens.explain.plots.figure import WIDTH

#: Whose partner a node is: the source's, the destination's, or that of both.
Group = Literal["source", "destination", "shared"]
#: Which part of a partner's name stands nearest to its dot, as in SVG's text-anchor.
Anchor = Literal["start", "middle", "end"]
Point = complex  # x + iy
NodeKey = tuple[str, str]  # a node's kind and name


class WideLayout:
    """The link's ends face each other, with shared partners between them and the rest outside."""

    width, bend, name_length = WIDTH, 0.22, 22
    #: How far along an edge its label stands: between the ends, and from an end to a partner.
    meeting_label, partner_label = 0.5, 0.64
    #: The partners of one end, and the shared ones. Those of lower rank are drawn as one.
    own_room, shared_room = 13, 6
    ends = complex(WIDTH / 2 - 140), complex(WIDTH / 2 + 140)

    def partner(self, group: Group, slot: int, count: int) -> tuple[Point, Anchor]:
        if group == "shared":  # in turn above and below the link, the best nearest to it
            away = 100 + 48 * (slot // 2)
            return complex(WIDTH / 2, away if slot % 2 else -away), "middle"
        y = (slot - (count - 1) / 2) * min(31 * 13 / count, 50)  # rows, so names never overlap
        x = self.ends[1].real + 210 * math.sqrt(1 - (y / 250) ** 2)
        return (complex(WIDTH - x, y), "end") if group == "source" else (complex(x, y), "start")


class NarrowLayout(WideLayout):
    """For a phone: the link points down, and the partners stand in one column beside it."""

    width, bend, name_length = 340, 0.36, 14
    meeting_label, partner_label = 0.22, 0.7
    own_room, shared_room = 4, 3
    ends = complex(84, -88), complex(84, 88)

    def partner(self, group: Group, slot: int, count: int) -> tuple[Point, Anchor]:
        if group == "shared":
            return complex(228, 36 * (slot - (count - 1) / 2)), "start"
        y = 96 + 34 * slot
        return complex(228, -y if group == "source" else y), "start"


@dataclass(frozen=True)
class SceneNode:
    at: Point
    name: str
    kind: str  # "node", "item" in a bipartite graph, or "others" for several
    #: Of a partner, and not of the link's own ends: its strongest event, and its name's place.
    event: ShownEvent | None = None
    anchor: Anchor = "middle"
    label: str = ""

    @property
    def lines(self) -> list[str]:
        """Of an end, whose name stands in a box."""
        return textwrap.wrap(shortened(self.name, 54), 20)

    @property
    def label_at(self) -> Point:
        outward = math.copysign(17, self.at.imag) * 1j
        return self.at + {"end": -13, "start": 13, "middle": outward}[self.anchor]


@dataclass(frozen=True)
class Bezier:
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

    def head(self, t: float, forward: bool = True) -> list[Point]:
        """The corners of an arrowhead."""
        along = self.at(t + 0.01) - self.at(t - 0.01)
        along *= (1 if forward else -1) / abs(along)
        return [self.at(t) + along * corner for corner in (7, -6 + 5j, -3, -6 - 5j)]


@dataclass(frozen=True)
class SceneEdge:
    """All the events between two nodes, the strongest first."""

    events: list[ShownEvent]
    curve: Bezier
    heads: list[list[Point]]  # one for each direction
    label_at: Point

    @property
    def label(self) -> str:
        more = len(self.events) - 1
        return self.events[0].age_label + (f", {more} more" if more else "")

    def label_of(self, chosen: int) -> str:
        """Where only the `chosen` best of all events are in colour."""
        shown = sum(event.is_shown(chosen) for event in self.events)
        if shown == len(self.events):
            return self.label
        return f"{self.events[0].age_label}, {shown} of {len(self.events)}"


@dataclass(frozen=True)
class Scene:
    link: Bezier
    nodes: list[SceneNode]
    edges: list[SceneEdge]  # weakest first, so that the strongest are drawn on top
    width: float
    height: float

    @classmethod
    def of(cls, shown: ShownLink, layout: WideLayout) -> Self:
        kind = "item" if shown.bipartite else "node"
        source, target = ("node", shown.src), (kind, shown.dst)
        pairs = {one: (("node", one.src), (kind, one.dst)) for one in shown.strongest_first}
        nodes = _placed(source, target, pairs, layout)
        start, end = nodes[source].at, nodes[target].at
        link = Bezier.loop(start, -80) if source == target else Bezier.between(start, end)

        bundles: dict[tuple[SceneNode, SceneNode], dict[ShownEvent, bool]] = defaultdict(dict)
        for event, (u, v) in pairs.items():
            pair = nodes[u], nodes[v]
            # Between the link's ends, each direction has its own edge. Others start at the end.
            inner, outer = sorted(pair, key=lambda of: (bool(of.event), of.at.real, of.at.imag))
            ends = (inner, outer) if outer.event else pair
            bundles[ends][event] = ends == pair
        edges = [_edge(*ends, events, layout) for ends, events in reversed(bundles.items())]
        points = [node.at for node in nodes.values()] + [edge.label_at for edge in edges]
        reach = max(100, *(abs(point.imag) + 34 for point in points))
        return cls(link, list(dict.fromkeys(nodes.values())), edges, layout.width, 2 * reach)


def _placed(
    source: NodeKey,
    target: NodeKey,
    pairs: dict[ShownEvent, tuple[NodeKey, NodeKey]],
    layout: WideLayout,
) -> dict[NodeKey, SceneNode]:
    strongest: dict[NodeKey, ShownEvent] = {}
    partners: dict[NodeKey, set[NodeKey]] = defaultdict(set)
    for event, (u, v) in pairs.items():
        for node, partner in ((u, v), (v, u)):
            strongest.setdefault(node, event)
            partners[node].add(partner)

    start, end = layout.ends
    ends = {target: end, source: start}  # a self-loop has only the source's place
    nodes = {(kind, name): SceneNode(at, name, kind) for (kind, name), at in ends.items()}
    groups: dict[Group, list[NodeKey]] = defaultdict(list)
    for key in strongest:
        if key in ends:
            continue
        of_source = source in partners[key]
        of_target = target in partners[key] and source != target
        own: Group = "source" if of_source else "destination"
        groups["shared" if of_source == of_target else own].append(key)

    for group, keys in groups.items():
        room = layout.shared_room if group == "shared" else layout.own_room
        slots = [[key] for key in keys[:room]]
        slots[-1] += keys[room:]
        for slot, some in enumerate(slots):
            at, anchor = layout.partner(group, slot, len(slots))
            kind, name = some[0] if len(some) == 1 else ("others", f"{len(some):,} others")
            label = shortened(name, layout.name_length)
            nodes |= dict.fromkeys(
                some, SceneNode(at, name, kind, strongest[some[0]], anchor, label)
            )
    return nodes


def _edge(
    start: SceneNode, end: SceneNode, events: dict[ShownEvent, bool], layout: WideLayout
) -> SceneEdge:
    """`events` say whether each runs from `start` to `end`."""
    if start == end:
        curve = Bezier.loop(start.at, 30 if start.event else 72)
        label, head = 0.5, 0.8
    elif end.event is None:
        curve = Bezier.between(start.at, end.at, layout.bend)
        label, head = layout.meeting_label, 0.7
    else:
        curve = Bezier.between(start.at, end.at, 0.2 if start.event else 0)
        label, head = layout.partner_label, 0.9
    heads = [curve.head(head if forward else 0.42, forward) for forward in set(events.values())]
    return SceneEdge(list(events), curve, heads, curve.at(label))
