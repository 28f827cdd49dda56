"""Where a run on a function has ended, whatever J's scale and offset."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

import gdexp
from gdexp import LBFGS, Batch, Newton
from tests.audit.plugins import Cauchy, LogCosh, TableLogCosh
from tests.support import X, Y, cases, regression, with_ones

BEALE = "(1.5 - x + x*y)^2 + (2.25 - x + x*y^2)^2 + (2.625 - x + x*y^3)^2"
PLACES = [
    # Valleys that only fall towards a limit, and a pole.
    ("exp(-x) + (y-1)^2", [2, 3], Newton(), "no_optimum", "keeps falling"),
    ("exp(-x) + (y-1)^2", [800, 3], Newton(), "no_optimum", "keeps falling"),
    ("exp(-x-y) + (x-y)^2", [2, 3], LBFGS(), "no_optimum", "keeps falling"),
    (BEALE, [-2, 2], LBFGS(), "no_optimum", "keeps falling"),
    ("(x*y-1)^2 + y^2", [2, 1], LBFGS(max_iter=2000), "no_optimum", "keeps falling"),
    ("1/(1 + x^2)", [1], LBFGS(), "no_optimum", "keeps falling"),
    ("log(x^2)", [0.7], LBFGS(), "no_optimum", "keeps falling"),
    ("x + y^2", [1, 1], Batch(lr=0.1, max_iter=10), "no_optimum", "keeps falling"),
    ("-exp(x)", [0], Batch(lr=1), "no_optimum", "keeps falling"),
    # Minima that are flat, not alone, or sharp.
    (BEALE, [1, 0], LBFGS(), "converged", "a minimum"),
    ("x^4 - 1", [1], Newton(), "converged", "a minimum"),
    ("(x*y-1)^2", [2, 1], LBFGS(), "converged", "a minimum"),
    ("(x^2 + y^2 - 1)^2", [2, 1], LBFGS(), "converged", "a minimum"),
    ("(x - y)^4", [2, 1], LBFGS(), "converged", "a minimum"),
    ("(abs(x) + x)^2 + y^2", [2, 1], LBFGS(), "converged", "a minimum"),
    ("sqrt(x^2 + y^2)", [3, 0], Batch(lr=1), "converged", "a minimum"),
    ("abs(x)", [1.05], Batch(lr=0.1, max_iter=500), "oscillating", "kink"),
    ("x^4 - 1", [1], Batch(lr=0.08, max_iter=500), "max_iter", "cap"),
    # Level places that are none.
    ("cos(x) + cos(2y)", [0, 0.1], Newton(), "stalled", "a saddle"),
    ("cos(x) + cos(2y)", [0, 0], Newton(), "stalled", "a maximum"),
    ("3x*y - x^2 - y^2", [0, 0], Newton(), "stalled", "a saddle"),
    ("x^3 - 3x*y^2", [0, 0], Newton(), "stalled", "a saddle"),
    ("x^4 + y^4 - 3x^2*y^2", [0, 0], Newton(), "stalled", "a saddle"),
    ("abs(x) - abs(y)", [0, 0], Batch(lr=0.1), "stalled", "a saddle"),
    ("x^3 + y^2", [0, 1], Batch(lr=0.1), "stalled", "an inflection"),
    ("10abs(x - y) + (x + y)^2", [1, 1], gdexp.LineSearch(), "converged", "a minimum"),
]
SCALES_AND_OFFSETS = [(1, 0), (2**53, 0), (2**-40, 0), (1, 1000)]


def is_quick(place, units):
    """Every place is tested as it is written, and in one of the other units in turn."""
    return SCALES_AND_OFFSETS.index(units) in (0, 1 + PLACES.index(place) % 3)


@pytest.mark.parametrize(("place", "units"), cases(PLACES, SCALES_AND_OFFSETS, quick=is_quick))
def test_a_place_is_named(place, units):
    (text, start, optimizer, status, words), (scale, offset) = place, units
    if isinstance(optimizer, Batch):  # The same steps.
        optimizer = Batch(lr=optimizer.lr / scale, max_iter=optimizer.max_iter)
    result = gdexp.minimize(f"{scale!r} * ({text}) + {offset}", start, optimizer)
    assert (result.status, words in result.reason) == (status, True), (result.theta, result.reason)


def test_a_huge_scale_is_no_endless_fall():
    result = gdexp.minimize("1e16*(x^4-1)", 1)
    assert result.status == gdexp.minimize("x^4", 1).status != "no_optimum"


def test_a_run_that_follows_a_tail_until_its_slope_underflows_has_no_optimum():
    assert gdexp.minimize("1/(1+x^2)", 3, gdexp.Newton(tol=0.01)).status == "no_optimum"


@pytest.mark.parametrize("seed", range(8))
def test_a_loss_whose_values_are_mere_rounding_is_judged_by_its_gradient(seed):
    x, y = regression(seed, 100)
    exact = 1e-8 * np.linalg.lstsq(with_ones(x), y)[0]
    for optimizer in (Batch(tol=1e-17), gdexp.LineSearch(tol=1e-11)):
        result = gdexp.fit(x, 1e-8 * y, optimizer, TableLogCosh())
        error = np.linalg.norm(result.theta - exact) / np.linalg.norm(exact)
        assert result.status == "converged" or error > 1e-7
        assert result.status != "converged" or error < 1e-2


def test_a_kink_is_reached_with_a_decaying_rate():
    advice = gdexp.minimize("abs(x)", 1.05, Batch(lr=0.1)).advice
    assert advice["optimizer.schedule"] == "cosine"
    assert "optimizer.lr" not in advice
    assert gdexp.minimize("abs(x)", 1.05, Batch(lr=0.1, schedule="cosine")).status == "converged"


def test_a_function_with_spare_arguments_gets_the_vector():
    def f(x, *args, **options):
        return (x[0] - 1) ** 2 + (x[1] - 2) ** 2

    for function in (f, lambda x, *args: f(x), lambda x, y, *args: f([x, y])):
        assert gdexp.minimize(function, [0, 0]).theta == pytest.approx([1, 2])


def test_a_loss_that_is_not_convex_has_no_certified_optimum():
    data = np.ones((7, 1)), [0, 0, 0, 10, 10, 10, 10]
    higher, lower = (gdexp.fit(*data, Batch(init=t), Cauchy(), intercept=False) for t in (0, 10))
    assert (higher.status, lower.status) == ("local_minimum", "converged")
    assert higher.advice["optimizer.init"] == [9.9]
    assert "nothing certifies" in lower.reason
    for result in (higher, lower):
        assert (result.optimum, "final_gap" in result.metrics) == (None, False)


class Wells:
    """Its minima are at −1.0356 and 0.9601, and the first is the lower."""

    start = (-2.0,)

    def __init__(self, minima):
        self.minima = minima

    def loss(self, theta):
        return (theta[0] ** 2 - 1) ** 2 + 0.3 * theta[0]

    def gradient(self, theta):
        return 4 * theta * (theta**2 - 1) + 0.3


def test_listed_minima_are_repaired_or_withdrawn():
    rounded = gdexp.minimize(Wells([[-1.04], [0.96]]))
    assert (rounded.status, rounded.metrics["final_gap"]) == ("converged", pytest.approx(0))
    assert rounded.optimum == pytest.approx(min(np.roots([4, 0, -4, 0.3])))
    for listed, words in (([[0.9601]], "found a lower loss"), ([[0.5]], "listed as a minimum")):
        result = gdexp.minimize(Wells(listed))
        assert (result.optimum, words in result.reason) == (None, True), result.reason


def unused(x):
    return (x[3] - 1) ** 2 + (x[4] - 2) ** 2


@pytest.mark.parametrize(
    ("function", "start", "optimizer", "status", "words"),
    [
        # Beside a large number, a dip is small but no less real.
        ("(x^2-1)^2 + (y-2000)^2", [0, 0], Batch(), "stalled", "a saddle"),
        ("x^4 - x^2 + y^2", [0, 1000], Batch(), "stalled", "a saddle"),
        ("x^4 - 0.01x^2 + (y-100)^2", [0, 0], Batch(), "stalled", "a saddle"),
        ("(x-2020)^4 - (x-2020)^2", [2020], Batch(), "stalled", "a maximum"),
        ("(x-520)^4 - (x-520)^2", [520], Batch(), "stalled", "a maximum"),
        ("cos(x)", [2000 * math.pi], Batch(), "stalled", "a maximum"),
        ("cos(x)", [7000], Batch(lr=1e-9), "stalled", "a slope"),
        (np.sin, 3e4, Batch(lr=1), "converged", "a minimum"),
        # Bukin's sixth function falls along a valley of cusps.
        ("100sqrt(abs(y - 0.01x^2)) + 0.01abs(x + 10)", [-5, 1], LBFGS(), "stalled", "a slope"),
        ("exp(-exp(x))", [0], Batch(lr=1e11, max_iter=50), "no_optimum", "keeps falling"),
        # Many variables.
        (unused, [0, 0, 0, 1, 2, 0], LBFGS(), "converged", "a minimum"),
        (lambda x: (x[3] - 1) ** 2 + np.exp(-x[4]), [0] * 6, LBFGS(), "no_optimum", "falling"),
        (lambda x: np.sum(np.maximum(x, 0) ** 2), [1] * 6, LBFGS(), "converged", "a minimum"),
        (lambda x: 1 + sum(x[:3] ** 4) + np.prod(x[3:]), [0] * 7, LBFGS(), "stalled", "no minimum"),
        (lambda x: np.arange(1, 61) @ (x - 1) ** 2, [0] * 60, LBFGS(), "converged", "a minimum"),
        # A domain, and a slope that vanishes with the curvature.
        (lambda x: x - math.log(x), 3, Batch(), "converged", "a minimum"),
        (lambda x, y: (math.log(x * y) - 1) ** 2, [1.5, 1], Batch(lr=0.1), "converged", "minimum"),
        (lambda x, y: math.log(x / y) ** 2, [1.5, 1], Batch(lr=0.1), "converged", "minimum"),
        (lambda x: x**3, 0, Batch(), "stalled", "an inflection"),
    ],
)
def test_awkward_places(function, start, optimizer, status, words):
    result = gdexp.minimize(function, start, optimizer)
    assert (result.status, words in result.reason) == (status, True), (result.theta, result.reason)


def test_the_way_off_a_saddle_ends_before_the_minimum():
    x, y = gdexp.minimize("(x^2-1)^2 + (y-1000)^2", [0, 0]).advice["optimizer.init"]
    assert (0 < abs(x) < 1, y) == (True, pytest.approx(1000, abs=0.1))


def test_a_right_gradient_at_an_inflection_is_accepted():
    cubic = SimpleNamespace(loss=lambda t: t[0] ** 3, gradient=lambda t: 3 * t**2, start=[0.0])
    assert "an inflection" in gdexp.minimize(cubic).reason


class LogLoss:
    def loss(self, theta, X, y):
        return np.mean(np.logaddexp(0, X @ theta) - y * (X @ theta))

    def gradient(self, theta, X, y):
        return X.T @ (expit(X @ theta) - y) / len(y)


class TextbookLogLoss(LogLoss):
    """It is NaN once a probability has been rounded to 1."""

    def loss(self, theta, X, y):
        chances = expit(X @ theta)
        return -np.mean(y * np.log(chances) + (1 - y) * np.log(1 - chances))


class SquaredHinge:
    def loss(self, theta, X, y):
        return np.mean(np.maximum(0, 1 - (2 * y - 1) * (X @ theta)) ** 2)

    def gradient(self, theta, X, y):
        return -2 * X.T @ ((2 * y - 1) * np.maximum(0, 1 - (2 * y - 1) * (X @ theta))) / len(y)


def test_users_losses_on_separable_classes():
    x = np.random.default_rng(0).standard_normal((300, 6))
    wholly, in_part = (x, (x.sum(axis=1) > 0) * 1.0), ([0, 0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 1, 1])
    for data in (wholly, in_part):
        result = gdexp.fit(*data, LBFGS(), LogLoss())
        assert (result.status, result.optimum) == ("no_optimum", None)
        result = gdexp.fit(*data, LBFGS(), TextbookLogLoss())
        assert (result.status != "converged", result.optimum) == (True, None)
    result = gdexp.fit(*wholly, LBFGS(), SquaredHinge())
    assert (result.status, result.metrics["optimal_loss"]) == ("converged", pytest.approx(0))


def test_a_constant_in_a_users_loss_changes_no_verdict():
    class Squares:
        def __init__(self, constant):
            self.constant = constant

        def loss(self, theta, X, y):
            return np.mean((X @ theta - y) ** 2) / 2 + self.constant

        def gradient(self, theta, X, y):
            return X.T @ (X @ theta - y) / len(y)

    for constant in (0, 1e6, -4.92):
        result = gdexp.fit(X, Y + 1e4, Batch(lr=0.5, tol=1), Squares(constant))
        assert (result.status, "of a constant model's" in result.reason) == ("stalled", True)


def test_a_loss_whose_terms_cancel_is_at_its_minimum_within_their_rounding():
    for seed in range(4):
        result = gdexp.fit(*regression(seed, 6, 10), Batch(stop="gradient"), LogCosh())
        assert result.status == "converged", result.reason


def test_noise_is_seen_above_a_minimum_that_is_not_certified():
    result = gdexp.fit(*regression(0, 100), gdexp.SGD(lr=0.1, max_epochs=15), Cauchy())
    assert (result.status, result.optimum) == ("noise_floor", None)
