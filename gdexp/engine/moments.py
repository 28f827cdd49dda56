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
# A variance from squares about a point this many deviations off the mean has lost two digits.
_FARTHEST_ORIGIN = 10


def _add_powers(x: Array, weights: Weights, origin: Array, factor: Array, sums: Array) -> None:
    """For each column: the sums of d, |d| and d², where d = (x − origin)·factor."""
    total, size, squares = sums[0], sums[1], sums[2]
    for i in range(x.shape[0]):
        weight = weights.of_row(i)
        for j in range(x.shape[1]):
            deviation = (x[i, j] - origin[j]) * factor[j]
            total[j] += weight * deviation
            size[j] += weight * abs(deviation)
            squares[j] += weight * deviation * deviation


def _sum_stored(columns: Any, values: Array, weights: Weights, origin: Array, sums: Array) -> None:
    """For each column: its entries' weight, and their deviations and squared deviations."""
    for entry in indices(len(values)):
        j, weight = np.uint64(columns[entry]), weights.of_row(entry)
        deviation = values[entry] - origin[j]
        sums[j, 0] += weight
        sums[j, 1] += weight * deviation
        sums[j, 2] += weight * deviation**2


def moments(x: Rows, weights: Weights = EQUAL_WEIGHTS) -> tuple[Array, Array]:
    """Each column's mean and population deviation, accurate at any offset and scale.

    One pass sums the deviations from a guess of the mean, and a second their squares about the
    mean itself. A sparse table is spared the second where the guess has cost no digits.
    """
    if is_sparse(x):
        return _sparse_moments(x, weights)
    origin, ones = x[0].copy(), np.ones(x.shape[1])
    add_powers = compiled(_add_powers, x, weights, origin, ones, np.zeros((3, 1)))

    def about(origin: Array, unit: Array) -> Array:
        def work(span: slice) -> Array:
            sums = np.zeros((3, len(origin)))
            add_powers(x[span], weights.of_rows(span), origin, 1 / unit, sums)
            return sums

        return np.asarray(reduce(np.add, over_rows(work, *x.shape)) / len(x))

    shift, size, _ = about(origin, ones)
    _check_size(np.abs(origin) + size)
    mean = origin + shift
    unit = np.where(size > 1e-300, size, 1.0)
    return mean, unit * np.sqrt(about(mean, unit)[2])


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

    # The guess is 0 for a column that has a 0 at either end, and exact for one that is constant.
    origin = x[:1].toarray()[0] * (x[-1:].toarray()[0] != 0)
    shift, square = about(origin)
    mean = origin + shift
    return mean, np.sqrt(square - shift**2 if _is_near(shift, square) else about(mean)[1])


def _is_near(shift: Array, square: Array) -> bool:
    """Whether a mean deviation and a mean square give every column's variance to enough digits."""
    return bool((shift**2 <= _FARTHEST_ORIGIN**2 * (square - shift**2)).all())


def _check_size(sizes: Array) -> None:
    if not np.all(sizes < LARGEST_VALUE):
        raise GdexpError(
            f"The data holds numbers beyond {LARGEST_VALUE:g}, whose squares overflow. "
            "Use larger units, or a lower dataset.degree."
        )
