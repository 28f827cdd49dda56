"""Copying the coming rows of a large, dense table side by side, to be read in order."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from gdexp.engine.arrays import Array, Indices, blocks, frozen, indices
from gdexp.engine.matrices import Dense
from gdexp.engine.models import ROWS_AHEAD, Linear, Model
from gdexp.engine.sampler import Order
from gdexp.jit import compiled

_LEAST_TABLE = 2**21  # numbers. A table below 16 MB is about as quick to read where it lies.
_STRETCH_NUMBERS, _MOST_NUMBERS = 2**19, 2**22  # A pack should hold 4 MB, and may hold 32.
# A batch that begins in a stretch may end beyond it. Those rows are packed twice, so a stretch
# must have many batches.
_LEAST_BATCHES = 8
_PIECES = 4  # A pack is filled in pieces, so that the cores can share the work evenly.


def _fill(model: Linear, rows: Indices, x: Array, y: Array, weights: Array) -> None:
    for i in range(len(rows)):
        model.fetch(rows[min(i + ROWS_AHEAD, len(rows) - 1)])
        row = np.uint64(rows[i])
        for j in indices(model.x.width):
            x[i, j] = model.x.value(row, j)  # type: ignore[arg-type]
        y[i], weights[i] = model.y[row], model.row_weights.of_row(row)


class Pack:
    """The rows at a stretch of places in an order, and a batch more. Its `fillers` copy them in."""

    def __init__(
        self, stretch: slice, rows: Indices, room: list[Array], fill: Callable[..., None]
    ) -> None:
        self.stretch, self.rows, room = stretch, rows, [table[: len(rows)] for table in room]
        self.x, self.y, self.weights = map(frozen, room)
        self.fillers = [
            partial(fill, rows[piece], *(table[piece] for table in room))
            for piece in blocks(slice(0, len(rows)), -(-len(rows) // _PIECES))
        ]


class Packer:
    """Makes the packs for batches of up to a given size. Each overwrites the last but one."""

    def __init__(self, table: Linear, order: Order, batch: int) -> None:
        self._table, self.order, self.batch = table, order, batch
        self._rows = max(_STRETCH_NUMBERS // table.x.width, _LEAST_BATCHES * batch)

    @staticmethod
    def suits(model: Model, batch: int) -> bool:
        if not (isinstance(model, Linear) and isinstance(model.x, Dense)):
            return False
        is_large = model.x.values.size >= _LEAST_TABLE
        return is_large and _LEAST_BATCHES * batch * model.x.width <= _MOST_NUMBERS

    def pack_at(self, place: int) -> Pack:
        """The pack from this place in the order on. It ends with the epoch, if not before."""
        rows = self.order.rest_of_epoch(place)
        self._rooms.reverse()
        stretch = slice(place, place + min(self._rows, len(rows)))
        return Pack(stretch, rows[: self._rows + self.batch], self._rooms[0], self._fill)

    @cached_property
    def _rooms(self) -> list[list[Array]]:
        rows, width = self._rows + self.batch, self._table.x.width
        return [[np.empty((rows, width)), np.empty(rows), np.empty(rows)] for _ in range(2)]

    @cached_property
    def _fill(self) -> Callable[..., None]:
        return partial(compiled(_fill, self._table, np.arange(0), *self._rooms[0]), self._table)
