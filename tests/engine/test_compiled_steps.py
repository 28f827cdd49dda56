"""Compiling never changes the steps of a built-in method."""

import itertools
import os
import shutil
import subprocess
import sys
from dataclasses import fields

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gdexp
from gdexp import jit
from gdexp.engine import arrays, snapshots, stepping
from gdexp.engine.design import Design
from gdexp.reference.problems import make_problem
from gdexp.solver.solve import iterate
from tests.support import CHECKOUT, METHODS, cases, regression, with_ones


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    """State passes through Python between chunks, so these runs have one in each pass or so."""
    monkeypatch.setattr(snapshots, "_LEAST_OPERATIONS", 1)
    monkeypatch.setattr(snapshots, "_CHEAP_OPERATIONS", 500)
    monkeypatch.setattr(stepping, "_MOST_OPERATIONS", 500)


@pytest.mark.parametrize(
    ("schedule", "share"),
    [
        ("cosine", lambda step: (1 + np.cos(np.pi * step / 200)) / 2),
        ("inverse_time", lambda step: 1 / (1 + 0.1 * step / 40)),
    ],
)
def test_averaged_sgd_follows_its_schedule_across_chunks(schedule, share):
    x, y = regression(2)
    theta, iterates = np.zeros(4), []
    for step in range(200):
        row = with_ones(x)[step % 40]
        theta = theta - 0.02 * share(step) * (row @ theta - y[step % 40]) * row
        iterates.append(theta)
    method = gdexp.SGD(lr=0.02, average=True, schedule=schedule, shuffle=False, max_epochs=5)
    assert_allclose(gdexp.fit(x, y, method, standardize=False).theta, np.mean(iterates, 0), 1e-11)


def test_sgd_on_all_of_a_sparse_table_is_batch_descent():
    x, y = sparse.random(200, 30, 0.1, "csr", random_state=0), np.sin(np.arange(200))
    design, theta = with_ones(x.toarray()), np.zeros(31)
    for _ in range(100):
        theta -= 0.5 * design.T @ (design @ theta - y) / 200
    method = gdexp.SGD(lr=0.5, batch_size=None, max_iter=100)
    assert_allclose(gdexp.fit(x, y, method, standardize=False).theta, theta, 1e-10)


CROSSED = {
    "batch_size": [1, 7, None],
    "average": [False, True],
    "schedule": ["constant", "cosine", "inverse_time"],
    "restart": [False, True],
}
DRAWN = {
    "init": ["auto", "random"],
    "shuffle": [False, True],
    "lr": ["auto", 0.02],
    "decay": [0.1, 2.0],
    "warmup": [0, 2],
    "beta": [0.5, 0.9],
    "beta1": [0.5, 0.9],
    "beta2": [0.9, 0.999],
    "rho": [0.9, 0.99],
    "eps": [1e-8, 0.1],
    "memory": [2, 10],
    "shrink": [0.3, 0.5],
    "sufficient": [0.1, 0.3],
}
ENDINGS = {"tol": 0.0, "stop": "step", "max_iter": 60, "max_epochs": 9.5}  # They change no step.


def variants(method, random):
    """Every crossing of the options that choose code, with each value of the others among them."""
    names = [field.name for field in fields(method)]
    assert set(names) <= {*CROSSED, *DRAWN, *ENDINGS}, "List the new option above."
    crossed = [name for name in names if name in CROSSED]
    points = list(itertools.product(*(CROSSED[name] for name in crossed)))
    points *= 2 if len(points) == 1 else 1
    turns = {name: random.permutation(len(points)) % 2 for name in names if name in DRAWN}
    for i, point in enumerate(points):
        drawn = {name: DRAWN[name][turn[i]] for name, turn in turns.items()}
        yield method(**dict(zip(crossed, point, strict=True)), **drawn, **ENDINGS)


def table(is_sparse, objective):
    x, y = regression(3, rows=20, columns=6)
    x *= np.random.default_rng(4).random(x.shape) < 0.5
    y, classes = (np.arange(20.0) % 2, 2) if objective.classifies else (y, 0)
    x = sparse.csr_array(x) if is_sparse else x
    design = Design(x, y, intercept=True, standardize=False, scale_target=False, classes=classes)
    return make_problem(objective, design)


