"""Functions as people type them."""

import math
import random
import time
from contextlib import suppress

import numpy as np
import pytest

import gdexp
from gdexp.objectives.expression import FUNCTIONS
from gdexp.objectives.notation import parse
from tests.support import plan


def value(text, *theta):
    return gdexp.minimize(text, theta, gdexp.Batch(max_iter=0, lr=1)).metrics["final_loss"]


@pytest.mark.parametrize(
    ("text", "theta", "expected"),
    [
        *[
            (text, (2, 3), 94)
            for text in ("x^2+10*y^2", "x**2 + 10y**2", "x²+10y²", "f（x，y）＝（x）^2＋10×y^2")
        ],
        ("b - 2a", (1, 5), 3),
        ("x10 - x2", (1, 5), 4),
        ("f(rate, 面积) = rate/面积", (1, 4), 0.25),
        ("-x^2 + 2^-1 + 1/2x", (3,), -7),
        ("2^3^2 x", (1,), 512),
        ("2xy(x+1) - (x)(y)", (2, 3), 30),
        (
            "sin(pi x) + exp(x) + log(x) + sqrt(x) + abs(-x) + |x - 9|",
            (4,),
            math.e**4 + math.log(4) + 11,
        ),
        ("e^theta + 1e-3theta + x⁻¹", (1, 2), math.e + 0.501),
        ("sum(i=1..3, i x^i)", (2,), 2 + 8 + 24),
        ("2sum(i=-1..1, y=[5, 7, 1/2], (y - i x)^2) + y", (2, 3), 2 * (49 + 49 + 2.25) + 3),
        ("sum(i=1..3, sum(j=1..i, |j - x|))", (2,), 1 + 1 + 2),
        ("sum(u=(x, y), u^2)", (2, 3), 13),
        ("0.1234567890123456 x^3", (1,), 0.1234567890123456),
    ],
)
def test_what_people_type(text, theta, expected):
    assert value(text, *theta) == pytest.approx(expected, rel=1e-14)
    assert plan("objective=formula", f"objective.f={text}").runs[0].config["objective"][
        "f"
    ] == text.replace("（", "(").replace("）", ")")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9^9^9^9 + x", "power above"),
        ("x^2 +", "its end"),
        ("(x + 1", "never closed"),
        ("x + 1)", r"'\)' after 'x \+ 1'"),
        ("x^2 + foo(y)", "'foo.*no known function"),
        ("sin x", "needs brackets"),
        ("x 2", "needs a sign"),
        ("x/0", "divides by zero"),
        ("sqrt(-1) x", "no real number"),
        ("3 + 4", "no variable"),
        ("f(x) = x + y", "none of the variables"),
        ("sum(x)", "needs an index and a term"),
        ("sum(i=3..1, x)", "is no range"),
        ("sum(i=1..x, x)", "is no range"),
        ("sum(i=1..3, y=(1, 2), x y)", "lists of 2 and of 3"),
        ("sum(i=1..3, x, 2)", "never closed"),
        ("sum(i=1..1e15, sum(j=1..1e15, x))", "too many terms"),
        ("(" * 500 + "x", "too deeply"),
        ("__import__('os').mkdir('run')", "where a number"),
    ],
)
def test_a_mistake_is_pointed_at(text, message):
    with pytest.raises(gdexp.GdexpError, match=message):
        gdexp.Formula(f=text)


def test_any_text_is_a_function_or_a_clear_error():
    draws, read = random.Random(0), 0
    pieces = [*"xy29+-*/^()|.² e", "sin(", "exp(", "log(", "sqrt(", "abs(", "1e300", "0", "999"]
    for _ in range(1500):
        with suppress(gdexp.GdexpError):
            text = "".join(draws.choices(pieces, k=draws.randint(1, 7)))
            read += bool(gdexp.minimize(text, None, gdexp.Batch(max_iter=2)))
    assert read > 30


