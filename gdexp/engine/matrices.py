"""A design matrix as compiled steps see it: row by row, and entry by entry."""

from collections.abc import Iterable

import numpy as np

from gdexp.engine.arrays import Array, Indices, indices
from gdexp.engine.jit import prefetch

_DOUBLES_PER_CACHE_LINE = 8


class Matrix:
    """An entry is known by a position from `entries`. Offsets are unsigned, so loops vectorise."""

    width: int

    def entries(self, row: int) -> Iterable[int]:
        raise NotImplementedError

    def column(self, entry: int) -> np.uint64:
        raise NotImplementedError

    def value(self, row: int, entry: int) -> float:
        raise NotImplementedError

    def support(self, rows: Indices) -> Iterable[int]:
        """The columns in which these rows have entries."""
        raise NotImplementedError

    def weight(self, column: np.uint64) -> float:
        """The inverse of the share of the rows that have this column."""
        raise NotImplementedError

    def support_weight(self, column: np.uint64) -> float:
        """The mean `weight` of a column in the rows of the latest `support`."""
        raise NotImplementedError

    def fetch(self, row: int) -> None:
        """Shuffled rows of a large table come from main memory, so they are ordered early."""
        raise NotImplementedError

    def dot(self, row: int, vector: Array, offset: np.uint64) -> float:
        total = 0.0
        for entry in self.entries(row):
            total += self.value(row, entry) * vector[offset + self.column(entry)]
        return total

    def add(self, row: int, factor: float, out: Array, offset: np.uint64) -> None:
        for entry in self.entries(row):
            out[offset + self.column(entry)] += factor * self.value(row, entry)


class Dense(Matrix):
    def __init__(self, values: Array) -> None:
        self.values, self.width = values, values.shape[1]

    def entries(self, row: int) -> range:
        return indices(self.width)

    def column(self, entry: int) -> np.uint64:
        return np.uint64(entry)

    def value(self, row: int, entry: int) -> float:
        return self.values[np.uint64(row), entry]  # type: ignore[no-any-return]

    def support(self, rows: Indices) -> range:
        return indices(self.width)

    def weight(self, column: np.uint64) -> float:
        return 1.0

    def support_weight(self, column: np.uint64) -> float:
        return 1.0

    def fetch(self, row: int) -> None:
        line = _DOUBLES_PER_CACHE_LINE
        for j in range(0, min(self.width, 128) + line - 1, line):
            prefetch(self.values, row * self.width + j)
