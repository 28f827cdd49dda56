"""Runs that go through a large table together, held against NumPy and against themselves alone."""

import threading
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit, softmax

import gdexp
from gdexp.engine import lockstep, packing, passes
from gdexp.engine.design import Design
from gdexp.engine.matrices import matrix
from gdexp.engine.objective import Objective
from gdexp.engine.sampler import Order, Sampler
from gdexp.engine.tiles import tiles_of
from gdexp.reference.problems import make_problem
from gdexp.solver.solve import iterate, solve
from gdexp.verdict import noise

ROWS = 60_001  # Just enough for a large table, and no multiple of a tile.


@cache
def table(classes=2, sparse=False):
    random = np.random.default_rng(0)
    x = random.standard_normal((ROWS, 7))
    x = x * (random.random(x.shape) < 0.5) if sparse else x
    y = (x @ random.standard_normal((7, classes)) + random.gumbel(size=(ROWS, classes))).argmax(1)
    return scipy.sparse.csr_array(x) if sparse else x, y * 1.0


def problem_of(objective=None, classes=2, sparse=False, **keys):
    x, y = table(classes, sparse)
    raw = {"intercept": False, "standardize": False, "scale_target": False, "classes": classes}
    problem = make_problem(objective or gdexp.Logistic(l2=0.01), Design(x, y, **raw, **keys))
    assert problem.is_large
    return problem


def swept(problem, optimizers):
    tasks = [partial(solve, problem, optimizer, 0) for optimizer in optimizers]
    return lockstep.together(problem, tasks, workers=2)


def assert_same_bits(found, alone):
    assert found.status == alone.status
    np.testing.assert_array_equal(found.theta, alone.theta)
    for name in ("step", "epoch", "loss", "gap"):
        np.testing.assert_array_equal(found.curve[name], alone.curve[name])
    times = {name: 0 for name in found.metrics if "seconds" in name}
    assert found.metrics.keys() == alone.metrics.keys()
    assert found.metrics | times == alone.metrics | times


@pytest.mark.parametrize("sparse", [False, True])
def test_tiles_give_the_products_and_the_same_bits_in_any_company(sparse):
    def products(tiles, rows, vectors, slopes):
        laid_out = tiles.laid_out(vectors)
        scores, sums = np.empty((len(vectors), rows)), tiles.laid_out(0 * vectors)
        room = np.zeros((tiles.lines(len(vectors)), tiles.block))
        for first in range(0, rows, tiles.block):
            count = min(tiles.block, rows - first)
            gdexp.jit.run_compiled(_score, tiles, first, count, laid_out, room)
            scores[:, first : first + count] = room[: len(vectors), :count]
            room[: len(vectors), :count] = slopes[:, first : first + count]
            gdexp.jit.run_compiled(_add, tiles, first, count, room, sums)
        return scores, tiles.as_vectors(sums, len(vectors))

    random = np.random.default_rng(1)
    for _ in range(25):
        rows, width, count = random.integers(1, [300, 40, 20])
        x = random.standard_normal((rows, width)) * (random.random((rows, width)) < 0.7)
        tiles = tiles_of(matrix(scipy.sparse.csr_array(x) if sparse else x))
        vectors, slopes = random.standard_normal((count, width)), random.random((count, rows))
        scores, sums = products(tiles, int(rows), vectors, slopes)
        np.testing.assert_allclose(scores, vectors @ x.T, atol=1e-12)
        np.testing.assert_allclose(sums, slopes @ x, atol=1e-12)
        alone = products(tiles, int(rows), vectors[-1:], slopes[-1:])
        np.testing.assert_array_equal(alone[0][0], scores[-1])
        np.testing.assert_array_equal(alone[1][0], sums[-1])


def _score(tiles, first, count, vectors, scores):
    tiles.score(first, count, vectors, scores)


def _add(tiles, first, count, slopes, sums):
    tiles.add(first, count, slopes, sums)


