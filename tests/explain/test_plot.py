"""The picture of an explained link."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex

from chronolens.errors import ConfigError
from chronolens.explain.explanation import Explanation
from chronolens.explain.names import shortened
from chronolens.explain.plots.evidence import ShownLink
from chronolens.explain.plots.figure import AGAINST, FOR, NOTICED
from chronolens.explain.plots.scene import NarrowLayout, Scene, WideLayout
from chronolens.explain.words.reasons import LinkReasons
from tests.explain.logs import log_of
from tests.messages import HOSTILE


@cache
def reasons(bipartite, dated):
    """A picture takes only the names and the clock from them."""
    time = pd.date_range("2024-01-01", periods=2) if dated else [1, 2]
    rows = pd.DataFrame({"src": ["x", "y"], "dst": ["y", "z"], "time": time})
    return LinkReasons(None, log_of(rows, bipartite=bipartite), None)


def explanation(src, dst, pairs, scores=None, logit=1.1, by="self", bipartite=False, dated=True):
    """Best first; the event of rank r is r + 1 hours old."""
    age = np.arange(1, len(pairs) + 1)
    events = pd.DataFrame(pairs, columns=["src", "dst"]).astype(str)
    events = events.assign(query=0, score=scores or 1 / age, age=age * 3600.0, added=False)
    asked = {"query": 0, "src": str(src), "dst": str(dst), "time": 9, "logit": logit}
    return Explanation(by, pd.DataFrame([asked]), events, reasons=reasons(bipartite, dated))


def scene_of(why, layout=None):
    return Scene.of(ShownLink.of(why, 0), layout or WideLayout())


def test_names_stay_text_and_only_chosen_events_are_labelled():
    names = HOSTILE[2:]
    figure = explanation("$a$", "$b", [("$a$", name) for name in names]).plot(sparsity=0.3)
    assert figure._repr_png_().startswith(b"\x89PNG")  # as TeX, $\frac$ would raise
    texts = {text.get_text(): text for text in [*figure.texts, *figure.axes[0].texts]}
    assert not any(texts[name].get_parse_math() for name in [*names, "$a$ → $b"])
    assert {text for text in texts if text.endswith(" h")} == {"1 h", "2 h"}


@pytest.mark.parametrize("pairs", [[], [("a", "a")], [("a", "b"), ("b", "a"), ("c", "d")]])
def test_empty_and_odd_explanations_can_be_drawn(pairs):
    figure = explanation("a", "a", pairs).plot()
    figure.draw_without_rendering()
    assert len(figure.axes) == 1 + bool(pairs)


def test_a_wrong_query_or_sparsity_is_refused():
    why = explanation("a", "b", [])
    with pytest.raises(ConfigError, match="Query 3 was not explained: choose one of 0"):
        why.plot(3)
    with pytest.raises(ConfigError, match="sparsity"):
        why.plot(sparsity=20)


NODE = st.integers(0, 1) | st.integers(0, 60)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(NODE, NODE), max_size=120), st.integers(0, 1), st.booleans())
def test_every_event_is_drawn_once_and_no_nodes_collide(pairs, dst, bipartite):
    for layout in (WideLayout(), NarrowLayout()):
        scene = scene_of(explanation(0, dst, pairs, bipartite=bipartite), layout)
        ranks = [event.rank for edge in scene.edges for event in edge.events]
        assert sorted(ranks) == [*range(len(pairs))]
        assert all(abs(a.at - b.at) > 25 for a, b in combinations(scene.nodes, 2))
        assert all(0 < node.at.real < scene.width for node in scene.nodes)
        assert all(abs(node.at.imag) < scene.height / 2 for node in scene.nodes)


def test_a_user_and_an_item_of_one_name_are_two_nodes():
    assert len(scene_of(explanation(1, 1, [(1, 1)], bipartite=True)).nodes) == 2
    assert len(scene_of(explanation(1, 1, [(1, 1)])).nodes) == 1


def test_an_event_that_scores_like_the_rest_does_not_stand_out():
    why = explanation("a", "b", [("a", "b")] * 5, [4, 1e-9, 0, 0, -9], by="attention")
    assert [event.stands_out for event in ShownLink.of(why, 0).events] == [True, *[False] * 4]


@pytest.mark.parametrize(
    ("logit", "explainer", "colours"),
    [(2, "self", [FOR, AGAINST]), (-2, "pbone", [AGAINST, FOR]), (-2, "attention", [NOTICED])],
)
def test_evidence_for_and_against_differ_whatever_the_decision(logit, explainer, colours):
    pairs = [("a", f"partner {number}") for number in range(30)]  # more than there is room for
    figure = explanation("a", "b", pairs, [3, *[0] * 28, -3], logit, explainer).plot(sparsity=0.01)
    texts = {text.get_text(): text for text in figure.axes[0].texts}
    assert [to_hex(texts[age].get_color()) for age in ("1 h", "1.2 d") if age in texts] == colours
    assert ("partner 29" in texts) == (len(colours) == 2)
    assert not any("probability" in text for text in texts)


def test_ages_in_bare_numbers_say_so():
    why = explanation("a", "b", [("a", "b")] * 2, dated=False)
    (edge,) = scene_of(why).edges
    assert edge.label == edge.label_of(chosen=2) == "3,600 units, 1 more"
    assert edge.label_of(chosen=1) == "3,600 units, 1 of 2"


def test_long_names_keep_both_ends_and_control_characters_show():
    assert shortened("customer-0000000017", 11) == "custo…00017"
    assert shortened("a\nb\u202e", 20) == r"a\nb\u202e"
