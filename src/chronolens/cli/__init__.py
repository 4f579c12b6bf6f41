"""Parsing and printing. It imports torch only after parsing."""
