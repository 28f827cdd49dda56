"""Outside solvers: plug-ins with `solve` or `fit`. SciPy and scikit-learn are the witnesses."""

import signal
import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression, Ridge

import gdexp
from gdexp.errors import GdexpError
from gdexp.timing import Stopwatch
from tests.support import CHECKOUT, drawn, posix_only, read_csv, regression
from tests.test_docs import blocks

FILES = {title: text for _, title, text in blocks(CHECKOUT / "docs/extending.md")}
X, Y = regression(0, rows=60)
CLASSES = 1.0 * (Y + np.random.default_rng(1).standard_normal(60) > np.median(Y))
WEIGHTS = np.random.default_rng(2).uniform(0.2, 5, 60)
LOGISTIC = gdexp.Logistic(l2=0.05)


def from_the_manual(file, name):
    exec(FILES[file], names := {"__name__": __name__})
    return names[name]()


def solver(solve, **keys):
    return gdexp.Custom(method=type("Solver", (), {"solve": staticmethod(solve)})(), **keys)


def fitter(fit, **keys):
    return gdexp.Custom(method=type("Fitter", (), {"fit": staticmethod(fit)})(), **keys)


def with_wide_indices(x):
    rows = sparse.csr_array(x)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return rows


def solver_threads():
    return {thread for thread in threading.enumerate() if thread.daemon}


def descend(theta, objective, lr=0.3):
    """Gradient descent that never ends, in one array."""
    while True:
        theta -= lr * objective.gradient(theta)
        objective.record(theta)


@dataclass
class Descent:
    lr: float = 0.3

    def solve(self, theta, objective):
        descend(theta, objective, self.lr)


@dataclass
class Steps:
    lr: float = 0.3

    def step(self, theta, objective):
        return theta - self.lr * objective.gradient(theta)


@pytest.mark.parametrize(
    "keys", [{}, {"max_iter": 7}, {"max_epochs": 12}, {"stop": "gap", "tol": 1e-5}]
)
def test_a_solver_runs_as_the_same_steps_would(keys):
    threads = solver_threads()
    solved, stepped = (gdexp.fit(X, Y, gdexp.Custom(method=m(), **keys)) for m in (Descent, Steps))
    assert solved.status == stepped.status
    for name in ("step", "epoch", "gap"):
        np.testing.assert_allclose(solved.curve[name], stepped.curve[name], rtol=1e-9)
    assert solver_threads() == threads


def test_a_solvers_lr_is_tuned():
    tuned, best = (gdexp.fit(X, Y, m) for m in (Descent(lr="tune"), gdexp.Batch(lr="optimal")))
    assert tuned.status == "converged"
    assert tuned.metrics["epochs_to_99.999999"] <= 1.3 * best.metrics["epochs_to_99.999999"]


@pytest.mark.parametrize("method", ["L-BFGS-B", "CG", "trust-constr", "SLSQP"])
@pytest.mark.parametrize("records", [True, False])
def test_the_epochs_are_scipys_evaluations(method, records):
    results = []

    def solve(theta, objective):
        callback = objective.record if records else None
        found = optimize.minimize(objective.loss, theta, method=method, callback=callback)
        results.append(found)
        return found

    run = gdexp.fit(X, CLASSES, solver(solve, tol=0), LOGISTIC, standardize=False)
    assert run.metrics["epochs"] == results[-1].nfev
    np.testing.assert_array_equal(run.theta, results[-1].x)
    assert "by its own rule" in run.reason
    assert ("never called objective.record" in run.reason) != records


def test_a_solver_that_stops_early_has_stalled_and_gets_no_keys():
    def solve(theta, objective):
        def callback(intermediate_result):
            objective.record(intermediate_result)

        f = objective.loss_and_gradient
        optimize.minimize(f, theta, jac=True, callback=callback, options={"maxiter": 4})

    run = gdexp.minimize(gdexp.Rosenbrock(), optimizer=solver(solve))
    assert (run.status, run.iterations, run.advice) == ("stalled", 4, {})
    assert "its own tolerance" in run.reason


def test_the_advice_for_a_capped_solver_helps():
    method = from_the_manual("lbfgsb.py", "LBFGSB")
    for keys in ({"max_iter": 3}, {"max_epochs": 5}, {"tol": 0.5}):
        run = gdexp.minimize(gdexp.Rosenbrock(), optimizer=gdexp.Custom(method=method, **keys))
        assert run.status in ("max_iter", "stalled")
        keys |= {key.removeprefix("optimizer."): value for key, value in run.advice.items()}
        again = gdexp.minimize(gdexp.Rosenbrock(), optimizer=gdexp.Custom(method=method, **keys))
        np.testing.assert_allclose(again.theta, [1, 1], atol=1e-4)