@pytest.mark.parametrize(
    ("classes", "sparse", "weighted"),
    [(2, False, False), pytest.param(3, True, True, marks=pytest.mark.slow)],
)
def test_full_batches_share_their_passes_and_take_numpys_steps(
    classes, sparse, weighted, monkeypatch
):
    (x, y), rates = table(classes, sparse), [0.1, 0.5, 1.0, 2.0, 3.0]
    weights = 1 + np.arange(ROWS) % 3 * 1.0 * weighted
    problem = problem_of(None, classes, sparse, sample_weights=weights if weighted else None)
    optimizers = [gdexp.Batch(lr=lr, tol=0, max_iter=40 - k) for k, lr in enumerate(rates)]
    served, one_pass = [], passes.Passes._one_pass
    monkeypatch.setattr(
        passes.Passes, "_one_pass", lambda *a: served.append(len(a[1])) or one_pass(*a)
    )
    outcomes = swept(problem, optimizers)
    assert served.count(len(rates)) > 25

    for optimizer, outcome in zip(optimizers, outcomes, strict=True):
        theta, losses = np.zeros((7, classes if classes > 2 else 1)), []
        for _ in range(optimizer.max_iter + 1):
            last = theta
            chances = softmax(x @ theta, axis=1) if classes > 2 else expit(x @ theta)
            errors = chances - (y[:, None] == np.arange(classes)[-theta.shape[1] :])
            own = 1 - np.abs(errors).sum(axis=1) / (2 if classes > 2 else 1)
            losses.append(np.average(-np.log(own), weights=weights) + 0.01 * (theta**2).sum() / 2)
            gradient = x.T @ (errors * weights[:, None]) / weights.sum() + 0.01 * theta
            theta = theta - optimizer.lr * gradient
        np.testing.assert_allclose(outcome.theta, last.T.ravel(), atol=1e-12)
        curve, gaps = outcome.curve, np.array(losses) - outcome.metrics["optimal_loss"]
        np.testing.assert_allclose(curve["loss"], np.array(losses)[curve["step"]], rtol=1e-10)
        held = np.flatnonzero(gaps <= 0.01 * gaps[0])
        assert outcome.metrics.get("epochs_to_99") == (held[0] if held.size else None)
        assert_same_bits(outcome, solve(problem, optimizer, 0))


@pytest.mark.parametrize(
    "method",
    [
        partial(gdexp.SGD, batch_size=8),
        pytest.param(gdexp.SAGA, marks=pytest.mark.slow),
        pytest.param(gdexp.SVRG, marks=pytest.mark.slow),
        pytest.param(partial(gdexp.Adam, batch_size=30), marks=pytest.mark.slow),
    ],
)
def test_sampling_runs_share_their_packs_and_keep_their_bits(method, monkeypatch):
    problem = problem_of(sample_weights=1.0 + np.arange(ROWS) % 3)
    optimizers = [method(lr=lr, max_epochs=4 + lr % 1) for lr in (1e-3, 1e-2, 0.1, 0.3, 0.7, 1e4)]
    optimizers.append(method(lr=0.01, max_epochs=3, batch_size=101))
    readers, read = defaultdict(set), Objective.read_from

    def noted(objective, pack, is_filled):
        readers[pack.stretch.start, is_filled].add(objective)
        read(objective, pack, is_filled)

    with monkeypatch.context() as patch:  # Alone, they read so small a table where it lies.
        patch.setattr(packing, "_LEAST_TABLE", 1)
        patch.setattr(packing, "_STRETCH_NUMBERS", 2**14)
        patch.setattr(Objective, "read_from", noted)
        outcomes = swept(problem, optimizers)
    assert max(map(len, readers.values())) == len(optimizers)
    for optimizer, outcome in zip(optimizers, outcomes, strict=True):
        assert_same_bits(outcome, solve(problem, optimizer, 0))


