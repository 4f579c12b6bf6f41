"""Forecasting readings on a graph."""
