"""Readers and generated data; the schema and the log; splits, negatives and the DataModules."""
