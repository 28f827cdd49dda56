"""The kernels' exp and log, against the C library's."""

import math

import numpy as np
import pytest

import gdexp
from gdexp.engine import elementary
from gdexp.jit import run_compiled

SIZES = 10 ** np.random.default_rng(0).uniform(-20, 2.84, 1000)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("exp", [*SIZES, *-SIZES]),
        ("expm1", [*SIZES, *-SIZES]),
        ("log1p", [*SIZES**40, *-SIZES / 700]),
    ],
)
def test_they_are_within_two_roundings(name, points):
    kernel = getattr(elementary, name).source
    found = [run_compiled(kernel, float(x)) for x in points]
    np.testing.assert_allclose(found, list(map(getattr(math, name), points)), 4.5e-16, 1e-300)


def test_exp_ends_in_zero_infinity_or_nan():
    found = [run_compiled(elementary.exp.source, x) for x in (-800.0, -math.inf, 800.0, math.nan)]
    np.testing.assert_array_equal(found, [0, 0, math.inf, math.nan])


@pytest.mark.parametrize("slope", [1e-4, 0.3, 5, 40, 900, -12, -2000])
def test_a_logistic_gap_is_right_at_any_margin(slope):
    x, y = np.array([-2.0, -1, 0.5, 1, 3, 60]), np.array([0, 1, 0, 1, 1, 1])
    result = gdexp.fit(x, y, gdexp.Batch(init=[0, slope], max_iter=0), gdexp.Logistic())
    loss = np.logaddexp(0, (1 - 2 * y) * slope * x).mean()
    assert result.metrics["final_loss"] == pytest.approx(loss, rel=1e-12)


@pytest.mark.parametrize("size", [1e-3, 1, 30, 3000])
def test_a_softmax_gap_is_right_at_any_margin(size):
    random = np.random.default_rng(0)
    x, y, theta = random.standard_normal((50, 2)), np.arange(50) % 3, random.normal(0, size, (3, 3))
    optimizer = gdexp.Batch(init=theta.ravel().tolist(), max_iter=0)
    scores = theta[:, 0] + x @ theta[:, 1:].T
    loss = np.mean(np.logaddexp.reduce(scores, axis=1) - scores[np.arange(50), y])
    result = gdexp.fit(x, y, optimizer, gdexp.Logistic())
    assert result.metrics["final_loss"] == pytest.approx(loss, rel=1e-12)
