"""The weights of a table's rows. Every weighted sum goes through this class."""

from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Place, frozen


class Weights:
    """Positive weights with a mean of 1. Equal weights are stored as none, and cost nothing."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @staticmethod
    def normalized(given: Array | None) -> "Weights":
        if given is None or (given == given[0]).all():
            return EQUAL_WEIGHTS
        shares = given / given.max()  # Their sum cannot overflow.
        return Weights(frozen(shares / shares.mean()))

    @property
    def differ(self) -> bool:
        return len(self.values) > 0

    def of_row(self, row: Place) -> float:
        return self.values[np.uint64(row)] if self.differ else 1.0

    def of_rows(self, rows: Any) -> "Weights":
        """The weights of a slice or a selection of the rows, whose mean need not be 1."""
        return Weights(frozen(self.values[rows])) if self.differ else self

    def times(self, table: Array, power: float = 1.0) -> Array:
        """Each row of a table or entry of a vector, times its weight to this power."""
        return np.asarray((table.T * self.values**power).T) if self.differ else table

    def mean(self, values: Any) -> float:
        return float(np.mean(self.times(values)))

    def median(self, values: Array) -> float:
        """With whole weights, it is the median of the repeated values."""
        if not self.differ:
            return float(np.median(values))
        order = np.argsort(values)
        shares = np.cumsum(self.values[order]) / self.values.sum()
        # Where half of the weight lies on each side, up to rounding, it is the middle of the two.
        middle = np.searchsorted(shares, [0.5 - 1e-12, 0.5 + 1e-12])
        return float(values[order[middle]].mean())

    def median_deviation(self, values: Array) -> float:
        """The median absolute deviation from the median, which outliers hardly move.

        Where most values are equal that is 0, and the mean absolute deviation has to do.
        """
        deviations = np.abs(values - self.median(values))
        return self.median(deviations) or self.mean(deviations)


EQUAL_WEIGHTS = Weights(frozen(np.empty(0)))
