"""Bounds on the coefficients, against SciPy's bounded least squares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear, nnls
from scipy.sparse import csr_array

import gdexp
from gdexp import FISTA, SAGA, Analytic, Batch, Coordinate, LeastSquares, Logistic
from tests.support import X, Y, regression, with_ones


@pytest.mark.parametrize("seed", range(12))
def test_non_negative_least_squares_is_scipys(seed):
    rows, columns = [(40, 6), (8, 20), (200, 30)][seed % 3]
    x, y = regression(seed, rows, columns)
    expected, residual = nnls(x, y)
    result = gdexp.fit(x, y, Analytic(), LeastSquares(lower=0), intercept=False)
    assert result.metrics["final_loss"] == pytest.approx(residual**2 / 2 / rows, 1e-9, 1e-20)
    assert (result.theta >= 0).all()
    if rows > columns:  # Otherwise θ is not unique.
        assert result.theta == pytest.approx(expected, abs=1e-9)
        assert ((result.theta == 0) == (expected == 0)).all()


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("method", [Analytic, Batch, FISTA, SAGA, Coordinate])
def test_bounds_are_in_the_users_units_and_spare_the_intercept(method, standardize):
    x, y = regression(1, columns=4)
    x, y = x * [1, 3, 0.7, 2], 7 * y - 100
    lower, upper = [0.1, None, -0.3, 1.1], [0.7, 0.3, None, 1.1 + 1e-3]
    box = [-np.inf, 0.1, -np.inf, -0.3, 1.1], [np.inf, 0.7, 0.3, np.inf, 1.1 + 1e-3]
    expected = lsq_linear(with_ones(x), y, box, method="bvls", tol=1e-14)
    objective = LeastSquares(lower=lower, upper=upper)
    result = gdexp.fit(x, y, method(), objective, standardize=standardize)
    assert result.status == "converged"
    assert result.theta == pytest.approx(expected.x, abs=1e-4)
    assert result.optimum == pytest.approx(expected.x, abs=1e-10)
    at_bound = expected.active_mask != 0
    assert at_bound.sum() >= 2
    assert (result.theta == np.where(expected.active_mask < 0, *box))[at_bound].all()


def test_bounds_hold_beside_a_timestamp_that_stands_in_for_the_intercept():
    random = np.random.default_rng(0)
    groups = np.eye(3)[random.integers(3, size=30)]
    x = np.column_stack([groups, 1.7e9 + random.integers(5, size=30)])
    y = groups @ [0.0, -1.5, 1.5] + 0.3 * random.standard_normal(30)
    # In effect the timestamp is a constant, so the best fit is each group's mean.
    means = groups @ np.linalg.lstsq(groups, y)[0]
    result = gdexp.fit(x, y, Analytic(), LeastSquares(lower=-5, upper=5), intercept=False)
    assert result.metrics["final_loss"] == pytest.approx(np.mean((means - y) ** 2) / 2, 1e-6)


def test_a_bound_gives_separable_classes_an_optimum_only_if_it_is_in_their_way():
    x, classes = csr_array(X[:, None]), [0, 0, 1, 1, 1]
    with pytest.raises(gdexp.GdexpError, match="can be separated"):
        gdexp.fit(x, classes, Analytic(), Logistic(lower=0))
    assert gdexp.fit(x, classes, Analytic(), Logistic(upper=2)).theta[1] == 2
    # With the slope held at 0, the intercept is the log odds of the second class.
    assert gdexp.fit(x, classes, Analytic(), Logistic(upper=0)).theta == pytest.approx(
        [np.log(3 / 2), 0]
    )


def test_a_start_is_within_the_bounds():
    with pytest.raises(gdexp.GdexpError, match=r"init lies outside objective\.lower"):
        gdexp.fit(X, Y, Batch(init=[0, -9]), LeastSquares(lower=0))
    for init in ("auto", "random", [0, 30]):
        result = gdexp.fit(X, Y, Batch(init=init, max_iter=0), LeastSquares(lower=30, upper=30))
        assert result.theta[1] == 30


def test_a_listed_start_in_an_empty_sparse_column_is_not_lost():
    x, objective = csr_array(np.column_stack([X, 0 * X])), LeastSquares(l2=1, lower=0)
    result = gdexp.fit(x, Y, SAGA(init=[0, 1, 1]), objective)
    assert (result.status, result.theta[2]) == ("stalled", 1)
    assert result.metrics["final_gap"] == pytest.approx(1 / 2)  # It is that coefficient's penalty.
    assert result.advice == {"optimizer.init": "auto"}


def test_a_plugin_that_leaves_the_bounds_is_told_so():
    @dataclass
    class Descent:
        projects: bool

        def step(self, theta, objective):
            moved = theta - 0.5 * objective.gradient(theta)
            return objective.prox(moved, 0.5) if self.projects else moved

    # With the slope at 2, the intercept is the mean of y − 2x.
    assert gdexp.fit(X, Y, Descent(True), LeastSquares(upper=2)).theta == pytest.approx([1.4, 2])
    with pytest.raises(gdexp.GdexpError, match=r"out of the objective's bounds.*objective\.prox"):
        gdexp.fit(X, Y, Descent(False), LeastSquares(upper=2))


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"lower": 1, "upper": 0}, "objective.lower is 1 and objective.upper is 0"),
        ({"lower": [0, 2], "upper": 1}, "for coefficient 2"),
        ({"lower": pd.Series({"x": 0})}, "would ignore this Series's labels"),
        ({"lower": np.inf}, "objective.lower is inf"),
        ({"upper": np.nan}, "objective.upper must be a number"),
        ({"lower": [0, 0]}, "lists 2 bounds for 1 coefficient"),
    ],
)
def test_bad_bounds_are_named(bounds, message):
    with pytest.raises(gdexp.GdexpError, match=message):
        gdexp.fit(X, Y, Analytic(), LeastSquares(**bounds))
