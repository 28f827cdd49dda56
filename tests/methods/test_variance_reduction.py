"""SAGA and SVRG on batches, against plain loops over their papers' equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gdexp
from gdexp.config.run import in_force
from gdexp.engine.penalties import Penalty
from tests.support import permutation, plan, regression, with_ones

ROWS, PASSES, LR = 17, 3, 0.02
METHODS = gdexp.SAGA, gdexp.SVRG


class Lasso:
    """Least squares with l2 = 0.2 and an l1, on rows of which half the entries are 0."""

    def __init__(self, l1=0.0, reduction="mean", is_sparse=False, weighted=None):
        x, self.y = regression(4, ROWS, 5)
        x *= np.random.default_rng(1).random(x.shape) < 0.5
        self.x, self.design = sparse.csr_array(x) if is_sparse else x, with_ones(x)
        self.objective = gdexp.LeastSquares(l1=l1, l2=0.2, reduction=reduction)
        self.l1, self.l2 = np.outer([l1, 0.2], [0, 1, 1, 1, 1, 1])
        self.total = ROWS if reduction == "sum" else 1
        # A sparse step weighs what all rows share by how rare each of a row's own columns is.
        has = self.design != 0
        weighted = is_sparse if weighted is None else weighted
        self.weights = has / has.mean(axis=0) if weighted else np.ones(has.shape)

    def row_gradients(self, theta):
        return self.total * (self.design @ theta - self.y)[:, None] * self.design

    def step(self, theta, rows, size, correction, mean):
        rate, weights = LR / self.total * len(rows) / size, self.weights[rows].mean(axis=0)
        moved = theta - rate * (correction + weights * (mean + self.l2 * theta))
        return np.sign(moved) * np.maximum(np.abs(moved) - rate * weights * self.l1, 0)

    def by_hand(self, method, size):
        random, theta = np.random.default_rng(0), np.zeros(6)
        table = np.zeros_like(self.design)
        for _ in range(PASSES):
            order = permutation(random, ROWS)
            if method is gdexp.SVRG:
                table = self.row_gradients(theta)
            for rows in np.split(order, range(size, ROWS, size)):
                fresh = self.row_gradients(theta)[rows]
                correction = (fresh - table[rows]).mean(axis=0)
                theta = self.step(theta, rows, size, correction, table.mean(axis=0))
                if method is gdexp.SAGA:
                    table[rows] = fresh
        return theta

    def check(self, method, size):
        epochs = PASSES * (3 if method is gdexp.SVRG else 1)
        optimizer = method(lr=LR / self.total, batch_size=size, tol=0, max_epochs=epochs)
        result = gdexp.fit(self.x, self.y, optimizer, self.objective, standardize=False)
        size = min(size or ROWS, ROWS)
        assert_allclose(result.theta, self.by_hand(method, size), atol=1e-12)
        assert result.iterations == PASSES * -(-ROWS // size)
        assert result.metrics["epochs"] == epochs


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("l1", "is_sparse"), [(0.0, False), (0.3, True)])
def test_batches_follow_the_equations(method, l1, is_sparse):
    for reduction in ("mean", "sum"):
        for size in (1, 4, 16, 40, None):
            Lasso(l1, reduction, is_sparse).check(method, size)


@pytest.mark.parametrize("method", METHODS)
def test_a_prox_that_is_not_separable_follows_a_step_on_all_parameters(method, monkeypatch):
    monkeypatch.setattr(Penalty, "is_separable", False)
    monkeypatch.setattr("gdexp.engine.loop.kernel_for", lambda *arguments: None)
    for size in (1, 4):
        Lasso(0.3, is_sparse=True, weighted=False).check(method, size)


@pytest.mark.parametrize("method", METHODS)
def test_the_automatic_rate_grows_with_the_batch_and_survives_a_last_batch_of_one_row(method):
    x, y = regression(2, 201, 30)
    x[::20] *= 5
    design, share = with_ones(x), 1 / 3 if method is gdexp.SAGA else 1 / 2
    of_a_row, of_all = (design**2).sum(axis=1).max(), np.linalg.norm(design, 2) ** 2 / 201
    rates = []
    for size in (1, 8, 100, 200, 201):
        result = gdexp.fit(x, y, method(batch_size=size), standardize=False)
        assert result.status == "converged", size
        rates.append(result.metrics["lr"])
    assert rates == sorted(set(rates))
    assert_allclose([rates[0], rates[-1]], [share / of_a_row, share / of_all])


def test_a_batch_of_one_row_is_not_stored_but_may_be_typed():
    assert "batch_size" not in in_force(gdexp.SAGA())
    assert in_force(gdexp.SVRG(batch_size=None))["batch_size"] is None
    (typed,) = plan("optimizer=saga", "optimizer.batch_size=1").runs
    assert "optimizer.batch_size=1" in typed.command  # A user's config file may say otherwise.
    assert typed.identity == plan("optimizer=saga").runs[0].identity
