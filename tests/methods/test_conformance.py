"""What holds for every method on every objective. Both are found from the packaged configs."""

import subprocess
import sys

import numpy as np
import pytest

import gdexp
from gdexp.data.datasets import Dataset
from gdexp.data.in_memory import as_table
from gdexp.data.prepare import from_arrays
from gdexp.errors import Unsuited
from gdexp.objectives.base import needs_data
from gdexp.reference.problems import make_problem
from gdexp.solver.solve import solve
from tests.support import CHECKOUT, METHODS, OBJECTIVES, cases, regression, suited_target


def posed(objective):
    if not needs_data(objective):
        return make_problem(objective(), None)
    x, y = regression(5, rows=60)
    y = y if objective.target == "real" else suited_target(objective, y + 2 * np.sin(np.arange(60)))
    data = from_arrays(as_table(x, "X"), as_table(y, "y"), Dataset(), objective())
    return make_problem(objective(), data.design)


def is_quick(method, objective):
    """Every method has one table and one landscape, and every objective has one method."""
    return objective in (gdexp.LeastSquares, gdexp.Rosenbrock) or method is gdexp.Batch


@pytest.mark.parametrize(("method", "objective"), cases(METHODS, OBJECTIVES, quick=is_quick))
def test_the_defaults_end_at_a_minimum_and_repeat(method, objective):
    problem = posed(objective)
    try:
        first = solve(problem, method(), 3)
    except Unsuited as refusal:
        assert not problem.count, refusal  # Every method takes an ordinary table.
        assert "Use optimizer=" in str(refusal)
        return
    curve = first.curve
    if first.sampled and method().rate_schedule != "constant":
        assert curve["gap"][-1] < 1e-3 * curve["gap"][0]
    else:
        assert first.status in ("converged", "local_minimum"), first.reason
    assert curve["step"][0] == curve["epoch"][0] == curve["seconds"][0] == 0
    assert all((np.diff(curve[name]) >= 0).all() for name in ("step", "epoch", "seconds"))
    assert curve["seconds"][-1] == first.metrics["solve_seconds"] > 0
    for name in [name for name in first.metrics if name.startswith("epochs_to_")]:
        after = curve["epoch"].searchsorted(first.metrics[name])
        seconds = first.metrics[name.replace("epochs", "seconds")]
        assert curve["seconds"][after - 1] <= seconds <= curve["seconds"][after]
    assert (solve(problem, method(), 3).theta == first.theta).all()
    assert (solve(problem, method(), 4).theta == first.theta).all() != method().uses_seed


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_an_objectives_derivatives_are_those_of_its_loss(objective):
    class Probe:
        def step(self, theta, objective):
            nudges = 1e-5 * np.eye(len(theta))
            for function, derivative in (("loss", "gradient"), ("gradient", "hessian")):
                f = getattr(objective, function)
                slopes = [(f(theta + nudge) - f(theta - nudge)) / 2e-5 for nudge in nudges]
                assert getattr(objective, derivative)(theta) == pytest.approx(
                    np.array(slopes), 1e-6, 1e-7
                )
            rise = objective.loss(theta) - objective.optimal_loss
            assert rise == pytest.approx(objective.problem.gap(theta[None])[0])
            return theta + 1

    probe = gdexp.Custom(method=Probe(), init="random", max_iter=2)
    assert solve(posed(objective), probe, 0).metrics["iterations"] == 2


def test_methods_name_their_papers_and_load_without_numba():
    assert all(
        any(century in method.__doc__ for century in ("(18", "(19", "(20")) for method in METHODS
    )
    code = "import sys; from gdexp import *; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)
