"""Searching any number of an optimizer, and one level for all the tuned methods of a race."""

import shlex
from dataclasses import dataclass

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import gdexp
from gdexp import LBFGS, GdexpError, Momentum
from gdexp.solver.intervals import Interval, intervals_in
from tests.support import drawn, plan, read_csv, regression

DAMPED = """
from dataclasses import dataclass

@dataclass
class Damped:
    damping: float = 1.0

    def step(self, theta, objective):
        return theta - objective.gradient(theta) / self.damping
"""
NOISY_RACE = "-m", "optimizer=sgd", "optimizer.lr=tune", "optimizer.max_epochs=20,0.2", "seed=0,1"


@pytest.mark.parametrize("condition", [4, 60, pytest.param(2000, marks=pytest.mark.slow)])
def test_momentum_is_within_a_fifth_of_polyaks_values(condition):
    values, start = np.array([1, condition**0.5, condition]), np.array([1.0, -2.0, 0.5])
    root = condition**0.5
    lr, beta = 4 / (1 + root) ** 2, ((root - 1) / (root + 1)) ** 2
    theta, velocity, gaps = start, 0, []
    for _ in range(2000):
        gaps.append(values @ theta**2)
        velocity = beta * velocity - lr * values * theta
        theta = theta + velocity
    polyak = np.flatnonzero(np.array(gaps) > 1e-8 * gaps[0])[-1] + 1

    f = "+".join(f"{value / 2}{name}^2" for value, name in zip(values, "xyz", strict=True))
    metrics = gdexp.minimize(f, start, Momentum(lr="tune"), tune={"beta": (0, 0.999)}).metrics
    assert metrics["epochs_to_99.999999"] <= 1.2 * polyak
    typed = gdexp.minimize(f, start, Momentum(lr=metrics["lr"], beta=metrics["tuned_beta"]))
    assert typed.metrics["final_loss"] == metrics["final_loss"]


def test_a_plug_ins_key_is_searched_recorded_and_reproduced(project):
    project.write("damped.py", DAMPED)
    project.write("conf/optimizer/damped.yaml", "_target_: damped.Damped\ndamping: 1.0\n")
    words = "--config-dir=conf", "objective=formula", "objective.f=3w^2", "optimizer=damped"
    said = project.run(*words, "optimizer.damping=tag(log,interval(0.1,1000))")
    (row,) = project.results
    # The curvature is 6, and a step of 1/6 lands on the minimum.
    assert float(row["tuned_damping"]) == pytest.approx(6, rel=0.1)
    assert f"damping={row['tuned_damping']}" in said.text
    assert row["optimizer.damping"] == "tag(log,interval(0.1,1000))"
    tried = read_csv(project.artifact(row, "tuning.csv"))
    assert float(row["tune_epochs"]) == sum(float(trial["epochs_run"]) for trial in tried)
    assert "identical" in project.run("reproduce", row["run_id"]).text


def test_an_interval_reaches_the_methods_that_take_it_from_a_study_too(tmp_path):
    params = {"optimizer": "batch,momentum,sgd", "optimizer.beta": "interval(0, 0.999)"}
    study = {"hydra": {"mode": "MULTIRUN", "sweeper": {"params": params}}}
    (folder := tmp_path / "experiment").mkdir()
    (folder / "mine.yaml").write_text(f"# @package _global_\n{yaml.dump(study)}")
    words = f"--config-dir={tmp_path}", "experiment=mine", "optimizer.batch_size=interval(1,256)"
    runs = plan(*words).runs
    found = [tuple(map(run.config["optimizer"].get, ("beta", "batch_size"))) for run in runs]
    whole = "int(interval(1,256))"
    assert found == [(None, None), ("interval(0,0.999)", whole), (None, whole)]
    assert plan(*shlex.split(runs[1].command)[1:]).runs[0].config == runs[1].config


@given(st.integers(1, 50), st.integers(1, 10**6), st.booleans(), st.booleans(), st.floats(0, 1))
def test_an_interval_survives_its_text_and_holds_its_values(low, width, is_log, is_whole, share):
    interval = Interval(low, low + width, is_log, is_whole)
    assert intervals_in({"key": str(interval)}) == {"key": interval}
    assert low <= interval.at(share) <= low + width
    assert not (is_whole and interval.at(share) % 1)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("dataset.noise=interval(0,1)", "dataset.noise cannot be searched"),
        ("objective.l2=interval(0,1)", "objective.l2 cannot be searched"),
        ("seed=int(interval(0,9))", "seed cannot be searched"),
        ("optimizer.tol=interval(0,1)", "terms of a race"),
        ("optimizer.max_iter=int(interval(1,9))", "terms of a race"),
        ("optimizer.beta=interval(0.9,0.1)", "Put the lower one first"),
        ("optimizer.beta=interval(0,1)", "not including, 1, not 1.0"),
        ("optimizer.beta=tag(log,interval(0,0.9))", "lower end must be above 0"),
        ("optimizer.beta=tag(exp,interval(0,0.9))", "Only log is known"),
        ("optimizer.batch_size=interval(1.5,8)", "must be a whole number"),
        ("optimizer.shuffle=interval(0,1)", "is no number"),
        ("optimizer.beta1=interval(0,0.9)", "No run uses optimizer.beta1"),
    ],
)
def test_a_bad_interval_is_refused(word, message):
    with pytest.raises(GdexpError, match=message):
        plan("optimizer=momentum", word)


