"""Where a run on a function has ended, whatever J's scale and offset."""

import numpy as np
import pytest

import gdexp
from gdexp import LBFGS, Batch, Newton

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


@pytest.mark.parametrize(("text", "start", "optimizer", "status", "words"), PLACES)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (2**53, 0), (2**-40, 0), (1, 1000)])
def test_a_place_is_named(text, start, optimizer, status, words, scale, offset):
    if isinstance(optimizer, Batch):  # The same steps.
        optimizer = Batch(lr=optimizer.lr / scale, max_iter=optimizer.max_iter)
    result = gdexp.minimize(f"{scale!r} * ({text}) + {offset}", start, optimizer)
    assert (result.status, words in result.reason) == (status, True), (result.theta, result.reason)


def test_a_huge_scale_is_no_endless_fall():
    result = gdexp.minimize("1e16*(x^4-1)", 1)
    assert result.status == gdexp.minimize("x^4", 1).status != "no_optimum"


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


class Cauchy:
    def loss(self, theta, X, y):
        return np.mean(np.log1p((X @ theta - y) ** 2))

    def gradient(self, theta, X, y):
        residuals = X @ theta - y
        return X.T @ (2 * residuals / (1 + residuals**2)) / len(y)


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
