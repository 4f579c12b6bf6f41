"""Draws one explained link: its subgraph above its timeline."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch, Polygon
from matplotlib.path import Path

from chronolens.explain.explanation import Explanation
from chronolens.explain.names import named, shortened
from chronolens.explain.plots import figure
from chronolens.explain.plots.evidence import SIDE_WORDS, ShownEvent, ShownLink
from chronolens.explain.plots.figure import CLEARING, INK, MUTED, UNCHOSEN, WIDTH, Picture
from chronolens.explain.plots.scene import Bezier, Point, Scene, SceneNode, WideLayout

_HEADER, _TIMELINE = 66, 190
_COLOURS = {"for": figure.FOR, "against": figure.AGAINST, "noticed": figure.NOTICED, "idle": MUTED}
_MARKERS = {"node": "o", "item": "s", "others": "D"}
_ALIGNMENT = {"end": "right", "start": "left", "middle": "center"}
DOTS, _DASHES = (0, (0.1, 2.2)), (0, (3, 1.4))


def plot_link(why: Explanation, query: int | None, sparsity: float) -> Picture:
    shown = ShownLink.of(why, query)
    scene, chosen = Scene.of(shown, WideLayout()), shown.chosen(sparsity)
    title, summary = headings(why, query)
    height = _HEADER + scene.height + (_TIMELINE if shown.events else 0)
    picture = Picture(height, title, f"{summary}  ·  sparsity {sparsity:g}")
    canvas = picture.axes_at(0, _HEADER, scene.height, WIDTH)
    canvas.set(xlim=(0, WIDTH), ylim=(scene.height / 2, -scene.height / 2))
    canvas.set_axis_off()
    _draw_arrow(canvas, scene.link, [scene.link.head(0.68)], INK, lw=2.2, ls=DOTS, capstyle="round")
    _write(canvas, scene.link.at(0.5), "?", size=11, weight="bold", bbox=CLEARING)
    for edge in scene.edges:
        event, colour = edge.events[0], _colour(edge.events[0], chosen)
        if not event.is_shown(chosen):
            _draw_arrow(canvas, edge.curve, edge.heads, colour, lw=0.8)
            continue
        line = {"lw": 0.72 * event.width, "ls": _line(event.side)}
        _draw_arrow(canvas, edge.curve, edge.heads, colour, **line)
        style = {"color": MUTED}
        if event.stands_out:
            style = {"color": _COLOURS[event.side], "weight": "bold"}
        _write(canvas, edge.label_at, edge.label_of(chosen), bbox=CLEARING, **style)
    for node in scene.nodes:
        _draw_node(canvas, node, chosen)
    if shown.events:
        axes = picture.axes_at(84, _HEADER + scene.height + 36, _TIMELINE - 84)
        _draw_timeline(axes, shown, chosen)
    else:
        _write(canvas, complex(WIDTH / 2, -50), "No earlier event bears on it", color=MUTED)
    return picture


def headings(why: Explanation, query: int | None) -> tuple[str, str]:
    assert why.reasons is not None
    asked = why.asked(query)
    ends = named(pd.DataFrame([asked]), why.reasons.log.schema, brief=True).loc[0, ["src", "dst"]]
    decision = "link expected" if asked["logit"] > 0 else "no link expected"
    score = f"{asked['logit']:+.2f}".replace("-", "−")
    parts = [f"at {shortened(asked['time'], 40)}", f"{decision} (score {score})"]
    if isinstance(asked.get("type"), str) and asked["type"]:
        parts.insert(0, shortened(asked["type"], 60))
    if "label" in asked:
        parts.append("it happened" if asked["label"] else "it did not happen")
    title = " → ".join(shortened(name, 40) for name in ends)
    return title, "  ·  ".join([*parts, f"explainer={why.explainer}"])


def _draw_node(canvas: Axes, node: SceneNode, chosen: int) -> None:
    if node.event is None:
        shape = "square,pad=0.5" if node.kind == "item" else "round,pad=0.5,rounding_size=0.95"
        style = {"bbox": {"boxstyle": shape, "color": INK}, "weight": "bold", "zorder": 6}
        _write(canvas, node.at, "\n".join(node.lines), color="white", **style)
        return
    colour = _colour(node.event, chosen)
    canvas.plot(*_xy(node.at), _MARKERS[node.kind], color=colour, ms=10, mec="white", zorder=4)
    ink = INK if node.event.is_shown(chosen) else MUTED
    _write(canvas, node.label_at, node.label, ha=_ALIGNMENT[node.anchor], color=ink)


def _draw_timeline(axes: Axes, shown: ShownLink, chosen: int) -> None:
    events, ticks = shown.strongest_first[::-1], shown.age_ticks()
    age, height = [event.age for event in events], [event.height for event in events]
    colours = [_colour(event, chosen) for event in events]
    axes.set(xscale="log", xlim=(max(age) * 1.15, min(age) / 1.15))
    axes.axhline(0, color=UNCHOSEN, linewidth=0.8, zorder=0)
    axes.vlines(age, 0, height, colors=colours, linewidth=1.1, zorder=1)
    axes.scatter(age, height, s=26, c=colours, clip_on=False)
    axes.set_xticks(list(ticks.values()), list(ticks))
    axes.minorticks_off()
    axes.locator_params("y", nbins=3)
    axes.spines[:].set_visible(False)
    axes.set_xlabel("age of the event (logarithmic)", color=MUTED, size=9)
    axes.set_ylabel("against  ←  →  for" if shown.is_signed else "score", color=MUTED, size=9)

    keys = {
        "the link in question": Line2D([], [], color=INK, ls=DOTS, lw=2.2, dash_capstyle="round")
    }
    sides = [event.side for event in shown.events if event.is_shown(chosen)]
    for side in dict.fromkeys(sides):
        keys[SIDE_WORDS[side]] = Line2D([], [], color=_COLOURS[side], lw=2.2, ls=_line(side))
    if others := len(events) - len(sides):
        keys[f"the other {others} of {len(events)} events"] = Line2D([], [], color=UNCHOSEN)
    if any(event.age_label.endswith("*") for event in events):
        keys["* added by the shift"] = Line2D([], [], ls="")
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.495, 1.06), "ncols": 6}
    axes.legend(keys.values(), keys.keys(), frameon=False, fontsize=9, labelcolor=MUTED, **place)


def _colour(event: ShownEvent, chosen: int) -> Any:
    if not event.is_shown(chosen):
        return UNCHOSEN
    return tuple(1 - event.opacity * (1 - part) for part in to_rgb(_COLOURS[event.side]))


def _line(side: str) -> Any:
    return _DASHES if side == "against" else "-"


def _draw_arrow(
    canvas: Axes, curve: Bezier, heads: list[list[Point]], colour: Any, **style: Any
) -> None:
    path = Path([_xy(point) for point in curve.points], [Path.MOVETO, *[Path.CURVE4] * 3])
    canvas.add_artist(PathPatch(path, fill=False, color=colour, **style))
    for corners in heads:
        canvas.add_artist(Polygon([_xy(corner) for corner in corners], color=colour, linewidth=0))


def _write(canvas: Axes, at: Point, text: str, **style: Any) -> None:
    usual = {"color": INK, "size": 8.8, "ha": "center", "va": "center_baseline", "zorder": 5}
    canvas.text(*_xy(at), text, figure.PLAIN | usual | style)


def _xy(point: Point) -> tuple[float, float]:
    return point.real, point.imag
