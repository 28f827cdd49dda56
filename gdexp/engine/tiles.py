"""Products of a block of rows with many vectors at once, such as the θ of each run of a sweep.

The source fixes the order of every sum. So a vector's results have the same bits however many
others share the pass, which BLAS does not promise.

Scores and slopes stand in tables with a line for each vector and a column for each row.
"""

import numpy as np

from gdexp.engine.arrays import Array, frozen, zeros
from gdexp.engine.matrices import DOUBLES_PER_CACHE_LINE, Dense, Matrix, Sparse
from gdexp.jit import (
    Lanes,
    keeps_order,
    lanes,
    load,
    multiply_add,
    prefetch,
    spread,
    stack_array,
    store,
    store_sums,
)

Four = tuple[Lanes, Lanes, Lanes, Lanes]

_BLOCK_NUMBERS = 2048  # A dense block of 16 kB stays in the fastest cache, beside the vectors.
_LEAST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 16, 128  # Fewer repay no loop, and more crowd that cache.


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


class Tiles:
    """A matrix, with the layouts in which its products are quickest. Threads may share it."""

    x: Matrix
    block: int  # the most rows that it takes at a time

    def lines(self, vectors: int) -> int:
        """How many lines a table of scores needs for so many vectors, with their padding."""
        raise NotImplementedError

    def laid_out(self, vectors: Array) -> Array:
        """The vectors in the form in which `score` takes them and `add` gives their sums."""
        raise NotImplementedError

    def as_vectors(self, sums: Array, count: int) -> Array:
        """The reverse of `laid_out`."""
        raise NotImplementedError

    def score(self, first: int, count: int, vectors: Array, scores: Array) -> None:
        """Write the products of `count` rows, from row `first` on, to `scores`."""
        raise NotImplementedError

    def add(self, first: int, count: int, slopes: Array, sums: Array) -> None:
        """Add the same rows, weighted by each line of `slopes`, to that vector's sum."""
        raise NotImplementedError


def tiles_of(x: Matrix) -> Tiles:
    if isinstance(x, Dense):
        return _DenseTiles(x)
    assert isinstance(x, Sparse)
    return _SparseTiles(x)


