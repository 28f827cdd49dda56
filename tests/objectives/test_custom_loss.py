"""A user's loss of one row: what is measured, what is refused, and what it then gets."""

import math
import pickle
from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special

import gdexp
from gdexp.engine.loss import total_and_slopes
from gdexp.engine.weights import EQUAL_WEIGHTS
from gdexp.jit import ScalarMethod
from gdexp.objectives.custom.formulas import evaluate
from gdexp.redaction import on_record
from tests.objectives import users_losses as own
from tests.support import X, Y, regression, with_ones

_random = np.random.default_rng(0)
NORMAL, CLASSES = _random.standard_normal(200), np.array([0.0, 1.0])
REAL = NORMAL, NORMAL + 1e9, NORMAL * 1e-6, np.r_[1.0, (NORMAL * 1e4).round()], np.full(3, 3.0)
COUNTS = _random.poisson(2, 200) * 1.0, _random.poisson(1e7, 200) * 1.0, np.exp(NORMAL) * 1e-9


def measured(loss, y=NORMAL):
    return gdexp.CustomLoss(loss=loss).for_targets(y, EQUAL_WEIGHTS)


def variant(base, **members):
    return type("Mine", (base,), members)()


@pytest.mark.parametrize(
    ("loss", "targets", "facts"),
    [
        (own.Squared, REAL, "convex smooth"),
        (own.Huber, REAL, "convex smooth bounded"),
        (own.LogCosh, REAL[:2], "convex smooth bounded"),
        (own.Pinball, REAL, "convex bounded"),
        (own.Absolute, REAL, "convex bounded"),
        (own.Insensitive, REAL, "convex"),
        (own.Cauchy, REAL, "smooth bounded"),
        (own.Tukey, REAL, "smooth bounded"),
        (own.Tobit, [np.maximum(NORMAL, 0)], "convex smooth falling"),
        (own.Hinge, [CLASSES], "convex bounded"),
        (own.SquaredHinge, [CLASSES], "convex smooth"),
        (own.NaiveLogistic, [CLASSES], "convex smooth bounded falling"),
        (own.SignedLogistic, [CLASSES], "convex smooth bounded falling"),
        (own.StableLogistic, [CLASSES], "convex smooth bounded falling"),
        (own.Exponential, [CLASSES], "convex smooth falling"),
        (own.Poisson, COUNTS[:1], "convex smooth falling"),
        (own.Poisson, COUNTS[1:], "convex smooth"),
        (own.Gamma, COUNTS[1:], "convex smooth"),
        (own.Tweedie, COUNTS[:1], "convex smooth falling"),
    ],
)
def test_a_correct_loss_is_accepted_and_its_facts_are_measured(loss, targets, facts):
    for y in targets:
        found = measured(loss(), y)
        holds = {
            "convex": found.is_convex,
            "smooth": found.is_smooth,
            "bounded": found.has_bounded_derivative,
            "falling": found.falling_side(y).any(),
        }
        assert [name for name in holds if holds[name]] == facts.split()
        assert bool(found.notices) == (loss in (own.Tobit, own.NaiveLogistic))


def test_the_side_on_which_a_loss_falls_is_found_for_each_target():
    assert measured(own.Exponential(), CLASSES).falling_side(CLASSES).tolist() == [-1, 1]
    counts = np.array([3.0, 0, 1, 0])
    assert measured(own.Poisson(), counts).falling_side(counts).tolist() == [0, -1, 0, -1]


@dataclass
class Flawed:
    """A squared error with one flaw, each of which a plain look at the derivative would miss."""

    cap: float = math.inf
    jump: float = 0.0
    dip: float = 0.0
    rare: float = math.nan

    def value(self, score, y):
        r = score - y
        plain = min(r * r, self.cap) / 2 + self.jump * (r > 1) + self.bump(r)
        return -plain if y == self.rare else plain

    def bump(self, r):
        return self.dip * math.exp(-(((r - 2) / 0.01) ** 2))

    def derivative(self, score, y):
        r = score - y
        plain = r - 2e4 * (r - 2) * self.bump(r)
        return -plain if y == self.rare else plain


