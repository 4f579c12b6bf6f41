"""Readers, downloads, the cache, generated data, splits, negatives and the DataModules."""
