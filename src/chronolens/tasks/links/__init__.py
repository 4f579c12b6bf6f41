"""Predicting links, on streams and on snapshots."""

# A task finds a model's stages among those that are imported.
from chronolens.tasks.links.confounders import Confounders

__all__ = ["Confounders"]
