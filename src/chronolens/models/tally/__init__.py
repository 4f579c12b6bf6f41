"""Tally: a small network over counts of past events, cheap enough to rank every destination."""

from chronolens.models.tally.model import Tally

__all__ = ["Tally"]
