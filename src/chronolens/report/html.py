"""report.html: one file, which asks nothing of the network."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from chronolens.explain.events.controls import CONTROLS
from chronolens.explain.explanation import Findings
from chronolens.explain.plots import figure, scene
from chronolens.report import figures
from chronolens.report.cards import cards
from chronolens.report.charts import Axis

_PERCENT_CHOSEN = 20  # where the sliders start


def write_report(
    path: Path,
    *,
    config: Mapping[str, Any],
    metrics: Mapping[str, float],
    findings: Findings,
    curves: pd.DataFrame | None,
    description: Sequence[tuple[str, str]],
    control: str,
) -> None:
    """`curves` has a row for each epoch, and `control` names the figures under `control/`."""
    margins = figures.margins(metrics)
    ends = [end for margin in margins for end in (margin.low, margin.high)]
    page = _template().render(
        config=config,
        config_text=yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True),
        model=config["model"].get("name") or config["model"]["_target_"].rpartition(".")[2],
        data=Path(str(config["data"].get("path") or config["data"]["name"])).name,
        metrics=metrics,
        description=description,
        control=control,
        caveat=findings.caveat,
        scores=figures.scores(metrics),
        training=figures.training_charts(curves),
        faithfulness=figures.faithfulness_table(metrics),
        faithfulness_charts=figures.faithfulness_charts(metrics),
        margins=margins,
        margin_axis=Axis.over([0, *ends], 6, 214),
        cards=cards(findings),
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("chronolens.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "text": _text, "points": _points}
    environment.globals |= {
        "colours": figure,
        "words": figures.WORDS,
        "controls": CONTROLS,
        "width": scene.WIDTH,
        "chosen_count": scene.chosen_count,
        "percent_chosen": _PERCENT_CHOSEN,
    }
    return environment.get_template("report.html")


def _number(value: float | None, sign: str = "") -> str:
    if value is None or not math.isfinite(value):
        return "–"
    style = ",.0f" if abs(value) >= 1000 else ".1e" if 0 < abs(value) < 1e-3 else ".4f"
    return format(value, sign + style).replace("-", "−")


def _text(value: object, length: int = 200) -> str:
    return "" if value is None or value is pd.NA else scene.shortened(value, length)


def _points(points: Iterable[complex]) -> str:
    return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)
