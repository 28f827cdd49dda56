"""A loss of one row that has no certified optimum is judged as a function."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

import gdexp
from tests.support import regression, with_ones

X, Y = regression(5, rows=80, columns=3)


@dataclass
class Cauchy:
    def value(self, score, y):
        return np.log1p((score - y) ** 2)

    def derivative(self, score, y):
        return 2 * (score - y) / (1 + (score - y) ** 2)


@dataclass
class Pinball:
    def value(self, score, y):
        return max(0.3 * (y - score), 0.7 * (score - y))

    def derivative(self, score, y):
        return 0.7 if score > y else -0.3


def test_a_loss_that_is_not_convex_converges_whatever_the_columns_units():
    best = minimize(lambda t: Cauchy().value(with_ones(X) @ t, Y).mean(), np.zeros(4), tol=1e-12)
    result = gdexp.fit(X * [1, 1e3, 1e-2], Y, gdexp.LBFGS(), Cauchy(), standardize=False)
    assert (result.status, result.optimum) == ("converged", None)
    assert result.metrics["final_loss"] == pytest.approx(best.fun)
    early = gdexp.fit(X, Y, gdexp.Batch(tol=0.01, init=[0, 0, 0, 0]), Cauchy())
    assert early.status == "stalled"


def test_a_loss_that_is_not_convex_converges_within_bounds():
    bounds = [(None, None), *[(0, None)] * 3]
    best = minimize(
        lambda t: Cauchy().value(with_ones(X) @ t, Y).mean(), np.zeros(4), bounds=bounds, tol=1e-14
    )
    assert not best.x.all()
    result = gdexp.fit(X, Y, gdexp.Batch(), gdexp.CustomLoss(loss=Cauchy(), lower=0))
    assert (result.status, result.theta) == ("converged", pytest.approx(best.x, abs=1e-5))


def test_a_kink_does_not_make_the_default_rate_tiny():
    rows = len(Y)
    least = linprog(
        np.r_[np.zeros(4), np.repeat([0.3, 0.7], rows) / rows],
        A_eq=np.c_[with_ones(X), np.eye(rows), -np.eye(rows)],
        b_eq=Y,
        bounds=[(None, None)] * 4 + [(0, None)] * 2 * rows,
    ).fun
    result = gdexp.fit(X, Y, gdexp.Batch(max_iter=2000), Pinball())
    assert result.metrics["final_loss"] == pytest.approx(least, rel=0.02)
    assert "the minimum is a kink" in result.reason
