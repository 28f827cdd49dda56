"""Large offsets, dependent columns, tiny penalties and partial separation."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.sparse import csr_array as csr
from sklearn.linear_model import LogisticRegression

import gdexp
from gdexp import SAGA, Analytic, Batch, Coordinate, LeastSquares, Logistic, Newton
from gdexp.reference import glm
from tests.support import X, Y, with_ones


def raw(*given, **more):
    return gdexp.fit(*given, standardize=False, **more)


@pytest.mark.parametrize("offset", [1e8, 1.7e9])
def test_a_sparse_timestamp_keeps_its_slope(offset):
    x = csr(X[:, None] + offset)
    result = gdexp.fit(x, Y)
    assert (result.status, result.theta[1]) == ("converged", pytest.approx(2.2))
    assert np.mean((result.predict(x) - Y) ** 2) / 2 == pytest.approx(0.08, abs=1e-6)
    stuck = raw(x, Y)
    assert (stuck.status, "ill-conditioned" in stuck.reason) == ("stalled", True)
    assert stuck.metrics["final_loss"] == pytest.approx(4.92)

    classes = [0, 1, 0, 1, 1]
    slope = LogisticRegression(C=np.inf, tol=1e-12).fit(X[:, None], classes).coef_[0, 0]
    result = gdexp.fit(x, classes, objective=Logistic())
    assert (result.status, result.theta[1]) == ("converged", pytest.approx(slope, rel=1e-5))


@pytest.mark.parametrize("method", [Analytic, Newton])
def test_full_one_hot_columns_beside_a_date(method):
    x, y = csr([[1 - i % 2, i % 2, 20240101 + i] for i in range(6)]), [3, 5, 8, 9, 12, 14]
    result = gdexp.fit(x, y, method())
    assert (result.status, result.theta[3]) == ("converged", pytest.approx(2.25))
    assert result.metrics["final_loss"] == pytest.approx(1 / 36)
    assert np.mean((result.predict(x) - y) ** 2) / 2 == pytest.approx(1 / 36, rel=1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_an_offset_and_a_redundant_level_change_no_prediction(seed):
    random = np.random.default_rng(seed)
    classes, offset = [0, 2, 3][seed % 3], random.choice([2e7, 1.7e9])
    levels, days = np.eye(3)[np.arange(200) % 3], random.integers(0, 30, 200)
    y = levels @ [0, 1, 2] + days / 10 + 2 * random.standard_normal(200)
    y = np.digitize(y, [2, 4][: classes - 1]) if classes else y
    tidy, untidy = np.column_stack([levels[:, 1:], days]), np.column_stack([levels, days + offset])
    untidy = csr(untidy) if seed % 2 else untidy
    keys = {"standardize": seed % 4 < 2, "intercept": seed < 16}
    result = gdexp.fit(untidy, y, Analytic(), Logistic() if classes else LeastSquares(), **keys)
    if classes:
        peer = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-12).fit(tidy, y)
        expected = peer.predict_proba(tidy)[:, 1] if classes == 2 else peer.predict_proba(tidy)
        assert_allclose(result.predict_proba(untidy), expected, atol=1e-5)
    else:
        expected = with_ones(tidy) @ np.linalg.lstsq(with_ones(tidy), y)[0]
        assert_allclose(result.predict(untidy), expected, atol=1e-5)


def can_be_separated(x, y):
    """By a linear program: some θ puts no row's own class behind another, and some ahead."""
    hot = (y[:, None] == np.unique(y)) * 1.0
    rows = zip(with_ones(x), hot, strict=True)
    pairs = np.array([np.kron(own - other, row) for row, own in rows for other in np.eye(len(own))])
    best = linprog(-pairs.sum(axis=0), A_ub=-pairs, b_ub=np.zeros(len(pairs)), bounds=(-1, 1))
    return -best.fun > 1e-7


def test_three_classes_that_are_partly_separable_have_no_optimum():
    x, y = [2, 2, 2, 2, 3, 3], [2, 0, 1, 1, 2, 0]
    with pytest.raises(gdexp.GdexpError, match="can be separated"):
        gdexp.fit(x, y, Analytic(), Logistic())
    result = gdexp.fit(x, y, Batch(max_iter=5), Logistic())
    assert (result.status, "objective.l2" in result.advice) == ("no_optimum", True)


def test_separation_is_found_in_every_order_of_the_rows():
    random = np.random.default_rng(28)
    x = np.column_stack([random.integers(-3, 4, (24, 2)), np.arange(24) < 3]) * 1.0
    y = (x[:, 0] + random.uniform(0.2, 4) * random.standard_normal(24) > 0) * 1.0
    assert can_be_separated(x, y)
    for order in (random.permutation(24) for _ in range(40)):
        assert gdexp.fit(x[order], y[order], Batch(max_iter=0), Logistic()).status == "no_optimum"


