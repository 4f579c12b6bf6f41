"""Explainers, and the measures of whether their explanations are true."""
