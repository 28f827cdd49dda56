"""`fit` beside the best solver of each standard problem."""

import sys
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import Lasso, LogisticRegression

import gdexp
from benchmarks import problems
from benchmarks.measure import Row, command, timed
from benchmarks.problems import Problem
from gdexp.tables.readers import read_table
from gdexp.tables.reading import Reading

Peers = dict[str, Callable[..., Any]]  # Each makes an estimator for a tolerance.
_ACCURACY, _PATIENCE = 1e-8, 5
warnings.filterwarnings("ignore", module="sklearn|celer|skglm|glum|benchmarks")


def _race(
    work: str,
    problem: Problem,
    peers: Peers,
    repeats: int,
    target: str,
    loosest: int = 1,
    patience: float = _PATIENCE,
) -> Row:
    """A peer gets the loosest tolerance that closes all but 1e-8 of the gap. gdexp certifies."""
    ours = partial(problem.fit, gdexp.Analytic())
    least = problem.loss(theta := problem.theta(ours()))
    gap, times = problem.loss(0 * theta) - least, {}
    for name, peer in peers.items():
        for tol in 10.0 ** -np.arange(loosest, 13):
            fit = partial((model := peer(tol=tol)).fit, problem.x, problem.y)
            if (seconds := timed(fit, 1)) > patience and tol < 0.1:
                break
            left = problem.loss(model.coef_) - least
            assert left > -1e-12 * gap
            if left <= _ACCURACY * gap:
                times[name] = timed(fit, repeats) if repeats > 1 else seconds
                break
    best = min(times, key=times.__getitem__)
    return Row(f"{work}: {problem.name}", timed(ours, repeats), best, times[best], target)


def _classifiers(*solvers: str) -> Peers:
    shared = partial(LogisticRegression, fit_intercept=False, max_iter=5000)
    return {f"`{solver}`": partial(shared, solver=solver) for solver in solvers}


def logistic_optimum(scratch: Path, repeats: int) -> Iterator[Row]:
    from glum import GeneralizedLinearRegressor

    for problem in problems.logistic():
        peers = _classifiers("lbfgs", "newton-cg", "liblinear")
        if problem.x.shape[1] > 2000:
            peers["`liblinear`, dual"] = partial(peers["`liblinear`"], dual=True)
        else:
            keys = {"alpha": problem.objective.l2, "l1_ratio": 0, "fit_intercept": False}
            glum = partial(GeneralizedLinearRegressor, family="binomial", **keys)
            peers |= _classifiers("newton-cholesky")
            peers["glum"] = lambda tol, glum=glum: glum(gradient_tol=tol)
        yield _race("Logistic optimum", problem, peers, repeats, "2×")
    peers = _classifiers("lbfgs", "newton-cg", "newton-cholesky")
    yield _race("Softmax optimum", problems.softmax(), peers, repeats, "1×")


def sparse_softmax(scratch: Path, repeats: int) -> Iterator[Row]:
    """At full size, only the solver that wins at a tenth of it gets a try."""
    small, large = (
        problems.sparse_softmax(30_000, 20_000),
        problems.sparse_softmax(300_000, 200_000),
    )
    peers = _classifiers("lbfgs", "newton-cg", "saga")
    yield (tenth := _race("Softmax optimum", small, peers, repeats, "1×"))
    best = {tenth.peer: peers[tenth.peer]}
    yield (whole := _race("Softmax optimum", large, best, 1, "1×", loosest=7, patience=np.inf))
    yield Row("Its growth", whole.ours, "10 × a tenth", 10 * tenth.ours, "1×")
    yield Row("Its peak memory, in GB", _peak(large), "10 × a tenth", 10 * _peak(small), "1×")


def _peak(problem: Problem) -> float:
    tracemalloc.start()
    problem.fit(gdexp.Analytic())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e9