@pytest.mark.parametrize(
    ("tune", "message"),
    [(["beta"], "a dictionary"), ({"bet": (0, 1)}, "no key bet"), ({"beta": 0.5}, "low, high")],
)
def test_fit_refuses_a_bad_interval(tune, message):
    with pytest.raises(GdexpError, match=message):
        gdexp.fit(*regression(0), Momentum(), tune=tune)


def test_fit_refuses_a_key_that_has_no_effect():
    with pytest.raises(GdexpError, match="beta has no effect"):
        gdexp.fit(*regression(0), Momentum(lr="optimal"), tune={"beta": (0, 0.9)})


def test_a_method_without_a_learning_rate_gets_a_whole_number():
    x, y = regression(0, columns=8)
    cost = "epochs_to_99.999999"
    costs = [
        gdexp.fit(x, y, LBFGS(memory=m), standardize=False).metrics[cost] for m in (1, 2, 3, 4)
    ]
    found = gdexp.fit(x, y, LBFGS(), standardize=False, tune={"memory": (1, 4)}).metrics
    assert found[cost] == costs[int(found["tuned_memory"]) - 1] == min(costs) < max(costs)


@dataclass
class Picky:
    size: float = 0.1

    def step(self, theta, objective):
        return theta - self.size * objective.gradient(theta)


def test_a_search_in_which_most_values_diverge_finds_the_others():
    result = gdexp.minimize("3w^2", [1], Picky(), tune={"size": (0.01, 1e4, "log")})
    assert result.status == "converged"
    assert result.metrics["tuned_size"] == pytest.approx(1 / 6, rel=0.2)


def levels(project):
    """The level in each run's stored config, and the one that it was tuned for."""
    configs = [
        yaml.safe_load(project.artifact(r, "config.yaml").read_text()) for r in project.results
    ]
    return [
        (config.get("report", {}).get("accuracy"), float(row.get("tune_accuracy") or 0))
        for config, row in zip(configs, project.results, strict=True)
    ]


@pytest.mark.slow
def test_a_method_that_cannot_hold_the_races_level_is_told_apart(project):
    words = "-m", "optimizer=batch,sgd", "optimizer.lr=tune", "report.write=true"
    said = project.run(*words)
    assert levels(project) == [(1e-8, 1e-8), (1e-8, 0)]
    assert "It is tuned for the smallest gap" in said.text
    assert "tuned for the smallest gap" in project.results[1]["reason"]
    traces = drawn((project.folder / "report.html").read_text("utf-8"), "The search for η")
    assert [trace["name"] for trace in traces] == ["batch", "chosen", "sgd: misses the level"]


@pytest.mark.parametrize("launcher", ["basic", pytest.param("joblib", marks=pytest.mark.slow)])
def test_a_race_of_noisy_methods_is_tuned_for_the_finest_level_that_one_holds(project, launcher):
    project.run(*NOISY_RACE, f"hydra/launcher={launcher}")
    ((level, _), *_), bits = levels(project), project.bits()
    assert level > 1e-8
    assert levels(project) == [(level, level)] * 2 + [(level, 0)] * 2
    assert len(project.runs()) == 4  # Those that looked for the level are not recorded.
    assert not (project.folder / "pending").exists()
    assert "4 runs identical" in project.run("reproduce", str(project.folder)).text

    project.run(*NOISY_RACE, f"report.accuracy={level}", "tracking.experiment=typed")
    assert project.bits() == bits


@pytest.mark.slow
def test_a_repeated_race_computes_nothing(project, monkeypatch):
    project.run(*NOISY_RACE)
    first = [row["run_id"] for row in project.results]
    monkeypatch.delattr("gdexp.runner.dispatch.Dispatcher.order")
    project.run(*NOISY_RACE)
    assert [row["run_id"] for row in project.results] == first


@pytest.mark.slow
def test_a_method_that_is_not_tuned_can_set_the_level(project):
    project.run("-m", "optimizer=sgd,lbfgs", "optimizer.lr=tune")
    assert levels(project) == [(1e-8, 0), (None, 0)]
