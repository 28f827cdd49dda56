"""Small inputs on which a curve alone misleads."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris

import gdexp
from gdexp import SGD, Adam, Analytic, Batch, LeastSquares, Logistic, Momentum, Nesterov
from gdexp.errors import Unsuited
from gdexp.methods.learning_rate import Sampling
from gdexp.objectives.base import Landscape
from gdexp.reference.problems import make_problem
from gdexp.solver.solve import solve
from tests.audit.plugins import MySVRG
from tests.support import METHODS, OBJECTIVES, X, Y, cases, regression

LANDSCAPES = [objective() for objective in OBJECTIVES if issubclass(objective, Landscape)]
SAMPLING = [method for method in METHODS if issubclass(method, Sampling)]


def raw(x, y, optimizer, *objective):
    return gdexp.fit(x, y, optimizer, *objective, standardize=False)


def descend(landscape, optimizer):
    return solve(make_problem(landscape, None), optimizer, 0)


def test_fast_divergence_names_the_limit_and_keeps_a_finite_curve():
    result = raw(X * 100, Y, Batch(lr=0.01))
    assert result.status == "diverged"
    assert "1.818e-5" in result.reason
    assert len(result.curve["loss"]) > 1
    assert np.isfinite(result.curve["loss"]).all()
    assert gdexp.fit(X * 100, Y).theta == pytest.approx([0.8, 0.022])


@pytest.mark.parametrize(
    ("optimizer", "status"),
    [
        (Batch(lr=0.17, max_iter=1000), "diverged"),
        (Batch(lr=0.16905, max_iter=5), "diverged"),
        (Batch(lr=0.16, max_iter=1000), "converged"),
        (Batch(lr=0.169, max_iter=20), "max_iter"),
        (Batch(lr=1e300), "diverged"),
        (Batch(tol=0, max_iter=5000), "max_iter"),
        (Batch(lr=0.5, schedule="inverse_time", decay=0.5), "max_iter"),
        (Momentum(lr=0.32), "converged"),
        (Momentum(lr=0.33), "diverged"),
        (Nesterov(lr=0.114), "converged"),
        (Nesterov(lr=0.116), "diverged"),
        (Adam(lr=1e6, max_iter=50), "oscillating"),
        (SGD(lr=1), "diverged"),
        (SGD(lr=1e-12), "stalled"),
        (SGD(lr=1e-4), "max_iter"),
        (SGD(lr=0.02, max_epochs=2000), "noise_floor"),
    ],
)
def test_status_on_the_raw_table(optimizer, status):
    result = raw(X, Y, optimizer)
    assert result.status == status, result.reason
    assert np.isfinite([*result.theta, *result.curve["loss"]]).all()


def test_a_tiny_step_is_not_convergence():
    result = raw(X, Y, Batch(lr=1e-9, stop="loss", tol=1e-6))
    assert (result.status, result.iterations) == ("stalled", 1)
    assert result.metrics["final_loss"] == pytest.approx(32.3)


@pytest.mark.parametrize("optimizer", [Batch(lr=2e-7, max_iter=10_000), SGD(lr=1e-8)])
def test_a_flat_curve_is_blamed_on_conditioning(optimizer):
    result = raw(X + 2000, Y, optimizer)
    assert result.status in ("stalled", "max_iter")
    assert result.metrics["final_loss"] == pytest.approx(4.9, abs=0.01)
    assert "ill-conditioned" in result.reason
    assert "standardize=true" in result.reason
    assert gdexp.fit(X + 2000, Y).theta == pytest.approx([-4399.2, 2.2])


def test_repeating_rows_changes_only_the_summed_loss():
    x, y, optimizer = np.tile(X, 20), np.tile(Y, 20), Batch(lr=0.01)
    assert raw(x, y, optimizer).curve["loss"] == pytest.approx(raw(X, Y, optimizer).curve["loss"])
    summed = raw(x, y, optimizer, LeastSquares(reduction="sum"))
    assert summed.status == "diverged"
    assert summed.metrics["lr_limit"] == pytest.approx(0.169048 / 100, rel=1e-5)


def test_results_are_in_the_users_units():
    result = gdexp.fit(X, Y)
    assert result.theta == pytest.approx([0.8, 2.2])
    assert result.metrics["final_loss"] == pytest.approx(0.08)
    assert result.metrics["r2"] == pytest.approx(1 - 0.8 / 49.2)
    assert gdexp.fit(X * 1000, Y, SGD()).theta == pytest.approx([0.8, 0.0022], rel=0.01)


def test_a_cycle_of_epochs_is_a_noise_floor():
    result = raw(X, Y, SGD(lr=0.05, shuffle=False, max_epochs=1000))
    assert result.theta == pytest.approx([0.486279, 2.341640], abs=1e-6)
    assert result.status == "noise_floor"


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("y", [[1, 2, 3, 2, 1], [0.1] * 5, [0] * 5, [1, -1, 0, -1, 1]])
def test_an_optimum_of_zero_is_reached(y, standardize):
    for optimizer in (Batch(), Analytic(), Momentum()):
        result = gdexp.fit(X, y, optimizer, standardize=standardize)
        assert result.status == "converged"
        assert result.theta[1] == pytest.approx(0, abs=1e-5)


def test_the_cap_says_how_many_iterations_were_needed():
    needed = raw(X, Y, Batch(lr=0.01)).iterations
    assert f"needs {needed:,} iterations" in raw(X, Y, Batch(lr=0.01, max_iter=50)).reason
    assert "would only stall" in raw(X, Y, Batch(lr=0.01, tol=1e-4, max_iter=5)).reason


def test_a_reason_tells_an_overshoot_from_a_smooth_descent():
    assert "smooth descent" in raw(X, Y, Batch(lr=0.08)).reason
    assert "damped overshoot" in raw(X, Y, Batch(lr=0.09)).reason


def test_a_passing_rise_is_not_divergence():
    result = raw(X + 30, Y, Momentum(lr="optimal"))
    assert result.curve["loss"].max() > 1000 * result.curve["loss"][0]
    assert result.status == "converged"
    assert raw(X + 30, Y, Momentum(lr="optimal", max_iter=100)).status == "max_iter"


def test_logistic_loss_is_stable_at_any_margin():
    result = raw(np.arange(100, 700, 100), [0, 0, 1, 0, 1, 1], Batch(lr=0.1), Logistic())
    assert result.curve["loss"][1] == pytest.approx(680.5556, abs=1e-4)
    assert result.status == "oscillating"
    assert result.optimum == pytest.approx([-4.2490966, 0.0121403], abs=1e-7)


def test_separable_classes_name_the_remedy():
    x, y = load_breast_cancer(return_X_y=True)
    result = gdexp.fit(x, y, Batch(max_iter=50), Logistic())
    assert result.status == "no_optimum"
    assert "objective.l2" in result.reason
    assert gdexp.fit(x, y, Batch(), Logistic(l2=0.01)).status == "converged"
    with pytest.raises(gdexp.GdexpError, match="no optimum"):
        gdexp.fit(x, y, Analytic(), Logistic())


@pytest.mark.parametrize("seed", range(3))
def test_default_sgd_ends_within_one_percent(seed):
    data = load_diabetes(return_X_y=True, scaled=False)
    result = gdexp.fit(*data, SGD(), seed=seed)
    assert result.metrics["final_loss"] < 1.01 * result.metrics["optimal_loss"]

    # Noise is to blame only if the same steps with exact gradients come twice as close.
    exact = SGD(batch_size=None, lr=result.metrics["lr"], max_iter=result.iterations)
    gap = gdexp.fit(*data, replace(exact, schedule="cosine")).metrics["final_gap"]
    assert result.status == ("noise_floor" if gap < result.metrics["final_gap"] / 2 else "max_iter")


@pytest.mark.parametrize("batch", [1, 8, None])
@pytest.mark.parametrize(
    ("method", "loss"),
    cases(
        SAMPLING,
        (LeastSquares, Logistic),
        quick=lambda method, loss: loss is LeastSquares or method is SGD,
    ),
)
def test_auto_is_safe_on_hostile_data(method, batch, loss):
    x, y = regression(2, rows=60)
    y = (y + np.sin(np.arange(60)) > np.median(y)) * 1.0
    x[0] *= 300
    for reduction in ("mean", "sum"):
        result = raw(
            x * [1e4, 1, 1e-3],
            y,
            method(batch_size=batch, max_iter=5000),
            loss(reduction=reduction),
        )
        assert result.status not in ("diverged", "oscillating"), result.reason
        assert result.curve["loss"][-1] < result.curve["loss"][0]


@pytest.mark.parametrize(
    ("landscape", "method"),
    cases(
        LANDSCAPES,
        [method for method in METHODS if not method().rows_per_step],
        quick=lambda landscape, method: isinstance(landscape, gdexp.Rosenbrock) or method is Batch,
    ),
)
def test_auto_never_diverges_on_a_landscape(landscape, method):
    with suppress(Unsuited):
        for start in np.random.default_rng(0).uniform(-5, 5, (5, len(landscape.start))):
            assert descend(landscape, method(init=start, max_iter=3000)).status != "diverged"


@pytest.mark.parametrize(
    ("landscape", "formula"),
    [
        (gdexp.Parabola(), lambda w: w**2),
        (gdexp.DoubleWell(), lambda w: (w**2 - 1) ** 2 + 0.3 * w),
        (gdexp.Rosenbrock(), lambda x, y: (1 - x) ** 2 + 100 * (y - x**2) ** 2),
        (gdexp.Himmelblau(), lambda x, y: (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2),
    ],
)
def test_landscapes_match_their_formulas(landscape, formula):
    curve = descend(landscape, Batch(max_iter=20)).curve
    path = np.array([curve[name] for name in curve if name.startswith("theta")])
    assert curve["loss"] == pytest.approx(formula(*path))
    for j, nudge in enumerate(np.eye(len(path)) * 1e-20j):  # A complex step is an exact derivative.
        slope = formula(*(path + nudge[:, None])).imag / 1e-20
        assert curve[f"gradient_{j}"] == pytest.approx(slope, abs=1e-9)


@pytest.mark.parametrize(
    ("landscape", "optimizer", "status"),
    [
        (gdexp.DoubleWell(), Batch(), "local_minimum"),
        (gdexp.DoubleWell(), Batch(init=-0.5), "converged"),
        (gdexp.DoubleWell(), Batch(init=-1.2, lr=0.26), "oscillating"),
        (gdexp.DoubleWell(), Batch(lr=1), "diverged"),
        (gdexp.Parabola(), Batch(lr=1), "oscillating"),
        (gdexp.Parabola(), Batch(lr=1, stop="loss"), "oscillating"),
        (gdexp.Parabola(), Batch(lr=6, schedule="inverse_time"), "converged"),
        (gdexp.DoubleWell(), Adam(init=3000, lr=10), "local_minimum"),
        (gdexp.DoubleWell(), Momentum(max_iter=60), "max_iter"),
        (gdexp.Rosenbrock(), Momentum(lr=0.001, max_iter=10), "max_iter"),
        (gdexp.Rosenbrock(), Batch(max_iter=500), "max_iter"),
        (gdexp.Rosenbrock(), Batch(lr=0.1), "diverged"),
        *[(gdexp.Himmelblau(), Batch(init=[x, y]), "converged") for x in (-4, 4) for y in (-4, 4)],
    ],
)
def test_status_on_landscapes(landscape, optimizer, status):
    outcome = descend(landscape, optimizer)
    assert outcome.status == status, outcome.reason


def test_a_start_on_a_maximum_stalls():
    summit = sorted(np.roots([4, 0, -4, 0.3]).real)[1]
    outcome = descend(gdexp.DoubleWell(), Batch(init=summit))
    assert outcome.status == "stalled"
    assert "maximum" in outcome.reason


def test_a_swing_through_the_optimum_closes_no_gap():
    # Standardized, the table has H = 1, so the first step lands on θ* and the ball rolls on.
    result = gdexp.fit(X, Y, Momentum(lr=1, stop="gradient", tol=0, max_iter=400))
    gaps = result.curve["gap"]
    assert gaps[1] < 1e-20
    assert result.metrics["epochs_to_99.99"] == 1 + np.flatnonzero(gaps > 1e-4 * gaps[0])[-1]
    paused = gdexp.fit(X, Y, Momentum(lr=0.5, beta=0.5))
    assert (paused.status, "epochs_to_99" in paused.metrics) == ("stalled", False)
    assert "stop=gradient" in paused.reason


def test_a_start_on_the_optimum_has_closed_its_gap():
    assert gdexp.fit(X, Y, Batch(init=[0.8, 2.2])).metrics["epochs_to_99.9999"] == 0


def test_a_reason_names_the_cap_that_binds():
    assert "raise optimizer.max_iter" in gdexp.fit(X, Y, SGD(max_iter=300)).reason


def test_a_gap_as_large_as_a_constant_models_loss_is_not_convergence():
    assert raw(X - 3, Y + 10_000, Batch(lr=0.01, tol=0.1)).status == "stalled"
    x, y = (X - 3) * 1e-4, 1013.2 + Y * 1e-5
    result = raw(x, y, Batch())
    assert result.status == "stalled"
    assert result.optimum[1] == pytest.approx(0.22)
    assert result.advice["dataset.standardize"] is True


@pytest.mark.parametrize("logistic", [True, False])
def test_a_slow_descent_is_not_blamed_on_noise(logistic):
    x, y = load_iris(return_X_y=True) if logistic else load_diabetes(return_X_y=True)
    problem = (
        (x[50:], y[50:], SGD(batch_size=32), Logistic()) if logistic else (x, y, SGD(batch_size=32))
    )
    result = gdexp.fit(*problem)
    assert result.status == "max_iter"
    assert "raise η" in result.reason
    assert result.advice["optimizer.lr"] > 2 * result.metrics["lr"]


@pytest.mark.parametrize("standardize", [True, False])
def test_one_far_row_does_not_separate_the_classes(standardize):
    x, y = [0, 1, 2, 3, 4, 5, 999_999_999], [0, 0, 1, 0, 1, 1, 1]
    result = gdexp.fit(x, y, Analytic(), Logistic(), standardize=standardize)
    assert result.theta == pytest.approx([-3.03507, 1.21403], abs=1e-5)


def test_a_schedule_that_comes_too_late_has_diverged():
    assert raw(X - 3, Y, Batch(lr=3, schedule="cosine", max_iter=300)).status == "diverged"


def test_advice_names_the_true_cause():
    y = [0, 1, 0, 0, 1, 1]
    years = raw(np.arange(2001, 2007), y, SGD(lr=1.9e-6), Logistic())
    assert years.advice["dataset.standardize"] is True
    penalized = raw(np.arange(2001, 2007), y, Batch(), Logistic(l2=0.1))
    assert penalized.advice["optimizer"] == "newton"
    assert "changes the model" in penalized.reason
    assert "large an l2" in gdexp.fit(X, [0, 1, 1, 0, 1], Batch(), Logistic(l2=1e5)).reason
    far = descend(gdexp.Rosenbrock(), Adam(init=[100, 100], max_iter=20_000))
    assert (far.status, "schedule ran out" in far.reason) == ("max_iter", True)


class Function:
    def __init__(self, loss, gradient, start):
        self.loss, self.gradient, self.start = loss, gradient, start


def bowl(sign, start):
    return Function(lambda t: t[0] ** 2 + sign * t[1] ** 2, lambda t: 2 * t * [1, sign], start)


QUARTIC = Function(lambda t: t[0] ** 4 - 3 * t[0] ** 3 + 2, lambda t: 4 * t**3 - 9 * t**2, [-1])


@pytest.mark.parametrize(
    ("function", "optimizer", "status", "words"),
    [
        (bowl(10, [4, 1]), Batch(lr=0.1), "oscillating", "lower η"),
        (bowl(10, [4, 1]), Batch(), "converged", "nothing certifies"),
        (bowl(-1, [1, 0]), Batch(), "stalled", "a saddle"),
        (bowl(-1, [1, 0.001]), Batch(), "no_optimum", "keeps falling"),
        (bowl(-1, [1, 0.001]), Batch(lr=1e-5, max_iter=50), "no_optimum", "keeps falling"),
        (QUARTIC, Batch(lr=0.01), "stalled", "an inflection"),
        (QUARTIC, Batch(lr=0.01), "stalled", "-6.54297 at (2.25)"),
        (QUARTIC, Batch(lr=0.01, init=1), "converged", "a minimum"),
        (QUARTIC, Batch(lr=1e-9, init=1, tol=1e-4), "stalled", "on a slope"),
        ("-exp(-x^2)", Batch(init=40), "stalled", "a plateau"),
        ("(x - y)^2", Batch(init=[3, 0]), "converged", "a minimum"),
        ("x^4", gdexp.Newton(), "converged", "a minimum"),
        ("x^3", Batch(init=0), "stalled", "an inflection"),
        ("-x^2 - y^2", Batch(init=[0, 0]), "stalled", "a maximum"),
        ("(y - x^2)(y - 2x^2)", Batch(init=[0, 0]), "stalled", "no minimum"),
        ("x - log(x)", Batch(init=3, lr=9), "diverged", "finite"),
        ("abs(x)", Batch(lr=0.3), "oscillating", "lower η"),
    ],
)
def test_a_function_without_known_minima_is_examined(function, optimizer, status, words):
    result = gdexp.minimize(function, None, optimizer)
    assert (result.status, words in result.reason) == (status, True), result.reason


def test_a_wrong_gradient_is_refused_by_its_component():
    wrong = Function(lambda t: t @ t, lambda t: t * [2, 1], [0, 0])
    with pytest.raises(gdexp.GdexpError, match="component 1"):
        gdexp.minimize(wrong)


class Huber:
    def loss(self, theta, X, y):
        size = np.abs(X @ theta - y)
        return np.mean(np.minimum(size, 1) * (size - np.minimum(size, 1) / 2))

    def gradient(self, theta, X, y):
        return X.T @ np.clip(X @ theta - y, -1, 1) / len(y)


def test_a_users_loss_gets_an_optimum():
    # Every residual of the least-squares fit is below 1, so that is Huber's too.
    for scale, status in ((1, "converged"), (1e-9, "stalled")):
        result = raw(X, Y * scale, Batch(), Huber())
        assert result.status == status
        assert result.optimum == pytest.approx([0.8 * scale, 2.2 * scale], rel=1e-6, abs=0)
    assert raw(X + 2000, Y, Batch(max_iter=9), Huber()).optimum == pytest.approx([-4399.2, 2.2])
    assert (
        gdexp.fit(np.column_stack([X, 2 * X]), Y, Batch(init=[0, 5, 0]), Huber()).status
        == "converged"
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_predicted_floor_is_within_a_factor_of_one_and_a_half(seed):
    random = np.random.default_rng(seed)
    x, y = regression(seed, rows=random.integers(50, 400), columns=random.integers(2, 12))
    objective = LeastSquares(reduction=["mean", "sum"][seed % 2], l2=[0, 0, 0.3][seed % 3])
    optimizer = SGD(batch_size=[1, 1, 5, 16][seed % 4], max_iter=1)
    lr = gdexp.fit(x, y, optimizer, objective).metrics["lr"] * 10 ** random.uniform(-1.5, 0)
    result = gdexp.fit(x, y, replace(optimizer, lr=lr, max_iter="auto", max_epochs=900), objective)
    measured = result.curve["gap"][2 * result.curve["step"] >= result.iterations].mean()
    assert 1 / 1.5 < result.metrics["predicted_floor"] / measured < 1.5


def test_the_bias_of_an_average_is_met_with_a_lower_rate():
    y = [0, 1, 0, 1, 1]
    result = gdexp.fit(X, y, SGD(average=True), Logistic())
    assert (result.status, "biases the average" in result.reason) == ("noise_floor", True)
    lr, epochs = (result.advice[f"optimizer.{key}"] for key in ("lr", "max_epochs"))
    assert lr < result.metrics["lr"]
    after = gdexp.fit(X, y, SGD(average=True, lr=lr, max_epochs=epochs), Logistic())
    assert after.metrics["final_gap"] < result.metrics["final_gap"] / 2


@pytest.mark.parametrize("epochs", [2, 3, 6, 12])
def test_a_plugin_without_noise_at_the_optimum_has_no_noise_floor(epochs):
    data = load_diabetes(return_X_y=True)
    built_in = gdexp.fit(*data, gdexp.SVRG(lr=0.02, max_epochs=epochs))
    own = gdexp.fit(*data, gdexp.Custom(method=MySVRG(0.02), max_epochs=epochs))
    assert own.status == built_in.status == "max_iter"


def test_a_cap_that_is_merely_small_is_raised():
    x, y = load_breast_cancer(return_X_y=True)
    for optimizer in (gdexp.LBFGS(max_iter=5), Batch(lr="tune", max_iter=20)):
        for standardize in (True, False)[: 2 - optimizer.is_tuned]:
            advice = gdexp.fit(x, y, optimizer, Logistic(l2=0.01), standardize=standardize).advice
            assert "optimizer.max_iter" in advice
            assert not {"optimizer", "optimizer.lr"} & set(advice)


def test_a_last_gap_far_below_the_floor_is_explained():
    result = gdexp.fit(*regression(0, 47, 2), SGD(lr=0.01))
    assert result.metrics["final_gap"] < result.metrics["predicted_floor"] / 5
    assert (result.status, "at the end of an epoch" in result.reason) == ("noise_floor", True)
