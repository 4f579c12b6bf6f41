"""Predicting links, on streams and on snapshots."""
