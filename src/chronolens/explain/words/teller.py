"""Tells reasons in the user's own names, nouns, types and dates."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from chronolens.explain.words import evidence
from chronolens.explain.words.evidence import EvidenceFinder, Link, Reason
from chronolens.graph import ANY_TYPE, Links
from chronolens.io.clock import DAY, HOUR, MINUTE
from chronolens.wording import counted, escaped, joined, plural

PLAIN_VERB = "linked to"
MAX_NAMES = 3  # in a list, the last of which may stand for the rest
MAX_SENTENCES, LONG_TEXT = 4, 320  # a text that has this many letters gets no further sentence
#: A text passes over a reason below these shares of the weightiest, or that moves the logit less.
MINOR_FOR, MINOR_AGAINST, NEGLIGIBLE = 0.1, 0.25, 0.1


@dataclass(frozen=True)
class Wording:
    """What an event is, such as "bought", and what its ends are, such as "customer"."""

    verb: str = PLAIN_VERB
    src_noun: str | None = None
    dst_noun: str | None = None
    type: int | None = None  # the one that the verb stands for; by default the commonest

    def with_verb(self, verb: str | None, links: Links) -> Self:
        """A verb that comes with a question about one type stands for that type."""
        if verb in (None, self.verb):
            return self
        asked = links.type_or_any.unique().tolist()
        is_one_type = len(asked) == 1 and asked[0] != ANY_TYPE
        return replace(self, verb=str(verb), type=asked[0] if is_one_type else None)


class Teller:
    def __init__(self, finder: EvidenceFinder, wording: Wording) -> None:
        self.finder, self.wording = finder, wording
        self.log, self.schema, self.times = finder.log, finder.log.schema, finder.times
        self.verb = wording.verb if self.log.is_directed else "met"
        self.towards = "towards" if self.log.is_directed and not self.schema.bipartite else "with"
        self.name = cache(self._name)

    def text(self, link: Link, logit: float, reasons: list[Reason]) -> str:
        """How the link stands, and the weightiest of its reasons, which are in order."""
        worthy = self._worth_telling(link, reasons)
        first = next((one for one in (*worthy, *reasons) if one.score > 0 and logit > 0), None)
        if first is None:
            told = [self._stance(link, logit), *self._absent(link)]
        elif first.kind == evidence.SIMILAR_DESTINATIONS and self.schema.bipartite:
            told = [self._suggestion(link, first)]
        else:
            told = [self._clause(link, first)]
            if first.kind == evidence.SHARED_PARTNERS:
                told += self._absent(link)
            elif self._absent(link):  # the clause may not name both ends
                told = [self._stance(link, logit), *self._absent(link), *told]
        others = [reason for reason in worthy if reason is not first][: MAX_SENTENCES - len(told)]
        for reason in sorted(others, key=lambda reason: reason.score < 0):
            if sum(map(len, told)) >= LONG_TEXT:
                break
            clause = self._clause(link, reason)
            if reason.score < 0:
                clause = f"Against it: {clause}"
            elif first is None:
                clause = f"For it: {clause}"
            told.append(clause)
        text = " ".join(self._finished(link, clause) for clause in told)
        if not self._note:
            return text
        start, note, rest = text.partition(self._note)
        return start + note + rest.replace(self._note, "")  # once is enough

    def sentence(self, link: Link, reason: Reason) -> str:
        return self._finished(link, self._clause(link, reason))

    def lack(self, link: Link) -> str:
        """For a link that has no reason to tell."""
        return " ".join(self._finished(link, clause) for clause in self._absent(link))

    def _worth_telling(self, link: Link, reasons: list[Reason]) -> list[Reason]:
        """The activity of the end that is asked about is the same for all of its candidates."""
        of_given = evidence.DESTINATION_ACTIVITY if link.inverse else evidence.SOURCE_ACTIVITY
        largest = max((abs(reason.contrast) for reason in reasons), default=0)
        strongest = max([largest, *(reason.score for reason in reasons)])
        worthy = []
        for reason in reasons:
            weight = reason.contrast if reason.kind == evidence.ATTRIBUTE else reason.score
            least = MINOR_FOR * largest if weight > 0 else MINOR_AGAINST * strongest
            is_told = reason.kind != of_given or self._quiet(link, reason)
            if is_told and abs(weight) >= max(least, NEGLIGIBLE):
                worthy.append(reason)
        return worthy

    def _suggestion(self, link: Link, reason: Reason) -> str:
        src, dst = self.name(link.src), self.name(link.dst)
        answer, given = (src, dst) if link.inverse else (dst, src)
        because = self._similar(link, reason, "they", "it")
        return f"{answer} is suggested for {given} because {because}"

    def _stance(self, link: Link, logit: float) -> str:
        what = "a link" if link.type == ANY_TYPE else f"an event of type {self._type(link.type)}"
        stance = "expects" if logit > 0 else "does not expect"
        return f"The model {stance} {what} from {self.name(link.src)} to {self.name(link.dst)}"

    def _absent(self, link: Link) -> list[str]:
        past = {node: self.finder.events_of(node, link.time) for node in (link.src, link.dst)}
        if newcomers := [node for node, events in past.items() if not len(events.id)]:
            return [f"{self.name(node)} has no earlier event" for node in newcomers]
        have_met = (past[link.src].partner == link.dst).any()
        return [] if have_met else ["They have no earlier event together"]

    def _clause(self, link: Link, reason: Reason) -> str:
        src, dst = self.name(link.src), self.name(link.dst)
        match reason.kind:
            case evidence.MEETINGS | evidence.SAME_TYPE:
                return self._meetings(link, reason)
            case evidence.SHARED_PARTNERS:
                partners = self._listed(reason.nodes)
                return f"{src} and {dst} have both dealt with {partners}{reason.lookback.words}"
            case evidence.SIMILAR_DESTINATIONS:
                return self._similar(link, reason, src, dst)
            case evidence.TIME_OF_DAY:
                return self._time_of_day(link, reason)
            case evidence.ATTRIBUTE:
                return " and ".join(self._attribute(link, reason, node) for node in reason.nodes)
        return self._quiet(link, reason) or self._activity(link, reason)

    def _meetings(self, link: Link, reason: Reason) -> str:
        dst, own = self.name(link.dst), self.finder.events_of(link.src, link.time)
        clause = self._both_ways(link.src, dst, dst, reason) + self._when(link, reason)
        has_asked_type = ((own.partner == link.dst) & (own.type == link.type)).any()
        if reason.kind == evidence.MEETINGS and has_asked_type:
            return f"apart from {self._type(link.type)} events, {clause}"
        return clause

    def _activity(self, link: Link, reason: Reason) -> str:
        node, other = link.dst, link.src
        if reason.kind == evidence.SOURCE_ACTIVITY:
            node, other = other, node
        senders, receivers = self._others(is_item=False), self._others(is_item=True)
        clause = self._both_ways(node, senders, receivers, reason) + self._when(link, reason)
        own = self.finder.events_of(node, link.time)
        leaves_out = ((own.partner == other) & (own.time >= reason.lookback.start)).any()
        if leaves_out and not self.schema.bipartite:
            return f"apart from {self.name(other)}, {clause}"
        return clause

    def _quiet(self, link: Link, reason: Reason) -> str | None:
        """Of an end whose activity speaks against the link."""
        node = link.src if reason.kind == evidence.SOURCE_ACTIVITY else link.dst
        last = self.finder.quiet_since(node, link.time) if reason.score < 0 else None
        if last is None:
            return None
        since = self.times.since(last, link.time)
        return f"{self.name(node)} has been quiet {since}, longer than ever before"

    def _similar(self, link: Link, reason: Reason, src: str, dst: str) -> str:
        count = self.finder.in_common(link, reason.nodes, reason.type)
        others = counted(count, f"other {self._noun(is_item=False)}")
        verb = again = self.verb
        if reason.type == self._verbs_type:
            dst += self._note
        elif self.schema.types:
            verb = f"had {self._type(reason.type)} events {self.towards}"
            again = f"had such events {self.towards}"
        chosen, who = self._listed(reason.nodes), "who" if self.wording.src_noun else "that"
        those = chosen if len(reason.nodes) == 1 else "one of those"
        return f"{src} {verb} {chosen}, and {others} {who} {again} {those} also {again} {dst}"

    def _time_of_day(self, link: Link, reason: Reason) -> str:
        start, length = self.finder.hours(link)
        first, last = _on_the_clock(start), _on_the_clock(start + length - MINUTE)
        src = self.name(link.src) if reason.nodes else self._others(is_item=False)
        deed = self._deed(src, self.name(link.dst), reason.events)
        return f"{deed} between {first} and {last} on earlier days{reason.lookback.words}"

    def _attribute(self, link: Link, reason: Reason, node: int) -> str:
        """Of a destination, with how many of the source's partners have the same."""
        assert reason.attribute is not None
        partners = np.setdiff1d(self.finder.events_of(link.src, link.time).partner, link[:2])
        own, *others = reason.attribute.values(np.append(node, partners))
        clause = f"the {reason.attribute.name} of {self.name(node)} is {own}"
        if node == link.src or own not in others:
            return clause
        alike = counted(others.count(own), f"other {self._noun(is_item=True)}")
        return f"{clause}, like that of {alike} that {self.name(link.src)} dealt with"

    def _both_ways(self, node: int, senders: str, receivers: str, reason: Reason) -> str:
        """What a node sent, and what it received."""
        name, events = self.name(node), reason.events
        if not self.log.is_directed:
            return self._deed(name, receivers, events)
        is_sent = self.log.history.stream.src.numpy()[events] == node
        ways = [(name, receivers, events[is_sent]), (senders, name, events[~is_sent])]
        if reason.kind == evidence.DESTINATION_ACTIVITY:
            ways.reverse()
        return " and ".join(self._deed(src, dst, some) for src, dst, some in ways if len(some))

    def _deed(self, src: str, dst: str, events: np.ndarray) -> str:
        """`A paid B twice`, or `A had 5 "Consult" events towards B`."""
        positions, types = self._one_per_row(events), self.log.table.type
        count = len(positions)
        counts = np.array([count]) if types is None else np.bincount(types[positions])
        commonest, is_one_type = int(counts.argmax()), counts.max() == count
        if types is None or (is_one_type and commonest == self._verbs_type):
            # "To user 19 on 4 occasions" keeps two numbers apart.
            many = f"on {count:,} occasions" if dst[-1:].isdigit() else f"{count:,} times"
            often = {1: "once", 2: "twice"}.get(count, many)
            return f"{src} {self.verb} {dst} {often}{self._note}"
        if is_one_type:
            some = counted(count, f"{self._type(commonest)} event")
            return f"{src} had {some} {self.towards} {dst}"
        share = f"{counts.max():,} of them {self._type(commonest)}"
        return f"{src} had {count:,} events {self.towards} {dst} ({share})"

    def _when(self, link: Link, reason: Reason) -> str:
        last = float(self.log.history.stream.time[reason.events[-1]])
        moment = self.times.moment(last, link.time)
        if moment.removeprefix("on ") == reason.lookback.words.removeprefix(" since "):
            return f" {moment}"  # all of them fell on that day
        latest = "most recently " if len(self._one_per_row(reason.events)) > 1 else ""
        return f"{reason.lookback.words}, {latest}{moment}"

    def _one_per_row(self, events: np.ndarray) -> np.ndarray:
        """Positions in the table. An undirected edge is two events of one row."""
        positions = self.log.positions(events)
        return positions[np.diff(self.log.table.row[positions], prepend=-1) != 0]

    def _listed(self, nodes: tuple[int, ...]) -> str:
        """`A, B and C`, or `A, B and 5 others`."""
        if len(nodes) <= MAX_NAMES:
            return joined([self.name(node) for node in nodes])
        named = [self.name(node) for node in nodes[: MAX_NAMES - 1]]
        return joined([*named, counted(len(nodes) - len(named), "other")])

    def _name(self, node: int) -> str:
        """Its label, or its id. An id that does not speak for itself follows a noun."""
        name, is_item = str(self.schema.labels([node])[0]), self.schema.is_item[node]
        is_code = any(map(str.isdigit, name)) and name == str(self.schema.node_ids([node])[0])
        if name.lstrip("-").isdigit() or (is_code and self._own_noun(is_item)):
            return f"{self._noun(is_item)} {name}"
        return name.strip()

    def _others(self, is_item: bool) -> str:
        has_noun = self.schema.bipartite or self._own_noun(is_item)
        return f"other {plural(self._noun(is_item))}" if has_noun else "others"

    def _noun(self, is_item: bool) -> str:
        side = "destination" if is_item else "source"
        return self._own_noun(is_item) or (side if self.schema.bipartite else "node")

    def _own_noun(self, is_item: bool) -> str | None:
        if not self.schema.bipartite:
            return self.wording.src_noun or self.wording.dst_noun
        return self.wording.dst_noun if is_item else self.wording.src_noun

    def _type(self, type: int) -> str:
        return f'"{self.schema.types[type]}"'

    def _finished(self, link: Link, clause: str) -> str:
        """With a capital, unless it starts with one of the user's own names."""
        own = tuple(f"{name} " for name in self.schema.labels([link.src, link.dst]))
        if not clause.startswith(own):
            clause = clause[0].upper() + clause[1:]
        return escaped(f"{clause}.")

    @cached_property
    def _verbs_type(self) -> int | None:
        """The user's verb stands for one type, so that a return is never "bought"."""
        types = self.log.table.type
        if types is None or self.wording.verb == PLAIN_VERB:
            return None
        return int(np.bincount(types).argmax()) if self.wording.type is None else self.wording.type

    @property
    def _note(self) -> str:
        return "" if self._verbs_type is None else f" (type {self._type(self._verbs_type)})"


def _on_the_clock(second: int) -> str:
    return f"{second % DAY // HOUR:02}:{second % HOUR // MINUTE:02}"
