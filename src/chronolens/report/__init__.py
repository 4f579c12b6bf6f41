"""A run's results, as `report.html` and for the terminal."""
