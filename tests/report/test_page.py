"""report.html, in a real browser."""

import math
import shutil

import pandas as pd
import pytest

import chronolens
from chronolens.explain.explanation import Findings
from chronolens.report.html import for_upload, write_report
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
    options = "explainer=[self,pbone]", "trainer.max_epochs=2", "report.examples=4"
    return trained(*on(messages, *options))


@pytest.fixture(scope="module")
def answered(trained, messages, tmp_path_factory):
    """A model that learns nothing, with every answer, on a file whose name is markup."""
    path = shutil.copy(messages, tmp_path_factory.mktemp("file") / "<img src=x>.csv")
    answers = "report.answers=true", "report.seconds=inf", "report.verb=wrote to"
    return trained("data=events", f"data.path={path}", "model=edgebank", *answers)


def cells(rows):
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")


def test_figures_stand_beside_the_rule_and_the_controls(visit, run):
    page, metrics = visit(run), metrics_of(run)
    assert f"{metrics['rule/rank/mrr']:.3f}" in page.locator("#verdict").inner_text()
    (row,) = cells(page.locator("#accuracy tr[title='test/rank/hits@10']"))
    assert row[1].startswith(f"{metrics['test/rank/hits@10']:.1%}")
    assert row[2] == f"{metrics['rule/rank/hits@10']:.1%}"
    (row,) = cells(page.locator("tr[title='test/ap']"))
    expected = [f"{metrics[f'{who}/ap']:.4f}" for who in ("test", "rule", "control", "val")]
    assert [cell[:6] for cell in row[1:5]] == expected
    for title in page.locator(".scores tbody tr").evaluate_all("all => all.map(tr => tr.title)"):
        is_lost = metrics.get(title.replace("test/", "lead/") + "/high", 0) < 0
        assert bool(page.locator(f"tr[title='{title}'] .standing.worse").count()) == is_lost

    names = ["self", "pbone", "pair_first", "recent", "random"]
    falls = [row[1] for row in cells(page.locator(".removal").first.locator("tbody tr"))]
    assert [float(fall.replace("−", "-")) for fall in falls] == pytest.approx(
        [metrics[f"explain/{name}/fall@5"] for name in names], abs=5e-3
    )
    fidelity = page.locator("figure", has_text="Fidelity")
    assert fidelity.locator("li").all_inner_texts() == names
    assert fidelity.locator("circle").count() == 5 * 5
    margins = [key for key in metrics if "/over_" in key and key.endswith("/low")]
    assert page.locator("#margins tbody tr").count() == len(margins) > 0
    assert page.locator("#training figure", has_text="Validation").locator("circle").count() >= 4
    assert "probability" not in page.locator("body").inner_text()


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
        assert [int(row[-1]) for row in shown] == rows
        in_file = table.iloc[rows].astype(str).to_numpy().tolist()
        assert [row[1:4] + row[5:7] for row in shown] == in_file
        scores = explanations.get_group((explainer, query["query"]))["score"]
        for_link = page.locator(f"{CARD} .event").evaluate_all(
            "all => all.map(tr => tr.classList.contains('for'))"
        )
        assert for_link == (scores * (1 if query.logit > 0 else -1) > 0).tolist()


def test_a_cards_link_opens_that_card(visit, run):
    page, last = visit(run), "article:last-of-type"
    page.goto(page.url + page.locator(f"{last} .anchor").get_attribute("href"))
    page.reload()
    assert page.locator(CARD).get_attribute("id") == page.locator(last).get_attribute("id")
    assert page.locator("select").input_value() == "pbone"


def test_the_slider_chooses_the_top_events_everywhere(visit, run):
    page = visit(run)
    page.locator(".choices button").nth(1).click()
    card = page.locator(CARD)
    total, drawn = card.locator(".event").count(), card.locator(".wide").inner_html()
    for percent in (0, 50, 100, 20):
        card.locator("input").fill(str(percent))
        count = math.ceil(total * percent / 100)
        assert f"the top {count} of {total}" in card.locator("output").inner_text()
        chosen = cells(card.locator(".event.chosen"))
        assert [int(row[0]) for row in chosen] == list(range(1, count + 1))
        assert card.locator(".mark.chosen").count() == count
        ages = [age for age in card.locator(".wide .age").all_text_contents() if age]
        assert len(ages) == card.locator(".wide .edge:is(.chosen, .opposing)").count()
        assert card.locator(".wide .edge.chosen").count() <= count
        assert percent != 20 or any(age.startswith(chosen[0][4]) for age in ages)
    assert card.locator(".wide").inner_html() == drawn  # the script agrees with the template

    card.locator(".event").first.hover()
    assert card.locator(".wide .edge.pointed").count() == 1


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
        warnings=HOSTILE,
    )
    page = visit(tmp_path)
    for place in ("h3 bdi", ".event td", ".subgraph title", "dt", "dd", "#warnings p"):
        assert set(HOSTILE) <= set(page.locator(place).all_text_contents())
    assert page.evaluate("window.ran") is None
    assert page.locator("script").count() == 1 and page.locator("img").count() == 0


