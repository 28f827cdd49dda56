"""A plug-in gets the status that a built-in method with the same steps would get."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import gdexp
from tests.support import regression, with_ones
from tests.verdict import twins
from tests.verdict.twins import PAIRS, BarzilaiBorwein, BarzilaiBorweinWithRate

X, Y = regression(3, rows=24, columns=2)
L = np.linalg.norm(with_ones(X), 2) ** 2 / len(X)


def fit(optimizer, *objective):
    return gdexp.fit(X, Y, optimizer, *objective, standardize=False)


def plug_in(method, **keys):
    return gdexp.Custom(method=method, **keys)


@pytest.mark.parametrize("name", PAIRS)
def test_a_twin_gets_the_status_of_its_built_in(name):
    built_in, twin = PAIRS[name]
    seen = set()
    for lr in (0.02, 0.3, 1.5, 30):
        for cap in (3, 60, 400):
            expected = fit(replace(built_in, lr=lr, max_iter=cap))
            found = fit(plug_in(twin(lr, built_in.rows_per_step), max_iter=cap))
            assert found.status == expected.status, (lr, cap, found.reason, expected.reason)
            seen.add(found.status)
    assert len(seen) > 1


@pytest.mark.parametrize("name", ["momentum", "adam", "sgd"])
@pytest.mark.parametrize("keys", [{"schedule": "linear"}, {"warmup": 10}])
def test_so_does_a_twin_under_a_schedule(name, keys):
    built_in, twin = PAIRS[name]
    for lr in (0.02, 0.3, 3):
        expected = fit(replace(built_in, lr=lr, max_epochs=14, **keys))
        found = fit(plug_in(twin(lr, built_in.rows_per_step), max_epochs=14, **keys))
        assert found.status == expected.status, (lr, found.reason, expected.reason)
        if not built_in.rows_per_step:
            assert found.metrics.get("lr_limit") == pytest.approx(expected.metrics.get("lr_limit"))


def test_a_batch_that_a_step_uses_twice_does_not_hasten_the_stop_rule():
    built_in, twin = PAIRS["svrg"]
    expected = fit(replace(built_in, lr=0.02, tol=0.01))
    found = fit(plug_in(twin(0.02, 1), tol=0.01))
    assert (found.status, found.iterations) == (expected.status, expected.iterations)
    assert found.iterations % len(X) == 0


class Dampened(twins.Twin):
    def step(self, theta, objective):
        self.first = 0.9 * self.first + 0.1 * self.gradient(theta, objective)
        return theta - self.lr * self.first


class NesterovAsInPyTorch(twins.Twin):
    def step(self, theta, objective):
        gradient = self.gradient(theta, objective)
        self.first = 0.9 * self.first + gradient
        return theta - self.lr * (gradient + 0.9 * self.first)


@pytest.mark.parametrize(
    ("method", "bound"),
    [
        (twins.Descent, 2),
        (twins.Momentum, 2 * 1.9),
        (Dampened, 2 * 1.9 / 0.1),
        (twins.Nesterov, 2 * 1.9 / 2.8),
        (NesterovAsInPyTorch, 2 * 1.9 / 2.8),
    ],
)
def test_the_measured_limit_is_the_textbooks(method, bound):
    below, above = (fit(plug_in(method(share * bound / L), max_iter=5)) for share in (0.99, 1.01))
    assert below.metrics["lr_limit"] == pytest.approx(bound / L)
    assert (below.status, above.status) == ("max_iter", "diverged")


@dataclass
class WithoutRateField:
    size: float

    def step(self, theta, objective):
        return theta - self.size * objective.gradient(theta)


def test_the_step_size_is_measured_whatever_its_name():
    results = [fit(plug_in(WithoutRateField(bound / L), max_iter=5)) for bound in (1.99, 2, 2.01)]
    assert [result.status for result in results] == ["max_iter", "oscillating", "diverged"]
    assert not any("optimizer.lr" in result.advice for result in results)


class Clipped(twins.Twin):
    def step(self, theta, objective):
        return theta - self.lr * np.clip(self.gradient(theta, objective), -100, 100)


class Backtracking(twins.Twin):
    def step(self, theta, objective):
        (loss, gradient), size = objective.loss_and_gradient(theta), self.lr
        while objective.loss(theta - size * gradient) > loss:
            size /= 2
        return theta - size * gradient


class SlowsDownLater(twins.Twin):
    def step(self, theta, objective):
        return theta - self.gradient(theta, objective) * self.lr / (1 if self.steps < 20 else 10)


@pytest.mark.parametrize("method", [Clipped, Backtracking, SlowsDownLater])
def test_what_only_resembles_gradient_descent_gets_no_limit(method):
    result = fit(plug_in(method(2.1 / L), max_iter=40))
    assert "lr_limit" not in result.metrics
    assert result.status != "diverged"


def ill_conditioned(optimizer):
    x, y = regression(0, rows=40, columns=5)
    return gdexp.fit(x * np.geomspace(1, 30, 5), y, optimizer, standardize=False)


def rosenbrock(optimizer):
    return gdexp.minimize(gdexp.Rosenbrock(), None, optimizer)


@pytest.mark.parametrize(
    ("run", "method", "keys"),
    [
        (ill_conditioned, BarzilaiBorwein(long=True), {"stop": "gradient"}),
        (ill_conditioned, BarzilaiBorwein(long=False), {}),
        (ill_conditioned, BarzilaiBorweinWithRate(long=True), {}),
        (rosenbrock, BarzilaiBorweinWithRate(long=False), {}),
    ],
)
def test_barzilai_and_borwein_do_not_oscillate_on_their_way(run, method, keys):
    gaps = run(plug_in(method, max_iter=1000, **keys)).curve["gap"]
    assert gaps[-1] < 1e-6 * gaps[0]
    spikes = 1 + np.argsort(-np.diff(gaps))[:4]
    assert (gaps[spikes] > gaps[spikes - 1]).all()
    for cap in spikes:
        result = run(plug_in(method, max_iter=int(cap), **keys))
        assert result.status == "max_iter", (cap, result.reason)


@pytest.mark.parametrize("cap", [7, 300, 3000])
def test_a_method_that_really_cycles_oscillates(cap):
    """From this start the long step never settles, but each of its spikes passes."""
    result = rosenbrock(plug_in(BarzilaiBorweinWithRate(long=True), max_iter=cap))
    assert result.curve["gap"].min() > 0.5
    assert result.curve["gap"].max() > 1e6
    assert result.status == "oscillating"


def test_advice_names_a_schedule_and_it_helps():
    before = fit(plug_in(twins.Descent(0.05, 1), max_epochs=30))
    assert (before.status, before.advice["optimizer.schedule"]) == ("noise_floor", "cosine")
    keys = {key.removeprefix("optimizer."): value for key, value in before.advice.items()}
    after = fit(plug_in(twins.Descent(0.05, 1), **keys))
    assert after.metrics["final_gap"] < before.metrics["final_gap"] / 2


def test_a_plug_in_that_ignores_the_penalty_is_told_so():
    result = fit(plug_in(twins.Descent(1 / L)), gdexp.LeastSquares(l1=0.3))
    assert (result.status, "objective.prox" in result.reason) == ("stalled", True)
