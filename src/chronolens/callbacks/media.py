"""What W&B gets beside the figures: curves, explained predictions and the report."""

from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from chronolens.compare.result import curve_points
from chronolens.explain.explanation import Explanation, Findings
from chronolens.report.html import for_upload
from chronolens.report.selection import in_words, showcase

TABLE, REPORT = "explanations/table", "explanations/report"
SUBGRAPHS, RELEVANCE = "explanations/subgraphs", "explanations/relevance"
CURVE_X, COMPARED = "curve/at", "comparison"
RANKS_LISTED = 10


def log_curves(run: Any, metrics: Mapping[str, float]) -> None:
    """explain/<explainer>/<measure>@<x> as the series curve/<measure>/<explainer> over `CURVE_X`,
    which W&B lays over other runs'."""
    run.define_metric(CURVE_X, hidden=True)
    run.define_metric("curve/*", step_metric=CURVE_X)
    for x, points in curve_points(metrics).groupby("x"):
        names = "curve/" + points["measure"] + "/" + points["explainer"]
        run.log({CURVE_X: x, **dict(zip(names, points["value"], strict=True))})


def log_pictures(run: Any, findings: Findings, count: int) -> None:
    """Right and wrong predictions, as the run's first explainer sees them."""
    import wandb

    why = next(iter(findings.explanations.values()), None)
    if why is None:
        return
    chosen = why.queries.set_index("query").loc[showcase(why, count)].reset_index()
    drawn = _of_one_size([_picture(why, query) for query in chosen["query"]])
    pictures = [
        wandb.Image(picture, caption=f"query {query}, by {why.explainer}")
        for query, picture in zip(chosen["query"], drawn, strict=True)
    ]
    sentences = in_words(why, chosen["query"].tolist())
    rows = [
        [why.explainer, *asked, sentence, _ranked(why, query), picture]
        for asked, query, sentence, picture in zip(
            _plain(chosen), chosen["query"], sentences, pictures, strict=True
        )
    ]
    table = wandb.Table(["explainer", *chosen.columns, "sentence", "ranked", "picture"], rows)
    run.log({TABLE: table, RELEVANCE if why.is_by_inputs else SUBGRAPHS: pictures})


def log_comparison(run: Any, folder: Path) -> None:
    """The tables and figures that `chronolens compare` wrote there."""
    import wandb

    logged: dict[str, Any] = {}
    for file in sorted(folder.glob("*.csv")):
        logged[f"{COMPARED}/{file.stem}"] = wandb.Table(dataframe=pd.read_csv(file))
    for file in sorted(folder.glob("*.png")):
        logged[f"{COMPARED}/figures/{file.stem}"] = wandb.Image(str(file))
    run.log(logged)


def log_report(run: Any, report: Path) -> None:
    import wandb

    page = for_upload(report.read_text("utf-8"))
    run.log({REPORT: wandb.Html(page, inject=False, data_is_not_path=True)})


def log_model(run: Any, files: Iterable[Path]) -> None:
    import wandb

    artifact = wandb.Artifact(f"model-{run.id}", type="model")
    for file in files:
        artifact.add_file(str(file))
    run.log_artifact(artifact)


def _ranked(why: Explanation, query: int) -> str:
    """The events with the highest scores, or the inputs where those are explained; one a line."""
    if why.is_by_inputs:
        inputs = why.nodes[why.nodes["query"] == query]
        best = inputs.sort_values("score", key=abs, ascending=False).head(RANKS_LISTED)
        names = [f"{row.node} at {row.step}" for row in best.itertuples()]
    else:
        best = why.events[why.events["query"] == query].head(RANKS_LISTED)
        names = [f"{row.src} → {row.dst} at {row.time}" for row in best.itertuples()]
    scored = enumerate(zip(names, best["score"], strict=True), start=1)
    return "\n".join(f"{rank}. {name} ({score:+.3g})" for rank, (name, score) in scored)


def _picture(why: Explanation, query: int) -> Image.Image:
    png = BytesIO()  # W&B does not take a subclass of matplotlib's Figure
    why.plot(query).savefig(png, format="png", pil_kwargs={"compress_level": 0})
    return Image.open(png)


def _of_one_size(pictures: list[Image.Image]) -> list[Image.Image]:
    """Padded, since W&B shows all of a list at the size of its first."""
    size = max(one.width for one in pictures), max(one.height for one in pictures)
    sheets = [Image.new("RGB", size, "white") for _ in pictures]
    for sheet, picture in zip(sheets, pictures, strict=True):
        sheet.paste(picture)
    return sheets


def _plain(queries: pd.DataFrame) -> list[list[Any]]:
    """Ids and times as text: a browser would round a long integer."""
    numbers = {"query", *queries.select_dtypes("floating")} - {"time"}
    as_text = {name: str for name in queries if name not in numbers}
    return queries.astype(as_text).to_numpy(object).tolist()