def test_a_thinned_curve_still_gives_the_cost_to_three_digits():
    (x, y), batch, lr = table(), 8, 0.01
    optimizer = gdexp.SGD(lr=lr, batch_size=batch, shuffle=False, max_epochs=2)
    outcome = solve(problem_of(), optimizer, 0)
    thetas = [np.zeros(7)]
    for first in range(0, ROWS // 2, batch):
        rows, theta = slice(first, first + batch), thetas[-1]
        gradient = (expit(x[rows] @ theta) - y[rows]) @ x[rows] / batch + 0.01 * theta
        thetas.append(theta - lr * gradient)

    def gap(theta):
        loss = np.mean(np.logaddexp(0, x @ theta) - y * (x @ theta)) + 0.01 * theta @ theta / 2
        return loss - outcome.metrics["optimal_loss"]

    step = round(outcome.metrics["epochs_to_99"] * ROWS / batch)
    assert len(outcome.curve["step"]) < 40
    assert np.abs(outcome.curve["step"] / step - 1).min() > 0.01  # No point of the curve is near.
    level, slack = 0.01 * gap(thetas[0]), 1 + step // 400
    assert gap(thetas[step - slack]) > level >= gap(thetas[step + slack - 1])


@pytest.mark.parametrize(
    ("optimizer", "status"),
    [
        # The flow's slowest direction has a curvature near 0.1, so it needs a time of about 50.
        (gdexp.SGD(lr=1e-4), "max_iter"),
        (gdexp.SGD(lr=0.02), "noise_floor"),
        (gdexp.SGD(lr=0.7), "noise_floor"),
        (gdexp.SGD(lr=1e-4, schedule="cosine"), "max_iter"),
        (gdexp.SGD(lr=3, schedule="cosine"), "noise_floor"),
    ],
)
def test_noise_is_told_from_a_slow_descent_on_few_points(optimizer, status, monkeypatch):
    monkeypatch.setattr(noise, "RERUN_BUDGET", 10**6)  # So large a table allows no reruns.
    monkeypatch.setattr(noise, "_jitters", lambda run: False)
    outcome = solve(problem_of(), replace(optimizer, batch_size=8, max_epochs=4), 0)
    assert outcome.status == status


def test_a_short_run_keeps_the_points_that_its_verdict_reads():
    """Its gap jitters around a floor, which exact gradients would close."""
    outcome = solve(problem_of(), gdexp.SGD(lr=0.1, batch_size=8, max_epochs=1), 0)
    epochs = outcome.curve["epoch"]
    assert (epochs >= 0.25).sum() >= np.log(4) / np.log(1.1)
    assert outcome.status == "noise_floor"


def test_steps_past_the_end_do_not_count_as_a_runs_work():
    problem = problem_of()
    run = iterate(problem, gdexp.Batch(lr=1, tol=1e-3), 0)
    assert run.objective.work > run.iterations * ROWS
    assert run.operations == run.iterations * ROWS * problem.row_cost(False)


def test_a_run_whose_request_fails_does_so_alone():
    def serve(tasks):
        return [1 / task for task in tasks]

    def run(task):
        with lockstep.in_lockstep():
            try:
                return [lockstep.request(serve, task) for _ in range(task + 1)]
            except ZeroDivisionError:
                return "failed"

    found = lockstep.together(problem_of(), [partial(run, task) for task in (1, 0, 2)], workers=2)
    assert found == [[1, 1], "failed", [0.5, 0.5, 0.5]]


def test_an_error_in_one_task_ends_the_others_soon():
    problem, before = problem_of(), threading.active_count()

    def fail():
        raise KeyboardInterrupt

    endless = partial(solve, problem, gdexp.Batch(lr=1e-9, tol=0, max_iter=10**12), 0)
    with pytest.raises(KeyboardInterrupt):
        lockstep.together(problem, [fail, endless, endless], workers=2)
    assert threading.active_count() <= before + 2  # The pool for spans of rows may be new.


@pytest.mark.parametrize(("rows", "batch"), [(7, 3), (70_001, 1000), (70_001, 69_000)])
def test_each_epoch_takes_every_row_once_whoever_shares_its_order(rows, batch):
    def epochs(sampler):
        steps = -(-rows // batch)
        return [
            np.concatenate([sampler.take(batch).copy() for _ in range(steps)]) for _ in range(3)
        ]

    first, second = (epochs(Sampler(Order(rows, 5), batch)) for _ in range(2))
    assert all(np.array_equal(np.sort(order), np.arange(rows)) for order in first)
    assert not np.array_equal(first[0], first[1])
    np.testing.assert_array_equal(first, second)
