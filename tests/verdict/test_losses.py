"""Statuses and advice for a loss without a bound on its curvature, and one with a bounded slope."""

from dataclasses import replace

import numpy as np
import pytest

import gdexp
from gdexp import Batch
from tests.support import regression

X, Y = regression(1, rows=30, columns=2)
COUNTS = np.random.default_rng(0).poisson(np.exp(1 + X[:, 0] / 2))


def followed(optimizer, result):
    keys = {key.removeprefix("optimizer."): value for key, value in result.advice.items()}
    return replace(optimizer, **keys)


def test_a_poisson_run_that_overflows_has_diverged():
    optimizer = Batch(lr=1e4)
    result = gdexp.fit(X, COUNTS, optimizer, gdexp.Poisson())
    assert (result.status, "finite number" in result.reason) == ("diverged", True)
    assert "lr_limit" not in result.metrics
    assert gdexp.fit(X, COUNTS, followed(optimizer, result), gdexp.Poisson()).status == "converged"


def test_a_run_that_crawls_back_from_an_overshoot_does_not_oscillate():
    """From 10, the first step leads to 10 − 2(e¹⁰ − 1), and each later one gains only 2."""
    optimizer = Batch(lr=2, init=[10], max_iter=200)
    result = gdexp.minimize("exp(x) - x", None, optimizer)
    assert result.theta == pytest.approx([10 - 2 * (np.exp(10) - 1) + 2 * 199])
    assert (result.status, "overshoot" in result.reason) == ("max_iter", True)
    assert result.advice["optimizer.lr"] < 1


def test_advice_allows_for_the_bounded_slope_of_huber():
    def fit(optimizer):
        return gdexp.fit(X, Y + 3000, optimizer, gdexp.Huber(delta=1.0), standardize=False)

    for optimizer in (Batch(max_iter=10), Batch(lr=1e5, max_iter=300)):
        result = fit(optimizer)
        assert result.status == ("max_iter" if optimizer.lr == "auto" else "oscillating")
        after = fit(followed(optimizer, result))
        assert after.metrics["final_gap"] < result.curve["gap"][0] / 100
