"""A user's objective that brings `penalty(theta)` and `prox(theta, step)`."""
