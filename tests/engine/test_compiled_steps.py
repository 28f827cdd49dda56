"""Compiling never changes the steps of a built-in method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gdexp
from gdexp.engine import loop
from tests.support import regression, with_ones


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    """State passes through Python between chunks, so these runs have one in each pass or so."""
    monkeypatch.setattr(loop, "_LEAST_WORK", 1)
    monkeypatch.setattr(loop, "_MOST_WORK", 500)


@pytest.mark.parametrize(
    ("schedule", "share"),
    [
        ("cosine", lambda step: (1 + np.cos(np.pi * step / 200)) / 2),
        ("inverse_time", lambda step: 1 / (1 + 0.1 * step / 40)),
    ],
)
def test_averaged_sgd_follows_its_schedule_across_chunks(schedule, share):
    x, y = regression(2)
    theta, iterates = np.zeros(4), []
    for step in range(200):
        row = with_ones(x)[step % 40]
        theta = theta - 0.02 * share(step) * (row @ theta - y[step % 40]) * row
        iterates.append(theta)
    method = gdexp.SGD(lr=0.02, average=True, schedule=schedule, shuffle=False, max_epochs=5)
    assert_allclose(gdexp.fit(x, y, method, standardize=False).theta, np.mean(iterates, 0), 1e-11)


def test_sgd_on_all_of_a_sparse_table_is_batch_descent():
    x, y = sparse.random(200, 30, 0.1, "csr", random_state=0), np.sin(np.arange(200))
    design, theta = with_ones(x.toarray()), np.zeros(31)
    for _ in range(100):
        theta -= 0.5 * design.T @ (design @ theta - y) / 200
    method = gdexp.SGD(lr=0.5, batch_size=None, max_iter=100)
    assert_allclose(gdexp.fit(x, y, method, standardize=False).theta, theta, 1e-10)
