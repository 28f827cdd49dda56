"""What holds for every loss of one row. The losses are found from conf/objective/.

A new loss needs no edit here. Its claims are checked by `claims.py`, and its optimum by SciPy.
"""

import math
from dataclasses import fields

import numba
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import minimize, nnls
from sklearn.linear_model import (
    ElasticNet,
    HuberRegressor,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)

import gdexp
from gdexp.engine.weights import Weights
from gdexp.objectives.row_loss import RowLoss
from tests.objectives.claims import CHECKS, TARGETS, false_claims
from tests.support import OBJECTIVES, suited_target, with_ones

LOSSES = [objective for objective in OBJECTIVES if issubclass(objective, RowLoss)]
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((80, 4)) * (RANDOM.random((80, 4)) < 0.6) * [1, 0.5, 2, 1]
SIGNAL = X @ [1.0, -1.5, 0.4, 0.0] + 0.5 + RANDOM.standard_t(3, 80)
WEIGHTS = RANDOM.uniform(0.2, 3, 80)


@pytest.fixture(params=["interpreted", pytest.param("compiled", marks=pytest.mark.slow)])
def engine(request, monkeypatch):
    """Compiling every loss with every penalty is slow, so only `make slow` does it."""
    monkeypatch.setattr(numba.config, "DISABLE_JIT", request.param == "interpreted")


def settled(loss, y, weights=None):
    return loss.for_targets(np.array(y), Weights.normalized(weights))


# The claims


def test_every_fact_and_method_has_a_check():
    keys = {key.name for key in fields(RowLoss)}
    derived = {name for name, member in vars(RowLoss).items() if isinstance(member, property)}
    derived |= {"group", "is_quadratic", "bounds", "unstored"}
    # `scales_with_target` checks `in_units`, and the optimum checks `for_engine`.
    indirect = {"in_units", "for_engine", "escape_cause", "notices"}
    public = {name for name in vars(RowLoss) if not name.startswith("_")}
    assert public - keys - derived - indirect == set(CHECKS)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_is_what_it_claims_to_be(loss):
    assert false_claims(settled(loss(), TARGETS[loss.target])) == {}


def changed(base, **claims):
    """A variant that passes for one of gdexp's own losses, as only those may declare facts."""
    return type("Changed", (base,), claims | {"__module__": RowLoss.__module__})()


def plain(**claims):
    """Half the squared error with only these claims, so that the other defaults are in use."""
    formulas = {name: getattr(gdexp.LeastSquares, name) for name in ("value", "derivative")}
    return changed(RowLoss, **formulas | claims)


CAUCHY = {
    "value": lambda self, score, y: math.log1p((score - y) ** 2),
    "derivative": lambda self, score, y: 2 * (score - y) / (1 + (score - y) ** 2),
}
SLIGHT_KINK = {
    "value": lambda self, score, y: (score - y) ** 2 / 2 + 0.01 * abs(score - y),
    "derivative": lambda self, score, y: score - y + math.copysign(0.01, score - y),
}
RAISED = {"value": lambda self, score, y: (score - y) ** 2 / 2 + 1e-4}


def cancelling(self, score, slope, shift, y):
    return self.value(score + shift, y) - self.value(score, y) - slope * shift


def overflowing(self, score, slope, shift, y):
    return gdexp.Logistic.bregman_divergence(self, score, slope, min(shift, 700), y)


def unweighted(self, y, weights):
    return gdexp.Huber.for_targets(self, y, Weights.normalized(None))


WRONG = [
    ("value", plain(value=lambda self, score, y: (score - y) ** 2 / 2 + 0 * np.log(y))),
    ("derivative", plain(derivative=lambda self, score, y: 1.0001 * (score - y))),
    ("second_derivative", plain(second_derivative=lambda self, score, y: 1.001)),
    ("bregman_divergence", plain(bregman_divergence=cancelling)),
    ("bregman_divergence", changed(gdexp.Logistic, bregman_divergence=overflowing)),
    ("target", plain(target="two classes", value=lambda self, score, y: score * y)),
    ("link", changed(gdexp.Poisson, link="identity")),
    ("link", changed(gdexp.Logistic, link="log")),
    ("is_convex", plain(**CAUCHY, is_convex=True)),
    ("is_smooth", plain(**SLIGHT_KINK, is_smooth=True)),
    ("max_curvature", changed(gdexp.Logistic, max_curvature=0.249)),
    ("max_curvature", changed(gdexp.Poisson, max_curvature=1e6)),
    ("has_bounded_derivative", changed(gdexp.Poisson, has_bounded_derivative=True)),
    ("is_squared_error", changed(gdexp.Huber, is_squared_error=True)),
    ("is_zero_at_best", plain(**RAISED, is_zero_at_best=True)),
    ("scales_with_target", changed(gdexp.Huber, in_units=RowLoss.in_units)),
    ("falling_side", changed(gdexp.Poisson, falling_side=RowLoss.falling_side)),
    ("for_targets", changed(gdexp.Huber, for_targets=unweighted)),
]


def test_the_defaults_are_right_for_a_loss_that_claims_nothing():
    assert {name for name, _ in WRONG} == set(CHECKS)
    for formulas in ({}, CAUCHY, SLIGHT_KINK):
        assert false_claims(plain(**formulas)) == {}


@pytest.mark.parametrize(("name", "loss"), WRONG, ids=[name for name, _ in WRONG])
def test_a_false_claim_is_caught(name, loss):
    with pytest.raises(AssertionError), np.errstate(all="ignore"):
        CHECKS[name](settled(loss, TARGETS[loss.target]))


# The optimum


