"""A table as a problem: its rows, its metrics, and the scoring of formulas."""