def test_no_formula_takes_longer_than_its_length_warrants():
    def two_steps(text):
        return gdexp.minimize(text, None, gdexp.Batch(lr=1e-9, max_iter=2))

    began = time.process_time()
    for text in ("((x+x)^1000)^1000", "((((x+x)^1000)^1000)^1000)^1000"):
        with pytest.raises(gdexp.GdexpError, match="loss at the start is not finite"):
            two_steps(text)
    # At 1 the product telescopes to 101, and its slope is 101 times the sum of 1 / (k + 1).
    curve = two_steps("*".join(f"(1+x/{k})" for k in range(1, 101))).curve
    slope = 101 * sum(1 / (k + 1) for k in range(1, 101))
    assert (curve["loss"][0], curve["gradient_0"][0]) == pytest.approx((101, slope))
    for text, start in {
        "((((x/2+x/2)^1000)^1000)^1000)^1000": 1,
        "*".join(f"x{k}" for k in range(400)): 1,
        "(" + "+".join(f"x{k}" for k in range(400)) + ")^2": 160_000,
        "x/" * 999 + "x": 1,
        "x^" * 29 + "x": 1,
        "abs(y*exp(x-" * 14 + "x" + "))" * 14: 1,
    }.items():
        assert two_steps(text).curve["loss"][0] == start
    assert time.process_time() - began < 15


def test_gradients_agree_with_differences():
    draws = random.Random(0)

    def formula(depth):
        if not depth:
            return draws.choice(["x", "y", "x", "y", "2", "0.5"])
        if draws.random() < 0.4:
            return f"{draws.choice(list(FUNCTIONS))}({formula(depth - 1)})"
        return f"({formula(depth - 1)}){draws.choice('+-*/^')}({formula(depth - 1)})"

    compared, point, nudges = 0, np.array([0.7, 1.3]), 1e-6 * np.eye(2)
    for _ in range(400):
        with suppress(gdexp.GdexpError), np.errstate(all="ignore"):
            expression = parse(text := f"f(x,y)={formula(3)}")
            f, gradient = expression.value_function(), expression.gradient_function()
            slopes = [(f(point + nudge) - f(point - nudge)) / 2e-6 for nudge in nudges]
            if np.abs([f(point), *slopes]).max() < 100:
                assert gradient(point) == pytest.approx(slopes, rel=1e-5, abs=1e-6), text
                compared += 1
    assert compared > 250


@pytest.mark.parametrize(
    ("text", "x", "slope"),
    [("sqrt(x^2)", 0, 0), ("|x|+2x", 0, 2), ("x*sqrt(x)", 0, 0), ("x+1/(1+exp(x))", 999, 1)],
)
def test_a_kink_or_an_overflow_leaves_the_slope_a_number(text, x, slope):
    assert gdexp.minimize(text, x, gdexp.Batch(lr=1, max_iter=0)).curve["gradient_0"][0] == slope


def test_a_quadratic_far_from_zero_keeps_its_exact_curvature():
    result = gdexp.minimize("0.1(x - 1e12)^2 + |y - 3|^2/4", None, gdexp.Batch(max_iter=1))
    assert result.metrics["lr_limit"] == 4
    assert result.optimum == pytest.approx([1e12, 3], rel=1e-14)


def test_a_convex_quadratic_has_its_exact_theory():
    result = gdexp.minimize("(x - 1)^2 + 10y^2 + 3", [4, 1], gdexp.Batch(lr=0.05))
    assert (result.names, result.status) == (["x", "y"], "converged")
    assert (result.metrics["lr_limit"], result.metrics["optimal_loss"]) == pytest.approx((0.1, 3))
    assert result.curve["theta_0"][:3] == pytest.approx([4, 3.7, 3.43])


def test_minimize_takes_callables_and_landscapes():
    for function in (
        lambda x, y: (x - 1) ** 2 + (y - 1) ** 4 + y * y - 2 * y,
        lambda t: (t - 1) @ (t - 1),
        gdexp.Rosenbrock(),
    ):
        result = gdexp.minimize(function, [3, -1], gdexp.LBFGS())
        assert (result.status, result.theta) == ("converged", pytest.approx([1, 1]))
    assert gdexp.minimize(math.cos, 3).theta == pytest.approx([math.pi])


def test_a_formula_is_swept_drawn_and_reproduced(project):
    words = "objective=formula", "objective.f=x^2+10*y^2", "optimizer.init=[4,1]"
    project.run("-m", *words, "optimizer.lr=0.05,0.1,0.11", "report.write=true")
    assert [row["status"] for row in project.results] == ["converged", "oscillating", "diverged"]
    page = (project.folder / "report.html").read_text("utf-8")
    assert "The path downhill" in page
    assert "<td>0</td><td>4</td><td>1</td><td>8</td><td>20</td><td>3.6</td><td>0</td>" in page
    assert "3 runs identical" in project.run("reproduce", str(project.folder)).out
