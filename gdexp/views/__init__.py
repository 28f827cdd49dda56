"""Showing results: the terminal, CSV files and the report."""
