"""Tally: a small network over counts of past events, cheap enough to rank every destination."""
