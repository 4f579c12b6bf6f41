"""The HTML report, and tables and figures that compare runs."""