@pytest.mark.parametrize(
    "flaw", [{"cap": 1e6}, {"jump": 0.01}, {"dip": 1e-4}, {"rare": np.sort(NORMAL)[1]}]
)
def test_a_loss_that_is_only_nearly_convex_is_not_called_convex(flaw):
    assert measured(Flawed()).is_convex
    assert not measured(Flawed(**flaw)).is_convex


@pytest.mark.parametrize(
    ("base", "members", "y", "message"),
    [
        (own.Squared, {"derivative": lambda _, s, y: y - s}, NORMAL, "derivative does not match"),
        (own.Squared, {"derivative": lambda _, s, y: 1.01 * (s - y)}, REAL[1], "derivative does"),
        (own.Squared, {"derivative": lambda _, s, y: 2 * (s - y)}, REAL[2], "derivative does"),
        (own.Huber, {"derivative": lambda _, s, y: s - y}, NORMAL, "derivative does not match"),
        (own.Squared, {"second_derivative": lambda _, s, y: 2}, NORMAL, "second_.* gives 2, .* 1"),
        (own.Squared, {"max_curvature": 0.9}, NORMAL, "max_curvature is 0.9, .* give 1"),
        (own.Poisson, {"max_curvature": 1e6}, COUNTS[0], "max_curvature is 1e6"),
        (own.Squared, {"link": "log"}, COUNTS[0], 'link is "log", but value is not least'),
        (own.Poisson, {"link": "identity"}, COUNTS[0], 'link is "identity", but'),
        (own.Squared, {"link": "logit"}, NORMAL, "no score predicts it"),
        (own.Exponential, {"link": "logit"}, CLASSES, "not log odds"),
        (own.Squared, {"link": "probit"}, NORMAL, "link must be .* not 'probit'"),
        (own.Squared, {"classes": (1, 2)}, CLASSES, "classes must be"),
        (own.Squared, {"max_curvature": 0}, NORMAL, "max_curvature must be"),
        (own.Hinge, {"classes": (0, 1)}, CLASSES, r"for y = 0, .* declare classes = \(-1, 1\)"),
        (own.StableLogistic, {"classes": (-1, 1)}, CLASSES, "y = -1, it falls without bound"),
        (own.Hinge, {"classes": None}, CLASSES, "does not depend on the score"),
        (own.Poisson, {}, np.array([-1.0, 2.0]), "value is not a finite number .* y = -1"),
        (own.Absolute, {"derivative": lambda _, s, y: (s - y) / abs(s - y)}, COUNTS[0], "nan"),
        (own.Squared, {"value": lambda _, s, y: None}, NORMAL, "value returns None"),
        (own.Squared, {"derivative": None}, NORMAL, r"needs a method derivative\(self, score, y"),
    ],
)
def test_a_wrong_declaration_is_refused(base, members, y, message):
    with pytest.raises(gdexp.GdexpError, match=f"Mine.*{message}") as raised:
        measured(variant(base, **members), y)
    assert "for y" not in on_record(raised.value.marked)


def test_a_field_with_the_name_of_a_key_is_that_key_unless_the_loss_uses_it():
    ridge = make_dataclass("Ridge", [("l2", float, 0.5)], bases=(own.Squared,))
    assert measured(ridge()).l2 == 0.5
    assert gdexp.CustomLoss(loss=ridge(), l2=2).l2 == 2
    floor = property(lambda self: self.lower)
    members = {name: getattr(own.Tobit, name) for name in ("value", "derivative")}
    tobit = make_dataclass("Tobit", [("lower", float, 0.0)], namespace=members | {"floor": floor})
    with pytest.raises(gdexp.GdexpError, match=r"depends on its field lower.* Rename"):
        measured(tobit(), np.maximum(NORMAL, 0))


def test_a_doubtful_formula_gets_a_notice():
    assert "may end as diverged" in measured(own.NaiveLogistic(), CLASSES).notices[0]
    assert "levels off" in measured(Flawed(cap=1e6)).notices[0]
    assert "Declare link" in measured(variant(own.Poisson, link=None), COUNTS[0]).notices[0]


def test_a_subclass_cannot_inherit_the_facts_of_a_built_in_loss():
    with pytest.raises(gdexp.GdexpError, match="facts would not hold for its own value"):
        variant(gdexp.LeastSquares, value=own.Cauchy.value)


