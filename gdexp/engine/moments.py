"""The weighted mean and deviation of each column of a table."""

from functools import reduce
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, frozen, indices
from gdexp.engine.rows import Rows, is_sparse
from gdexp.engine.threads import over_rows
from gdexp.engine.weights import EQUAL_WEIGHTS, Weights
from gdexp.errors import GdexpError
from gdexp.jit import compiled, run_compiled

LARGEST_VALUE = 1e100  # Sums of squares of larger numbers could overflow.


def _sum_deviations(x: Array, weights: Weights, origin: Array, total: Array, size: Array) -> None:
    """For each column: the sum of its deviations from `origin`, and of their absolute values."""
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            deviation = weights.of_row(i) * (x[i, j] - origin[j])
            total[j] += deviation
            size[j] += abs(deviation)


def _sum_squares(x: Array, weights: Weights, mean: Array, factor: Array, total: Array) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            total[j] += weights.of_row(i) * ((x[i, j] - mean[j]) * factor[j]) ** 2


def _sum_stored(columns: Any, values: Array, weights: Weights, origin: Array, sums: Array) -> None:
    """For each column: its entries' weight, and their deviations and squared deviations."""
    for entry in indices(len(values)):
        j, weight = np.uint64(columns[entry]), weights.of_row(entry)
        deviation = values[entry] - origin[j]
        sums[j, 0] += weight
        sums[j, 1] += weight * deviation
        sums[j, 2] += weight * deviation**2


def moments(x: Rows, weights: Weights = EQUAL_WEIGHTS) -> tuple[Array, Array]:
    """Each column's mean and population deviation, accurate at any offset and scale."""
    if is_sparse(x):
        return _sparse_moments(x, weights)
    rows, columns = x.shape
    origin = x[0].copy()
    sum_deviations = compiled(_sum_deviations, x, weights, origin, origin, origin)
    sum_squares = compiled(_sum_squares, x, weights, origin, origin, origin)

    def deviations(span: slice) -> Array:
        sums = np.zeros((2, columns))
        sum_deviations(x[span], weights.of_rows(span), origin, sums[0], sums[1])
        return sums

    def squares(span: slice) -> Array:
        total = np.zeros(columns)
        sum_squares(x[span], weights.of_rows(span), mean, 1 / unit, total)
        return total

    shift, size = reduce(np.add, over_rows(deviations, rows, columns)) / rows
    _check_size(np.abs(origin) + size)
    mean, unit = origin + shift, np.where(size > 1e-300, size, 1.0)
    return mean, unit * np.sqrt(reduce(np.add, over_rows(squares, rows, columns)) / rows)


def _sparse_moments(x: Rows, weights: Weights) -> tuple[Array, Array]:
    rows, columns = x.shape
    _check_size(np.abs([x.data.min(initial=0), x.data.max(initial=0)]))
    places, is_full = np.ascontiguousarray(x.indices), np.zeros(columns, bool)
    if weights.differ:  # The weight of a column's zeros is a difference, which must be exactly 0.
        is_full = np.bincount(places, minlength=columns) == rows
        weights = weights.of_rows(np.repeat(np.arange(rows), np.diff(x.indptr)))

    def about(origin: Array) -> tuple[Array, Array]:
        sums = np.zeros((columns, 3))
        run_compiled(_sum_stored, places, frozen(x.data), weights, origin, sums)
        zeros = np.maximum(rows - sums[:, 0], 0) * ~is_full
        return (sums[:, 1] - zeros * origin) / rows, (sums[:, 2] + zeros * origin**2) / rows

    first_row = x[:1].toarray()[0]
    mean = first_row + about(first_row)[0]
    return mean, np.sqrt(about(mean)[1])


def _check_size(sizes: Array) -> None:
    if not np.all(sizes < LARGEST_VALUE):
        raise GdexpError(
            f"The data holds numbers beyond {LARGEST_VALUE:g}, whose squares overflow. "
            "Use larger units, or a lower dataset.degree."
        )
