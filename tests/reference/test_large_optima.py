"""The shortcuts that the searches take only on tall or wide tables."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import gdexp
from gdexp import Analytic, LeastSquares, Logistic
from gdexp.errors import GdexpError
from tests.support import with_ones

RAW = {"standardize": False, "intercept": False}


def words(rows, columns, random):
    """Sparse rows in which every column has an entry."""
    x = scipy.sparse.random_array((rows, columns), density=0.01, format="csr", rng=random)
    return x + scipy.sparse.eye_array(rows, columns)


def test_the_gradient_of_a_wide_sparse_softmax_vanishes():
    random = np.random.default_rng(0)
    x, weights = words(3001, 1800, random), random.lognormal(size=3001)
    y = (x @ random.standard_normal((1800, 9)) + random.gumbel(size=(3001, 9))).argmax(axis=1)
    theta = gdexp.fit(x, y, Analytic(), Logistic(l2=1e-4), sample_weight=weights, **RAW).theta
    slopes = (softmax(x @ theta.T, axis=1) - np.eye(9)[y]) * weights[:, None] / weights.sum()
    assert_allclose(slopes.T @ x, -1e-4 * theta, atol=1e-11)


def test_many_sparse_columns_meet_the_conditions_for_a_bound():
    random = np.random.default_rng(0)
    x = words(2000, 1400, random)
    y = x @ random.standard_normal(1400) + random.standard_normal(2000)
    theta = gdexp.fit(x, y, Analytic(), LeastSquares(lower=0), **RAW).theta
    gradient = (x @ theta - y) @ x / len(y)
    assert theta.min() == 0
    assert_allclose(np.minimum(theta, gradient), 0, atol=1e-12)


@pytest.mark.parametrize("is_separable", [False, True])
def test_a_tall_table_is_not_judged_by_its_sample(is_separable):
    """Three rows have the last column, and they alone decide whether there is an optimum."""
    random = np.random.default_rng(0)
    x = random.standard_normal((70_000, 30))
    y = x[:, :5].sum(axis=1) + random.logistic(size=len(x)) > 0
    x[:, -1], rare = 0, [1234, 34_567, 69_001]
    x[rare, -1], y[rare] = 1, [True, True, is_separable]
    if is_separable:
        with pytest.raises(GdexpError, match="can be separated"):
            gdexp.fit(x, y * 1, Analytic(), Logistic(), standardize=False)
    else:
        theta = gdexp.fit(x, y * 1, Analytic(), Logistic(), standardize=False).theta
        assert_allclose((expit(with_ones(x) @ theta) - y) @ with_ones(x), 0, atol=1e-6)


def test_a_rare_column_separates_only_if_its_signs_agree():
    y = [0, 0, 1, 1, 2, 2]
    agreeing, mixed = (
        scipy.sparse.csr_array([[1], [sign], [0], [0], [0], [0]]) for sign in (1, -1)
    )
    with pytest.raises(GdexpError, match="can be separated"):
        gdexp.fit(agreeing, y, Analytic(), Logistic(), **RAW)
    assert_allclose(gdexp.fit(mixed, y, Analytic(), Logistic(), **RAW).theta, 0, atol=1e-9)
