"""The costly part of a gap: how far the rows' losses lie above their tangents at θ*."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from gdexp.engine.arrays import Array, Mask, blocks, frozen, indices, zeros
from gdexp.engine.design import Design
from gdexp.engine.lockstep import request
from gdexp.engine.loss import Loss
from gdexp.engine.matrices import matrix
from gdexp.engine.passes import in_passes, spans_of
from gdexp.engine.threads import in_parallel
from gdexp.engine.tiles import Tiles, tiles_of
from gdexp.engine.weights import Weights
from gdexp.jit import compiled

_BLOCK_SCORES = 2**16  # are worked on at a time, so that they stay in the cache
_BLOCK_ROWS = 2**11  # of a large table. Their work is many times that of a call from Python.
_FEW_COLUMNS = 0.2  # Where a smaller share of the columns has moved, they are copied out.


def _add_divergences(
    loss: Loss,
    scores: Array,
    slopes: Array,
    y: Array,
    weights: Weights,
    shifts: Array,
    room: Array,
    out: Array,
) -> None:
    for k in range(len(out)):
        out[k] += loss.bregman_divergence(scores, slopes, y, weights, shifts[k], room)


def _fill_products(tiles: Tiles, first_row: int, vectors: Array, room: Array, out: Array) -> None:
    for start in range(0, out.shape[1], tiles.block):
        count = min(tiles.block, out.shape[1] - start)
        tiles.score(first_row + start, count, vectors, room)
        for vector in indices(len(out)):
            for i in indices(count):
                out[vector, np.uint64(start) + i] = room[vector, i]


class Divergences:
    """The rows' total Bregman divergence from θ*, at which they have these scores and slopes."""

    def __init__(
        self, design: Design, loss: Loss, scores: Array, slopes: Array, is_large: bool
    ) -> None:
        self._design, self._loss, self._is_large = design, loss, is_large
        self._rows, y = design.matrix
        self._matrix, self._known = matrix(self._rows), (scores, slopes, y)
        self._tiles = tiles_of(self._matrix)
        self._spans = spans_of(self._matrix, design.count, loss.outputs())
        self._kernels: dict[object, Callable[..., None]] = {}

    def at(self, errors: Array) -> Array:
        """The divergence for each of these differences from θ*."""
        if self._design.sparse:
            return request(self._serve, errors, urgent=True)
        used = np.asarray(errors.reshape(-1, self._matrix.width).any(axis=0))
        if used.mean() < _FEW_COLUMNS:  # That is usual under l1.
            return self._by_blas(errors, used)
        if not self._is_large:  # No other run shares the pass, and BLAS needs no compiling.
            return self._by_blas(errors, slice(None))
        return request(self._serve, errors, urgent=True)

    def _by_blas(self, errors: Array, columns: Mask | slice) -> Array:
        x, moves = self._rows[:, columns], errors.reshape(-1, self._matrix.width)[:, columns]
        totals = np.zeros(len(errors))
        for block in blocks(slice(0, len(x)), max(256, _BLOCK_SCORES // len(moves))):
            self._add(block, moves @ x[block].T, totals)
        return totals

    def _serve(self, errors_of_runs: list[Array]) -> list[Array]:
        """Score the snapshots of several runs together."""
        totals = []
        for part in in_passes(np.concatenate(errors_of_runs), self._loss.outputs()):
            moves = part.reshape(-1, self._matrix.width)
            vectors = frozen(self._tiles.laid_out(moves))
            of_span = partial(self._of_span, vectors, len(moves))
            totals.append(reduce(np.add, in_parallel(of_span, self._spans)))
        ends = np.cumsum([len(errors) for errors in errors_of_runs])
        return np.split(np.concatenate(totals), ends[:-1])

    def _of_span(self, vectors: Array, count: int, span: slice) -> Array:
        tiles, totals = self._tiles, np.zeros(count // self._loss.outputs())
        scores = zeros(tiles.lines(count) * tiles.block).reshape(-1, tiles.block)
        room = np.empty(count * min(_BLOCK_ROWS, span.stop - span.start))
        for block in blocks(span, _BLOCK_ROWS):
            shifts = room[: count * (block.stop - block.start)].reshape(count, -1)
            self._run(_fill_products, tiles, block.start, vectors, scores, shifts)
            self._add(block, shifts, totals)
        return totals

    def _add(self, block: slice, shifts: Array, totals: Array) -> None:
        """`shifts` has the block's changes of score, for each output of each θ."""
        outputs, weights = self._loss.outputs(), self._design.weights.of_rows(block)
        known = (frozen(table[block].T) for table in self._known)
        room = np.empty((3, max(block.stop - block.start, outputs)))
        shifts = frozen(shifts).reshape(len(totals), outputs, -1)
        self._run(_add_divergences, self._loss, *known, weights, shifts, room, totals)

    def _run(self, kernel: Callable[..., None], *arguments: object) -> None:
        if kernel not in self._kernels:
            self._kernels[kernel] = compiled(kernel, *arguments)
        self._kernels[kernel](*arguments)
