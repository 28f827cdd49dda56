"""Showing results. `summary` holds what the other packages here share."""
