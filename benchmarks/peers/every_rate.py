"""A sweep that descends at every η at once, with θ as a matrix. It tracks and judges nothing.

It prints the last loss of each η. The table's last column is the target, and there is no intercept.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("library", choices=["numpy", "jax"])
parser.add_argument("table")
parser.add_argument("loss", choices=["logistic", "least_squares"])
parser.add_argument("--batch-size", type=int, help="all rows if it is left out")
parser.add_argument("--epochs", type=int, required=True)
parser.add_argument("--rates", type=float, nargs="+", required=True)
options = parser.parse_args()
rates = np.array(options.rates)


def stepped(exp: Callable[[Any], Any], theta: Any, x: Any, y: Any) -> Any:
    predicted = 1 / (1 + exp(-(x @ theta))) if options.loss == "logistic" else x @ theta
    return theta - x.T @ (predicted - y[:, None]) * (rates / len(y))


def numpy_epoch(theta: Any, x: Any, y: Any, batches: Any) -> Any:
    for rows in [slice(None)] if batches is None else batches:
        theta = stepped(np.exp, theta, x[rows], y[rows])
    return theta


def jax_epoch(theta: Any, x: Any, y: Any, batches: Any) -> Any:
    step = partial(stepped, jax.numpy.exp)
    if batches is None:
        return step(theta, x, y)
    return jax.lax.scan(lambda at, rows: (step(at, x[rows], y[rows]), None), theta, batches)[0]


frame = pd.read_parquet(options.table)
x, y = np.ascontiguousarray(frame.iloc[:, :-1], float), frame.iloc[:, -1].to_numpy(float)
epoch, data = numpy_epoch, (x, y)
if options.library == "jax":
    import jax

    jax.config.update("jax_enable_x64", True)
    epoch, data = jax.jit(jax_epoch), jax.device_put(data)

theta, random, size = (
    np.zeros((x.shape[1], len(rates))),
    np.random.default_rng(0),
    options.batch_size,
)
for _ in range(options.epochs):
    order = random.permutation(len(y))[: len(y) // size * size].reshape(-1, size) if size else None
    theta = epoch(theta, *data, order)

scores = x @ np.asarray(theta)
if options.loss == "logistic":
    print(*np.mean(np.logaddexp(0, scores) - y[:, None] * scores, axis=0))
else:
    print(*np.mean((scores - y[:, None]) ** 2, axis=0) / 2)