TABLES = {
    "dense": (False, gdexp.LeastSquares(l2=0.1)),
    "sparse": (True, gdexp.LeastSquares(l2=0.1)),
    "sparse logistic": (True, gdexp.Logistic(l2=0.1)),
    "sparse lasso": (True, gdexp.LeastSquares(l1=0.1)),
}
PROXIMAL = [method for method in METHODS if method().traits.is_proximal]


@pytest.mark.parametrize(
    ("method", "name"),
    [
        *itertools.product(METHODS, ["dense"]),
        *itertools.product([gdexp.SGD, gdexp.SVRG, gdexp.Coordinate], ["sparse"]),
        *cases(METHODS, ["sparse logistic"], quick=lambda method, _: method is gdexp.Batch),
        *cases(
            PROXIMAL,
            ["sparse lasso"],
            quick=lambda method, _: method in (gdexp.FISTA, gdexp.SAGA, gdexp.Coordinate),
        ),
    ],
)
def test_every_method_takes_the_interpreters_steps(method, name, monkeypatch):
    """Options that are only values share a compilation, and so do most of the other tests."""
    problem = table(*TABLES[name])
    optimizers = list(variants(method, np.random.default_rng(0)))
    if method in (gdexp.Batch, gdexp.Momentum) and problem.quadratic:
        optimizers.append(method(lr="optimal", **ENDINGS))
    for seed, optimizer in enumerate(optimizers):
        compiled = iterate(problem, optimizer, seed).trace
        with monkeypatch.context() as patch:
            patch.setattr(numba.config, "DISABLE_JIT", True)
            interpreted = iterate(problem, optimizer, seed).trace
        # Once a search is at the optimum, rounding decides how many trials it makes.
        live = 1 + np.count_nonzero(interpreted.gaps > 1e-12)
        assert compiled.epochs[:live].tolist() == interpreted.epochs[:live].tolist(), optimizer
        assert_allclose(compiled.theta, interpreted.theta, 1e-8, 1e-10, err_msg=str(optimizer))
        assert_allclose(compiled.gaps[:live], interpreted.gaps[:live], 1e-7, 1e-12)


def test_an_allocation_in_a_built_in_kernel_is_named_in_one_line():
    with pytest.raises(
        TypeError, match=r"^A built-in kernel allocates at arrays.py, line \d+\..*$"
    ):
        jit.run_compiled(arrays.zeros, 3)


def python(code, folder=CHECKOUT, **variables):
    variables = os.environ | {"PYTHONPATH": str(folder)} | variables
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("variable", [{"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_CPU_NAME": "generic"}])
def test_numbas_own_switches_change_no_result(variable):
    code = """
import gdexp
from gdexp import jit
from gdexp.engine import elementary
print(*gdexp.fit([1, 2, 3, 4, 5], [3, 5, 8, 9, 12], gdexp.Analytic()).theta)
print(jit.run_compiled(elementary.exp.source, 600.0))
"""
    assert_allclose(list(map(float, python(code, **variable))), [0.8, 2.2, np.exp(600)], 5e-16)


def test_code_that_was_edited_after_its_import_is_not_cached_as_the_new(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(CHECKOUT / "gdexp", tmp_path / "gdexp", ignore=ignored)
    (tmp_path / "gdexp/methods/probe.py").write_text(
        "from gdexp import jit\ndef kernel(x): return helper(x)\n"
        "from gdexp.methods.edited import helper"
    )
    (tmp_path / "gdexp/methods/edited.py").write_text("def helper(x): return x + 1")
    load = "from gdexp.methods.probe import jit, kernel\n"
    edit = "open('gdexp/methods/edited.py', 'w').write('def helper(x): return x + 22')\n"
    run = "print(jit.run_compiled(kernel, 0))"
    cache = str(tmp_path / "cache")
    assert python(load + edit + run, tmp_path, NUMBA_CACHE_DIR=cache) == ["1"]
    assert python(load + run, tmp_path, NUMBA_CACHE_DIR=cache) == ["22"]
    assert list(tmp_path.rglob("*.nbi"))
