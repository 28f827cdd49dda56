"""The design matrix, and the way between the user's units and the optimizer's."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, blocks, frozen, indices
from gdexp.engine.products import gram_of_block, weighted_gram
from gdexp.engine.rows import Rows, is_sparse
from gdexp.engine.threads import over_rows
from gdexp.engine.weights import EQUAL_WEIGHTS, Weights
from gdexp.errors import GdexpError
from gdexp.jit import compiled, run_compiled
from gdexp.timing import Shared, once

LARGEST_VALUE = 1e100  # Sums of squares of larger numbers could overflow.
_SMALLEST_TARGET = 1e-150  # The squares of smaller numbers vanish.
_DEVIATIONS_PER_MAD = 1.4826  # for normal data, whose two kinds of z-score then agree
_GRAM_BLOCK_CELLS, _LEAST_GRAM_ROWS = 2**17, 2048  # These fit the cache, and keep BLAS busy.
# A sparse column is centred only if its mean is this many deviations from 0, as a date's is. Left
# so, it could hardly be told from the intercept, and at most 1% of it is zeros to fill.
_LARGE_OFFSET = 10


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


def _rescale(x: Array, center: Array, factor: Array, out: Array) -> None:
    first_feature = np.uint64(out.shape[1] - x.shape[1])  # Unsigned indices let the loop vectorise.
    for i in range(x.shape[0]):
        out[i, 0] = 1.0
        for j in range(x.shape[1]):
            out[i, first_feature + np.uint64(j)] = (x[i, j] - center[j]) * factor[j]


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


def _center_and_scale(mean: Array, deviation: Array, centred: Any) -> tuple[Array, Array]:
    """What to take off each column, and what to divide it by.

    A constant column has no deviation, so it is scaled to 1 unless centring has made it 0.
    """
    center = mean * centred
    constant = np.where(center == mean, 1.0, np.abs(mean))
    return center, np.where(deviation > 0, deviation, constant)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Features as (x − center) / scale, after a leading 1 where there is an intercept.

    Where θ has a block for each of several `outputs`, each is converted alike.
    """

    intercept: bool
    center: Array
    scale: Array
    y_center: float = 0.0
    y_scale: float = 1.0
    outputs: int = 1

    @property
    def first_feature(self) -> int:
        """The position in θ of the first feature's coefficient, which follows any intercept."""
        return int(self.intercept)

    @property
    def is_identity(self) -> bool:
        return not self.center.any() and bool((self.scale == 1).all())

    def rows(self, x: Rows, out: Array | None = None) -> Rows:
        """The design matrix of these rows."""
        if is_sparse(x):
            return self._sparse_rows(x)
        out = np.empty((len(x), self.first_feature + x.shape[1])) if out is None else out
        run_compiled(_rescale, x, self.center, 1 / self.scale, out)
        return out

    def _sparse_rows(self, x: Rows) -> Rows:
        if len(centred := np.flatnonzero(self.center)):
            count = x.shape[0]
            filled = np.tile(self.center[centred], count), np.tile(centred, count)
            x = x - type(x)((*filled, len(centred) * np.arange(count + 1)), shape=x.shape)
        data = x.data if self.is_identity else x.data / self.scale[x.indices]
        columns, starts = x.indices, x.indptr
        if self.intercept:
            data = np.insert(data, starts[:-1], 1.0)
            columns = np.insert(columns + 1, starts[:-1], 0)
            starts = starts + np.arange(len(starts), dtype=starts.dtype)
        return type(x)((data, columns, starts), shape=(x.shape[0], self.first_feature + x.shape[1]))

    def targets(self, y: Array) -> Array:
        return (y - self.y_center) / self.y_scale

    def _by_output(self, vectors: Array) -> Array:
        return vectors.reshape(
            *vectors.shape[:-1], self.outputs, self.first_feature + len(self.scale)
        )

    def step_to_user(self, step: Array) -> Array:
        """Convert a change of θ, or a stack of them, to the user's units."""
        user = self._by_output(step * self.y_scale)
        user[..., self.first_feature :] /= self.scale
        if self.intercept:
            user[..., 0] -= user[..., 1:] @ self.center
        return user.reshape(step.shape)

    def to_user(self, theta: Array) -> Array:
        user = self._by_output(self.step_to_user(theta))
        user[..., : self.first_feature] += self.y_center
        return user.reshape(theta.shape)

    def from_user(self, user: Array) -> Array:
        theta = self._by_output(np.array(user))
        if self.intercept:
            theta[..., 0] += theta[..., 1:] @ self.center - self.y_center
        theta[..., self.first_feature :] *= self.scale
        return theta.reshape(user.shape) / self.y_scale

    def gradient_to_user(self, gradient: Array) -> Array:
        """Convert a gradient, or a stack of them, to one for θ in the user's units."""
        user = self._by_output(gradient / self.y_scale)
        user[..., self.first_feature :] *= self.scale
        if self.intercept:
            user[..., 1:] += user[..., :1] * self.center
        return user.reshape(gradient.shape)


def _balancing(y: Array, classes: int, sample_weights: Array | None) -> Array:
    """A weight for each class that evens out their totals, and keeps the sum of them."""
    totals = np.bincount(y.astype(int), sample_weights, classes)
    even = totals.sum() / np.count_nonzero(totals)
    return np.asarray(even / np.where(totals > 0, totals, even))


