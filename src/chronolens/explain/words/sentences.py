"""The templates that tell a prediction's reasons in the user's names, dates and units."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from chronolens.data.file_history import FileHistory
from chronolens.explain.words.ages import Ages, counted

KINDS = ("meetings", "shared partners", "chains", "destination's activity", "source's activity")
MAX_SENTENCES, MAX_NAMES = 4, 3
MINOR = 0.1  # a text passes over a reason with less than this share of the first one's score
QUIET = 3  # a node is quiet after this many of its usual gaps


@dataclass(frozen=True, eq=False, slots=True)
class Reason:
    kind: str
    score: float  # the fall of the logit when its events are deleted
    events: np.ndarray  # latest first
    window: float
    nodes: np.ndarray


@dataclass(frozen=True, eq=False, slots=True)
class Account:
    """All that is told about one query."""

    src: int
    dst: int
    time: float
    logit: float
    reasons: list[Reason]  # those with an effect, the largest first
    meetings: Reason | None  # with or without an effect
    last_events: list[int]  # of the source and the destination; -1 for none


@dataclass(frozen=True, eq=False)
class Teller:
    past: FileHistory
    ages: Ages
    verb: str
    _known: dict[int, str] = field(default_factory=dict)
    _labels: set[str] = field(default_factory=set)  # the names that start with a word of ours

    def text(self, account: Account) -> str:
        """The reasons in the model's order, as far as there is room, and what is absent."""
        src, dst = self._name(account.src), self._name(account.dst)
        ends = dict(zip((src, dst), account.last_events, strict=True))
        absent = [f"{name} has no earlier event." for name, last in ends.items() if last < 0]
        absent = absent or [f"{src} and {dst} have never met."] * (account.meetings is None)
        absent = list(map(self._opening, absent))
        expected = is_plainly_for = account.logit > 0
        told = [] if expected else [f"The model does not expect a link from {src} to {dst}."]
        for reason in account.reasons[: MAX_SENTENCES - len(told) - len(absent)]:
            if abs(reason.score) < MINOR * abs(account.reasons[0].score) and len(told) >= 2:
                break
            is_plainly_for = is_plainly_for and reason.score > 0
            if is_plainly_for:
                told.append(self.sentence(account, reason))
            else:
                side = "For" if reason.score > 0 else "Against"
                told.append(f"{side} it: {self._clause(account, reason)}")
        told = [*told, *absent] if expected else [told[0], *absent, *told[1:]]
        if len(told) < 2 and account.meetings and account.meetings not in account.reasons:
            told.append(self.sentence(account, account.meetings))
        if len(told) < 2:
            told.append("Deleting any other kind of evidence leaves the score as it is.")
        return " ".join(told)

    def sentence(self, account: Account, reason: Reason) -> str:
        clause = self._clause(account, reason)
        return "B" + clause[1:] if reason.kind == "shared partners" else self._opening(clause)

    def _opening(self, clause: str) -> str:
        """With a capital, unless it starts with one of the user's own names."""
        is_ours = " ".join(clause.split(" ", 2)[:2]) in self._labels
        return clause[0].upper() + clause[1:] if is_ours else clause

    def _clause(self, account: Account, reason: Reason) -> str:
        src, dst = self._name(account.src), self._name(account.dst)
        if reason.kind == "meetings":
            told = self._meetings(account, reason)
            if self._count(reason) == 1:
                return f"{told}, {self._ago(account, reason)}."
            return f"{told} {self._when(account, reason)}."
        if reason.kind == "shared partners":
            window = self.ages.window(reason.window)
            return f"both dealt with {self._names(reason.nodes)} in the last {window}."
        if reason.kind == "chains":
            near, far = map(self._name, reason.nodes)
            return f"{src} dealt with {near}, {near} with {far}, and {far} with {dst}."
        return self._activity(account, reason, end=int(reason.kind == KINDS[3]))

    def _meetings(self, account: Account, reason: Reason) -> str:
        src, dst = self._name(account.src), self._name(account.dst)
        count = self._count(reason)
        if count < len(reason.events):  # the rows have no direction
            return f"{src} and {dst} met {_times(count)}"
        sent = int((self._src[reason.events] == account.src).sum())
        if not sent:
            return f"{dst} {self.verb} {src} {_times(count)}"
        back = f" and {dst} {self.verb} {src} {_times(count - sent)}" * (sent < count)
        return f"{src} {self.verb} {dst} {_times(sent)}{back}"

    def _activity(self, account: Account, reason: Reason, end: int) -> str:
        node, times = (account.src, account.dst)[end], self._time[reason.events]
        name, age, count = self._name(node), account.time - times[0], self._count(reason)
        usual_gap = (times[0] - times[-1]) / max(count - 1, 1)
        is_last = reason.events[0] == account.last_events[end]
        if reason.score < 0 and is_last and count > 1 and age > QUIET * usual_gap > 0:
            return f"{name} has been quiet {self.ages.since(times[0], age)}."
        apart = (
            f" with partners other than {self._names(reason.nodes)}" if len(reason.nodes) else ""
        )
        return f"{name} had {counted(count, 'event')}{apart} {self._when(account, reason)}."

    def _when(self, account: Account, reason: Reason) -> str:
        window, ago = self.ages.window(reason.window), self._ago(account, reason)
        return f"in the last {window}, {'most recently ' * (self._count(reason) > 1)}{ago}"

    def _ago(self, account: Account, reason: Reason) -> str:
        return f"{self.ages.ago(account.time - self._time[reason.events[0]])} ago"

    def _names(self, nodes: np.ndarray) -> str:
        names = [self._name(node) for node in nodes[: MAX_NAMES - (len(nodes) > MAX_NAMES)]]
        if len(nodes) > MAX_NAMES:
            names.append(f"{len(nodes) - len(names):,} more")
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

    def _name(self, node: int) -> str:
        """A bare number is told as `node 17`, or by its side where both sides have a 17."""
        if node not in self._known:
            schema = self.past.table.schema
            name = str(schema.node_ids([node])[0])
            if name.lstrip("-").isdigit():
                side = "destination" if schema.is_item[node] else "source"
                name = f"{side if schema.bipartite else 'node'} {name}"
                self._labels.add(name)
            self._known[node] = name
        return self._known[node]

    def _count(self, reason: Reason) -> int:
        rows = self.past.table.row[self.past.positions(reason.events)]
        return 1 + int(np.count_nonzero(rows[1:] != rows[:-1]))

    @cached_property
    def _src(self) -> np.ndarray:
        return self.past.history.stream.src.numpy()

    @cached_property
    def _time(self) -> np.ndarray:
        return self.past.history.stream.time.numpy()


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
