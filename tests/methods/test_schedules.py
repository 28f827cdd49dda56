"""Schedules and warm-ups, of built-in methods and of plug-ins."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdexp
from gdexp.config.run import build
from gdexp.methods.schedule import SHAPES, Schedule
from tests.support import CHECKOUT, X, Y, plan, regression

AFTER_WARMUP = {  # t of T updates, with `decay` = 0.5 and one update a pass
    "constant": lambda t, T: np.ones(len(t)),
    "inverse_time": lambda t, T: 1 / (1 + t / 2),
    "inverse_sqrt": lambda t, T: 1 / np.sqrt(1 + t / 2),
    "linear": lambda t, T: 1 - t / T,
    "cosine": lambda t, T: np.cos(np.pi * t / T / 2) ** 2,
}


def raw(optimizer, data=(X, Y)):
    return gdexp.fit(*data, optimizer, standardize=False)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("warmup", [0, 4])
def test_each_step_has_the_rate_of_the_formula(name, warmup):
    rest = AFTER_WARMUP[name](np.arange(12 - warmup), 12 - warmup)
    rates = 0.1 * np.concatenate([np.linspace(0, 1, warmup + 1)[1:], rest])
    keys = {"schedule": name, "decay": 0.5, "warmup": warmup, "max_iter": 12}
    design, theta = np.column_stack([np.ones(5), X]), np.zeros(2)
    for rate in rates:
        theta -= rate * design.T @ (design @ theta - Y) / 5
    result = raw(gdexp.Batch(lr=0.1, **keys))
    assert_allclose(result.theta, theta, 1e-12)
    assert ("predicted_gap" in result.curve) == (len(set(rates)) == 1)

    schedule = Schedule(name, 0.1, 0.5, warmup, 1, 12)
    assert schedule.is_constant == (len(set(rates)) == 1)
    assert schedule.decays == (rates[-1] < 0.1)
    assert schedule.ends_at_zero == (schedule.at(12) == 0)


@dataclass(frozen=True)
class Plain:
    lr: float = 0.02
    rows: int = 0
    iterations: int = 0  # The loop assigns an attribute of this name, in another object.

    def step(self, theta, objective):
        if self.rows:
            gradient = objective.loss_and_gradient(theta, objective.sample(self.rows))[1]
        else:
            gradient = objective.loss_and_gradient(theta)[1]
        return theta - self.lr * gradient + self.iterations


@gdexp.compiled
class CompiledPlain(Plain):
    pass


def test_the_short_steps_of_a_warm_up_meet_no_stop_rule():
    keys = {"warmup": 5000, "tol": 1e-3}  # The first step is 0.00025 long.
    for optimizer in (gdexp.Batch(lr=0.05, **keys), gdexp.Custom(method=Plain(0.05), **keys)):
        result = raw(optimizer)
        # The first step that is tested is compared with the start, so the second ends the run.
        assert (result.status, result.iterations) == ("converged", 5002)
        assert "predicted_iterations" not in result.metrics


def test_a_warm_up_proves_no_divergence():
    """On J = w², its first step, at η = 0.5, lands on the minimum. The limit is 1."""
    assert gdexp.minimize("w**2", 1.0, gdexp.Batch(lr=1.5, warmup=3)).status == "converged"
    assert raw(gdexp.Batch(lr=1.5, warmup=3)).status == "diverged"


@pytest.mark.parametrize(
    "optimizer",
    [
        gdexp.Batch(warmup=20, max_iter=20),
        gdexp.SGD(warmup=500),
        gdexp.Custom(method=Plain(), warmup=20, max_iter=20),
        gdexp.Custom(method=Plain(rows=1), warmup=500),
    ],
)
def test_a_warm_up_as_long_as_the_run_is_refused(optimizer):
    with pytest.raises(gdexp.GdexpError, match=r"Lower optimizer\.warmup"):
        raw(optimizer)


@pytest.mark.parametrize("cls", [Plain, pytest.param(CompiledPlain, marks=pytest.mark.slow)])
def test_a_plug_in_follows_the_schedule_of_a_built_in_method(cls):
    data = regression(1, 12)
    for name in SHAPES:
        for rows, cap in ((0, {"max_iter": 40}), (0, {"max_epochs": 40}), (3, {"max_epochs": 9.5})):
            keys = {"schedule": name, "warmup": 5 * (name != "linear"), **cap}
            own = raw(gdexp.Custom(method=(method := cls(rows=rows)), **keys), data)
            expected = raw(gdexp.SGD(lr=0.02, batch_size=rows or None, **keys), data)
            assert_allclose(own.curve["loss"], expected.curve["loss"], 1e-10, err_msg=str(keys))
            assert own.curve["epoch"].tolist() == expected.curve["epoch"].tolist()
            assert own.metrics["lr"] == method.lr == 0.02


def test_tuning_finds_a_plug_ins_peak_rate():
    keys = {"schedule": "linear", "warmup": 3, "max_iter": 30}
    tuned = gdexp.fit(X, Y, gdexp.Custom(method=Plain(), lr="tune", **keys))
    same = gdexp.fit(X, Y, gdexp.Batch(lr=tuned.metrics["lr"], **keys))
    assert tuned.status == "converged"
    assert_allclose(tuned.curve["loss"], same.curve["loss"])


@dataclass
class OwnDecay:
    lr: float = 0.1
    decay: float = 0.5
    schedule: str = "mine"

    def step(self, theta, objective):
        self.lr *= self.decay
        return theta - self.lr


@dataclass
class NoRate:
    def step(self, theta, objective):
        return theta / 2


def planned(cls, *words):
    target = f"optimizer._target_={__name__}.{cls.__name__}"
    (run,) = plan("optimizer=lbfgs", "~optimizer.memory", target, *words).runs
    return run.config["optimizer"], build(run.config, "optimizer", CHECKOUT)


def test_a_plug_in_gets_the_keys_of_a_schedule_unless_they_are_its_own():
    stored, built = planned(Plain, "optimizer.schedule=inverse_sqrt", "optimizer.warmup=7")
    assert (built.schedule, built.warmup, stored["decay"]) == ("inverse_sqrt", 7, 0.1)
    stored, _ = planned(Plain, "optimizer.schedule=constant", "optimizer.warmup=0")
    assert not {"schedule", "decay", "warmup"} & set(stored)

    words = "optimizer.schedule=cosine", "optimizer.decay=0.25", "optimizer.max_iter=2"
    _, built = planned(OwnDecay, *words)
    assert (built.method.schedule, built.takes_schedule) == ("cosine", False)
    assert_allclose(raw(built).theta, -0.1 * (1 / 4 + 1 / 16))


def test_a_schedule_needs_a_learning_rate():
    with pytest.raises(gdexp.GdexpError, match="named lr, and NoRate has none"):
        gdexp.Custom(method=NoRate(), schedule="cosine")
    with pytest.raises(gdexp.GdexpError, match="named lr, and NoRate has none"):
        planned(NoRate, "optimizer.warmup=5")
    with pytest.raises(gdexp.GdexpError, match="must be a number above 0, not None"):
        raw(gdexp.Custom(method=Plain(lr=None), warmup=5))
