"""report.html: one file, which asks nothing of the network."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from chronolens.explain.events.controls import EVENT_CONTROLS
from chronolens.explain.explanation import Findings
from chronolens.explain.names import shortened
from chronolens.explain.plots import figure
from chronolens.explain.plots.evidence import SIDE_WORDS
from chronolens.report import glossary
from chronolens.report.answers import ReportAnswers
from chronolens.report.cards import cards
from chronolens.report.charts import step_chart, training_charts
from chronolens.report.faithfulness import ExplainerFigures
from chronolens.report.forecasts import ForecastSection
from chronolens.report.scores import scores
from chronolens.report.verdict import Verdict
from chronolens.store.report_settings import ReportSettings
from chronolens.wording import counted, plural

MAX_BYTES = 4_900_000  # the search takes what the rest of the page leaves of these
# No text of the user's can hold one of these marks, since its `<` is escaped.
_SEARCH_MARK = "<!--search-->"
_PRIVATE = re.compile("<!--private-->.*?<!--/private-->", re.DOTALL)


def write_report(
    path: Path,
    *,
    config: Mapping[str, Any],
    metrics: Mapping[str, float],
    findings: Findings,
    curves: pd.DataFrame | None,
    description: Sequence[tuple[str, str]],
    control: str,
    rules: Mapping[str, str] | None = None,
    warnings: Sequence[str] = (),
    forecasts: ForecastSection | None = None,
    answers: ReportAnswers | None = None,
    settings: ReportSettings | None = None,
) -> None:
    """`curves` has a row for each epoch. `control` names the figures under `control/`, and `rules`
    those under `rule/`, by "overall" and "first_time"."""
    rules, settings, model = rules or {}, settings or ReportSettings(), model_name(config)
    rule = rules.get("overall", "").partition(" (")[0]  # its settings are told further down
    unit = forecasts.unit if forecasts else ""
    tested, study = scores(metrics), ExplainerFigures.of(metrics)
    template = _environment().get_template("report.html")
    page = template.render(
        config=config,
        config_text=yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True),
        settings=settings,
        model=model,
        data=Path(str(config["data"].get("path") or config["data"]["name"])).name,
        metrics=metrics,
        description=description,
        warnings=warnings,
        control=control,
        rules=rules,
        verdict=Verdict.of(metrics, model, rule, control),
        scores=tested,
        groups={score.group for score in tested.values()},
        steps=step_chart(tested.values(), model, control, unit),
        unit=unit,
        answers=answers,
        study=study,
        caveat=findings.caveat,
        is_deletion=config.get("explain", {}).get("removal") == "delete",
        training=training_charts(curves),
        forecasts=forecasts,
        cards=cards(findings, settings.examples),
    )
    if answers is not None:
        room = MAX_BYTES - len(page.encode(errors="backslashreplace"))
        page = page.replace(_SEARCH_MARK, answers.search.as_json(room))
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def model_name(config: Mapping[str, Any]) -> str:
    return str(config["model"].get("name") or config["model"]["_target_"].rpartition(".")[2])


def for_upload(page: str) -> str:
    """Without the answers, unless the page was written under `report.upload_answers`."""
    return _PRIVATE.sub("", page)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("chronolens.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": glossary.number,
        "figure": glossary.figure,
        "odds": glossary.odds_factor,
        "percent": glossary.percent,
        "counted": counted,
        "plural": plural,
        "whole": lambda value: f"{value:,.0f}",
        "text": _text,
        "prose": _prose,
        "points": _points,
        "log": math.log,
    }
    environment.globals |= {
        "colours": figure,
        "glossary": glossary,
        "side_words": SIDE_WORDS,
        "controls": EVENT_CONTROLS,
    }
    return environment


def _text(value: object, length: int = 200) -> str:
    return "" if value is None or value is pd.NA else shortened(value, length)


def _prose(value: object) -> str:
    """A number after a name in Hebrew or Arabic would otherwise be drawn before it."""
    return re.sub(r"(?<=[\u0590-\u08ff])(?=\W+\d)", "\u200e", _text(value, 1200))


def _points(points: Iterable[complex]) -> str:
    return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)