def test_it_is_whole_without_scripts_and_fits_a_phone(visit, run):
    assert visit(run, java_script_enabled=False).locator(CARD).count() == 2 * 4
    phone = visit(run, viewport={"width": 390, "height": 700}, color_scheme="dark")
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    for end in phone.locator(f"{CARD} .end:visible").all():
        box = end.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
    assert phone.locator(f"{CARD} .link:visible").count()
    background = "getComputedStyle(document.body).backgroundColor"
    assert phone.evaluate(background) != "rgb(255, 255, 255)"
    phone.emulate_media(media="print")
    assert phone.evaluate(background) == "rgb(255, 255, 255)"


def test_a_run_with_no_training_or_explainer_has_a_report(visit, answered):
    page = visit(answered)
    assert page.locator("h1").inner_text() == "edgebank on <img src=x>.csv"
    assert page.locator("article, #training, img").count() == 0
    assert "explainer=NAME" in page.locator("#faithfulness").inner_text()
    assert page.locator("#warnings").inner_text()


def test_the_search_gives_what_the_run_recommends_and_why(visit, answered):
    page, saved = visit(answered), chronolens.load(answered)
    for name in (*HOSTILE[:2], "7", "Zoë"):
        page.fill("#search input", name.upper().replace("Ë", "E"))
        best = saved.recommend(name, k=5)
        assert page.locator(".found :is(h3, b) bdi").all_text_contents() == [name, *best["dst"]]
        why = saved.explain(best[["src", "dst"]], "pbone")
        texts = [why.to_text(query, verb="wrote to") for query in range(5)]
        assert page.locator(".found .why").all_text_contents() == texts
    page.fill("#search input", "nobody")
    assert page.locator(".found li").count() == 0
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0

    surprises = saved.surprises()[["src", "dst"]].to_numpy().ravel().tolist()
    assert page.locator("#surprises bdi").all_text_contents() == surprises
    assert page.locator("#outlook li").count() == 20
    assert page.locator("#importances li").count() == 5
    assert page.locator("main .caveat:not(#data *)").count() == 0


def test_the_uploaded_page_works_and_holds_no_answer(visit, answered, tmp_path):
    page = for_upload((answered / "report.html").read_text("utf-8"))
    assert "alice" not in page and "#outlook" not in page
    (tmp_path / "report.html").write_text(page, "utf-8")
    assert visit(tmp_path).locator("#verdict, #accuracy, #data").count() == 3


def test_relevance_is_shown_as_pictures(visit, trained, messages):
    on_snapshots = "data=snapshots", f"data.path={messages}", "data.period=4h"
    folder = trained("model=gcn_gru", "explainer=lrp", *on_snapshots)
    page = visit(folder)
    button = page.locator(".choices button").last
    button.click()
    assert page.locator(f"{CARD} img").evaluate("picture => picture.naturalWidth") > 500
    saved = pd.read_parquet(folder / "explanations.parquet").groupby(["explainer", "query"])
    top = saved.get_group(("lrp", int(button.get_attribute("value")))).iloc[0]
    assert cells(page.locator(f"{CARD} tbody tr"))[0][:2] == [top["node"], str(top["step"])]
    assert page.evaluate("window.ran") is None


def test_a_signals_page_has_a_verdict_and_its_forecasts(visit, trained):
    on_signal = "data=planted_signal", "data.num_steps=60", "data.num_nodes=6"
    folder = trained("model=gcn_gru", "explainer=lrp", *on_signal)
    page = visit(folder)
    assert "mean absolute error" in page.locator("#verdict").inner_text()
    assert page.locator("#forecasts svg").count() and not page.locator("article").count()