@pytest.mark.parametrize("caught", [Exception, BaseException])
@pytest.mark.parametrize(("keys", "epochs"), [({"max_epochs": 9}, 9), ({"max_iter": 600}, 600)])
def test_the_caps_hold_a_solver_that_never_records_and_swallows_errors(caught, keys, epochs):
    def solve(theta, objective):
        while True:
            with suppress(caught):
                objective.loss(theta)

    run = gdexp.fit(X, Y, solver(solve, **keys))
    assert (run.status, run.metrics["epochs"]) == ("max_iter", epochs)
    assert "objective.record" in run.reason


def test_a_solver_that_records_one_point_for_ever_is_at_rest():
    def solve(theta, objective):
        theta -= np.linalg.solve(objective.hessian(theta), objective.gradient(theta))
        while True:
            objective.record(theta, "extra", more=1)

    run = gdexp.fit(X, Y, solver(solve))
    assert (run.status, run.iterations) == ("converged", 1)


@posix_only
def test_ctrl_c_unwinds_the_solver(request):
    # A test runner in the background ignores the signal.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, former))
    unwound, calls = threading.Event(), count()

    def solve(theta, objective):
        if next(calls):  # The first call is the warm-up.
            try:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                while True:
                    objective.loss(theta)
            finally:
                unwound.set()

    with pytest.raises(KeyboardInterrupt):
        gdexp.fit(X, Y, solver(solve, max_iter=10**15))
    assert unwound.wait(60)


@pytest.mark.parametrize(
    ("rows", "loss", "options"),
    [
        (np.asarray, LOGISTIC, {}),
        (np.asarray, LOGISTIC, {"intercept": False, "standardize": False}),
        (np.asarray, gdexp.Logistic(l2=3, reduction="sum"), {"sample_weight": WEIGHTS}),
        pytest.param(
            with_wide_indices, LOGISTIC, {"class_weight": "balanced"}, marks=pytest.mark.slow
        ),
    ],
)
def test_the_manuals_solvers_find_the_optimum(rows, loss, options):
    for file, name in (("lbfgsb.py", "LBFGSB"), ("liblinear.py", "Liblinear")):
        run = gdexp.fit(rows(X), CLASSES, from_the_manual(file, name), loss, **options)
        assert run.status == "converged", run.reason
        assert "seconds_to_99.9999" in run.metrics
        is_counted = name == "LBFGSB"
        assert ("epochs_to_99" in run.metrics) == (run.metrics["epochs"] > 0) == is_counted


def test_ridge_gets_the_standardized_target():
    def fit(X, y, budget, l2, weights):
        model = Ridge(alpha=l2 * len(y), copy_X=False).fit(X[:, 1:], y, weights)
        return [model.intercept_, *model.coef_]

    run = gdexp.fit(X, 100 * Y, fitter(fit), gdexp.LeastSquares(l2=0.3), sample_weight=WEIGHTS)
    assert (run.status, run.iterations) == ("converged", 1)


@pytest.mark.parametrize(
    ("C", "penalizes", "said"),
    [
        (1, False, "objective.l2 is 0.017, so"),  # It is 1/m.
        (1 / 3, True, "in which the intercept is penalized"),
        (1, True, "objective.l2 is 0.017 and the intercept"),
    ],
)
def test_the_verdict_names_the_problem_that_was_solved_instead(C, penalizes, said):
    def fit(X, y, budget):
        model = LogisticRegression(C=C, fit_intercept=not penalizes, max_iter=budget, tol=1e-9)
        model.fit(X if penalizes else X[:, 1:], y)
        return model.coef_ if penalizes else [*model.intercept_, *model.coef_[0]]

    run = gdexp.fit(X, CLASSES, fitter(fit), LOGISTIC, standardize=False)
    assert (run.status, run.advice) == ("stalled", {})
    assert said in run.reason


def test_a_fit_that_leaves_out_the_weights_is_told_so():
    fit = fitter(lambda X, y, budget: np.linalg.lstsq(X, y)[0])
    assert gdexp.fit(X, Y, fit).status == "converged"
    assert "add weights to the arguments" in gdexp.fit(X, Y, fit, sample_weight=WEIGHTS).reason


def test_a_fit_is_not_advised_a_start():
    class TwoWells:
        def loss(self, theta, X, y):
            return float((theta[0] ** 2 - 1) ** 2 + theta[1:] @ theta[1:])

        def gradient(self, theta, X, y):
            return [4 * theta[0] * (theta[0] ** 2 - 1), *2 * theta[1:]]

    run = gdexp.fit(X, Y, fitter(lambda X, y, budget: np.zeros(4)), TwoWells())
    assert (run.status, run.advice) == ("stalled", {})
    assert "saddle" in run.reason


