"""`@gdexp.compiled` gives the interpreter's numbers, or a refusal that names the cause."""

import inspect
import math
import random
import sys
from dataclasses import dataclass, field
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdexp
from gdexp.descent import plan
from tests.support import regression

PARABOLA = gdexp.Parabola()  # J = w², the quickest to compile


def compiled(cls):
    return gdexp.compiled(type(cls.__name__, (cls,), {}))


def run(method, steps=1500):
    return gdexp.minimize(PARABOLA, [5.0], gdexp.Custom(method=method, tol=0, max_iter=steps))


def line_of(cls, text):
    lines, first = inspect.getsourcelines(cls)
    number = first + next(i for i, line in enumerate(lines) if text in line)
    return f"test_compiled_plugins.py, line {number}"


class Counter:
    def __init__(self):
        self.count, self.total, self.itself = 0, np.zeros(1), self


def weighted(a, b=1.0, *, first, second=3.0):
    return first * a + second * b


class Changeable:
    """Shared objects, and attributes that change their types, some only after 1,000 steps."""

    def setup(self, theta, objective):
        self.a = self.b = Counter()
        self.c, self.objective = Counter(), objective
        self.v, self.older, self.pair, self.late, self.cache = 0, 0, (0, 0), 0, theta

    def step(self, theta, objective):
        self.a.count += 1
        self.b.count += 2
        self.c.count += 1
        self.a.total = self.b.total + theta
        self.older, self.v = self.v, 0.5 * self.v + self.objective.gradient(theta)
        if self.c.count > 1000:
            self.late += 0.25
            self.pair = self.pair[1] + 0.5, self.pair[0]
        self.cache = theta if self.c.count < 1200 else None
        drift = weighted(self.late, first=2.0) + weighted(self.pair[0], second=0.0, first=1.0)
        drift += self.b.count + 1e-3 * self.b.total[0] + (self.cache is None)
        return theta - 0.01 * (self.v + self.older) + 1e-3 * drift


@pytest.mark.slow  # test_custom.py also compares compiled steps with the interpreter's.
def test_shared_objects_and_changing_types_give_the_interpreters_numbers(monkeypatch):
    expected, stepped, step = run(Changeable()), [], Changeable.step.__code__
    sys.setprofile(lambda frame, event, _: frame.f_code is step and stepped.append(event))
    try:
        # The rehearsal before the run and the verdict after it take steps too, which do not count.
        monkeypatch.setattr(plan, "check_compiled_steps", lambda *_: None)
        monkeypatch.setattr(
            "gdexp.verdict.evidence.measured_dynamics",
            lambda ended, _: sys.setprofile(None) or ended.dynamics,
        )
        unchecked = run(compiled(Changeable)())
    finally:
        sys.setprofile(None)
        monkeypatch.undo()
    assert stepped.count("call") == 2  # Then `v` and `older` are arrays, and the rest is compiled.
    found = run(compiled(Changeable)())
    assert_allclose(found.curve["theta_0"], expected.curve["theta_0"], 1e-12)
    for name in ("theta_0", "epoch"):  # The check leaves no trace.
        assert found.curve[name].tolist() == unchecked.curve[name].tolist()


@gdexp.compiled
@dataclass
class Whole:
    case: int
    k: int = 0

    def step(self, theta, objective):
        self.k += 1
        late, size = max(self.k - 1000, 0), 1.0
        if self.case == 0:
            size = (late + 1) ** -min(late, 1)
        elif self.case == 1:
            size = 2**late
        elif self.case == 2:
            size = late * 10**17
        elif self.case == 3:
            size = 1 << late
        elif self.case == 4:
            size = math.floor(late * 1e18)
        elif self.case == 5:
            size = 1 // (1 - late)
        elif self.case == 6:
            size = late + (2**63 - 100)
        return theta + 1 + 1e-30 * size


@pytest.mark.parametrize(
    ("case", "text", "cause", "last_good_step"),
    [
        (0, "** -min", "negative power", 1000),
        (1, "2**late", "64 bits", 1062),
        (2, "10**17", "64 bits", 1092),
        (3, "<<", "64 bits", 1062),
        (4, "floor", "64 bits", 1009),
        (5, "//", "divided by 0", 1000),
        (6, "2**63", "64 bits", 1099),
    ],
)
def test_whole_numbers_that_would_differ_late_are_refused_there(case, text, cause, last_good_step):
    assert run(Whole(case), last_good_step).theta == pytest.approx(5 + last_good_step)
    with pytest.raises(gdexp.GdexpError, match=f"{line_of(Whole, text)}, .*{cause}"):
        run(Whole(case), last_good_step + 1)


class LateArray:
    v = k = 0

    def step(self, theta, objective):
        self.k += 1
        if self.k > 1000:
            self.v = theta
        return theta + 1


class Swapping:
    def setup(self, theta, objective):
        self.a, self.b = Counter(), Counter()

    def step(self, theta, objective):
        self.a, self.b = self.b, self.a
        return theta + 1


class NumPyRandom:
    def setup(self, theta, objective):
        np.random.seed(0)

    def step(self, theta, objective):
        return theta + np.random.randn()


class PythonRandom:
    def step(self, theta, objective):
        return theta + random.gauss(0.0, 1.0)