class Design(Shared):
    """A table of features, its target and its weights, with the work that runs on it can share.

    θ is seen in three coordinates. It is reported in the user's units. `standard` coordinates are
    z-scores, in which the optimum is found. `coordinates` are those in which the optimizer steps,
    which are the z-scores too, unless `standardize` is off.
    """

    def __init__(
        self,
        x: Rows,
        y: Array,
        *,
        intercept: bool,
        standardize: bool,
        scale_target: bool,
        robust_target: bool = False,
        classes: int = 0,
        sample_weights: Array | None = None,
        balanced: bool = False,
    ) -> None:
        """A `robust_target` is standardized by its median and its median absolute deviation.

        `sample_weights` are positive. `balanced` gives every class the same total weight.
        """
        super().__init__()
        self.sparse, self.classes = is_sparse(x), classes
        self.x, self.y = x if self.sparse else frozen(x), frozen(y)
        self.intercept, self.standardize, self.scale_target = intercept, standardize, scale_target
        self.count, self.size = len(y), int(x.shape[1]) + intercept
        self.robust_target, self.sample_weights = robust_target, sample_weights
        self._class_weights = _balancing(self.y, classes, sample_weights) if balanced else None
        self.weights = self.weights_of(self.y, sample_weights)
        self.total_weight = float(self.count if sample_weights is None else sample_weights.sum())
        if self.sparse and not (intercept or x.data.any()):
            raise GdexpError(
                "Every feature is 0 in every row, and there is no intercept, so there is nothing "
                "to fit. Check the table."
            )

    def weights_of(self, y: Array, sample_weights: Array | None) -> Weights:
        """The weights in the loss of these rows, which may be held-out ones."""
        if self._class_weights is None:
            return Weights.normalized(sample_weights)
        by_class = self._class_weights[y.astype(int)]
        return Weights.normalized(by_class if sample_weights is None else by_class * sample_weights)

    @once
    def moments(self) -> tuple[Array, Array]:
        """Each feature's mean and deviation."""
        return moments(self.x, self.weights)

    @once
    def standard(self) -> Coordinates:
        mean, deviation = self.moments
        centred = (np.abs(mean) > _LARGE_OFFSET * deviation) if self.sparse else True
        center, scale = _center_and_scale(mean, deviation, self.intercept & centred)
        if not self.scale_target:
            return Coordinates(self.intercept, center, scale)
        target = moments(frozen(self.y[:, None]), self.weights)
        if self.robust_target:
            spread = _DEVIATIONS_PER_MAD * self.weights.median_deviation(self.y)
            target = np.array([self.weights.median(self.y)]), np.array([spread])
        (y_center,), (y_scale,) = _center_and_scale(*target, self.intercept)
        if y_scale < _SMALLEST_TARGET:
            raise GdexpError(
                f"The target varies by less than {_SMALLEST_TARGET:g}, so its squares vanish. "
                "Use smaller units."
            )
        return Coordinates(self.intercept, center, scale, float(y_center), float(y_scale))

    @once
    def coordinates(self) -> Coordinates:
        if self.standardize:
            return self.standard
        features = self.x.shape[1]
        return Coordinates(self.intercept, np.zeros(features), np.ones(features))

    @once
    def matrix(self) -> tuple[Rows, Array]:
        """The rows and targets that the optimizer sees."""
        rows = self.rows_in(self.coordinates)
        return rows, self.coordinates.targets(self.y)

    def rows_in(self, coordinates: Coordinates) -> Rows:
        """The whole design matrix in some coordinates."""
        if self.sparse:
            return coordinates.rows(self.x)
        if coordinates.is_identity and not self.intercept:
            return self.x
        out = np.empty((self.count, self.size))
        coordinates.rows(self.x[:1])  # Compiles here, where the stopwatch can leave it out.
        over_rows(lambda span: coordinates.rows(self.x[span], out[span]), *out.shape)
        return frozen(out)

    @once
    def standard_gram(self) -> tuple[Array, Array]:
        return self._gram(self.standard)

    @once
    def gram(self) -> tuple[Array, Array]:
        """XᵀWX and XᵀWy in the optimizer's coordinates."""
        return self.standard_gram if self.standardize else self._gram(self.coordinates)

    def _gram(self, coordinates: Coordinates) -> tuple[Array, Array]:
        targets = self.weights.times(coordinates.targets(self.y))
        if self.sparse:
            rows = coordinates.rows(self.x)
            return weighted_gram(rows, self.weights.times(np.ones(self.count))), targets @ rows

        def products(span: slice) -> Array:
            """A block at a time, so that the whole design need not be in memory."""
            total = np.zeros((self.size + 1, self.size))
            for block in blocks(span, max(_LEAST_GRAM_ROWS, _GRAM_BLOCK_CELLS // self.size)):
                rows = coordinates.rows(self.x[block])
                total[:-1] += gram_of_block(rows, self.weights.of_rows(block))
                total[-1] += targets[block] @ rows
            return total

        coordinates.rows(self.x[:1])
        total = reduce(np.add, over_rows(products, self.count, self.size))
        return total[:-1], total[-1]
