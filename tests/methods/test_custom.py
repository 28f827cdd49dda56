"""What a user's optimizer may ask of the objective, interpreted and compiled."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdexp
from tests.support import X, Y, permutation, regression, with_ones


def raw(method, objective=gdexp.LeastSquares(), seed=0, **keys):  # noqa: B008
    optimizer = gdexp.Custom(method=method, **keys)
    return gdexp.fit(*regression(1, 12), optimizer, objective, standardize=False, seed=seed)


def test_the_objective_gives_what_it_says_and_counts_it():
    x, y = regression(1, 12)
    design, l2 = with_ones(x), np.array([0, 0.3, 0.3, 0.3])
    hessian = design.T @ design / 12 + np.diag(l2)

    class Probe:
        def step(self, theta, objective):
            random = np.random.default_rng(7)
            order = [*permutation(random, 12), *permutation(random, 12)]
            assert [*objective.sample(), *objective.sample(20)] == order[:21]
            errors = design[[3, 3, 8]] @ theta - y[[3, 3, 8]]
            loss = np.mean(errors**2) / 2 + l2 @ theta**2 / 2
            assert objective.loss(list(theta), [3, 3, 8]) == pytest.approx(loss)
            gradient = errors @ design[[3, 3, 8]] / 3 + l2 * theta
            assert_allclose(objective.gradient(theta, np.array([3, 3, 8])), gradient)
            both = objective.loss_and_gradient(theta, [3, 3, 8])
            assert_allclose(np.hstack(both), [loss, *gradient])
            assert_allclose(objective.hessian(theta), hessian)
            assert (objective.prox(theta, 1) == theta).all()
            low, *_, high = np.linalg.eigvalsh(hessian)
            facts = objective.n_samples, objective.mu, objective.L, objective.L_max
            assert facts == pytest.approx((12, low, high, (design**2).sum(axis=1).max() + 0.3))
            for wrong in ([12], [-1], [], [0.5], np.arange(12) > 3):
                with pytest.raises(gdexp.GdexpError, match="rows must be indices"):
                    objective.gradient(theta, wrong)
            return theta + 1

    result = raw(Probe(), gdexp.LeastSquares(l2=0.3), 7, init=[1, 2, 3, 4], max_iter=1)
    assert result.metrics["epochs"] == 9 / 12 + 4


@dataclass
class Stochastic:
    lr: float = 0.02

    def step(self, theta, objective):
        return theta - self.lr * objective.gradient(theta, objective.sample(3))


def test_a_sampling_plugin_is_run_and_judged_as_sgd_is():
    built_in = gdexp.SGD(lr=0.02, batch_size=3)
    expected = gdexp.fit(*regression(1, 12), built_in, standardize=False, seed=2)
    result = raw(Stochastic(), seed=2)
    assert (result.status, result.iterations) == (expected.status, expected.iterations)
    assert result.metrics["epochs"] == 100
    assert_allclose(result.curve["gap"], expected.curve["gap"])


def shrunk(vector, factor=0.5):
    return vector * factor


@dataclass
class Untidy:
    """State that appears late, changes its type, and hides behind a property and a helper."""

    lr: float = 0.05
    t: int = 0
    seen: np.ndarray | None = field(default=None, init=False)

    @property
    def rate(self):
        return self.lr / (1 + 0.01 * self.t)

    def step(self, theta, objective):
        if self.seen is None:
            self.seen, self.calls = np.zeros_like(theta), 0
        self.calls += 1
        if self.calls > 20:
            self.t += 0.25
        before = self.seen
        self.seen = objective.gradient(theta, rows=objective.rng.integers(0, objective.n_samples))
        if self.calls % 50 == 0:
            whole = np.linalg.solve(objective.hessian(theta), objective.loss_and_gradient(theta)[1])
            return theta - shrunk(whole, objective.mu / objective.L)
        theta -= self.rate * shrunk(self.seen + before)
        return objective.prox(theta, self.rate)


@gdexp.compiled
class CompiledUntidy(Untidy):
    pass


def test_compiled_code_takes_the_steps_that_the_interpreter_does(caplog):
    caplog.set_level("INFO", "gdexp")
    for seed in (1, 2):
        slow, fast = (raw(cls(), seed=seed, max_epochs=60) for cls in (Untidy, CompiledUntidy))
        assert_allclose(fast.curve["loss"], slow.curve["loss"], rtol=1e-10)
        assert fast.curve["epoch"].tolist() == slow.curve["epoch"].tolist()
        assert ("Compiling your method" in caplog.text) == (seed == 1)
        caplog.clear()


@gdexp.compiled
@dataclass
class Listing:
    history: list = field(default_factory=list)

    def step(self, theta, objective):
        self.history.append(theta)
        return theta / 2


@gdexp.compiled
@dataclass
class Overrunning:
    def step(self, theta, objective):
        theta[len(theta)] = 1.0
        return theta


def test_what_numba_cannot_take_is_named_with_its_line():
    line = Listing.step.__code__.co_firstlineno + 1
    with pytest.raises(gdexp.GdexpError, match=f"test_custom.py, line {line}: .*history") as caught:
        raw(Listing())
    assert len(str(caught.value)) < 300
    with pytest.raises(IndexError):
        raw(Overrunning())


def test_a_step_past_the_end_of_the_run_does_no_harm():
    class Brittle:
        def step(self, theta, objective):
            gradient = objective.gradient(theta)
            assert np.linalg.norm(gradient) > 1e-5
            return theta - 0.5 * gradient

    for stop in ("step", "gradient"):
        optimizer = gdexp.Custom(method=Brittle(), stop=stop, tol=1e-4)
        assert gdexp.fit(X, Y, optimizer).status == "converged"


def test_the_seed_reaches_a_field_that_is_not_set():
    @dataclass
    class Seeded:
        seed: int = 0

        def step(self, theta, objective):
            return theta + self.seed

    assert [raw(m, seed=5, max_iter=1).theta[0] for m in (Seeded(), Seeded(2))] == [5, 2]


def test_a_subclass_that_would_be_ignored_is_refused():
    for parent, name in ((gdexp.Batch, "step"), (gdexp.LeastSquares, "loss")):
        with pytest.raises(gdexp.GdexpError, match=f"would ignore its {name}"):
            type("Mine", (parent,), {name: lambda *_: 0})()


def test_no_iterations_score_the_start():
    right, wrong = (gdexp.fit(X, Y, gdexp.Batch(init=t, max_iter=0)) for t in ([0.8, 2.2], [1, 2]))
    assert (right.status, wrong.status, wrong.iterations) == ("converged", "max_iter", 0)
    assert (wrong.metrics["final_loss"], wrong.metrics["final_gap"]) == pytest.approx((0.2, 0.12))
