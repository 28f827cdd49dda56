"""`lr=tune`, against the closed form and against a grid."""

import threading
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import gdexp
from gdexp import SAGA, SGD, Adam, Batch, Momentum, RMSProp
from tests.support import read_csv, regression


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("accuracy", [None, 1e-2])
def test_batch_is_within_a_fifth_of_the_closed_form(seed, accuracy):
    random = np.random.default_rng(seed)
    values, start = 10 ** random.uniform(-1, 1.5, 3), random.standard_normal(3)
    f = "+".join(f"{value / 2}{name}^2" for value, name in zip(values, "xyz", strict=True))
    result = gdexp.minimize(f, start, Batch(lr="tune"), accuracy=accuracy)

    rates, steps = np.geomspace(0.01, 1.99, 200) / values.max(), np.arange(5000)
    gaps = (1 - np.outer(rates, values))[:, None] ** (2 * steps[:, None]) @ (values * start**2)
    costs = (gaps > (accuracy or 1e-8) * gaps[0, 0]).sum(axis=1)
    assert result.metrics["tune_accuracy"] == (accuracy or 1e-8)
    assert (
        result.metrics["epochs_to_99" if accuracy else "epochs_to_99.999999"] <= 1.2 * costs.min()
    )
    assert result.metrics["tune_epochs"] < (gaps > 1e-8 * gaps[0, 0]).sum() / 10


@pytest.mark.parametrize(
    "method",
    [
        Momentum(max_iter=3000),
        Adam(max_iter=3000),
        pytest.param(SAGA(max_epochs=200), marks=pytest.mark.slow),
    ],
)
def test_it_matches_a_grid_for_a_tenth_of_the_work(method):
    x, y = regression(1, rows=60)

    def cost_and_work(lr):
        seeds = range(3 if method.rows_per_step else 1)
        runs = [gdexp.fit(x, y, replace(method, lr=lr), seed=seed).metrics for seed in seeds]
        cost = np.median([run.get("epochs_to_99.999999", np.inf) for run in runs])
        return cost, runs[0].get("tune_epochs", runs[0]["epochs"])

    (cost, work), grid = cost_and_work("tune"), [*map(cost_and_work, np.geomspace(1e-5, 10, 200))]
    assert cost <= 1.2 * min(grid)[0]
    assert work <= sum(epochs for _, epochs in grid) / 10


def test_noise_limits_the_level_and_seeds_share_the_rate():
    runs = [gdexp.fit(*regression(0, rows=500), SGD(lr="tune"), seed=seed) for seed in range(3)]
    assert len({run.metrics["lr"] for run in runs}) == 1
    assert len({run.metrics["final_loss"] for run in runs}) == 3
    assert 1e-8 < runs[0].metrics["tune_accuracy"] < 1e-2


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_rate_holds_on_new_seeds_and_is_near_the_best_that_does(seed):
    x, y = regression(seed + 10, rows=120, columns=4)

    def costs(lr, seeds):
        runs = (gdexp.fit(x, y, SGD(lr=lr, max_epochs=30), seed=k).metrics for k in range(seeds))
        return np.array([run.get("epochs_to_99", np.inf) for run in runs])

    lr = gdexp.fit(x, y, SGD(lr="tune", max_epochs=30), accuracy=1e-2).metrics["lr"]
    found, rivals = costs(lr, 20), [costs(lr * factor, 10) for factor in (0.5, 0.7, 1.4, 2)]
    assert np.isfinite(found).mean() >= 0.9
    assert np.median(found) <= 1.3 * min(
        np.median(c) for c in rivals if np.isfinite(c).mean() >= 0.9
    )


@dataclass
class Plain:
    lr: float = 1e-9

    def step(self, theta, objective):
        return theta - self.lr * objective.gradient(theta)


def test_a_plug_in_and_a_function_without_a_known_optimum():
    assert gdexp.minimize("3w^2", [1], Plain(lr="tune")).metrics["lr"] == pytest.approx(
        1 / 6, rel=0.05
    )
    result = gdexp.minimize("exp(x) - 2x", [1], Batch(lr="tune"))  # Its curvature is 2 at log 2.
    assert result.metrics["lr"] == pytest.approx(0.5, rel=0.2)


def test_the_level_is_part_of_a_tuned_runs_identity_alone(project):
    words = "-m", "optimizer.lr=tune,0.1"
    project.run(*words)
    said = project.run(*words, "report.accuracy=1e-2")
    tuned, typed = project.results
    assert (tuned["reused"], typed["reused"]) == ("false", "true")
    assert f"tune lr={tuned['lr']} converged" in said.text
    assert "epochs to 1e-2" in said.text
    assert tuned["lr"] in [row["lr"] for row in read_csv(project.artifact(tuned, "tuning.csv"))]
    assert len(project.runs()) == 3
    assert "2 runs identical" in project.run("reproduce", str(project.folder)).text


def test_no_whole_run_is_spent_on_a_slow_rate():
    # Near its optimum this loss is far flatter than its bound L, so 1/L runs into the cap.
    x, y = load_breast_cancer(return_X_y=True)
    slow, tuned = (
        gdexp.fit(x, y, gdexp.Batch(lr=lr), gdexp.Logistic(l2=1e-4)) for lr in ("auto", "tune")
    )
    assert tuned.status == "converged"
    assert tuned.metrics["tune_epochs"] < slow.metrics["epochs"] == 100_000


@pytest.mark.parametrize(
    "method", [Batch(), Momentum(), RMSProp(max_iter=20_000), SGD(max_epochs=40), SAGA()]
)
def test_the_search_costs_about_ten_of_its_best_runs(method):
    x, y = regression(2, rows=100)
    metrics = gdexp.fit(x, y, replace(method, lr="tune"), standardize=False).metrics
    assert metrics["tune_epochs"] <= 11 * metrics["epochs"]  # A leader that fails adds its run.


def test_a_tuned_run_is_the_run_at_its_rate():
    # RMSProp never settles here, so the search's last trial is a whole run, which is reused.
    (x, y), method = load_breast_cancer(return_X_y=True), RMSProp(max_iter=2000)
    tuned = gdexp.fit(x, y, replace(method, lr="tune"))
    typed = gdexp.fit(x, y, replace(method, lr=tuned.metrics["lr"]))
    assert tuned.iterations == typed.iterations == 2000
    assert (tuned.theta == typed.theta).all()
    assert (tuned.curve["gap"] == typed.curve["gap"]).all()


def test_a_plug_ins_trials_stay_on_the_callers_thread():
    threads = set()

    @dataclass
    class Noting(Plain):
        def step(self, theta, objective):
            threads.add(threading.get_ident())
            return super().step(theta, objective)

    gdexp.minimize("3w^2", [1], Noting(lr="tune"))
    assert threads == {threading.get_ident()}
