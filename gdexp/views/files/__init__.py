"""The tables that a sweep writes to disk: CSV and LaTeX."""
