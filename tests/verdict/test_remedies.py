"""Runs whose status is easy to mistake, and whose advice must help when it is followed."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import gdexp
from gdexp import FISTA, Batch
from tests.support import with_ones
from tests.verdict.test_losses import followed
from tests.verdict.test_row_losses import Pinball
from tests.verdict.twins import BarzilaiBorweinWithRate

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3)) * [1, 5, 0.2] + [0, 3, 1]
Y = X @ [1, -0.5, 4] + 2 + RANDOM.normal(size=60)
COUNTS = 100 * RANDOM.poisson(np.exp(X[:, 0] / 2 + 1))


def fit(optimizer, *objective, x=X, y=Y):
    return gdexp.fit(x, y, optimizer, *objective, standardize=False)


@pytest.mark.parametrize("cap", [1000, 2000, 4000])
def test_the_ripples_of_fista_at_a_safe_rate_are_no_bouncing(cap):
    optimizer = FISTA(schedule="linear", max_iter=cap)
    result = fit(optimizer, gdexp.Poisson(), y=COUNTS)
    assert result.status == "max_iter"
    after = fit(followed(optimizer, result), gdexp.Poisson(), y=COUNTS)
    assert after.metrics["final_gap"] < result.metrics["final_gap"] / 2


def test_fista_in_a_cycle_is_not_making_progress():
    result = fit(FISTA(lr=30, max_iter=200), gdexp.Huber(delta=0.05))
    assert (result.status, result.advice["optimizer.lr"] < 30) == ("oscillating", True)


def test_a_decay_is_turned_off_only_together_with_a_safe_rate():
    x, objective = X - X.mean(axis=0), gdexp.LeastSquares(lower=-9)
    steepest = np.linalg.norm(with_ones(x), 2) ** 2 / len(x)
    optimizer = Batch(lr=3 / steepest, schedule="inverse_sqrt", decay=1, tol=0.01)
    result = fit(optimizer, objective, x=x)
    assert (result.status, result.advice["optimizer.schedule"]) == ("stalled", "constant")
    after = fit(followed(optimizer, result), objective, x=x)
    assert after.metrics["final_gap"] < result.metrics["final_gap"] / 2


def test_a_plug_in_at_rest_without_its_penalty_is_sent_to_the_prox():
    result = gdexp.fit(X, Y, BarzilaiBorweinWithRate(0.01), gdexp.LeastSquares(l1=0.1))
    assert result.theta == pytest.approx(np.linalg.lstsq(with_ones(X), Y)[0])
    assert (result.status, result.advice) == ("stalled", {"optimizer": "analytic"})
    assert "end each step with objective.prox" in result.reason


def test_a_plug_in_whose_rate_is_only_its_first_needs_only_a_higher_cap():
    optimizer = gdexp.Custom(method=BarzilaiBorweinWithRate(0.01), max_iter=15)
    result = fit(optimizer)
    assert set(result.advice) == {"optimizer.max_iter"}
    assert fit(followed(optimizer, result)).status == "converged"


@pytest.mark.slow
def test_a_loss_with_a_kink_is_not_sent_to_newton():
    random = np.random.default_rng(1)
    x = random.normal(size=(200, 30))
    y = x.sum(axis=1) + random.normal(size=200)
    x[:, 0] = x[:, 1] + 1e-3 * x[:, 0]
    result = fit(Batch(max_iter=300), Pinball(), x=x, y=y)
    assert result.advice["optimizer"] == "lbfgs"
    after = fit(gdexp.LBFGS(max_iter=1000), Pinball(), x=x, y=y)
    assert after.metrics["final_loss"] < result.metrics["final_loss"]


@dataclass
class LogCosh:
    """Near 0, its terms cancel and leave little but rounding."""

    def loss(self, theta, X, y):
        return np.mean(np.logaddexp(X @ theta - y, y - X @ theta) - np.log(2))

    def gradient(self, theta, X, y):
        return X.T @ np.tanh(X @ theta - y) / len(y)


def test_a_minimum_whose_loss_is_mere_rounding_is_converged():
    """For such small errors, log cosh is least squares."""
    x = (X - X.mean(axis=0)) / X.std(axis=0)
    for size in (1e-8, 2e-8, 3e-8):
        result = fit(Batch(tol=1e-14, init="random"), LogCosh(), x=x, y=size * Y)
        assert result.theta / size == pytest.approx(np.linalg.lstsq(with_ones(x), Y)[0], rel=1e-3)
        assert result.status == "converged"


@dataclass
class NonnegativeHuber:
    def value(self, score, y):
        size = abs(score - y)
        return size * size / 2 if size < 1 else size - 0.5

    def derivative(self, score, y):
        return min(max(score - y, -1.0), 1.0)

    def penalty(self, theta):
        return 0.0 if (theta >= 0).all() else np.inf

    def prox(self, theta, step):
        return np.maximum(theta, 0)


def test_how_far_an_outlier_lies_does_not_change_a_robust_verdict():
    near, far = (
        gdexp.fit(X, np.r_[wild, Y[1:]], FISTA(), NonnegativeHuber()) for wild in (1e3, 1e9)
    )
    assert (far.status, far.optimum) == ("converged", pytest.approx(near.optimum))


@dataclass
class Wells:
    start: tuple = (0.0,) * 60

    def loss(self, theta):
        return ((theta**2 - 1) ** 2).sum()

    def gradient(self, theta):
        return 4 * theta * (theta**2 - 1)


def test_a_long_start_is_not_written_out():
    optimizer = Batch(lr=0.02)
    result = gdexp.minimize(Wells(), None, optimizer)
    assert (result.status, result.advice) == ("stalled", {"optimizer.init": "random"})
    assert gdexp.minimize(Wells(), None, replace(optimizer, init="random")).status == "converged"
