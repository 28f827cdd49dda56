"""A plug-in's `metrics(theta)`. On x²/2, a step of η leaves (1 − η)·x."""

import re
import time
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import minimize

import gdexp
from gdexp.solver.users_metrics import _TAKEN
from tests.store.test_server import free_port, mlflow_server
from tests.support import CHECKOUT, TABLE_A, X, Y, posix_only, read_csv, regression


@dataclass
class Plain:
    lr: float = 0.25

    def setup(self, theta, objective):
        self.taken = 0

    def step(self, theta, objective):
        self.taken += 1
        return theta - self.lr * objective.gradient(theta)


class Watched(Plain):
    def metrics(self, theta):
        return {"taken": self.taken, "x": theta[0], "loss": -1}


def descent(method, **keys):
    return gdexp.minimize("x^2/2", [8], gdexp.Custom(method=method, **keys))


@pytest.mark.parametrize("stop", ["step", "gap"])
@pytest.mark.parametrize(
    "kind",
    [Watched, pytest.param(gdexp.compiled(type("Fast", (Watched,), {})), marks=pytest.mark.slow)],
)
def test_each_point_has_the_state_and_the_theta_of_its_own_step(kind, stop):
    result = descent(kind(), stop=stop)
    curve = result.curve
    assert curve["taken"].tolist() == curve["step"].tolist()
    assert curve["x"] == pytest.approx(8 * 0.75 ** curve["step"])
    assert result.metrics["taken"] == result.iterations
    assert (curve["plugin_loss"] == -1).all()
    assert curve["loss"][0] == 32


def test_metrics_cost_no_seconds_and_no_epochs():
    class Costly(Plain):
        def step(self, theta, objective):
            self.objective = objective
            return super().step(theta, objective)

        def metrics(self, theta):
            time.sleep(0.05)
            return {"slope": self.objective.gradient(theta)[0]}

    result = descent(Costly(), max_epochs=6, schedule="linear")
    assert result.metrics["epochs"] == 6
    assert result.metrics["solve_seconds"] < 0.05
    assert np.isnan(result.curve["slope"][0])  # It had no objective yet.
    assert result.curve["slope"][1:] == pytest.approx(result.curve["theta_0"][1:])


def test_a_tuned_method_that_samples_and_draws_global_numbers_is_followed():
    class Noisy(Plain):
        def step(self, theta, objective):
            return theta - self.lr * np.random.rand() * objective.gradient(
                theta, objective.sample()
            )

        def metrics(self, theta):
            return {"by hand": np.mean((theta[0] + theta[1] * X - Y) ** 2) / 2}

    curve = gdexp.fit(X, Y, gdexp.Custom(method=Noisy(), lr="tune", max_epochs=20)).curve
    assert curve["by hand"] == pytest.approx(curve["loss"])


@pytest.mark.parametrize("form", ["solve", "fit"])
def test_an_outside_solver_is_followed(form):
    x, y = regression(0)

    def solve(self, theta, objective):
        minimize(objective.loss_and_gradient, theta, jac=True, callback=objective.record)

    def fit(self, X, y, budget):
        theta = np.zeros(X.shape[1])
        for _ in range(budget):
            theta -= 0.3 * X.T @ (X @ theta - y) / len(y)
        return theta

    def metrics(self, theta):
        return {"by hand": np.mean((theta[0] + x @ theta[1:] - y) ** 2) / 2}

    solver = type("Solver", (), {form: {"solve": solve, "fit": fit}[form], "metrics": metrics})
    curve = gdexp.fit(x, y, dataclass(solver)()).curve
    assert len(curve["step"]) > 5
    assert curve["by hand"] == pytest.approx(curve["loss"])


@pytest.mark.slow
@pytest.mark.parametrize("method", [gdexp.SGD(max_epochs=30), gdexp.LBFGS(), gdexp.Analytic()])
def test_a_loss_has_metrics_under_built_in_methods(method):
    @dataclass
    class Square:
        def value(self, score, y):
            return (score - y) ** 2

        def derivative(self, score, y):
            return 2 * (score - y)

        def metrics(self, theta):
            return {"mse": np.mean((theta[0] + theta[1] * X - Y) ** 2)}

    curve = gdexp.fit(X, Y, method, Square()).curve
    assert curve["mse"] == pytest.approx(curve["loss"])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda theta: 1.0, "must return a dictionary"),
        (lambda theta: {"a": [1, 2]}, "one number, not a list"),
        (lambda theta: {"a,b": 1}, "needs another name"),
        (lambda theta: {f"m{j}": 1 for j in range(101)}, "at most 100"),
        (lambda theta: {"a": 1 / 0}, "raised ZeroDivisionError"),
        (lambda theta: theta.nothing, "raised AttributeError"),
    ],
)
def test_faulty_metrics_leave_the_run_whole_and_say_why(answer, cause):
    with pytest.warns(UserWarning, match=cause):
        result = descent(type("Faulty", (Plain,), {"metrics": staticmethod(answer)})())
    assert result.status == "converged"


def test_a_run_that_does_not_repeat_gets_no_curves_of_another():
    class Unseeded(Watched):
        def step(self, theta, objective):
            return super().step(theta, objective) * np.random.default_rng().uniform(0.9, 1)

    with pytest.warns(UserWarning, match="objective.rng"):
        assert "x" not in descent(Unseeded(), max_iter=10).curve


def test_no_recorded_name_is_free_for_a_plug_in():
    manual = (CHECKOUT / "docs" / "records.md").read_text("utf-8")
    table = manual.split("| Metric |")[1].split("\n\n")[0]
    names = re.findall(r"`([a-zA-Z][\w.]*)`", "".join(re.findall(r"(?m)^\|([^|]*)", table)))
    assert len(names) > 40
    assert [name for name in names if not _TAKEN.fullmatch(name)] == []


PLUG_IN = """
from dataclasses import dataclass

@dataclass
class Mine:
    def step(self, theta, objective):
        return theta - 0.5 * objective.gradient(theta)

    def metrics(self, theta):
        return {"斜率": theta[1], "theta_sum": theta.sum(), "test_loss": 7}
"""


def check_record(project, uri):
    project.write("mine.py", PLUG_IN)
    project.write("my/optimizer/mine.yaml", "_target_: mine.Mine")
    project.write("a.csv", TABLE_A)
    words = ["--config-dir=my", "optimizer=mine", "dataset=file", "dataset.path=a.csv"]
    for _ in "new", "reused":
        project.run(*words, f"tracking.uri={uri}")
        [row] = project.results
        assert (float(row["theta_sum"]), row["plugin_test_loss"]) == (pytest.approx(3), "7.0")
    client = project.client(uri)
    history = client.get_metric_history(row["run_id"], "斜率")
    assert len(history) > 20
    slopes = {point.step: 2.2 * (1 - 0.5**point.step) for point in history}
    assert {point.step: point.value for point in history} == pytest.approx(slopes)
    stored = project.root / client.download_artifacts(row["run_id"], "curve.csv", project.root)
    assert {int(p["step"]): float(p["斜率"]) for p in read_csv(stored)} == pytest.approx(slopes)
    assert "theta_sum" in read_csv(stored)[0]
    assert "identical" in project.run("reproduce", row["run_id"], f"tracking.uri={uri}").out


def test_they_are_curves_in_mlflow_and_in_the_file(project):
    check_record(project, f"sqlite:///{project.root}/outputs/mlflow.db")


@posix_only
@pytest.mark.slow
def test_on_a_server_too(project, tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server"), port := free_port()):
        check_record(project, f"http://127.0.0.1:{port}")
