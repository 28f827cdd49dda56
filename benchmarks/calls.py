"""Single calls in a warm process."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import SGDRegressor

import gdexp
from benchmarks.measure import Row, frame, table, timed
from gdexp.data.datasets import File
from gdexp.data.prepare import load


def fit_sgd(scratch: Path, repeats: int) -> Iterator[Row]:
    peer = SGDRegressor(penalty=None, learning_rate="constant", eta0=1e-4, max_iter=20, tol=None)
    for shape in ((1_000_000, 10), (150_000, 130)):
        x, y = table(*shape)
        ours = partial(gdexp.fit, x, y, gdexp.SGD(lr=1e-4, max_epochs=20), standardize=False)
        np.testing.assert_allclose(ours().theta[1:], peer.fit(x, y).coef_, atol=0.04)
        work = "`fit`, SGD, 20 epochs on {:,} × {}".format(*shape)
        yield Row(
            work,
            timed(ours, repeats),
            "`SGDRegressor`",
            timed(partial(peer.fit, x, y), repeats),
            "4×",
        )


def fit_analytic(scratch: Path, repeats: int) -> Iterator[Row]:
    for shape in ((200_000, 100), (20_000, 1000), (200, 50_000)):
        x, y = table(*shape)
        ours = partial(gdexp.fit, x, y, gdexp.Analytic())
        peer = partial(np.linalg.lstsq, np.column_stack([np.ones(len(y)), x]), y)
        design = peer.args[0]  # Wide data has many solutions, but one set of fitted values.
        np.testing.assert_allclose(design @ ours().theta, design @ peer()[0], atol=1e-9)
        work = "`fit`, analytic on {:,} × {:,}".format(*shape)
        yield Row(work, timed(ours, repeats), "`numpy.linalg.lstsq`", timed(peer, repeats), "2×")


def fit_logistic(scratch: Path, repeats: int) -> Iterator[Row]:
    x, y = table(20_000, 10)
    design, labels = np.column_stack([np.ones(len(y)), x]), (y > 1) * 1.0

    def peer() -> np.ndarray:
        theta, curve = np.zeros(11), []
        for _ in range(2000):
            scores = design @ theta
            curve.append(np.mean(np.logaddexp(0, scores) - labels * scores))
            theta -= 0.01 * (1 / (1 + np.exp(-scores)) - labels) @ design / len(y)
        return theta

    optimizer = gdexp.Batch(lr=0.01, tol=0, max_iter=2000)
    ours = partial(gdexp.fit, x, labels, optimizer, gdexp.Logistic(), standardize=False)
    np.testing.assert_allclose(ours().theta, peer())
    work = "`fit`, logistic, 2,000 batch steps on 20,000 × 10"
    yield Row(work, timed(ours, repeats), "a NumPy loop", timed(peer, repeats), "4×")


def tuning(scratch: Path, repeats: int) -> Iterator[Row]:
    """The search and its run, beside ten runs at the η that it finds."""
    cancer, (x, y) = load_breast_cancer(return_X_y=True), table(100_000, 50)
    cases = {
        "`rmsprop` on breast_cancer": (cancer, gdexp.RMSProp(), gdexp.Logistic(l2=0.002)),
        "`batch` on 100,000 × 50": ((x, 1.0 * (y > 1)), gdexp.Batch(), gdexp.Logistic(l2=0.01)),
        "`sgd` on 100,000 × 50": ((x, y), gdexp.SGD(max_epochs=20), gdexp.LeastSquares()),
    }
    for name, (data, method, loss) in cases.items():
        ours = partial(gdexp.fit, *data, replace(method, lr="tune"), loss)
        tuned = ours()
        best = partial(gdexp.fit, *data, replace(method, lr=tuned.metrics["lr"]), loss)
        np.testing.assert_array_equal(tuned.theta, best().theta)
        work = f"`lr=tune`, {name}"
        yield Row(work, timed(ours, repeats), "10 × its best run", 10 * timed(best, repeats), "1×")


def read_csv(scratch: Path, repeats: int) -> Iterator[Row]:
    path = scratch / "table.csv"
    pa.csv.write_csv(pa.table(frame(1_000_000, 50)), path)
    ours = partial(load, File(path=path.name), path, gdexp.LeastSquares())
    peer = partial(pd.read_csv, path, engine="pyarrow")
    np.testing.assert_array_equal(ours().design.y, peer()["y"])
    yield Row(
        "Load a 1,000,000 × 50 CSV",
        timed(ours, repeats),
        "pandas with pyarrow",
        timed(peer, repeats),
        "0.67×",
    )
