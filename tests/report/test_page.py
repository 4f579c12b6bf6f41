"""report.html, in a real browser."""

import math
import shutil

import pandas as pd
import pytest

import chronolens
from chronolens.explain.explanation import Findings
from chronolens.report.html import write_report
from tests.messages import HOSTILE, messages_table, on
from tests.small import metrics_of

QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
CARD = "article:visible"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture
def visit(browser):
    """Opens a run's report. It may raise no error, and ask for no other file."""
    pages, problems = [], []

    def page_of(folder, **options):
        page, address = browser.new_page(offline=True, **options), (folder / "report.html").as_uri()
        pages.append(page)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda asked: asked.url == address or problems.append(asked.url))
        page.goto(address)
        return page

    yield page_of
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture(scope="module")
def run(trained, messages):
    return trained(*on(messages, "explainer=[self,pbone]", "trainer.max_epochs=2"))


def cells(rows):
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")


def test_figures_stand_beside_their_controls(visit, run):
    page, metrics = visit(run), metrics_of(run)
    (row,) = cells(page.locator("tr[title='test/ap']"))
    expected = [f"{metrics[key]:.4f}" for key in ("test/ap", "control/ap", "val/ap")]
    assert [row[1], row[2], row[4]] == expected
    fidelity = page.locator("figure", has_text="Fidelity")
    assert fidelity.locator("li").all_inner_texts() == ["self", "pbone", "recent", "random"]
    assert fidelity.locator("circle").count() == 4 * 5
    assert page.locator("#margins tbody tr").count() == 2 * 2 * 3
    assert page.locator("#training figure", has_text="Validation").locator("circle").count() == 4


def test_each_choice_shows_that_predictions_events_as_the_file_has_them(visit, run):
    page, table = visit(run), messages_table()
    predictions = pd.read_parquet(run / "predictions.parquet")
    explanations = pd.read_parquet(run / "explanations.parquet").groupby(["explainer", "query"])
    assert page.locator(".choices .right").count() and page.locator(".choices .wrong").count()
    for number, button in enumerate(page.locator(".choices button").all()):
        explainer = ("self", "pbone")[number % 2]
        page.select_option("select", explainer)
        button.dispatch_event("click")
        query = predictions.loc[int(button.get_attribute("value"))]
        assert page.locator(f"{CARD} h3").inner_text() == f"{query.src} → {query.dst}"
        is_right = (query.logit > 0) == query.label
        assert button.locator(".right").count() == is_right
        shown = cells(page.locator(f"{CARD} .event"))
        rows = list(explanations.get_group((explainer, query["query"]))["row"])
        assert [int(row[6]) for row in shown] == rows
        assert [row[1:4] for row in shown] == table.iloc[rows, :3].to_numpy().tolist()


def test_the_slider_chooses_the_top_events_everywhere(visit, run):
    page = visit(run)
    page.locator(".choices button").nth(1).click()
    card = page.locator(CARD)
    total, drawn = card.locator(".event").count(), card.locator(".subgraph").inner_html()
    for percent in (0, 50, 100, 20):
        card.locator("input").fill(str(percent))
        count = math.ceil(total * percent / 100)
        assert f"the top {count} of {total}" in card.locator("output").inner_text()
        chosen = cells(card.locator(".event.chosen"))
        assert [int(row[0]) for row in chosen] == list(range(1, count + 1))
        assert card.locator(".mark.chosen").count() == count
        ages = [age for age in card.locator(".age").all_text_contents() if age]
        assert len(ages) == card.locator(".edge.chosen").count() <= count
        assert not count or any(age.startswith(chosen[0][4]) for age in ages)
    assert card.locator(".subgraph").inner_html() == drawn  # the script agrees with the template

    card.locator(".event").first.hover()
    assert card.locator(".edge.pointed").count() == 1


def test_hostile_names_stay_text(visit, run, tmp_path):
    saved = chronolens.load(run)
    why = saved.explain(pd.DataFrame({"src": HOSTILE, "dst": "hub"}))
    write_report(
        tmp_path / "report.html",
        config=saved.config | {"notes": HOSTILE},
        metrics=saved.metrics,
        findings=Findings(explanations={"self": why}),
        curves=None,
        description=[(name, name) for name in HOSTILE],
        control="none",
    )
    page = visit(tmp_path)
    for place in ("h3 bdi", ".event td", ".subgraph title", "dt", "dd"):
        assert set(HOSTILE) <= set(page.locator(place).all_text_contents())
    assert page.evaluate("window.ran") is None
    assert page.locator("script").count() == 1 and page.locator("img").count() == 0


def test_it_is_whole_without_scripts_and_fits_a_phone(visit, run):
    assert visit(run, java_script_enabled=False).locator(CARD).count() == 2 * 8
    phone = visit(run, viewport={"width": 380, "height": 700})
    assert phone.evaluate("document.documentElement.scrollWidth") == 380


def test_a_run_with_no_training_or_explainer_has_a_report(visit, trained, messages, tmp_path):
    path = shutil.copy(messages, tmp_path / "<img src=x>.csv")
    page = visit(trained("data=events", f"data.path={path}", "model=edgebank"))
    assert page.locator("h1").inner_text() == "edgebank on <img src=x>.csv"
    assert page.locator("article, #training, img").count() == 0
    assert "explainer=NAME" in page.locator("#faithfulness").inner_text()


@pytest.mark.parametrize("data", ["planted_signal", "snapshots"])
def test_relevance_is_shown_as_pictures(visit, trained, messages, data):
    options = {
        "planted_signal": ["data.num_steps=60", "data.num_nodes=6"],
        "snapshots": [f"data.path={messages}", "data.period=4h"],
    }
    folder = trained("model=gcn_gru", "explainer=lrp", f"data={data}", *options[data])
    page = visit(folder)
    button = page.locator(".choices button").last
    button.click()
    assert page.locator(f"{CARD} img").evaluate("picture => picture.naturalWidth") > 500
    saved = pd.read_parquet(folder / "explanations.parquet").groupby(["explainer", "query"])
    top = saved.get_group(("lrp", int(button.get_attribute("value")))).iloc[0]
    assert cells(page.locator(f"{CARD} tbody tr"))[0][:2] == [top["node"], str(top["step"])]
    assert page.evaluate("window.ran") is None
