"""The report's answers: what is gathered, and the search for them in a browser."""

import json
import math
import re
from pathlib import Path

import pandas as pd
import pytest

import chronolens
from chronolens.errors import ConfigError
from chronolens.report.answers import ReportAnswers, gather
from chronolens.report.html import for_upload
from chronolens.report.search import NodeSearch
from chronolens.store.report_settings import ReportSettings
from tests.messages import HOSTILE

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SHOP = (
    *("data=events", f"data.path={EXAMPLES / 'orders.csv'}", "data.type=kind"),
    *("data.src=customer", f"data.src_table={EXAMPLES / 'customers.csv'}", "data.src_label=name"),
    *("data.dst=product", f"data.dst_table={EXAMPLES / 'products.csv'}"),
    *("data.dst_label=description", "data.bipartite=true", "report.answers=true"),
    *("report.verb=bought", "report.src_noun=customer", "report.dst_noun=product"),
    *("report.seconds=1", "report.examples=2"),
)


@pytest.fixture(scope="module")
def labelled(trained):
    return chronolens.load(trained(*SHOP))


def name_of(run, node, side="src"):
    return f"{run.log.schema.labels(run.log.nodes(node, side))[0]} ({node})"


def made_up(names, covered=None, reasons="", **topics):
    """Each of the first `covered` names has itself as its next link."""
    nodes = pd.DataFrame({"label": names, "id": names, "is_item": False, "events": 7})
    found = NodeSearch(nodes, len(nodes))
    for node, name in enumerate(names[:covered]):
        found.answers[node]["next"] = [[name, "+1.00", 0, reasons]]
    return ReportAnswers("now", found, **topics)


def search(page, text):
    """The names that are offered, and the one that is opened."""
    page.fill("#search input", text)
    offered = page.locator("#search .matches bdi").all_text_contents()
    return offered, next(iter(page.locator(".found h3 bdi").all_text_contents()), None)


def test_the_search_gives_what_the_run_recommends_for_either_side(visit, labelled):
    page, orders = visit(labelled.path), pd.read_csv(EXAMPLES / "orders.csv")
    for side, other, column in (("src", "dst", "customer"), ("dst", "src", "product")):
        node = orders[column].value_counts().index[0]
        name, best = name_of(labelled, node, side), labelled.recommend(k=5, **{side: node})
        assert search(page, node)[1] == search(page, name.partition(" (")[0].upper())[1] == name
        shown = page.locator(".found b bdi").all_text_contents()
        assert shown == [name_of(labelled, one, other) for one in best[other]]
        assert page.locator(".found .why").all_text_contents() == labelled.reasons(best)
        assert column in page.locator("#search [aria-pressed=true]").inner_text()


def test_every_answer_is_there_with_labels_nouns_and_types(visit, labelled):
    page = visit(labelled.path)
    assert page.locator("main .caveat:not(#data *, #next *)").count() == 0
    assert page.locator("#outlook h2").inner_text() == "What is likely in the next 7 days?"
    likeliest = labelled.outlook("7d", k=1).iloc[0]
    told = page.locator("#outlook li").first.inner_text()
    assert likeliest["reasons"] in told and f"({likeliest['dst']})" in told
    assert name_of(labelled, "C02") in page.locator("#activity bdi").all_text_contents()
    assert "most active customers" in page.locator("#activity").inner_text()
    assert name_of(labelled, "C03") in page.locator("#bursts li").first.inner_text()
    surprise = labelled.surprises().iloc[0]
    told = page.locator("#surprises li").first.inner_text()
    assert name_of(labelled, surprise["dst"], "dst") in told and surprise["type"] in told
    assert "The pair's own earlier events" in page.locator("#importances").inner_text()
    assert re.search(r"\(C\d+\) → .+ \(", page.locator("article:visible h3").inner_text())
    assert "type: purchase" in page.locator("article:visible .events").inner_text()
    assert "probability" not in page.locator("body").inner_text()


def test_an_importance_that_rounds_to_nothing_is_no_clear_effect(visit, written):
    rows = {"name": ["price", "colour"], "importance": [0.2, 1e-5], "error": [0.01, 1e-6]}
    importances = pd.DataFrame(rows).assign(kind="column")
    importances.attrs["events"] = 50
    page = visit(written(answers=made_up(["a"], importances=importances)))
    price, colour = page.locator("#importances li").all_inner_texts()
    assert "no clear effect" in colour and "no clear effect" not in price


