"""A user's `penalty` and `prox`, on each of the three forms of an objective."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import brentq
from sklearn.linear_model import ElasticNet, Lasso

import gdexp
from gdexp.errors import GdexpError, Unsuited
from gdexp.reference import budget
from tests.support import regression, with_ones

X, Y = regression(3, rows=60, columns=6)
Z = (X - X.mean(axis=0)) / X.std(axis=0)
EXACT = gdexp.Analytic()


class OneRow:
    def value(self, score, y):
        return (score - y) ** 2 / 2

    def derivative(self, score, y):
        return score - y


class AllRows:
    def loss(self, theta, X, y):
        return np.mean((X @ theta - y) ** 2) / 2

    def gradient(self, theta, X, y):
        return (X @ theta - y) @ X / len(y)


class NoData:
    """The same J as the other two have on standardized columns."""

    start = (0.0,) * 7

    def loss(self, theta):
        return AllRows().loss(theta, with_ones(Z), Y)

    def gradient(self, theta):
        return AllRows().gradient(theta, with_ones(Z), Y)


def shrunk(values, threshold):
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0)


class L1:
    def penalty(self, theta):
        return 0.3 * np.abs(theta[1:]).sum()

    def prox(self, theta, step):
        return [theta[0], *shrunk(theta[1:], 0.3 * step)]


class Groups:
    """Pairs of coefficients. Its prox works in place, and is 0/0 for a group of zeros."""

    def penalty(self, theta):
        return 0.6 * np.linalg.norm(theta[1:].reshape(-1, 2), axis=1).sum()

    def prox(self, theta, step):
        groups = theta[1:].reshape(-1, 2)
        norms = np.linalg.norm(groups, axis=1, keepdims=True)
        groups *= np.maximum(norms - 0.6 * step, 0) / norms


class Ball:
    """It makes no allowance for rounding."""

    def penalty(self, theta):
        return 0 if np.linalg.norm(theta[1:]) <= 0.7 else math.inf

    def prox(self, theta, step):
        theta[1:] *= min(1, 0.7 / np.linalg.norm(theta[1:]))
        return theta


class Simplex:
    def penalty(self, theta):
        return 0 if (theta >= 0).all() and theta.sum() == 1 else math.inf

    def prox(self, theta, step):
        levels = (np.cumsum(np.sort(theta)[::-1]) - 1) / np.arange(1, len(theta) + 1)
        return np.maximum(theta - levels.max(), 0)


class L0:
    def penalty(self, theta):
        return 0.1 * np.count_nonzero(theta[1:])

    def prox(self, theta, step):
        return np.r_[theta[0], np.where(theta[1:] ** 2 > 0.2 * step, theta[1:], 0)]


def objective(*parts, **members):
    return dataclass(type("Mine", parts, members))()


def run(mine, optimizer, x=Z, y=Y, **keys):
    if hasattr(mine, "start"):
        return gdexp.minimize(mine, optimizer=optimizer)
    return gdexp.fit(x, y, optimizer, mine, **keys)


def function(loss, gradient, start, *parts, **members):
    methods = {"loss": lambda _, t: loss(t), "gradient": lambda _, t: gradient(t)}
    return objective(*parts, start=start, **methods, **members)


@dataclass
class ProximalGradient:
    def step(self, theta, objective):
        lr = 1 / objective.L
        assert objective.loss(theta) >= objective.optimal_loss - 1e-12  # It has the penalty.
        return objective.prox(theta - lr * objective.gradient(theta), lr)


@pytest.mark.parametrize("form", [OneRow, AllRows, NoData])
def test_a_users_l1_is_the_lasso(form):
    lasso = Lasso(alpha=0.3, tol=1e-14).fit(Z, Y)
    expected, mine = np.r_[lasso.intercept_, lasso.coef_], objective(form, L1)
    least = NoData().loss(expected) + L1().penalty(expected)
    assert 0 < np.count_nonzero(lasso.coef_) < 6
    assert run(mine, EXACT).theta == pytest.approx(expected, abs=1e-11)
    methods = [gdexp.Batch(stop="gradient"), gdexp.FISTA(), ProximalGradient()]
    for method in methods + {OneRow: [gdexp.SAGA()], AllRows: [gdexp.SVRG()], NoData: []}[form]:
        result = run(mine, method)
        assert result.status == "converged", result.reason
        assert result.metrics["optimal_loss"] == pytest.approx(least, rel=1e-12)
        assert result.metrics["final_loss"] == pytest.approx(least, rel=1e-6)
        assert ((result.theta == 0) == (expected == 0)).all()
        assert not np.signbit(result.theta[expected == 0]).any()


def test_its_curve_and_its_test_loss_are_those_of_the_built_in_l1():
    method = gdexp.Batch(lr=0.2, max_iter=20)
    built_in = run(gdexp.LeastSquares(l1=0.3), method, X, test_fraction=0.25, standardize=False)
    for form in (OneRow, AllRows):
        mine = run(objective(form, L1), method, X, test_fraction=0.25, standardize=False)
        assert mine.curve["loss"] == pytest.approx(built_in.curve["loss"], rel=1e-10)
        assert mine.curve["gap"] == pytest.approx(built_in.curve["gap"], rel=1e-8)
        for name in ("test_loss", "n_nonzero"):
            assert mine.metrics[name] == pytest.approx(built_in.metrics[name], rel=1e-10)


def test_it_combines_with_l2_and_weights_and_sparse_rows():
    weights = np.random.default_rng(0).integers(1, 4, len(Y))
    net = ElasticNet(alpha=0.5, l1_ratio=0.6, tol=1e-14).fit(X, Y, weights)
    mine = gdexp.CustomLoss(loss=objective(OneRow, L1), l2=0.2)
    found = run(mine, EXACT, sparse.csr_array(X), sample_weight=weights, standardize=False)
    assert found.theta == pytest.approx([net.intercept_, *net.coef_], abs=1e-10)


@pytest.mark.parametrize("rows, offset", [(60, 0), (60, 1e6), (5, 0)])
def test_the_group_lasso_meets_its_optimality_conditions(rows, offset):
    x, y = X[:rows], X[:rows, :4] @ [2, 1, -1, 2] + Y[:rows] / 10 + offset
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    result = run(objective(AllRows, Groups), gdexp.FISTA(restart=True), x, y)
    assert result.status == "converged", result.reason
    gradient = AllRows().gradient(result.optimum, with_ones(x), y)
    groups, slopes = result.optimum[1:].reshape(-1, 2), gradient[1:].reshape(-1, 2)
    norms = np.linalg.norm(groups, axis=1)
    used = norms > 0
    assert 0 < used.sum() < 3
    assert gradient[0] == pytest.approx(0, abs=1e-8)
    assert slopes[used] == pytest.approx(-0.6 * groups[used] / norms[used, None], abs=1e-8)
    assert (np.linalg.norm(slopes[~used], axis=1) <= 0.6).all()


@pytest.mark.parametrize("form", [OneRow, AllRows, NoData])
def test_a_ball_gives_the_ridge_solution_of_that_length(form):
    def ridge(l2):
        return np.linalg.solve(Z.T @ Z / len(Y) + l2 * np.eye(6), Z.T @ Y / len(Y))

    l2 = brentq(lambda l2: np.linalg.norm(ridge(l2)) - 0.7, 0, 100, xtol=1e-14)
    for init in ("auto", "random"):
        result = run(objective(form, Ball), gdexp.FISTA(init=init))
        assert result.status == "converged", result.reason
        assert result.optimum == pytest.approx([Y.mean(), *ridge(l2)], abs=1e-10)
        assert np.isfinite(result.curve["loss"]).all()


def test_a_prox_may_be_0_over_0_for_a_group_of_zeros():
    point = np.array([1.0, 3, 4, 0, 0])
    mine = function(lambda t: (t - point) @ (t - point) / 2, lambda t: t - point, (0,) * 5, Groups)
    theta = run(mine, gdexp.Batch()).theta
    assert theta[:3] == pytest.approx([1, 3 * 4.4 / 5, 4 * 4.4 / 5])
    assert not theta[3:].any()


def test_a_start_outside_the_set_is_projected():
    point = np.array([0.9, 0.5, -1.0])
    mine = function(
        lambda t: (t - point) @ (t - point) / 2, lambda t: t - point, (0, 0, 0), Simplex
    )
    result = run(mine, gdexp.Batch(lr=0.3, stop="gradient"))
    assert result.status == "converged", result.reason
    assert result.curve["loss"][0] == pytest.approx(mine.loss(np.full(3, 1 / 3)))
    assert result.optimum == pytest.approx([0.7, 0.3, 0], abs=1e-12)


def test_a_run_may_converge_to_another_of_many_minimizers():
    twice, start = np.c_[Z[:, 0], Z[:, 0]], np.sign(Z[:, 0] @ Y) * np.array([0, 5.0, 0])
    result = run(
        objective(AllRows, L1), gdexp.Batch(init=start.tolist()), twice, Y + 2 * start[1] * Z[:, 0]
    )
    assert np.abs(result.theta - result.optimum).max() > 1
    assert result.status == "converged", result.reason


@pytest.mark.parametrize("form", [OneRow, AllRows, NoData])
def test_hard_thresholding_gets_no_certificate(form):
    result = run(objective(form, L0), gdexp.Batch())
    assert result.optimum is None
    assert "No optimum is certified, as the penalty is not convex" in result.reason
    assert "from the optimum" not in result.reason
    with pytest.raises(Unsuited, match="penalty is not convex"):
        run(objective(form, L0), EXACT)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_checks_hold_in_any_units(unit):
    assert run(objective(AllRows, L0), gdexp.Batch(), y=unit * Y).optimum is None
    lenient = {"penalty": lambda _, t: 0 if t.min() >= 0 and np.isclose(t.sum(), 1) else math.inf}
    found = run(objective(AllRows, Simplex, **lenient), EXACT, y=unit * Y).theta
    gradient = AllRows().gradient(found, with_ones(Z), unit * Y)
    assert found.sum() == pytest.approx(1)
    assert gradient[found > 0] == pytest.approx(gradient.min())


@pytest.mark.parametrize("form", [OneRow, AllRows])
def test_a_constant_target_has_its_optimum(form):
    result = run(objective(form, L1), gdexp.Batch(), y=np.full(len(Y), 3.0))
    assert (result.status, result.optimum) == ("converged", pytest.approx([3, *[0] * 6]))


def test_a_run_that_stops_early_is_not_converged():
    for penalty in (L1, L0, Ball):
        result = run(objective(AllRows, penalty), gdexp.Batch(lr=0.1, tol=0.02))
        assert result.status == "stalled", result.reason


class Box:
    def penalty(self, theta):
        return 0 if np.abs(theta).max() <= 1 else math.inf

    def prox(self, theta, step):
        return np.clip(theta, -1, 1)


class Positive:
    def penalty(self, theta):
        return 0 if theta.min() >= 0 else math.inf

    def prox(self, theta, step):
        return np.maximum(theta, 0)


def test_a_loss_that_is_not_convex_is_judged_by_what_lies_around_the_end():
    def saddle(start, **members):
        gradient = lambda t: np.array([2 * t[0], -2 * t[1]])  # noqa: E731
        return function(lambda t: t[0] ** 2 - t[1] ** 2, gradient, start, Box, **members)

    stuck = run(saddle((0.5, 0)), gdexp.Batch())
    assert (stuck.status, stuck.optimum) == ("stalled", None)
    assert "a saddle" in stuck.reason
    assert "the loss is not convex" in stuck.reason
    freed = gdexp.minimize(saddle((0.5, 0)), stuck.advice["optimizer.init"])
    assert (freed.status, freed.metrics["final_loss"]) == ("converged", pytest.approx(-1))
    assert "nothing certifies" in freed.reason
    listed = run(saddle((0.5, 0.1), minima=((0, 1), (0, -1))), gdexp.Batch())
    assert (listed.status, listed.optimum.tolist()) == ("converged", [0, 1])


def test_no_optimum_is_claimed_where_there_is_none_or_it_is_out_of_sight(monkeypatch):
    monkeypatch.setattr(budget, "_LEAST_OPERATIONS", 0)  # The searches end sooner.
    method = gdexp.Batch(max_iter=300)
    falling = run(function(lambda t: -t[0], lambda t: [-1], (1,), Positive), method)
    assert (falling.status, falling.optimum) == ("no_optimum", None)
    # The gradient of this one is exactly 0 from about 37 on.
    fading = function(
        lambda t: np.log(1 + np.exp(-t[0])), lambda t: 1 / (1 + np.exp(-t)) - 1, (1,), Positive
    )
    result = run(fading, gdexp.Batch(lr=1000))
    assert result.optimum is None
    assert result.status != "converged"
    weights = np.array([1, 1e-11])
    weak = function(
        lambda t: weights @ (t - 5) ** 2, lambda t: 2 * weights * (t - 5), (1, 1), Positive
    )
    result = run(weak, method)
    assert result.optimum is None or result.optimum == pytest.approx([5, 5], rel=1e-4)
    assert result.status != "converged"


@pytest.mark.parametrize(
    "members, message",
    [
        ({"penalty": 0.1}, r"Mine has prox but no method penalty\(self, theta\)"),
        ({"prox": lambda _, t: t}, r"must be a method prox\(self, theta, step\)"),
        ({"prox": lambda _, t, step: t[1:]}, "prox returned 6 numbers for 7 parameters"),
        ({"prox": lambda _, t, step: (t[0], t[1:])}, "prox returned a tuple"),
        ({"prox": lambda _, t, step: t * np.nan}, "prox returned nan"),
        ({"penalty": lambda _, t: np.abs(t)}, "penalty returned 7 numbers"),
        ({"penalty": lambda _, t: None}, "penalty returned None"),
        ({"penalty": lambda _, t: math.inf}, "where the penalty is inf"),
        ({"prox": lambda _, t, step: None}, "does not match its penalty"),
        ({"prox": lambda _, t, step: shrunk(t, 0.3 * step)}, "does not match"),
        ({"penalty": lambda _, t: 0.3 * np.abs(t).sum()}, "does not match"),
        ({"prox": lambda _, t, step: np.r_[t[0], shrunk(t[1:], 0.3)]}, "does not match"),
        ({"prox": lambda _, t, step: np.r_[t[0], shrunk(t[1:], 0.33 * step)]}, "does not match"),
        ({"penalty": Groups.penalty}, "does not match"),
        (
            {"penalty": Simplex.penalty, "prox": lambda _, t, step: np.abs(t) / np.abs(t).sum()},
            "does not match",
        ),
        ({"loss": lambda s, t, X, y: AllRows.loss(s, t, X, y) + s.penalty(t)}, "count twice"),
    ],
)
def test_a_faulty_penalty_is_named(members, message):
    with pytest.raises(GdexpError, match=message):
        run(objective(AllRows, L1, **members), gdexp.Batch())


def test_what_cannot_go_with_a_prox_is_refused():
    for keys, named in (({"l1": 0.1}, "objective.l1"), ({"lower": 0}, "objective.lower")):
        with pytest.raises(GdexpError, match=f"Mine.prox cannot be combined with {named}"):
            run(gdexp.CustomLoss(loss=objective(OneRow, L1), **keys), EXACT)
    with pytest.raises(GdexpError, match="Mine has penalty but no method prox"):
        run(objective(OneRow, penalty=L1.penalty), EXACT)
    for form, method, other in [
        (OneRow, gdexp.LBFGS(), "fista"),
        (OneRow, gdexp.Coordinate(), "fista"),
        (AllRows, gdexp.Coordinate(), "fista"),
        (AllRows, gdexp.SAGA(), "svrg"),
    ]:
        with pytest.raises(Unsuited, match=f"Use optimizer={other}"):
            run(objective(form, L1), method)


def test_a_field_or_a_helper_named_penalty_is_no_penalty():
    helper = {
        "penalty": lambda _, t: t @ t / 2,
        "loss": lambda s, t, X, y: AllRows.loss(s, t, X, y) + s.penalty(t),
        "gradient": lambda s, t, X, y: AllRows.gradient(s, t, X, y) + t,
    }
    rows = with_ones(Z)
    for members, l2, notices in (
        (helper, 1, 0),
        ({"penalty": 5.0}, 0, 0),
        ({"penalty": L1.penalty}, 0, 1),
    ):
        result = run(objective(AllRows, **members), gdexp.LBFGS())
        expected = np.linalg.solve(rows.T @ rows / len(Y) + l2 * np.eye(7), Y @ rows / len(Y))
        assert (result.status, result.theta) == ("converged", pytest.approx(expected, abs=1e-5))
        assert sum("J leaves out Mine.penalty" in notice for notice in result.notices) == notices


def test_a_penalty_cannot_use_a_field_that_gdexp_applies_too():
    @dataclass
    class Ridge:
        l2: float = 1.0

        def value(self, score, y):
            return (score - y) ** 2

        def derivative(self, score, y):
            return 2 * (score - y)

        def penalty(self, theta):
            return self.l2 * theta @ theta / 2

        def prox(self, theta, step):
            return theta / (1 + step * self.l2)

    with pytest.raises(gdexp.GdexpError, match="depends on its field l2"):
        gdexp.fit([1.0, 2.0, 3.0], [1.0, 3.0, 2.0], gdexp.Analytic(), Ridge())