def test_each_budget_is_a_point_with_the_time_of_its_own_run(monkeypatch):
    now, budgets = [0.0], []
    monkeypatch.setattr(Stopwatch.__init__, "__defaults__", (lambda: now[0],))

    def fit(X, y, budget):
        now[0] += budget if budgets else 1e6  # The first call imports.
        budgets.append(budget)
        theta = np.zeros(X.shape[1])
        for _ in range(budget):
            theta -= 0.3 * X.T @ (X @ theta - y) / len(y)
        X[:] = 0
        return theta

    run, stepped = gdexp.fit(X, Y, fitter(fit, max_iter=20)), gdexp.fit(X, Y, Steps())
    assert list(run.curve["step"]) == [0, *budgets[1:]] == [*range(9), 10, 12, 15, 18, 20]
    np.testing.assert_allclose(run.curve["gap"], stepped.curve["gap"][run.curve["step"]])
    np.testing.assert_array_equal(run.curve["seconds"], run.curve["step"])
    assert run.metrics["seconds_to_99"] == min(
        b for b in budgets if b >= stepped.metrics["epochs_to_99"]
    )
    assert (run.status, list(run.advice)) == ("max_iter", ["optimizer.max_iter"])


def test_a_level_takes_the_time_of_the_quickest_run_that_holds_it(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(Stopwatch.__init__, "__defaults__", (lambda: now[0],))

    def fit(X, y, budget):
        now[0] += {1: 5, 2: 9, 3: 7}[budget]
        return np.linalg.lstsq(X, y)[0] * (1 - 0.03**budget)

    run = gdexp.fit(X, Y, fitter(fit, max_iter=3))
    assert list(run.curve["seconds"]) == [0, 5, 9, 7]
    assert (run.metrics["seconds_to_99"], run.metrics["seconds_to_99.99"]) == (5, 7)


def test_a_solvers_clock_leaves_out_scoring_and_imports(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(Stopwatch.__init__, "__defaults__", (lambda: now[0],))
    calls = count()

    def square(x):
        now[0] += 1
        return x**2

    def solve(theta, objective):
        now[0] += 0 if next(calls) else 1e6
        while True:
            objective.record(theta := theta - objective.loss(theta) / 4 / theta)

    run = gdexp.minimize(square, 1.0, solver(solve, max_iter=30))
    np.testing.assert_array_equal(run.curve["seconds"], np.arange(31))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: solver(lambda theta, objective: None), "gave no θ"),
        (lambda: solver(lambda theta, objective: (theta, 1.0)), "returned a tuple"),
        (lambda: solver(lambda theta: theta), r"must take \(self, theta, objective\)"),
        (lambda: solver(descend, warmup=3), "cannot apply warmup"),
        (lambda: fitter(lambda X, y, budget: [1, 2, 3]), "3 numbers, where θ has 4"),
        (lambda: fitter(lambda X, y, budget, alpha: 0), "any of intercept"),
        (lambda: fitter(lambda X, y, budget: 0, max_epochs=3), "cannot apply max_epochs"),
    ],
)
def test_mistakes_are_named(make, said):
    with pytest.raises(GdexpError, match=said):
        gdexp.fit(X, Y, make())


@pytest.mark.slow
def test_a_race_on_a_users_file_is_stored_drawn_and_reproduced(project):
    for name in ("lbfgsb", "liblinear"):
        for file in (f"{name}.py", f"my_conf/optimizer/{name}.yaml"):
            project.write(file, FILES[file])
    rows = "".join(",".join(map(str, row)) + "\n" for row in np.c_[X, CLASSES])
    project.write("表.csv", f"a,b,c,y\n{rows}")
    words = "dataset=file dataset.path=表.csv objective=logistic objective.l2=0.05"
    words += " optimizer=liblinear,lbfgsb optimizer.max_epochs=50"
    project.run("--config-dir", "my_conf", "-m", *words.split())
    assert [row["status"] for row in project.results] == ["converged"] * 2
    steps = [point["step"] for point in read_csv(project.artifact(project.results[0], "curve.csv"))]
    assert steps[:4] == ["0", "1", "2", "3"]
    project.run("report")
    page = (project.folder / "report.html").read_text("utf-8")
    by_passes, by_time = (
        [
            trace
            for trace in drawn(page, f"The gap to the optimum{x}")
            if "liblinear" in trace["name"]
        ]
        for x in ("", " against time")
    )
    assert not by_passes
    assert by_time[0]["x"] == sorted(by_time[0]["x"])
    project.run("export", "-o", "paper")
    assert "2 runs identical" in project.run("reproduce", str(project.folder)).out
