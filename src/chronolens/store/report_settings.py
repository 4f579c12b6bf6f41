"""The options under `report`."""

from dataclasses import dataclass

from chronolens.errors import require
from chronolens.explain.words.teller import PLAIN_VERB, Wording

MAX_NODES, MAX_EXAMPLES = 100_000, 24
#: The default of `seconds` grows with the data, as the rest of the run does.
LEAST_SECONDS, MOST_SECONDS, EVENTS_A_SECOND = 2.5, 15.0, 25_000


@dataclass(frozen=True)
class ReportSettings:
    """The answers are the next links, outlook, activity, bursts, surprises and importances."""

    answers: bool | str = "auto"
    seconds: float | None = None
    nodes: int = 2000
    horizon: str | float | None = None
    examples: int = 8
    verb: str = PLAIN_VERB
    src_noun: str | None = None
    dst_noun: str | None = None
    upload_answers: bool = False

    def __post_init__(self) -> None:
        require(
            isinstance(self.answers, bool) or self.answers == "auto",
            "report.answers must be true, false or auto",
        )
        require(
            self.seconds is None or (type(self.seconds) in (int, float) and self.seconds >= 0),
            "report.seconds must be a number of seconds, inf for no limit, or null",
        )
        require(
            type(self.nodes) is int and 1 <= self.nodes <= MAX_NODES,
            f"report.nodes must be a whole number from 1 to {MAX_NODES:,}",
        )
        require(
            self.horizon is None or type(self.horizon) in (str, int, float),
            "report.horizon must be a length of time, such as 30d",
        )
        require(
            type(self.examples) is int and 0 <= self.examples <= MAX_EXAMPLES,
            f"report.examples must be a whole number from 0 to {MAX_EXAMPLES}",
        )
        require(
            isinstance(self.verb, str) and 0 < len(self.verb) <= 40,
            "report.verb must be a few words, such as 'wrote to'",
        )
        for name, noun in (("src_noun", self.src_noun), ("dst_noun", self.dst_noun)):
            require(
                noun is None or (isinstance(noun, str) and 0 < len(noun) <= 40),
                f"report.{name} must be a word or two, such as 'customer', or null",
            )
        require(
            isinstance(self.upload_answers, bool), "report.upload_answers must be true or false"
        )

    @property
    def wording(self) -> Wording:
        return Wording(self.verb, self.src_noun, self.dst_noun)

    def seconds_for(self, num_events: int) -> float:
        """Of one core, as reckoned from counts: a page is the same on any machine."""
        if self.seconds is not None:
            return self.seconds
        return min(max(num_events / EVENTS_A_SECOND, LEAST_SECONDS), MOST_SECONDS)

    def has_answers(self, in_sweep: bool) -> bool:
        return not in_sweep if self.answers == "auto" else bool(self.answers)
