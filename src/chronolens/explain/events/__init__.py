"""Explaining a link by past events, and measuring such explanations."""