class Shadowed:
    def setup(self, theta, objective):
        self.size = lambda: 2.0

    def size(self):
        return 1.0

    def step(self, theta, objective):
        return theta + self.size()


@pytest.mark.parametrize(
    ("cls", "text", "cause"),
    [
        (LateArray, "self.v = theta", "v changes its type from int64 to array"),
        (Swapping, "self.b, self.a", "a holds an object"),
        (NumPyRandom, "randn", "objective.rng"),
        (PythonRandom, "gauss", "objective.rng"),
        (Shadowed, "self.size()", "the function in size"),
    ],
)
def test_what_would_mean_something_else_is_refused_before_the_first_step(cls, text, cause):
    with pytest.raises(gdexp.GdexpError, match=f"{line_of(cls, text)}: .*{cause}"):
        run(compiled(cls)(), steps=1)


@gdexp.compiled
@dataclass
class Tricky:
    """In Numba the sum of two of NumPy's truth values is 2, and sums run from left to right."""

    case: int
    lr: float = 0.1
    kept: float = 0.0
    spread: np.ndarray = field(default_factory=lambda: np.linspace(0.1, 0.9, 100) ** 3)

    def step(self, theta, objective):
        gradient = objective.gradient(theta, objective.sample())
        truths = np.isfinite(theta)
        if self.case == 0:
            return theta - self.lr * gradient * (truths[0] + truths[1])
        if self.case == 1:
            self.kept = 1.0 * (truths[0] + truths[1])
        terms = self.spread * (1 + gradient[0] ** 2)
        if self.case == 2:  # Chaos, within one step.
            self.kept = terms.sum() % 1
            for _ in range(200):
                self.kept = 4 * self.kept * (1 - self.kept)
        if self.case == 3:  # A tie, which rounding decides.
            self.kept = 1.0 if terms.sum() > terms[::-1].sum() else 0.5
        return theta - self.lr * gradient * self.kept


def tricky(case, rows=40):
    return gdexp.fit(*regression(1, rows), gdexp.Custom(method=Tricky(case), max_iter=50))


@pytest.mark.parametrize(("case", "name"), [(0, "θ"), (1, "self.kept")])
def test_any_other_difference_is_found_by_the_check(case, name):
    with pytest.raises(gdexp.GdexpError, match=f"changes step 1 of Tricky: {name} differs by"):
        tricky(case, rows=2000)


@pytest.mark.parametrize("case", [2, 3])
def test_a_method_that_magnifies_rounding_is_not_refused(case, monkeypatch):
    assert tricky(case).metrics["epochs"] == 50 / 40
    monkeypatch.setattr("gdexp.descent.rehearsal._NUDGED_PAIRS", 0)
    with pytest.raises(gdexp.GdexpError, match="differs"):  # So its steps do differ.
        tricky(case)


@gdexp.compiled
class Drawing:
    def setup(self, theta, objective):
        self.size = np.random.rand()

    def step(self, theta, objective):
        return theta + self.size


def test_the_check_leaves_numpys_global_random_state_alone():
    first, second = np.random.RandomState(3).rand(2)
    np.random.seed(3)
    assert run(Drawing(), steps=1).theta == [5 + first]
    assert np.random.rand() == second


@gdexp.compiled
class Endless:
    """Its first step lands on the optimum, where its search would never end."""

    def step(self, theta, objective):
        size = 0.5
        while objective.loss(theta - size * objective.gradient(theta)) >= objective.loss(theta):
            size /= 2
        return theta - size * objective.gradient(theta)


def test_the_check_gives_up_on_a_step_that_the_run_never_takes(monkeypatch):
    monkeypatch.setattr("gdexp.descent.rehearsal._SECONDS", 0.2)
    optimizer = gdexp.Custom(method=Endless(), stop="gap")
    assert gdexp.minimize(PARABOLA, [5.0], optimizer).theta == [0]


NOTEBOOK = """
import gdexp, numpy as np

A, TABLE = 1.0, np.zeros(1)

def helper():
    return A + TABLE[0] + settings.B

def make():
    inner = 0.0

    @gdexp.compiled
    class Mine:
        def step(self, theta, objective):
            return theta + helper() + inner

    def change(value):
        nonlocal inner
        inner = value

    return Mine, change

Mine, change = make()
"""


@pytest.mark.parametrize("count", [2, pytest.param(None, marks=pytest.mark.slow)])
def test_stale_code_never_runs_in_a_notebook(count, caplog):
    """Every cell compiles anew, so `make test` runs only the first two."""
    cells = {"__name__": "__main__", "settings": ModuleType("settings")}
    for cell, stride in [
        ("settings.B = 0.0" + NOTEBOOK, 1),
        ("A = 2.0", 2),
        ("TABLE[0] = 1", 3),
        ("settings.B = 1.0", 4),
        ("def helper(): return 5.0", 5),
        ("change(1.0)", 6),
        ("Mine.step = lambda self, theta, objective: theta + 7", 7),
        (NOTEBOOK, 2),
    ][:count]:
        exec(cell, cells)
        assert run(cells["Mine"](), steps=20).theta == [5 + 20 * stride], cell
    caplog.set_level("INFO", "gdexp")
    caplog.clear()
    run(cells["Mine"](), steps=20)
    assert "Compiling" not in caplog.text