def test_counts_decide_how_much_is_gathered_and_a_refusal_is_a_note(labelled, written, monkeypatch):
    monkeypatch.setattr(labelled.model, "pairs_per_second", 100 * labelled.log.schema.is_item.sum())
    answers = gather(labelled, ReportSettings(seconds=0.32, horizon="900d"))
    nodes, by_node = answers.search.nodes, answers.search.answers
    links = {node: own["next"] for node, own in by_node.items() if "next" in own}
    assert list(links) == nodes.index[:10].tolist()
    events = pd.read_csv(EXAMPLES / "orders.csv")["customer"].value_counts()
    assert nodes["events"].head(10).tolist() == events.head(10).tolist()
    is_told = [bool(lines[0][3]) for lines in links.values()]
    assert is_told == sorted(is_told, reverse=True) and is_told[0] and not is_told[-1]
    assert answers.gaps.keys() == {"outlook", "activity", "bursts"} and answers.importances is None
    page = (written(answers=answers) / "report.html").read_text("utf-8")
    assert page.count("too short") == 3 and "chronolens importance" in page


def test_the_search_opens_only_what_was_meant(visit, written):
    citizens = [f"Citizen ({number})" for number in range(100, 151)]
    names = ["504", "Barack Obama", "Ann", "Ann ", "Zoë", *HOSTILE, *citizens, "rare"]
    page = visit(written(answers=made_up(names, covered=len(names) - 1)))
    assert search(page, "50")[1] is None and "exactly" in page.locator("#search p").inner_text()
    assert search(page, "504") == (["504"], "504")
    assert search(page, "Obama Barack")[1] == search(page, "obam")[1] == "Barack Obama"
    assert search(page, "ZOE")[1] == "Zoë"
    assert search(page, "Ann") == (["Ann", "Ann␣"], "Ann")
    assert [search(page, name)[1] for name in HOSTILE] == HOSTILE
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0

    assert search(page, "citizen") == (citizens[:8], None)
    page.get_by_role("button", name="43 more").click()
    assert page.locator("#search .matches bdi").all_text_contents() == citizens

    assert search(page, "rare")[1] == "rare"
    assert "is in the data" in page.locator(".found").inner_text()
    assert search(page, "nobody") == ([], None)
    assert page.locator("#search p").inner_text() == "No name in the data has that in it."


def test_the_search_comes_back_with_the_page(visit, written):
    page = visit(written(answers=made_up(["a", "Ann Lee", "Ann & Bo=1"])))
    search(page, "ann")
    page.locator("#search .matches button").last.click()
    page.get_by_role("link", name="Accuracy").click()
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("#search input") == "ann"
    assert page.locator(".found h3 bdi").inner_text() == "Ann & Bo=1"


@pytest.mark.parametrize(("length", "is_whole"), [(100, True), (1000, False)])
def test_the_page_stays_under_5_mb(written, length, is_whole):
    answers = made_up([f"{number:036}" for number in range(6000)], reasons="x" * length)
    page = (written(answers=answers) / "report.html").read_text("utf-8")
    data = json.loads(re.search('id="search-data">(.*?)</script>', page)[1])
    assert len(page.encode()) < 5_000_000 and len(data["nodes"]) == 6000
    assert list(data["answers"]) == [str(place) for place in range(len(data["answers"]))]
    assert (len(data["answers"]) == 6000) == is_whole


@pytest.mark.parametrize("upload", [False, True])
def test_answers_are_uploaded_only_on_request(visit, written, upload):
    names = ["<!--/private-->", "secret"]
    outlook = pd.DataFrame({"src": names, "dst": names, "chance": 0.5, "reasons": names})
    settings = ReportSettings(upload_answers=upload)
    file = written(answers=made_up(names, outlook=outlook), settings=settings) / "report.html"
    page = file.read_text("utf-8")
    assert "secret" in page and ("secret" in for_upload(page)) == upload
    file.write_text(for_upload(page), "utf-8")
    assert visit(file.parent).locator("#verdict, #accuracy, #outlook").count() == 2 + upload


def test_a_sweep_has_no_answers_unless_asked_and_more_data_gets_more_work():
    assert [ReportSettings().has_answers(in_sweep) for in_sweep in (False, True)] == [True, False]
    assert ReportSettings(answers=True).has_answers(in_sweep=True)
    assert [ReportSettings().seconds_for(10**power) for power in (3, 5, 7)] == [2.5, 4, 15]
    assert ReportSettings(seconds=math.inf).seconds_for(10) == math.inf


@pytest.mark.parametrize(
    "wrong", [{"answers": "yes"}, {"seconds": math.nan}, {"nodes": 0}, {"examples": 1000}]
)
def test_a_wrong_option_is_named(wrong):
    with pytest.raises(ConfigError, match=f"report.{next(iter(wrong))}"):
        ReportSettings(**wrong)


def test_a_horizon_without_its_unit_is_refused_before_training(trained):
    with pytest.raises(ConfigError, match="7d for days"):
        trained(*SHOP, "report.horizon=7")