def _by_scipy(problem: Problem, enough: float) -> None:
    """L-BFGS-B is told the loss at which it may stop, so it takes no step too many."""

    def stop(intermediate_result: OptimizeResult) -> None:
        if intermediate_result.fun <= enough:
            raise StopIteration

    start, lower = np.zeros(problem.x.shape[1]), problem.objective.lower
    keys = {"method": "L-BFGS-B", "options": {"ftol": 0, "gtol": 0}, "callback": stop}
    bounds = None if lower is None else Bounds(lower)
    assert minimize(problem.loss_and_gradient, start, jac=True, bounds=bounds, **keys).fun <= enough


def other_optima(scratch: Path, repeats: int) -> Iterator[Row]:
    for problem in problems.other_losses():
        ours = partial(problem.fit, gdexp.Analytic())
        least = problem.loss(theta := problem.theta(ours()))
        theirs = partial(_by_scipy, problem, least + _ACCURACY * (problem.loss(0 * theta) - least))
        times = timed(ours, repeats), timed(theirs, repeats)
        yield Row(f"Optimum: {problem.name}", times[0], "SciPy's L-BFGS-B", times[1], "")


def lasso_optimum(scratch: Path, repeats: int) -> Iterator[Row]:
    import celer
    import skglm

    targets = [(problems.wide_lasso(400, 6000), "1.5×"), *((p, "1×") for p in problems.lassos())]
    for problem, target in targets:
        solvers = {
            "celer": celer.Lasso,
            "skglm": skglm.Lasso,
            "`Lasso`": partial(Lasso, max_iter=20_000),
        }
        peers = {
            k: partial(v, problem.objective.l1, fit_intercept=False) for k, v in solvers.items()
        }
        yield _race("Lasso optimum", problem, peers, repeats, target)


def _same_epochs(
    work: str, problem: Problem, optimizer: Any, peer: Any, repeats: int, target: str
) -> Row:
    ours, theirs = partial(problem.fit, optimizer), partial(peer.fit, problem.x, problem.y)
    np.testing.assert_allclose(
        problem.loss(problem.theta(ours())), problem.loss(theirs().coef_), rtol=1e-3
    )
    times = timed(ours, repeats), timed(theirs, repeats)
    return Row(f"{work}: {problem.name}", times[0], "scikit-learn", times[1], target)


def saga(scratch: Path, repeats: int) -> Iterator[Row]:
    peer = LogisticRegression(solver="saga", tol=0, fit_intercept=False, max_iter=20)
    for problem in problems.logistic():
        optimizer = gdexp.SAGA(tol=0, max_epochs=20)
        yield _same_epochs("`saga`, 20 epochs", problem, optimizer, peer, repeats, "2×")


def coordinate(scratch: Path, repeats: int) -> Iterator[Row]:
    for problem in problems.lassos():
        peer = Lasso(problem.objective.l1, tol=0, fit_intercept=False, max_iter=1000)
        optimizer = gdexp.Coordinate(tol=0, max_iter=1000)
        yield _same_epochs("`coordinate`, 1,000 epochs", problem, optimizer, peer, repeats, "1.5×")


def read_libsvm(scratch: Path, repeats: int) -> Iterator[Row]:
    dump_svmlight_file(*problems.text(200_000), path := str(scratch / "text.svm"), zero_based=False)
    ours = partial(read_table, Path(path), Reading(path=path))
    np.testing.assert_array_equal(ours().x.data, load_svmlight_file(path)[0].data)
    times = timed(ours, repeats), timed(partial(load_svmlight_file, path), repeats)
    yield Row("Load a LIBSVM file of 200,000 texts", times[0], "scikit-learn", times[1], "1×")
    scripts = (
        "from gdexp.tables.readers import *; read_table(Path('text.svm'), Reading(path='t'))",
        "from sklearn.datasets import *; load_svmlight_file('text.svm')",
    )
    peaks = [command([sys.executable, "-c", script], scratch, watch=True) for script in scripts]
    yield Row("Its peak memory, in GB", peaks[0], "scikit-learn", peaks[1], "0.83×")
