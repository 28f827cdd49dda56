"""The audit's oracle gives known answers, its judging can fail, and gdexp passes a slice of it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import lsq_linear, nnls, root
from sklearn.linear_model import LogisticRegression, PoissonRegressor, QuantileRegressor

from tests.audit import advice, check, replay, twins
from tests.audit.__main__ import summarize
from tests.audit.cases import Case, Descent, Fit
from tests.audit.draw import SCHEDULES
from tests.audit.functions import DECLARED, TYPED
from tests.audit.run import Run
from tests.audit.statuses import STATUSES
from tests.audit.table_oracle import TableOracle
from tests.support import regression

pytestmark = pytest.mark.slow

X, Y = np.arange(1.0, 6)[:, None], np.array([3.0, 5, 8, 9, 12])
TABLE = Fit(X, Y)
GROUP_LASSO = {"loss": "group_lasso", "group_l1": 1.0}
FUNCTIONS = {function.text: Descent(function) for function in TYPED}


def oracle(x, y, **keys):
    return TableOracle(Fit(np.array(x, float).reshape(len(y), -1), np.array(y, float), **keys))


@pytest.mark.parametrize("standardize", [True, False])
def test_the_oracle_is_exact_beside_dates_and_timestamps(standardize):
    stamped = oracle(1.7e9 + X, Y, standardize=standardize)
    assert (stamped.optimum[0, 1], stamped.least) == pytest.approx((2.2, 0.08), rel=1e-12)
    assert stamped.loss([7.4, 0]) == pytest.approx(4.92)
    for origin, intercept in [(20240101, True), (20240101, False), (1.7e9, False)]:
        rows = [[1 - i % 2, i % 2, origin + i] for i in range(6)]
        dated = oracle(rows, [*Y, 14], standardize=standardize, intercept=intercept)
        assert (dated.optimum[0, -1], dated.least) == pytest.approx((2.25, 1 / 36), rel=1e-7)


def test_the_oracle_solves_penalized_problems():
    large = oracle(X, Y * 1e6, l1=0.001, standardize=False)
    assert large.optimum[0] == pytest.approx([800000.0015, 2199999.9995], abs=1e-5)
    assert oracle(X, Y, l1=2).optimum[0] == pytest.approx([7.4, 0], abs=1e-12)
    # The slope is Σ(x − 3)(y − 7.4) / (Σ(x − 3)² + l2) = 22 / 11.
    ridge = oracle(X, Y, l2=1, reduction="sum", standardize=False)
    assert ridge.optimum[0] == pytest.approx([1.4, 2])
    # Both rows have the margin w, so J = log(1 + exp(−w)) + l1·w, and 1 / (1 + exp(w)) = l1.
    sparse = oracle([-1, 1], [0, 1], loss="logistic", l1=1e-6)
    assert sparse.optimum[0] == pytest.approx([0, np.log(1e6 - 1)], abs=1e-6)


def test_the_oracle_tells_separable_classes_from_overlapping_ones():
    for origin in (0, 1.7e9):
        x = origin + np.array([2, 2, 2, 2, 3, 3])
        assert oracle(x, [2, 0, 1, 1, 2, 0], loss="logistic").has_optimum is False
        assert oracle(x, [2, 0, 1, 1, 2, 0], loss="logistic", l2=1e-9).has_optimum
        # With two values of x, the model matches each one's shares of the classes.
        mixed = oracle([*x, x[-1]], [2, 0, 1, 1, 2, 0, 1], loss="logistic")
        assert mixed.least == pytest.approx((6 * np.log(2) + 3 * np.log(3)) / 7, rel=1e-12)


def test_the_oracle_solves_users_losses():
    ones, y = np.ones(7), [0, 0, 0, 10, 10, 10, 10]
    plain = {"intercept": False, "standardize": False}
    # Three rows pull down with a force of 1 each, and four pull up with 10 − θ each.
    assert oracle(ones, y, loss="huber", delta=1.0, **plain).optimum[0] == pytest.approx(9.25)
    smooth = oracle(ones, y, loss="log_cosh", **plain)
    assert smooth.optimum[0] == pytest.approx(10 - np.arctanh(3 / 4))
    robust = oracle(ones, y, loss="cauchy", **plain)
    assert robust.floor([0.0]) - robust.least == pytest.approx(0.65, abs=0.01)
    # J is (3·(1 + θ)² + 4·(1 − θ)²) / 7.
    hinge = oracle(ones, np.sign(y), loss="squared_hinge", **plain)
    assert hinge.optimum[0] == pytest.approx(1 / 7)
    assert oracle(X, Y > 6, loss="squared_hinge").least < 1e-20
    x, y = regression(0)
    peer = QuantileRegressor(quantile=0.7, alpha=0).fit(x, y)
    assert oracle(x, y, loss="pinball").optimum[0] == pytest.approx([peer.intercept_, *peer.coef_])
    # With XᵀX / m = I, each group of the plain fit (3, 4, 0.5) is shortened by the strength.
    groups = oracle(np.eye(3) * 3**0.5, np.r_[3, 4, 0.5] * 3**0.5, **plain, **GROUP_LASSO)
    assert groups.optimum[0] == pytest.approx([2.4, 3.2, 0], abs=1e-12)


def test_the_oracle_takes_weights_as_repeated_rows_and_as_scikit_learn_does():
    (x, y), counts = regression(1), np.arange(40) % 3 + 1
    for keys in ({"loss": "huber", "l1": 0.05}, {"l2": 3, "reduction": "sum"}):
        weighted = oracle(x, y, weights=1.0 * counts, **keys)
        repeated = oracle(x.repeat(counts, axis=0), y.repeat(counts), **keys)
        assert weighted.optimum == pytest.approx(repeated.optimum, abs=1e-10)
        assert weighted.least == pytest.approx(repeated.least, rel=1e-12)
    labels = np.sin(5 * y) > 0.5
    peer = LogisticRegression(class_weight="balanced", solver="newton-cg", tol=1e-12).fit(x, labels)
    balanced = oracle(x, labels, loss="logistic", l2=1 / 40, balanced=True, standardize=False)
    assert balanced.optimum[0] == pytest.approx([*peer.intercept_, *peer.coef_[0]])


def test_the_oracle_has_hubers_default_delta():
    assert oracle(X, Y, loss="huber").default_delta == 3  # The distances are 5, 3, 0, 1 and 4.
    assert oracle(X, [2, 2, 2, 7, 12], loss="huber").default_delta == 3
    assert oracle(X, Y, loss="huber", weights=np.r_[4.0, 1, 1, 1, 1]).default_delta == 1


def test_the_oracle_solves_poisson_regression_and_knows_when_nothing_does():
    x, y = regression(2)
    counts = np.floor(np.exp(y - y.mean()))
    peer = PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(x, counts)
    ours = oracle(x, counts, loss="poisson", l2=0.1, standardize=False)
    assert ours.optimum[0] == pytest.approx([peer.intercept_, *peer.coef_])
    group, y = [0, 0, 1, 1], [1, 3, 0, 0]
    assert oracle(group, y, loss="poisson").has_optimum is False
    assert oracle(group, y, loss="poisson", upper=0.0).has_optimum is False
    assert oracle([0, 0, 1, -1], y, loss="poisson").has_optimum
    # With the slope at its bound, every row has the mean 1.
    bounded = oracle(group, y, loss="poisson", lower=0.0)
    assert bounded.least == pytest.approx(3 * np.log(3) / 4)


def test_the_oracle_keeps_within_bounds():
    for seed, shape in enumerate([(40, 6), (12, 20), (12, 20), (12, 14)]):
        x, y = regression(seed, *shape)
        least = nnls(x, y)[1] ** 2 / 2 / len(y)
        assert oracle(x, y, lower=0.0, intercept=False).least == pytest.approx(least, abs=1e-13)
        boxed = lsq_linear(x, y, (-0.2, 0.5), "bvls", tol=1e-14).cost / len(y)
        assert oracle(x, y, lower=-0.2, upper=0.5, intercept=False).least == pytest.approx(boxed)
    assert oracle(X, Y, upper=[2.0]).optimum[0] == pytest.approx([1.4, 2], rel=1e-12)
    assert oracle(X, Y > 6, loss="logistic", lower=0.0).has_optimum is False
    assert oracle(X, Y > 6, loss="logistic", upper=0.0).optimum[0] == pytest.approx(
        [np.log(1.5), 0]
    )


@pytest.mark.parametrize("function", DECLARED + TYPED, ids=repr)
def test_a_function_has_the_facts_that_are_listed_with_it(function):
    import sympy

    expression = sympy.sympify(function.text)
    symbols = sorted(expression.free_symbols, key=str)
    typed = sympy.lambdify([symbols], expression)
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    around = 1e-3 * np.column_stack([np.cos(angles), np.sin(angles)])[:, : function.size]
    starts = np.random.default_rng(0).uniform(-4, 4, (25, function.size))
    assert [function.value(*start) for start in starts] == pytest.approx(list(map(typed, starts)))

    kinds = {"minimum": (1, 0), "maximum": (0, 1), "saddle": (1, 1), "inflection": (1, 1)}
    for kind, rises_and_falls in kinds.items():
        for point in function.listed(kind, starts[0]):
            changes = np.array([typed(point + nudge) - typed(point) for nudge in around])
            assert (changes.max() > 1e-14, changes.min() < -1e-14) == rises_and_falls
            assert kind != "minimum" or not (function.falls and function.falls(*point))
    if "abs" in function.text or "sqrt" in function.text:
        return
    # Wherever the gradient is found to vanish, a point is listed.
    gradient = sympy.lambdify([symbols], [expression.diff(symbol) for symbol in symbols])
    for start in starts:
        with np.errstate(all="ignore"):
            found = root(gradient, start).x
        if np.abs(found).max() < 6 and np.abs(gradient(found)).max() < 1e-9:
            listed = np.vstack([function.listed(kind, found) for kind in kinds])
            assert np.linalg.norm(listed - found, axis=1).min() < 1e-3


@pytest.mark.parametrize("method", ["sgd", "momentum", "nesterov"])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_replay_takes_the_steps_of_a_full_batch(method, schedule):
    problem, keys = Fit(X, Y, l2=0.1), {"lr": 0.05, "schedule": schedule, "init": [1, 1]}
    keys["warmup"] = 2
    sampled = Run.of(Case(problem, method, keys | {"batch_size": 2, "max_epochs": 4}))
    full = Run.of(
        Case(problem, method.replace("sgd", "batch"), keys | {"max_iter": 12, "decay": 0.1 / 3})
    )
    assert not dict(replay.faults(full))
    last, _ = replay.losses_without_noise(sampled, average=False)
    assert last == pytest.approx(full.loss, rel=1e-12)


def doctored(run, metrics=None, **changes):
    result = replace(run.result, metrics=run.result.metrics | (metrics or {}), **changes)
    return set(check.faults(replace(run, result=result)))


def test_wrong_figures_are_caught():
    run = Run.of(Case(TABLE, "batch"))
    assert not doctored(run)
    assert "wrong final_loss" in doctored(run, {"final_loss": 0.080001})
    assert "optimal_loss above the truth" in doctored(run, {"optimal_loss": 0.080001})
    assert "optimal_loss below the truth" in doctored(run, {"optimal_loss": 0.079999})
    assert doctored(run, optimum=np.array([0.8, 2.201])) == {"wrong optimum"}
    assert doctored(run, {"final_gap": -1e-15}) == {"negative gap"}
    assert doctored(run, {"final_gap": 0.01}) == {"wrong final_gap"}
    # So large a θ must not pass its loss off as rounding.
    twice = Run.of(Case(Fit(np.hstack([X, X]), Y), "batch"))
    assert "wrong optimum" in doctored(twice, optimum=np.array([0.8, 1e17, -1e17]))
    separable = Run.of(Case(Fit(X, 1.0 * (Y > 6), "logistic"), "batch", {"max_iter": 9}))
    claims = {"optimal_loss": 0.0}
    assert doctored(separable, claims, optimum=np.ones(2)) == {"optimum where none exists"}


def test_wrong_steps_starts_and_bounds_are_caught():
    run = Run.of(Case(TABLE, "batch", {"lr": 0.1, "schedule": "linear", "max_iter": 20}))
    assert not doctored(run)
    for keys in ({"schedule": "cosine"}, {"warmup": 2}):
        assert doctored(replace(run, case=run.case.with_keys(**keys))) == {"wrong steps"}
    assert "wrong first loss" in doctored(replace(run, case=run.case.with_keys(init=[1, 1])))
    bounded = Run.of(Case(replace(TABLE, upper=2.0), "batch"))
    assert not doctored(bounded)
    assert doctored(bounded, theta=np.array([1.4, 2 + 1e-15])) == {"theta outside the bounds"}
    kinked = Run.of(Case(replace(TABLE, loss="pinball"), "batch", {"lr": 0.01, "max_iter": 9}))
    claims = {"optimal_loss": kinked.oracle.least}
    found = doctored(kinked, claims, optimum=kinked.oracle.optimum[0].astype(float))
    assert found == {"optimum without a certificate"}


def test_barzilai_and_borweins_method_never_oscillates_on_a_quadratic():
    run = Run.of(Case(Fit(*regression(0)), "barzilai_borwein", {"max_iter": 3}))
    assert not doctored(run)
    assert doctored(run, status="oscillating") == {"false oscillating"}


CLEAR_CASES = {
    "converged": Case(TABLE, "batch", {"lr": 0.5}),
    "diverged": Case(TABLE, "batch", {"lr": 2.5}),
    "no_optimum": Case(Fit(X, 1.0 * (Y > 6), "logistic"), "batch", {"lr": 0.5, "max_iter": 50}),
    "local_minimum": Case(Descent(DECLARED[1]), "batch", {"lr": 0.01, "init": [1.5]}),
    "noise_floor": Case(TABLE, "sgd", {"lr": 0.2, "max_epochs": 50}),
    "oscillating": Case(FUNCTIONS["abs(x)"], "batch", {"lr": 0.1, "init": [1.03], "max_iter": 300}),
    "stalled": Case(TABLE, "batch", {"lr": 0.01, "tol": 0.005}),
    "max_iter": Case(TABLE, "batch", {"lr": 0.01, "max_iter": 20}),
}


@pytest.mark.parametrize("right", STATUSES)
def test_every_wrong_status_is_caught(right):
    run = Run.of(CLEAR_CASES[right])
    assert not doctored(run, status=right)
    for wrong in STATUSES.keys() - {right}:
        assert doctored(run, status=wrong) & {f"false {wrong}", f"missed {right}"}, wrong


def test_a_saddle_must_be_named_and_an_endless_valley_is_no_minimum():
    saddle = Run.of(Case(FUNCTIONS["cos(x)+cos(2*y)"], "batch", {"lr": 0.2, "init": [0, 0.1]}))
    assert not doctored(saddle, status="stalled", reason="Stopped on a saddle.")
    for reason in ("Stopped on a maximum.", "Met the rule on a slope."):
        assert doctored(saddle, status="stalled", reason=reason) == {"misnamed point"}
    valley = Run.of(Case(FUNCTIONS["exp(-x)+(y-1)^2"], "newton", {"init": [2, 3]}))
    assert not doctored(valley, status="no_optimum")
    assert doctored(valley, status="converged") == {"false converged"}


def test_a_status_that_differs_from_its_twin_is_caught():
    run = Run.of(Case(Descent(TYPED[0], scale=4.0), "batch", {"lr": 0.01, "init": [1, 1]}))
    assert not dict(twins.faults(run, None))
    run.result = replace(run.result, status="stalled")
    assert set(dict(twins.faults(run, None))) == {"status depends on J's scale or offset"}


def test_advice_helps_only_if_it_halves_the_gap():
    run = Run.of(CLEAR_CASES["max_iter"])
    for steps, helps in [(50, False), (60, True)]:  # The gap halves in 34.5 steps.
        run.result = replace(run.result, advice={"optimizer.max_iter": steps})
        assert advice.helps(run, advice.next_run(run)) == helps


def test_any_miss_fails_the_audit():
    good = [check.Finding(seed, "max_iter", {}, True, True) for seed in range(30)]
    assert summarize(good)
    for miss in ({"faults": {"crash": ""}}, {"helped": False}, {"knows_optimum": False}):
        assert not summarize([replace(good[0], **miss), *good[1:]])
