"""Explaining a prediction by nodes at steps, and measuring such explanations."""
