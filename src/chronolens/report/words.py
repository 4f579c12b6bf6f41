"""What the figures are called and what they mean, for someone who has not met them."""

import math
import re

#: Words for the parts of a metric's key. A part that is not listed stands as it is.
WORDS = {
    "ap": "Average precision",
    "auc": "ROC AUC",
    "mrr": "Mean reciprocal rank",
    "hits@1": "Named first",
    "hits@10": "Named in the top ten",
    "shortlist_recall": "On the model's shortlist",
    "mae": "Mean absolute error",
    "rmse": "Root mean squared error",
    "mape": "Mean absolute percentage error",
    "coverage": "Readings within the 90% interval",
    "interval_width": "Width of the 90% interval",
    "historical": "against pairs that linked earlier",
    "inductive": "against pairs first seen in the same split",
    "new_node": "on events with a node unseen in training",
    "new_link": "on pairs that link for the first time",
    "absorbed": "Share that reached no input",
    "aufsc": "Area under fidelity",
    "best_fidelity": "Best fidelity",
    "best_sparsity": "at sparsity",
    "precision": "True causes found",
    "stability": "Stability (lower is better)",
    "seconds_per_query": "Seconds per query",
}
MEANINGS = {
    "mrr": "1 if the true destination is ranked first, ½ if second, ⅓ if third, and so on",
    "hits@1": "How often the true destination is ranked first (hits@1)",
    "hits@10": "How often it is among the first ten (hits@10)",
    "shortlist_recall": "How often it was among those that the model looked at closely",
    "ap": "The share of true links among those that score at least as high as a true one",
    "auc": "How often a true link scores higher than a false one",
    "mae": "How far a forecast is from the reading on average, in the readings' unit",
    "rmse": "The same, but a large error weighs more",
    "mape": "The error as a share of the reading, where that is not 0",
    "coverage": "It should be near 90%",
    "interval_width": "At the same coverage, narrower is better",
    "fall": "How far a predicted link's score falls. Higher is better.",
    "flipped": "The share of predicted links that are no longer predicted. Higher is better.",
    "fidelity": "The accuracy lost when the explanation is removed. Higher is better.",
    "agreement": "The share of decisions that hold on the explanation alone. Higher is better.",
    "change": "How far the output moves when the explanation is removed. Higher is better.",
    "sparsity": "The share of inputs whose scaled importance lies below a threshold.",
}
#: By the start of a rule's name, the longer of two such starts first.
_RULES = {
    "recency": "names whoever the source met last",
    "popular and unmet": "names the most popular destination that the source has not met",
    "popularity": "names whoever has been most popular lately",
    "shared partners": "names whoever has the most recent partners in common with the source",
    "a ridge regression": "is a linear formula of the latest readings",
}
EXPLAINERS = {
    "self": "the model's own account",
    "pbone": "removes one event at a time",
    "pair_first": "the pair's own meetings first",
    "recent": "the latest first",
    "random": "a random order",
}
EVIDENCE = {
    "meetings": "The pair's earlier meetings",
    "shared partners": "Partners that the two have in common",
    "chains": "Chains through two other nodes",
    "destination's activity": "The destination's other events",
    "source's activity": "The source's other events",
}
_SHARES = ("hits", "flipped", "coverage", "mape", "shortlist_recall")


def part_in_words(part: str) -> str:
    step = re.fullmatch(r"step_(\d+)", part)
    return f"at step {step[1]}" if step else WORDS.get(part, part)


def rule_meaning(name: str) -> str | None:
    return next((words for start, words in _RULES.items() if name.startswith(start)), None)


def number(value: float | None, sign: str = "", digits: int = 4) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    is_tiny = 0 < abs(value) < 10 ** (1 - digits) / 2
    style = ",.0f" if abs(value) >= 1000 else ".1e" if is_tiny and digits > 3 else f".{digits}f"
    return format(value, sign + style).replace("-", "−")


def figure(value: float | None, key: str, sign: str = "") -> str:
    """For a reader: a share as a percentage, and anything else to about three digits."""
    if value is None or not math.isfinite(value):
        return "–"
    if key.rpartition("/")[2].partition("@")[0] in _SHARES:
        return number(100 * value, sign, 1) + "%" * (not sign)
    is_error = key.rpartition("/")[2] in ("mae", "rmse", "interval_width")
    return number(value, sign, 4 if is_error and abs(value) < 0.01 else 3 if abs(value) < 10 else 2)
