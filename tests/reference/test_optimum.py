"""The yardstick, against exact rational arithmetic and against other solvers."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression

import gdexp
from gdexp import Analytic, Batch, LeastSquares, Logistic
from tests.support import X, Y, cases, regression, with_ones

seeds = st.integers(0, 10**6)


def rational_solution(design, y, penalty=None):
    """Gauss–Jordan on the normal equations, with no rounding at all."""
    rows = np.array([[Fraction(value) for value in row] for row in np.column_stack([design, y])])
    system = rows[:, :-1].T @ rows
    for j, value in enumerate([] if penalty is None else penalty):
        system[j, j] += Fraction(float(value))
    for j in range(len(system)):
        system[j] /= system[j, j]
        for i in set(range(len(system))) - {j}:
            system[i] -= system[i, j] * system[j]
    return system[:, -1].astype(float)


@given(seeds, st.integers(0, 11), st.integers(0, 30), st.booleans(), st.sampled_from([0, 0.5]))
def test_offsets_and_mixed_scales_cost_no_digits(seed, offset, spread, standardize, l2):
    x, y = regression(seed)
    x = (x + np.array([10.0**offset, 0, 0])) * [1, 10.0**spread, 10.0**-spread]
    penalty = l2 * len(y) * np.array([0, *(x.var(axis=0) if standardize else [1, 1, 1])])
    result = gdexp.fit(x, y, Analytic(), LeastSquares(l2=l2), standardize=standardize)
    # The deviations in a standardized penalty are themselves rounded.
    tolerance = 1e-8 if l2 and standardize else 1e-14
    assert_allclose(result.theta, rational_solution(with_ones(x), y, penalty), rtol=tolerance)


@given(seeds, st.integers(2, 9), st.booleans())
def test_polynomials_keep_their_digits(seed, degree, intercept):
    random = np.random.default_rng(seed)
    x, y = random.integers(20, 60, 50).astype(float), random.standard_normal(50)
    design = np.vander(x, degree + 1, increasing=True)[:, 1 - intercept :]
    result = gdexp.fit(x, y, Analytic(), degree=degree, intercept=intercept)
    assert_allclose(result.theta, rational_solution(design, y), rtol=1e-12)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("offset", [32, 1e7])
def test_dependent_columns_give_the_right_fit_and_a_notice(standardize, offset):
    x = np.column_stack([X, 1.8 * X + offset])
    result = gdexp.fit(x, Y, Analytic(), standardize=standardize)
    assert result.metrics["final_loss"] == pytest.approx(0.08)
    assert_allclose(result.predict(x), 0.8 + 2.2 * X, rtol=1e-6)
    assert "not unique" in result.notices[0]


def test_distance_is_to_the_nearest_of_many_optima():
    result = gdexp.fit(np.column_stack([X, 2 * X]), Y, Batch(init=[0, 100, -50]))
    assert result.status == "converged"
    assert result.theta[1] + 2 * result.theta[2] == pytest.approx(2.2)
    assert result.theta[1] > 99


@pytest.mark.parametrize(
    ("columns", "l2", "standardize"),
    cases(
        (50, 1500),
        (0, 0.1),
        (True, False),
        quick=lambda columns, l2, standardize: columns == 50 or standardize == (l2 == 0),
    ),
)
def test_more_columns_than_rows(columns, l2, standardize):
    x, y = regression(0, rows=20, columns=columns)
    if standardize:
        x, y = (x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std()
    design, penalty = with_ones(x), l2 * np.diag([0] + [1] * columns)
    hessian = design.T @ design / 20 + penalty
    expected = np.linalg.solve(hessian, design.T @ y / 20) if l2 else np.linalg.pinv(design) @ y
    exact = gdexp.fit(x, y, Analytic(), LeastSquares(l2=l2), standardize=standardize)
    assert_allclose(exact.theta, expected, atol=1e-9)
    descent = gdexp.fit(x, y, Batch(max_iter=5), LeastSquares(l2=l2), standardize=standardize)
    assert descent.metrics["L"] == pytest.approx(np.linalg.eigvalsh(hessian)[-1])
    theta = descent.theta
    loss = np.mean((design @ theta - y) ** 2) / 2 + theta @ penalty @ theta / 2
    assert descent.metrics["final_loss"] == pytest.approx(loss)


def test_the_gap_has_no_cancellation():
    x, y = regression(0)
    for objective, target in ((LeastSquares(), y), (Logistic(l2=0.1), y > np.median(y))):
        optimum = gdexp.fit(x, target, Batch(max_iter=1), objective).optimum
        gaps = [
            gdexp.fit(x, target, Batch(init=optimum + size, max_iter=1), objective).curve["gap"][0]
            for size in (1e-5, 1e-11)
        ]
        assert gaps[1] == pytest.approx(gaps[0] * 1e-12, rel=1e-3, abs=0)


@pytest.mark.parametrize(("rows", "columns", "l2"), [(200, 3, 0), (200, 3, 0.1), (30, 1200, 0.5)])
def test_the_logistic_optimum_is_scikit_learns(rows, columns, l2):
    x, y = regression(3, rows, columns)
    y = y + np.random.default_rng(0).standard_normal(rows) > np.median(y)
    peer = LogisticRegression(
        C=1 / (l2 * rows) if l2 else np.inf, solver="newton-cg", tol=1e-13
    ).fit(x, y)
    result = gdexp.fit(x, y, Batch(max_iter=1), Logistic(l2=l2), standardize=False)
    assert_allclose(result.optimum, [*peer.intercept_, *peer.coef_[0]], atol=1e-7)


@pytest.mark.parametrize("seed", range(60))
def test_separation_agrees_with_a_linear_program(seed):
    random = np.random.default_rng(seed)
    x = np.column_stack([random.integers(-3, 4, (24, 2)), np.arange(24) < 3]) * 1.0
    y = (x[:, 0] + random.uniform(0.2, 4) * random.standard_normal(24) > 0) * 1.0
    signed = with_ones(x) * (2 * y - 1)[:, None]
    best = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(24), bounds=(-1, 1))
    result = gdexp.fit(x, y, Batch(max_iter=5), Logistic())
    assert (result.status == "no_optimum") == (-best.fun > 1e-7)
    assert ("distance" in result.metrics) == ("gap" in result.curve) == (-best.fun <= 1e-7)
