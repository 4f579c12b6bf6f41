"""Plain modules that map queries and a history to scores."""
