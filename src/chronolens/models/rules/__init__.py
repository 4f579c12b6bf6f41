"""Simple rules, which learn nothing (after Cornell et al. 2025). Each is a link model."""

from chronolens.models.rules.best import BestRule, every_rule
from chronolens.models.rules.rules import PopularAndUnmet, Popularity, Recency, Rule, SharedPartners

__all__ = [
    "BestRule",
    "PopularAndUnmet",
    "Popularity",
    "Recency",
    "Rule",
    "SharedPartners",
    "every_rule",
]
