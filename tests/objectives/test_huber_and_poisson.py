"""What is particular to these two losses. The conformance test checks their formulas."""

import numpy as np
import pytest
from scipy.optimize import linprog

import gdexp
from gdexp import SGD, Analytic, Batch, Huber, Poisson
from tests.support import X, Y, regression, with_ones


def test_hubers_default_follows_the_targets_scale_and_resists_an_outlier():
    x, y = np.arange(20.0), 2 * np.arange(20.0) + 1
    y[7] = 1e6
    plain = gdexp.fit(x, y, Analytic(), Huber())
    assert plain.metrics["delta"] == np.median(np.abs(y - np.median(y)))
    assert plain.theta == pytest.approx([1, 2], abs=1.5)
    for scale in (1e-9, 1e9):
        scaled = gdexp.fit(x, scale * y, Analytic(), Huber())
        assert scaled.theta == pytest.approx(scale * plain.theta, 1e-9)


@pytest.mark.parametrize("outlier", [1e4, 1e12])
def test_the_size_of_an_outlier_changes_no_step_of_huber(outlier):
    x, y = regression(0)
    mild, wild = (gdexp.fit(x, np.r_[first, y[1:]], Batch(), Huber()) for first in (100, outlier))
    assert (wild.status, wild.iterations) == ("converged", mild.iterations)
    assert wild.theta == pytest.approx(mild.theta, 1e-9)
    assert gdexp.fit(x, np.r_[outlier, y[1:]], Batch(tol=0.1), Huber()).status == "stalled"


@pytest.mark.parametrize("seed", range(5))
def test_huber_with_a_tiny_delta_is_least_absolute_deviations(seed):
    """All rows but a few are then on its straight parts, where Newton's step is endless."""
    x, y = regression(seed, rows=61, columns=8)
    rows, errors = with_ones(x), np.eye(61)
    program = linprog(
        np.r_[np.zeros(9), np.ones(122)],
        A_eq=np.hstack([rows, errors, -errors]),
        b_eq=y,
        bounds=[(None, None)] * 9 + [(0, None)] * 122,
    )
    result = gdexp.fit(x, y, Analytic(), Huber(delta=1e-7))
    assert result.theta == pytest.approx(program.x[:9], abs=1e-5)


def test_a_run_at_one_of_many_optima_has_converged():
    """Between two far groups of equal size, Huber's loss is level."""
    y, start = [0.0, 0.0, 10.0, 10.0], Batch(init=[9.5, 0.0])
    result = gdexp.fit([-1.0, 1.0, -1.0, 1.0], y, start, Huber(delta=1))
    assert result.status == "converged"
    assert result.theta == pytest.approx([9, 0], abs=1e-6)


def test_poisson_predicts_each_groups_mean():
    result = gdexp.fit([0, 0, 0, 1, 1], [1, 0, 2, 40, 60], Batch(), Poisson())
    assert result.status == "converged"
    assert result.predict([0, 1]) == pytest.approx([1, 50], 1e-4)
    assert "lr_limit" not in result.metrics


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_poissons_steps_do_not_depend_on_the_targets_unit(unit):
    plain, scaled = (gdexp.fit(X, size * Y, Batch(), Poisson()) for size in (1, unit))
    assert (scaled.status, scaled.iterations) == ("converged", plain.iterations)
    start = gdexp.fit(X, unit * Y, Batch(max_iter=0), Poisson()).theta
    assert start == pytest.approx([np.log(unit * Y.mean()), 0])


def test_a_subclass_cannot_bring_a_prox_that_would_be_ignored():
    class Projected(Huber):
        def prox(self, theta, step):
            return np.maximum(theta, 0)

    with pytest.raises(gdexp.GdexpError, match="would ignore its prox"):
        Projected()


def test_poisson_has_no_optimum_where_a_group_has_only_zeros():
    x, y = [0, 0, 0, 1, 1], [0, 0, 0, 3, 5]
    result = gdexp.fit(x, y, Batch(max_iter=50), Poisson())
    assert (result.status, "count is 0" in result.reason) == ("no_optimum", True)
    assert gdexp.fit(x, y, Analytic(), Poisson(l2=0.1)).status == "converged"


@pytest.mark.parametrize("seed", range(12))
def test_poissons_automatic_rate_is_safe_on_heavy_tails(seed):
    """At the start every mean is 1, so the curvature there says little of that further on."""
    random = np.random.default_rng(seed)
    x = random.standard_t(3, (50, 3))
    y = random.poisson(np.exp(np.clip(x @ [1, -0.5, 0.2], -5, 5) + 3 * (seed % 4) - 1))
    losses = gdexp.fit(x, y, Batch(max_iter=300), Poisson()).curve["loss"]
    assert (np.diff(losses) <= 1e-12 * losses[0]).all()
    losses = gdexp.fit(x, y, SGD(max_epochs=20), Poisson()).curve["loss"]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("count", [1e-3, 1.0001, 7.0, 1e9])
def test_equal_counts_are_fitted_by_the_intercept(count):
    result = gdexp.fit(X, 0 * Y + count, Analytic(), Poisson())
    assert result.theta == pytest.approx([np.log(count), 0], abs=1e-9)
