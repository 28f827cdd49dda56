"""Functions as people type them."""

import math
import random
from contextlib import suppress

import pytest

import gdexp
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
