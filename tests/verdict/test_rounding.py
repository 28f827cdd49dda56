"""A student's θ passes if it is the optimum, to the digits that were typed."""

import numpy as np
import pytest

import gdexp
from tests.support import PUBLIC, needs_public_data


def check(theta, x, y, *objective):
    return gdexp.fit(x, y, gdexp.Batch(init=theta, max_iter=0), *objective)


@pytest.mark.parametrize(
    ("theta", "passes"),
    [
        ([0.333, 0.201], True),
        ([0.33, 0.2], True),  # Python drops the last digit of 0.20.
        ([0.333, 0.2], False),
        ([0.34, 0.2], False),
        ([0.3, 0.2], False),
        ([0, 0], False),
    ],
)
def test_each_entry_must_be_the_optimums_to_two_digits_or_more(theta, passes):
    x = np.arange(5.0, 10.0)
    assert (check(theta, x, 1 / 3 + 0.2014 * x).status == "converged") == passes


def test_zeros_before_the_point_are_digits():
    x = np.arange(-2.0, 3.0)
    assert check([120, 52], x, 124 + 52 * x).status == "max_iter"
    assert check([120, 52], x, 120.4 + 52 * x).status == "converged"


def test_a_rounding_that_spoils_the_fit_asks_for_more_digits():
    x = np.arange(2000.0, 2005.0)
    result = check([-2470, 1.2], x, 1.234 * x - 2470)
    assert result.status == "max_iter"
    assert "type more digits" in result.reason


def test_a_function_has_its_minimum_checked_too():
    right, wrong = (gdexp.minimize("exp(x) - 2x", x, gdexp.Batch(max_iter=0)) for x in (0.69, 0.68))
    assert (right.status, wrong.status) == ("converged", "max_iter")  # The minimum is at ln 2.


@needs_public_data
@pytest.mark.parametrize(
    ("name", "theta", "words"),
    [
        ("ex2data1", [-25.161, 0.206, 0.201], "The start is the optimum, to the digits"),
        ("ex2data1", [-25.161, 0.207, 0.201], "from the optimum (-25.16, 0.2062, 0.2015)"),
        ("ex2data1", [-25.2, 0.2, 0.2], "from the optimum"),
        ("ex1data2", [89598, 139, -8738], "The start is the optimum, to the digits"),
        ("ex1data1", [-3.90, 1.19], "The start is the optimum, to the digits"),
        # This is where the exercise's 1,500 steps end, short of the optimum.
        ("ex1data1", [-3.6303, 1.1664], "from the optimum (-3.896, 1.193)"),
    ],
)
def test_the_answers_to_ngs_exercises(name, theta, words):
    table = np.loadtxt(PUBLIC / "course" / f"{name}.txt", delimiter=",")
    objective = gdexp.Logistic() if name.startswith("ex2") else gdexp.LeastSquares()
    result = check(theta, table[:, :-1], table[:, -1], objective)
    assert words in result.reason
    assert (result.status == "converged") == words.startswith("The start is the optimum")
