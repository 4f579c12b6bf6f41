"""The run folder, its configuration and its formats."""
