"""Every sentence is read as a stranger would read it: as a filter on the file, whose rows must give
the counts, names and dates that it states."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

from chronolens.data.periods import Gathering
from chronolens.explain.words import evidence
from chronolens.explain.words.evidence import EvidenceFinder, Link
from chronolens.explain.words.reasons import LinkReasons
from chronolens.explain.words.teller import Teller, Wording
from chronolens.explain.words.times import TimeWords
from chronolens.graph import DataSpec, History, Links, Output
from chronolens.io.clock import Clock
from chronolens.models.base import LinkModel
from chronolens.models.edgebank import EdgeBank
from chronolens.models.scoring import Scorer
from chronolens.models.sig import SIG
from chronolens.models.tally import Tally
from tests.explain.logs import links_of, log_of, spec_for
from tests.models.plain_attention import shaken

START, DAY = pd.Timestamp("2021-10-20"), 86_400
WORLDS = ("minutes", "zoned", "days", "numbers", "bipartite", "typed", "typed shop", "snapshots")
UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": DAY, "time unit": 1, "snapshot": DAY}
LENGTH = rf"(?:([\d,]+) )?({'|'.join(UNITS)})s?"
DATE = r"(\d+ [A-Z][a-z]+(?: \d{4})?)"
NAME = r"[NUI]\d+"
PARTY = rf"({NAME}|[Oo]thers|[Oo]ther [a-z]+s)"
DEED = (
    rf"{PARTY} (?:(?:paid|met) {PARTY} (?:on )?(once|twice|[\d,]+ (?:times|occasions))"
    r'(?: \(type "(\w+)"\))?'
    rf'|had ([\d,]+) (?:"(\w+)" )?events? (?:towards|with) {PARTY}(?: \((.*?)\))?)'
)


@cache
def world(kind):
    """A file's rows, with `second` as the model sees it, and its log."""
    rng, count = np.random.default_rng(0), 1200
    src, dst = (rng.zipf(1.4, (2, count)) - 1) % 40  # N0 has more events than a reason holds
    second = rng.integers(100 * DAY // 60, size=count) * 60
    second = np.where(dst == 1, second // DAY * DAY + 9 * 3600 + second % 1800, second)  # a habit
    second[dst == 2] //= 2  # and a node that falls quiet
    second[src == 2] //= 2
    second = (
        second // DAY * DAY if kind == "days" else second - second.min() * (kind == "snapshots")
    )
    sides = "UI" if kind in ("bipartite", "typed shop") else "NN"
    rows = pd.DataFrame(
        {"src": [f"{sides[0]}{n}" for n in src], "dst": [f"{sides[1]}{n}" for n in dst]}
    )
    rows["time"] = second if kind == "numbers" else START + pd.to_timedelta(second, unit="s")
    options = {"bipartite": sides == "UI"}
    if kind == "zoned":  # the clocks go back on 7 November
        rows["time"] = rows["time"].dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    if "typed" in kind:
        rows["type"] = rng.choice(list("abcde"), count, p=[0.7, 0.1, 0.1, 0.05, 0.05])
        options["type"] = "type"
    gathering = Gathering(float(DAY), False, None) if kind == "snapshots" else None
    log = log_of(rows, gathering, **options)
    second = second - second.min()
    return rows.assign(second=second // DAY * DAY if gathering else second), log


def questions(log, count=40):
    table, rng = log.table, np.random.default_rng(1)
    src, dst, time = rng.integers(len(table), size=(3, count))
    dst[::2] = time[::2]
    dst[2] = time[2] = np.flatnonzero(table.dst == np.bincount(table.dst).argsort()[-2])[
        -1
    ]  # habit
    time[:2] = 0, 30  # with no past, and with little
    kind = torch.tensor(rng.integers(-1, 3, count)) if log.schema.types else None
    return Links(*map(torch.tensor, (table.src[src], table.dst[dst], table.time[time])), kind)


def number(words):
    return {"once": 1, "twice": 2}.get(words) or int(words.split()[0].replace(",", ""))


def partners(rows, node):
    return pd.concat([rows["dst"][rows["src"] == node], rows["src"][rows["dst"] == node]])


class Reader:
    """Has the file and the query, and nothing of ours."""

    def __init__(self, rows, src, dst, second, now, directed):
        self.past = rows[rows["second"] < second].assign(age=lambda of: second - of["second"])
        self.src, self.dst, self.now, self.directed = src, dst, now, directed

    def rows_of(self, sentence):
        """Checks what the sentence states, and gives the rows that it speaks of."""
        rows = self.past
        if since := re.search(f" since {DATE}", sentence):
            rows = rows[rows["time"].dt.date >= self.date(since[1])]
        if "," not in sentence.rpartition(" and ")[2] and (
            day := re.search(f" on {DATE}", sentence)
        ):
            rows = rows[rows["time"].dt.date == self.date(day[1])]
        if last := re.search(f"in the last {LENGTH}", sentence):
            rows = rows[rows["age"] <= number(last[1] or "1") * UNITS[last[2]]]
        if hours := re.search(r"between (\S+) and (\S+) on earlier days", sentence):
            first, last = (60 * int(hour[:2]) + int(hour[3:]) for hour in hours.groups())
            minute = 60 * rows["time"].dt.hour + rows["time"].dt.minute
            inside = (minute - first) % 1440 <= (last - first) % 1440
            rows = rows[inside & (rows["age"] > 3 * 3600)]
        if apart := re.match(r'Apart from "(\w+)"', sentence):
            rows = rows[rows["type"] != apart[1]]
        if "both dealt with" in sentence:
            return self.shared(sentence, rows)
        if " also " in sentence:
            return self.similar(sentence)
        deeds = re.findall(DEED, sentence)
        assert deeds, sentence
        told = pd.concat([self.deed(rows, *deed) for deed in deeds])
        if not hours:
            self.check_moment(sentence, told.loc[[told["age"].idxmin()]].iloc[0])
        return told

    def deed(self, rows, src, dst, often, verbs_type, count, type, typed_dst, parts):
        dst, type = dst or typed_dst, type or verbs_type
        rows = rows[rows["type"] == type] if type else rows
        chosen = self.are(rows["src"], src) & self.are(rows["dst"], dst)
        if not self.directed:
            chosen |= self.are(rows["dst"], src) & self.are(rows["src"], dst)
        assert chosen.sum() == number(often or count)
        for some, name in re.findall(r'([\d,]+) of them "(\w+)"', parts):
            assert (rows["type"][chosen] == name).sum() == number(some)
        return rows[chosen]

    def are(self, ids, party):
        if party.lower().startswith("other"):
            return ~ids.isin([self.src, self.dst])
        return ids == party

    def shared(self, sentence, rows):
        both = set(partners(rows, self.src)) & set(partners(rows, self.dst)) - {self.src, self.dst}
        listed = sentence.split("dealt with")[1]
        named, more = set(re.findall(NAME, listed)), re.search(r"(\d+) others", listed)
        assert named <= both and (not more or len(named) + int(more[1]) == len(both))
        ends = pd.concat([partners(rows, self.src), partners(rows, self.dst)])
        return rows.loc[ends.index[ends.isin(both if more else named)]]

    def similar(self, sentence):
        rows, (chosen, count) = self.past, re.match(r"\S+ (.*), and (\d+) other", sentence).groups()
        if type := re.search(r'"(\w+)"', sentence):
            rows = rows[rows["type"] == type[1]]
        if not self.directed:
            rows = pd.concat([rows, rows.rename(columns={"src": "dst", "dst": "src"})])
        to_those = rows[rows["dst"].isin(named := re.findall(NAME, chosen))]
        others = set(to_those["src"]) & set(rows["src"][rows["dst"] == self.dst]) - {self.src}
        own = to_those[to_those["src"] == self.src]
        assert len(others) == int(count) and set(own["dst"]) == set(named)
        return own

    def check_moment(self, sentence, last):
        if ago := re.search(f"{LENGTH} ago", sentence):
            assert number(ago[1]) == last["age"] // UNITS[ago[2]]
        elif at := re.search(r"at time (\d+)", sentence):
            assert int(at[1]) == last["time"]
        else:
            hour, date = re.search(rf"(?:at (\S+) )?on {DATE}\.", sentence).groups()
            assert self.date(date) == last["time"].date()
            assert hour in (None, f"{last['time']:%H:%M}")

    def date(self, words):
        return pd.Timestamp(words if words[-1].isdigit() else f"{words} {self.now.year}").date()


@pytest.mark.parametrize("kind", WORLDS)
def test_every_count_is_what_filtering_the_file_gives(kind, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_EVENTS", 60)
    monkeypatch.setattr(evidence, "MAX_MEETINGS", 100)
    rows, log = world(kind)
    finder, kinds = EvidenceFinder(log), Counter()
    teller = Teller(finder, Wording("paid"))
    for link in Link.each_of(questions(log, 12)):
        now = None if kind == "numbers" else log.schema.clock.dates(np.array([link.time]))[0]
        src, dst = log.schema.node_ids([link.src, link.dst])
        reader = Reader(rows, src, dst, link.time, now, log.is_directed)
        for reason in finder.reasons(link):
            sentence = teller.sentence(link, reason)
            assert set(reader.rows_of(sentence).index) == set(log.table.row[reason.events]), (
                sentence
            )
            if log.schema.bipartite:
                assert set(re.findall(r"U\d+", sentence)) <= {src}, "it names another customer"
            assert kind != "days" or not re.search("hour|minute|ago", sentence)
            kinds[reason.kind] += 1
    absent = {
        "shared partners": log.schema.bipartite,
        "meetings of this type": not log.schema.types,
        "time of day": kind in ("days", "numbers", "snapshots"),
    }
    assert len(kinds) == 7 - sum(absent.values()), kinds


@cache
def reasons_of_a_model():
    log = world("minutes")[1]
    torch.manual_seed(0)
    model = SIG(spec_for(log), 6, 2, 30 * DAY, width=8, pair_evidence=True, num_meetings=3)
    return LinkReasons(Scorer(shaken(model).eval(), log.history), log, questions(log, 12))


def test_a_score_is_the_fall_on_a_file_without_the_rows():
    reasons = reasons_of_a_model()
    frame, log, scorer = reasons.frame(), reasons.log, reasons.scorer
    assert frame["kind"].nunique() >= 5
    assert frame.groupby("query")["contrast"].agg(lambda of: of.abs().is_monotonic_decreasing).all()
    for reason in frame[frame["query"].isin([5, 6, 7])].itertuples():
        link = reasons.links[[reason.query]]
        kept = log.history.stream.select(torch.from_numpy(~np.isin(log.table.row, reason.rows)))
        fall = scorer.logits(link) - replace(scorer, history=History.of(kept)).logits(link)
        assert reason.score == pytest.approx(float(fall), abs=1e-5)


def test_a_text_takes_the_models_side_and_does_not_depend_on_the_other_queries():
    reasons = reasons_of_a_model()
    texts = reasons.texts()
    for text, logit in zip(texts, reasons.scorer.logits(reasons.links), strict=True):
        assert 1 <= len(re.findall(r"\.( |$)", text)) <= 4
        assert ("does not expect" in text) == (logit <= 0)
    assert LinkReasons(reasons.scorer, reasons.log, reasons.links[[7]]).texts() == [texts[7]]


class Fashion(LinkModel):
    """Mostly how often the destination was chosen, and a little for a source that chose tea."""

    num_recent = 200

    def __init__(self, tea):
        super().__init__()
        self.tea = tea

    def forward(self, queries, history):
        links = queries.links
        count = history.recent(links.dst, links.time, self.num_recent).real.sum(1)
        own = history.recent(links.src, links.time, self.num_recent)
        return Output(3 * count.log1p() + (own.partner == self.tea).any(1))


def test_a_recommendation_leads_with_what_sets_it_apart_and_not_with_a_usual_popularity():
    rows = [(customer, item) for customer in range(20, 30) for item in ("tea", "Cups", "Jam")]
    rows += [(customer, "Hit") for customer in range(20, 30)] * 9
    rows = pd.DataFrame([(7, "tea"), *rows[::-1], (21, "Jam")], columns=["src", "dst"])
    log = log_of(rows.assign(time=START), bipartite=True)
    scorer = Scorer(Fashion(int(log.nodes("tea", "dst")[0])), log.history)
    links = links_of(log, [7, 7], ["Cups", "Hit"], "2021-10-21")
    reasons = LinkReasons(scorer, log, links, Wording("bought", "customer", "product"))
    assert reasons.texts()[0] == (
        "Cups is suggested for customer 7 because they bought tea, and 10 other customers who "
        "bought tea also bought it. Other customers bought Cups 10 times, most recently on "
        "20 October."
    )
    first = reasons.frame().query("query == 0").set_index("kind")["score"]
    assert first["destination's activity"] > 5 * first["similar destinations"]


class Wealth(LinkModel):
    """The source's one feature."""

    def forward(self, queries, history):
        return Output(history.node_features(queries.links.src, queries.links.time)[:, 0])


def test_a_column_counts_from_the_mean_of_the_nodes_that_have_events():
    rows = pd.DataFrame({"src": ["low", "mid", "high", "low"], "dst": "tea", "time": [1, 2, 3, 4]})
    idle = pd.DataFrame({"id": [f"idle {n}" for n in range(50)], "income": 0.0})
    active = pd.DataFrame({"id": ["low", "mid", "high"], "income": [10.0, 20, 30]})
    log = log_of(rows, bipartite=True, src_table=pd.concat([active, idle]))
    links = links_of(log, ["low", "high"], ["tea", "tea"])
    frame = LinkReasons(Scorer(Wealth(), log.history), log, links).frame()
    low, high = frame[frame["kind"] == evidence.ATTRIBUTE]["score"]
    assert high > 0 and low == pytest.approx(-high)


def test_a_node_is_quiet_only_against_its_own_pace():
    days = {"daily": range(30), "weekly": range(0, 29, 7), "new": [28] * 20 + [29] * 20}
    rows = [(name, "x", START + pd.Timedelta(days=day)) for name in days for day in days[name]]
    log = log_of(pd.DataFrame(rows, columns=["src", "dst", "time"]), bipartite=False)
    finder = EvidenceFinder(log)
    for day, quiet in {30: [], 34: ["daily"], 45: ["daily"], 60: ["daily", "weekly"]}.items():
        found = [name for name in days if finder.quiet_since(int(log.nodes(name)[0]), day * DAY)]
        assert found == quiet
    link = Link(*log.nodes(["weekly", "daily"]).tolist(), 40.0 * DAY)
    against = replace(finder.activity(link, evidence.DESTINATION_ACTIVITY)[0], score=-1)
    assert Teller(finder, Wording()).sentence(link, against) == (
        "daily has been quiet since 18 November, longer than ever before."
    )


def test_a_lookback_whose_events_all_fell_on_its_first_day_names_that_day_once():
    rows = pd.DataFrame({"src": "a", "dst": "b", "time": ["2021-10-01", *["2021-10-20"] * 3]})
    log = log_of(rows)
    finder, (link,) = EvidenceFinder(log), Link.each_of(links_of(log, "a", "b", "2021-10-21"))
    reason = evidence.Reason(
        evidence.MEETINGS, np.arange(1, 4), finder.times.lookback(link.time, DAY)
    )
    assert (
        Teller(finder, Wording("paid")).sentence(link, reason) == "a paid b 3 times on 20 October."
    )


def test_numbers_are_named_as_nodes_and_a_sentence_opens_with_a_capital():
    log = log_of(pd.DataFrame({"src": [7, 8, 7], "dst": [8, 7, 8], "time": [1, 2, 3]}))
    links = Links.cat([links_of(log, 7, 8, time) for time in (5, 1)])
    assert LinkReasons(Scorer(EdgeBank(None), log.history), log, links).texts(verb="paid") == [
        "Node 7 paid node 8 twice and node 8 paid node 7 once, most recently at time 3.",
        "The model does not expect a link from node 7 to node 8. Node 7 has no earlier event. "
        "Node 8 has no earlier event.",
    ]


def test_a_verb_stands_for_the_type_that_is_asked_about_and_else_for_the_commonest():
    rows = pd.DataFrame({"src": "A", "dst": "B", "time": [1, 2, 3], "kind": ["buy", "buy", "undo"]})
    log = log_of(rows, type="kind")
    undo, buy = (replace(links_of(log, "A", "B"), type=torch.tensor([n])) for n in (1, 0))

    def told(links, **verb):
        reasons = LinkReasons(Scorer(Tally(DataSpec(2, num_types=2)), log.history), log, links)
        teller = Teller(EvidenceFinder(log), Wording("bought").with_verb(verb.get("verb"), links))
        link, _, found = reasons.weighed([0])[0]
        return teller.sentence(link, next(one for one in found if one.kind == evidence.SAME_TYPE))

    assert told(undo, verb="returned").startswith('A returned B once (type "undo")')
    assert told(undo).startswith('A had 1 "undo" event')
    assert told(Links.cat([undo, buy]), verb="paid").startswith('A had 1 "undo" event')


def test_a_text_passes_on_no_escape_codes():
    src, dst = "\x1b[2Ja\nb", "\x9b31m\u202ec"
    log = log_of(pd.DataFrame({"src": [src] * 2, "dst": dst, "time": [1, 2]}))
    reasons = LinkReasons(Scorer(EdgeBank(None), log.history), log, links_of(log, src, dst))
    for text in (*reasons.texts(verb="\a paid"), *reasons.frame()["reason"]):
        assert text.isprintable() and r"\x1b[2Ja\nb" in text


@pytest.mark.parametrize(
    ("clock", "age", "told"),
    [
        (Clock("datetime", 0, True), 7199, "at 22:00 on 9 January"),
        (Clock("integer", 0, True), 7199, "119 minutes ago"),
        (Clock("integer", 0, True), 0.25, "less than 1 second ago"),
        (Clock("datetime", 0, True, resolution=DAY), DAY, "on 9 January"),
        (Clock("datetime", 0, True), 20 * DAY, "on 21 December 1969"),
        (Clock("datetime", 0, True, "America/New_York"), 5 * DAY, "on 4 January"),
        (Clock("integer", 1000), 9 * DAY - 5, "at time 1005"),
        (Clock("integer", 0, True), 5 * DAY, "5 days ago"),
    ],
)
def test_a_moment_is_told_in_the_files_own_resolution(clock, age, told):
    assert TimeWords(clock).moment(9 * DAY - age, 9 * DAY) == told


def test_a_horizon_is_told_exactly():
    times = TimeWords(Clock("datetime", 0, True))
    assert [times.exactly(days * DAY) for days in (7, 2.5)] == ["7 days", "60 hours"]
    assert TimeWords(Clock("integer", 0)).exactly(12_345) == "12,345 time units"
