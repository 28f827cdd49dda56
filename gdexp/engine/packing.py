"""Copying the coming rows of a large, dense table side by side, to be read in order."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Indices, blocks, frozen, indices
from gdexp.engine.matrices import Dense
from gdexp.engine.models import ROWS_AHEAD, Linear, Model
from gdexp.engine.sampler import Order
from gdexp.engine.weights import Weights
from gdexp.jit import compiled

_LEAST_TABLE = 2**21  # numbers. A table below 16 MB is about as quick to read where it lies.
_STRETCH_NUMBERS, _LARGEST_PACK = 2**20, 2**21  # A pack should hold 8 MB, and may hold 16.
# A batch that begins in a stretch may end beyond it. Those rows are packed twice, so a stretch
# must have many batches.
_BATCHES_IN_A_STRETCH = 8
_PIECES = 4  # A pack is filled in pieces, so that the cores can share the work evenly.


def _fill(model: Linear, rows: Indices, x: Array, y: Array, weights: Array) -> None:
    for i in range(len(rows)):
        model.fetch(rows[min(i + ROWS_AHEAD, len(rows) - 1)])
        row = np.uint64(rows[i])
        for j in indices(model.x.width):
            x[i, j] = model.x.value(row, j)  # type: ignore[arg-type]
        y[i], weights[i] = model.y[row], model.row_weights.of_row(row)


class Pack(NamedTuple):
    """The rows at a stretch of places in an order, and those of one batch more."""

    stretch: slice
    rows: Indices  # as the table numbers them
    copy: Linear  # a model of just these rows, once all of `fillers` have been called
    copied_rows: Indices  # as that model numbers them
    fillers: list[Callable[[], None]]


class Packer:
    """Makes the packs for batches of up to a given size. Each overwrites the last but one."""

    def __init__(self, table: Linear, order: Order, batch: int) -> None:
        self._table, self.order, self.batch = table, order, batch
        self._rows = max(_STRETCH_NUMBERS // table.x.width, _BATCHES_IN_A_STRETCH * batch)

    @staticmethod
    def suits(model: Model, batch: int) -> bool:
        if not (isinstance(model, Linear) and isinstance(model.x, Dense)):
            return False
        is_large = model.x.values.size >= _LEAST_TABLE
        return is_large and _BATCHES_IN_A_STRETCH * batch * model.x.width <= _LARGEST_PACK

    def pack_at(self, place: int) -> Pack:
        """The pack from this place in the order on. It ends with the epoch, if not before."""
        table, rows = self._table, self.order.rest_of_epoch(place)
        stretch = slice(place, place + min(self._rows, len(rows)))
        rows = rows[: self._rows + self.batch]
        self._buffers.reverse()
        x, y, weights = arrays = [array[: len(rows)] for array in self._buffers[0]]
        model = copy(table)
        model.x, model.y = Dense(x), frozen(y)
        model.row_weights = (
            Weights(frozen(weights)) if table.row_weights.differ else table.row_weights
        )
        fillers: list[Callable[[], None]] = [
            partial(self._fill, table, rows[piece], *(array[piece] for array in arrays))
            for piece in blocks(slice(0, len(rows)), -(-len(rows) // _PIECES))
        ]
        return Pack(stretch, rows, model, np.arange(len(rows)), fillers)

    @cached_property
    def _buffers(self) -> list[list[Array]]:
        rows, width = self._rows + self.batch, self._table.x.width
        return [[np.empty((rows, width)), np.empty(rows), np.empty(rows)] for _ in range(2)]

    @cached_property
    def _fill(self) -> Callable[..., None]:
        return compiled(_fill, self._table, np.arange(0), *self._buffers[0])