def scipys_optimum(loss, y, weights):
    """θ* and J* by L-BFGS-B. θ is a positive part less a negative one, which makes l1 smooth."""
    design, loss = with_ones(X), settled(loss, y, weights)
    weights = np.ones(len(y)) if weights is None else weights
    weights = weights / weights.sum() if loss.reduction == "mean" else weights
    penalized = np.arange(design.shape[1]) > 0

    def objective(parts):
        theta = np.subtract(*parts.reshape(2, -1))
        rows = list(zip(design @ theta, y, strict=True))
        total = weights @ [loss.value(*row) for row in rows] + loss.l2 / 2 * theta[1:] @ theta[1:]
        gradient = (weights * [loss.derivative(*row) for row in rows]) @ design
        gradient += loss.l2 * penalized * theta
        l1 = loss.l1 * np.tile(penalized, 2)
        return total + l1 @ parts, np.r_[gradient, -gradient] + l1

    # A bound of None becomes NaN, which fmax and fmin pass over.
    given = (np.resize(np.array(bound, float), X.shape[1]) for bound in (loss.lower, loss.upper))
    lower, upper = (np.r_[np.nan, bound] for bound in given)
    lower, upper = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)
    bounds = np.maximum(np.r_[np.c_[lower, upper], np.c_[-upper, -lower]], 0)
    limits = {"ftol": 0, "gtol": 1e-11}
    found = minimize(objective, bounds[:, 0], jac=True, bounds=bounds, options=limits)
    return np.subtract(*found.x.reshape(2, -1)), found.fun


SETTINGS = [
    ({}, None),
    ({"l2": 0.1}, WEIGHTS),
    ({"l1": 0.05}, None),
    ({"l1": 3.0, "l2": 2.0, "reduction": "sum"}, WEIGHTS),
    ({"lower": 0.0}, None),
    ({"lower": [None, -0.2, None, 0.3], "upper": [0.1, None, 5, 0.3], "l1": 0.02}, WEIGHTS),
]


@pytest.mark.parametrize("layout", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_optimum_is_scipys(loss, layout, engine):
    y = suited_target(loss, SIGNAL)
    if not (loss.is_convex and loss.is_smooth):
        assert gdexp.fit(layout(X), y, gdexp.Batch(max_iter=5), loss()).optimum is None
        return
    for keys, weights in SETTINGS:
        theta, least = scipys_optimum(loss(**keys), y, weights)
        # Without a penalty, standardizing must change nothing, not even what a bound means.
        for standardize in {False, not keys.keys() & {"l1", "l2"}}:
            options = {"standardize": standardize, "sample_weight": weights}
            result = gdexp.fit(layout(X), y, gdexp.Analytic(), loss(**keys), **options)
            case = f"{keys}, standardize={standardize}"
            assert result.metrics["final_loss"] == pytest.approx(least, rel=1e-10), case
            assert_allclose(result.theta, theta, atol=1e-5, err_msg=case)
            assert ((result.theta == 0) == (theta == 0)).all(), case


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss.target == "nonnegative"])
def test_a_negative_target_is_refused_where_none_is_allowed(loss):
    with pytest.raises(gdexp.GdexpError, match="negative"):
        gdexp.fit(X, SIGNAL, gdexp.Analytic(), loss())


def assert_same_model(loss, y, peer, tolerance=1e-7):
    """The peer has been fitted with the weights."""
    options = {"standardize": False, "sample_weight": WEIGHTS}
    result = gdexp.fit(X, y, gdexp.Analytic(), loss, **options)
    expected = np.column_stack([np.ravel(peer.intercept_), np.atleast_2d(peer.coef_)])
    assert_allclose(np.atleast_2d(result.theta), expected, atol=tolerance)
    assert_allclose(result.predict(X), peer.predict(X), atol=10 * tolerance)


def test_least_squares_is_scikit_learns_and_scipys(engine):
    ridge = Ridge(alpha=0.1 * WEIGHTS.sum()).fit(X, SIGNAL, WEIGHTS)
    assert_same_model(gdexp.LeastSquares(l2=0.1), SIGNAL, ridge)
    net = ElasticNet(alpha=0.3, l1_ratio=1 / 3, positive=True, tol=1e-12).fit(X, SIGNAL, WEIGHTS)
    assert_same_model(gdexp.LeastSquares(l1=0.1, l2=0.2, lower=0), SIGNAL, net)
    result = gdexp.fit(X, SIGNAL, gdexp.Analytic(), gdexp.LeastSquares(lower=0), intercept=False)
    assert_allclose(result.theta, nnls(X, SIGNAL)[0], rtol=1e-10)


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_is_scikit_learns(classes, engine):
    y = np.digitize(SIGNAL, [1.5, -1][: classes - 1])
    peer = LogisticRegression(C=1 / (0.1 * WEIGHTS.sum()), solver="newton-cg", tol=1e-12)
    assert_same_model(gdexp.Logistic(l2=0.1), y, peer.fit(X, y, WEIGHTS))


def test_poisson_regression_is_scikit_learns(engine):
    y = suited_target(gdexp.Poisson, SIGNAL)
    peer = PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, y, WEIGHTS)
    assert_same_model(gdexp.Poisson(l2=0.1), y, peer)


def test_hubers_regression_is_scikit_learns(engine):
    """scikit-learn also fits a scale σ. At that σ, its loss is Huber's with delta = epsilon·σ.

    It stops once J falls by less than about 1e-9 of itself, which leaves it four digits of θ.
    """
    peer = HuberRegressor(alpha=0, tol=1e-12, max_iter=1000).fit(X, SIGNAL, WEIGHTS)
    assert_same_model(gdexp.Huber(delta=peer.epsilon * peer.scale_), SIGNAL, peer, 1e-4)