def small_classes(seed):
    random = np.random.default_rng(seed)
    rows, classes = random.integers(10, 40), random.integers(2, 5)
    x = random.integers(-3, 4, (rows, random.integers(1, 4))) * 1.0
    x = np.column_stack([x, np.arange(rows) < random.integers(2, 8)])
    scores = x @ random.standard_normal((x.shape[1], classes))
    y = (scores + random.uniform(0.1, 3) * random.gumbel(size=scores.shape)).argmax(axis=1)
    y[-2 * classes :] = np.where(np.bincount(y, None, classes) < 2, range(classes), -1).repeat(2)
    return x[y >= 0], y[y >= 0]


def test_separation_of_any_number_of_classes_agrees_with_a_linear_program():
    tables = [small_classes(seed) for seed in range(100)]
    tables = [(x, y) for x, y in tables if len(set(y)) > 1 and np.bincount(y)[y].min() > 1]
    expected = [can_be_separated(x, y) for x, y in tables]
    assert 5 < sum(expected) < len(tables) - 5
    for (x, y), separable in zip(tables, expected, strict=True):
        result = gdexp.fit(csr(x), y, Batch(max_iter=0), Logistic())
        assert (result.status == "no_optimum") == separable == (result.optimum is None)


def test_a_tiny_l2_on_separable_classes_has_its_optimum():
    # By symmetry the intercept is 0, and the slope w balances 1 / (1 + eʷ) against l2·w.
    for l2 in (1e-6, 1e-12, 1e-18):
        slope = raw([-1, 1], [0, 1], Analytic(), Logistic(l2=l2)).theta[1]
        assert 1 / (1 + np.exp(slope)) == pytest.approx(l2 * slope, rel=1e-4, abs=0)


@pytest.mark.parametrize("method", [Analytic, Coordinate])
def test_an_l1_that_is_tiny_beside_the_target(method):
    result = raw(X, Y * 1e6, method(), LeastSquares(l1=0.001))
    assert result.status == "converged"
    assert_allclose(result.theta, [800000.0015, 2199999.9995], rtol=0, atol=1e-6)


@pytest.mark.parametrize("l1", [2, 0.99])
def test_an_l1_that_leaves_all_or_nearly_all_at_zero(l1):
    result = gdexp.fit(X, Y, SAGA(), LeastSquares(l1=l1))
    slope = 2.2 * max(1 - l1 / np.corrcoef(X, Y)[0, 1], 0)
    assert result.status == "converged"
    assert_allclose(result.theta, [7.4 - 3 * slope, slope], atol=1e-6)


def test_rounding_left_on_an_equal_column_is_no_coefficient():
    x = [[1, 1, 3], [2, 2, 1], [3, 3, 4], [4, 4, 1], [5, 5, 5], [7, 7, 9]]
    result = gdexp.fit(x, [3, 5, 8, 9, 12, 20], Coordinate(), LeastSquares(l1=0.05))
    assert result.metrics["n_nonzero"] == np.count_nonzero(result.theta[1:]) == 2


def test_a_sparse_table_of_zeros_gets_a_message():
    with pytest.raises(gdexp.GdexpError, match="nothing to fit"):
        gdexp.fit(csr([[0.0], [0.0]]), [1, 2], intercept=False)


def test_a_target_whose_squares_vanish_gets_a_message():
    with pytest.raises(gdexp.GdexpError, match="smaller units"):
        gdexp.fit(X, Y * 1e-170)


def test_the_search_for_an_optimum_keeps_to_its_budget(monkeypatch):
    budgets, make = [], glm.Budget
    monkeypatch.setattr(glm, "Budget", lambda *a: budgets.append(make(*a)) or budgets[-1])
    random = np.random.default_rng(0)
    x = scipy.sparse.random_array((1000, 10_000), density=0.002, random_state=random).tocsr()
    y = random.standard_normal(1000)
    result = gdexp.fit(x, y, gdexp.FISTA(max_iter=3), LeastSquares(l1=1e-4))
    assert (result.status, result.optimum) == ("max_iter", None)
    assert "ran out of its budget" in result.reason
    assert sum(b.total - b.left for b in budgets if b.total < np.inf) < 6e9


def test_the_moments_of_a_sparse_column_survive_an_offset_and_many_rows():
    values = 1.7e9 + np.arange(300_000) % 2 / 4
    result = gdexp.fit(csr(values[:, None]), values - 1.7e9, Analytic(), LeastSquares(l2=1))
    assert result.theta[1] == pytest.approx(Fraction(1, 2))  # On z-scores, l2 = 1 halves the slope.