class _DenseTiles(Tiles):
    """A tile is four rows by two vectors, and its columns fill the lanes.

    A tile may run past the end of a row or of a block, where it meets zeros in the vectors or the
    slopes. So that it never runs past the table, the last rows are read from a padded copy.
    """

    x: Dense

    def __init__(self, x: Dense) -> None:
        self.x, self.entries = x, x.values.reshape(-1)
        self.block = min(
            max(_BLOCK_NUMBERS // x.width // 8 * 8, _LEAST_BLOCK_ROWS), _MOST_BLOCK_ROWS
        )
        beyond = 3 * x.width + lanes()
        self.tail_start = max(len(self.entries) - self.block * x.width - beyond, 0)
        self.tail = frozen(np.append(self.entries[self.tail_start :], np.zeros(beyond)))

    def lines(self, vectors: int) -> int:
        return _rounded_up(vectors, 2)

    def laid_out(self, vectors: Array) -> Array:
        count, width = len(vectors), _rounded_up(self.x.width, lanes())
        padded = zeros(self.lines(count) * width).reshape(-1, width)
        padded[:count, : self.x.width] = vectors
        return padded

    def as_vectors(self, sums: Array, count: int) -> Array:
        return sums[:count, : self.x.width]

    def _from_row(self, first: int) -> Array:
        start = first * self.x.width
        if start < self.tail_start:
            return self.entries[start:]
        return self.tail[start - self.tail_start :]

    @keeps_order
    def score(self, first: int, count: int, vectors: Array, scores: Array) -> None:
        rows, width, padded = self._from_row(first), self.x.width, vectors.shape[1]
        for row in range(0, count, 4):
            for coming in range(first + self.block + row, first + self.block + row + 4):
                self.x.fetch(coming)
            for line in range(0, len(vectors), 2):
                nothing = spread(0.0)
                one = other = nothing, nothing, nothing, nothing
                for part in range(padded // lanes()):
                    x = _four(rows, row * width + part * lanes(), width)
                    at = line * padded + part * lanes()
                    one = _add_products(x, load(vectors, at), one)
                    other = _add_products(x, load(vectors, at + padded), other)
                store_sums(scores, line * self.block + row, one)
                store_sums(scores, (line + 1) * self.block + row, other)

    @keeps_order
    def add(self, first: int, count: int, slopes: Array, sums: Array) -> None:
        rows, width, padded = self._from_row(first), self.x.width, sums.shape[1]
        for line in range(len(slopes)):
            for row in range(count, _rounded_up(count, 4)):
                slopes[line, row] = 0.0
        for line in range(0, len(sums), 2):
            for row in range(0, count, 4):
                one, other = _spread_four(slopes, line, row), _spread_four(slopes, line + 1, row)
                for part in range(padded // lanes()):
                    x = _four(rows, row * width + part * lanes(), width)
                    at = line * padded + part * lanes()
                    store(sums, at, _add_weighted(x, one, load(sums, at)))
                    store(sums, at + padded, _add_weighted(x, other, load(sums, at + padded)))


def _four(rows: Array, at: int, width: int) -> Four:
    """The same columns of four rows."""
    a, b = load(rows, at), load(rows, at + width)
    return a, b, load(rows, at + 2 * width), load(rows, at + 3 * width)


def _spread_four(slopes: Array, line: int, row: int) -> Four:
    own = slopes[np.uint64(line)][np.uint64(row) :]
    return spread(own[0]), spread(own[1]), spread(own[2]), spread(own[3])


def _add_products(x: Four, vector: Lanes, sums: Four) -> Four:
    a, b = multiply_add(x[0], vector, sums[0]), multiply_add(x[1], vector, sums[1])
    return a, b, multiply_add(x[2], vector, sums[2]), multiply_add(x[3], vector, sums[3])


def _add_weighted(x: Four, weights: Four, total: Lanes) -> Lanes:
    total = multiply_add(x[1], weights[1], multiply_add(x[0], weights[0], total))
    return multiply_add(x[3], weights[3], multiply_add(x[2], weights[2], total))


class _SparseTiles(Tiles):
    """The vectors fill the lanes, so that an entry finds them side by side.

    A single vector is left unpadded, and takes the same sums with plain numbers.
    """

    x: Sparse

    def __init__(self, x: Sparse) -> None:
        self.x, self.block = x, _MOST_BLOCK_ROWS

    def lines(self, vectors: int) -> int:
        return 1 if vectors == 1 else _rounded_up(vectors, lanes())

    def laid_out(self, vectors: Array) -> Array:
        padded = zeros(self.x.width * self.lines(len(vectors))).reshape(self.x.width, -1)
        padded[:, : len(vectors)] = vectors.T
        return padded

    def as_vectors(self, sums: Array, count: int) -> Array:
        return sums[:, :count].T

    @keeps_order
    def score(self, first: int, count: int, vectors: Array, scores: Array) -> None:
        x, lines, room = self.x, vectors.shape[1], stack_array()
        for i in range(count):
            if lines == 1:
                total = 0.0
                for entry in x.entries(first + i):
                    total = multiply_add(x.values[entry], vectors[x.column(entry), 0], total)
                scores[0, i] = total
            elif i + 1 < count:
                self._fetch(first + i + 1, vectors)
            for part in range(lines // lanes()):
                totals = spread(0.0)
                for entry in x.entries(first + i):
                    at = np.int64(x.column(entry)) * lines + part * lanes()
                    totals = multiply_add(spread(x.values[entry]), load(vectors, at), totals)
                store(room, 0, totals)
                for lane in range(lanes()):
                    scores[part * lanes() + lane, i] = room[lane]

    @keeps_order
    def add(self, first: int, count: int, slopes: Array, sums: Array) -> None:
        x, lines, room = self.x, sums.shape[1], stack_array()
        for i in range(count):
            if lines == 1:
                slope = slopes[0, i]
                for entry in x.entries(first + i):
                    column = x.column(entry)
                    sums[column, 0] = multiply_add(x.values[entry], slope, sums[column, 0])
            elif i + 1 < count:
                self._fetch(first + i + 1, sums)
            for part in range(lines // lanes()):
                for lane in range(lanes()):
                    room[lane] = slopes[part * lanes() + lane, i]
                own = load(room, 0)
                for entry in x.entries(first + i):
                    at = np.int64(x.column(entry)) * lines + part * lanes()
                    store(sums, at, multiply_add(spread(x.values[entry]), own, load(sums, at)))

    def _fetch(self, row: int, table: Array) -> None:
        """Start loading the parts of a laid-out table that a row will need."""
        for at in range(0, table.shape[1], DOUBLES_PER_CACHE_LINE):
            for entry in self.x.entries(row):
                prefetch(table, np.int64(self.x.column(entry)) * table.shape[1] + at)