def test_it_gets_the_optimum_that_scipy_finds_by_every_road():
    x, y = regression(0, rows=80)
    labels = np.where(y + np.random.default_rng(1).standard_normal(80) > np.median(y), "是", "否")
    signs, rows = np.where(labels == "是", 1, -1), with_ones(x)

    def cost(theta):
        hinge = np.maximum(0, 1 - signs * (rows @ theta))
        return np.mean(hinge**2) + 0.05 * theta[1:] @ theta[1:] + 0.01 * theta[1:].sum()

    bounds = [(None, None), *[(0, None)] * 3]
    best = optimize.minimize(cost, np.zeros(4), bounds=bounds, method="SLSQP", tol=1e-14).x
    loss = gdexp.CustomLoss(loss=own.SquaredHinge(), l2=0.1, l1=0.01, lower=0)
    for table, method in ((x, gdexp.SAGA()), (sparse.csr_array(x), gdexp.Analytic())):
        result = gdexp.fit(table, labels, method, loss, standardize=False, positive="是")
        assert result.status == "converged"
        assert_allclose(result.optimum, best, atol=1e-6)
        assert_allclose(result.theta, best, atol=1e-3)
        assert (result.predict(x) == np.where(rows @ result.theta >= 0, "是", "否")).all()


def test_a_link_gives_the_predictions_and_only_a_convex_loss_gets_an_optimum():
    x, y = regression(0)
    counts = np.random.default_rng(0).poisson(np.exp(x[:, 0]))
    mine = gdexp.fit(x, counts, gdexp.Analytic(), own.Poisson())
    errors = mine.predict(x) - counts
    assert_allclose(errors @ with_ones(x), 0, atol=1e-7)  # These are the likelihood equations.
    assert gdexp.fit(x, y, gdexp.Batch(), own.Cauchy()).optimum is None


def test_a_kink_does_not_make_the_automatic_step_tiny():
    x, y = regression(0)
    rows, ones = with_ones(x), np.eye(len(y))
    # The least absolute error is a linear program in θ and each error's two parts.
    costs, bounds = np.r_[np.zeros(4), np.ones(80) / 40], [(None, None)] * 4 + [(0, None)] * 80
    least = optimize.linprog(costs, A_eq=np.hstack([rows, ones, -ones]), b_eq=y, bounds=bounds).fun
    result = gdexp.fit(x, y, gdexp.Batch(schedule="cosine", max_iter=2000), own.Absolute())
    assert result.optimum is None
    assert result.metrics["final_loss"] == pytest.approx(least, rel=1e-3)
    with pytest.raises(gdexp.GdexpError, match=r"has a kink.* Use a method that takes steps"):
        gdexp.fit(x, y, gdexp.Analytic(), own.Absolute())


def test_the_interpreter_stands_in_and_can_be_interrupted():
    x, y = regression(0)
    seen = []

    def derivative(self, score, y):
        seen.append(score)
        if len(seen) == self.patience:
            raise KeyboardInterrupt
        return score - y

    result = gdexp.fit(x, y, gdexp.Batch(), variant(own.Squared, derivative=derivative, patience=0))
    assert_allclose(result.optimum, np.linalg.lstsq(with_ones(x), y)[0])
    assert "Mine.derivative runs in the interpreter" in result.notices[0]
    impatient = variant(own.Squared, derivative=derivative, patience=len(seen) - 500)
    seen.clear()
    with pytest.raises(KeyboardInterrupt):
        gdexp.fit(x, y, gdexp.Batch(), impatient)


SCALE = 1.0


@dataclass
class Scaled:
    factor: float = 1.0

    def value(self, score, y):
        if score == 12345.0:
            raise LookupError("on purpose")
        return SCALE * self.factor * (score - y) ** 2 / 2

    def derivative(self, score, y):
        return SCALE * self.factor * (score - y)


def total(loss, score):
    return total_and_slopes(loss.for_engine(0), np.array([[score]]), np.zeros(1), EQUAL_WEIGHTS)[0]


