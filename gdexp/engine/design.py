"""A table as the optimizer sees it."""

from functools import reduce
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, blocks, frozen
from gdexp.engine.coordinates import Coordinates
from gdexp.engine.moments import moments
from gdexp.engine.products import gram_of_block, weighted_gram
from gdexp.engine.rows import Rows, is_sparse
from gdexp.engine.threads import over_rows
from gdexp.engine.weights import Weights
from gdexp.errors import GdexpError
from gdexp.timing import Shared, once

_SMALLEST_TARGET = 1e-150  # The squares of smaller numbers vanish.
_DEVIATIONS_PER_MAD = 1.4826  # for normal data, whose two kinds of z-score then agree
_GRAM_BLOCK_CELLS, _LEAST_GRAM_ROWS = 2**17, 2048  # These fit the cache, and keep BLAS busy.
# A sparse column is centred only if its mean is this many deviations from 0, as a date's is. Left
# so, it could hardly be told from the intercept, and at most 1% of it is zeros to fill.
_LARGE_OFFSET = 10


def _center_and_scale(mean: Array, deviation: Array, centred: Any) -> tuple[Array, Array]:
    """What to take off each column, and what to divide it by.

    A constant column has no deviation, so it is scaled to 1 unless centring has made it 0.
    """
    center = mean * centred
    constant = np.where(center == mean, 1.0, np.abs(mean))
    return center, np.where(deviation > 0, deviation, constant)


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
            most = min(max(_LEAST_GRAM_ROWS, _GRAM_BLOCK_CELLS // self.size), self.count)
            room = np.empty((most, self.size))
            for block in blocks(span, most):
                rows = coordinates.rows(self.x[block], room[: block.stop - block.start])
                total[:-1] += gram_of_block(rows, self.weights.of_rows(block))
                total[-1] += targets[block] @ rows
            return total

        coordinates.rows(self.x[:1])
        total = reduce(np.add, over_rows(products, self.count, self.size))
        return total[:-1], total[-1]
