"""A θ* that is spoilt on purpose must never be reported."""

import gc
import weakref

import numpy as np
import pytest
from scipy.sparse import csr_array

import gdexp
from gdexp import Analytic, Batch, LeastSquares, Logistic
from gdexp.engine.design import Design
from gdexp.reference import glm, least_squares
from gdexp.reference.problems import make_problem
from gdexp.solver.solve import solve
from tests.support import X, Y

CLASSES = [0, 1, 0, 1, 1]


def assert_withdrawn(x, y, objective):
    result = gdexp.fit(x, y, Batch(), objective)
    assert (result.optimum, "final_gap" in result.metrics) == (None, False)
    assert result.status != "converged"
    assert "No optimum is certified" in result.reason
    return result


@pytest.mark.parametrize("objective", [LeastSquares(), LeastSquares(l1=0.1), Logistic()])
@pytest.mark.parametrize("fault", ["stops early", "wrong theta"])
def test_a_faulty_solver_is_caught(monkeypatch, objective, fault):
    name = "nonsmooth_optimum" if objective.l1 else "smooth_optimum"
    solver = getattr(glm, name)

    def faulty(search):
        found = solver(search)
        other = 0.9 * found.point.theta
        point = (
            search.risk.at(other) if fault == "stops early" else found.point._replace(theta=other)
        )
        return found._replace(point=point)

    monkeypatch.setattr(glm, name, faulty)
    x, y = csr_array(X[:, None]), CLASSES if isinstance(objective, Logistic) else Y
    assert_withdrawn(x, y, objective)
    with pytest.raises(gdexp.GdexpError, match="fails a plain check"):
        gdexp.fit(x, y, Analytic(), objective)


def test_a_gap_that_disagrees_with_the_loss_is_caught(monkeypatch):
    gap = least_squares.LeastSquaresProblem.gap
    monkeypatch.setattr(least_squares.LeastSquaresProblem, "gap", lambda *a: gap(*a) / 2)
    result = gdexp.fit(X, Y, Batch(lr=0.1, max_iter=3))
    assert (result.optimum, "disagrees" in result.reason) == (None, True)
    assert result.metrics["final_loss"] == pytest.approx(np.mean((result.predict(X) - Y) ** 2) / 2)


def test_a_theta_whose_predictions_rounding_spoils_has_not_converged():
    x = X + 8e15  # Its products with the slope are rounded to multiples of 2 or 4.
    result = assert_withdrawn(x, Y, LeastSquares())
    assert result.metrics["final_loss"] == pytest.approx(np.mean((result.predict(x) - Y) ** 2) / 2)


@pytest.mark.parametrize("optimizer", [Analytic(), Batch()])
def test_a_checked_problem_is_freed_as_soon_as_it_is_dropped(optimizer):
    design = Design(X[:, None], Y, intercept=True, standardize=True, scale_target=True)
    problem = make_problem(LeastSquares(), design)
    gc.disable()  # A cycle would keep its arrays until some later collection.
    try:
        solve(problem, optimizer, 0)
        problem = weakref.ref(problem)
        assert problem() is None
    finally:
        gc.enable()