def test_compiled_code_follows_fields_and_globals_and_passes_errors_on(monkeypatch):
    loss = Scaled()
    assert total(measured(loss), 2.0) == 2
    loss.factor = 3.0
    assert total(measured(loss), 2.0) == 6
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    found = measured(loss)
    assert not found.notices
    assert total(pickle.loads(pickle.dumps(found)), 2.0) == total(found, 2.0) == 30
    with pytest.raises(LookupError, match="on purpose"):
        total(found, 12345.0)


def test_compiled_code_that_differs_from_python_is_not_used():
    # Python's ~True is -2, and Numba's is False.
    odd = variant(own.Squared, value=lambda _, s, y: (s - y) ** 2 / 2 + ~(y == y))
    found = measured(odd)
    assert "other numbers than Python" in found.notices[0]
    assert total(found, 2.0) == 0


@dataclass
class Library:
    table: np.ndarray

    def call(self, a, which):
        of_array = np.exp(self.table)[0]
        exponentials = np.exp(a), special.expit(a), np.logaddexp(a, 1), np.logaddexp(a, a), of_array
        choices = np.clip(a, -1, 2.5), np.clip(a, None, 1), np.where(a > 0, a, 0) + 0.0
        return (*exponentials, np.log(a), np.log1p(a), *choices)[int(which)]


def test_the_stand_ins_for_library_functions_agree_with_numpy_on_every_kind_of_number():
    sizes = np.r_[0, 5e-324, 1e-310, np.geomspace(1e-300, 700, 200), 1, 800, 1e301, 1.7e308, np.inf]
    a, which = np.r_[sizes, -sizes, np.nan][:, None], np.arange(10.0)
    method = ScalarMethod(Library(np.ones(2)), "call")
    assert not method.why_interpreted
    with np.errstate(all="ignore"):
        expected = np.vectorize(method.interpreted)(a, which)
    assert_allclose(evaluate(method, a, which), expected, rtol=1e-15)


PLUGIN = """
from dataclasses import dataclass
import numpy as np

@dataclass
class Stretched:
    factor: float = 1.0
    def value(self, score, y): return self.factor * (score - y) ** 2 / 2
    def derivative(self, score, y): return self.factor * (score - y)

@dataclass
class Whole:
    delta: float = 1.0
    def value(self, r): return r * r / 2
    def derivative(self, r): return r
    def loss(self, theta, X, y): return np.mean(self.value(X @ theta - y))
    def gradient(self, theta, X, y): return X.T @ self.derivative(X @ theta - y) / len(y)
"""


def test_from_yaml_it_takes_every_key_and_the_older_form_keeps_its_name(project):
    project.write("mine.py", PLUGIN)
    project.write("a.csv", "x,y\n1,3\n2,5\n3,8\n4,9\n5,12\n")
    project.write("my_conf/objective/stretched.yaml", "_target_: mine.Stretched")
    project.write("my_conf/objective/huber.yaml", "_target_: mine.Whole")
    words = "--config-dir", "my_conf", "dataset=file", "dataset.path=a.csv"
    keys = "objective.factor=2", "objective.l2=4", "objective.upper=5", "dataset.standardize=false"
    project.run(*words, "objective=stretched", *keys, "optimizer=analytic")
    # The slope is cov / (var + l2 / factor) = 4.4 / (2 + 2).
    assert_allclose(project.theta(), [7.4 - 3 * 1.1, 1.1])
    project.run("reproduce", project.results[0]["run_id"])

    project.run(*words, "objective=huber", "objective.delta=0.01")
    assert_allclose(project.theta(), [0.8, 2.2], atol=1e-3)
    said = project.run(*words, "objective=huber", "objective.l1=1", status=1)
    assert "Whole has the form loss(theta, X, y)" in said.text


def test_a_users_squared_error_gets_the_closed_form_and_a_look_alike_does_not():
    @dataclass
    class Clipped:
        delta: float

        def value(self, score, y):
            slope = self.derivative(score, y)
            return slope * (score - y - slope / 2)

        def derivative(self, score, y):
            return min(max(score - y, -self.delta), self.delta)

    exact, other = (gdexp.fit(X, Y, gdexp.Analytic(), Clipped(d)) for d in (math.inf, 1e4))
    assert "in closed form" in exact.reason
    assert "no closed form" in other.reason
    assert exact.theta == pytest.approx([0.8, 2.2], 1e-14)
    assert other.theta == pytest.approx([0.8, 2.2], 1e-9)
