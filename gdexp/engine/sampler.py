"""The order in which a run takes the rows: every one once in each epoch."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache, partial
from weakref import WeakValueDictionary

import numpy as np

from gdexp.engine.arrays import Array, Indices, blocks
from gdexp.engine.threads import in_background
from gdexp.jit import compiled, never_compiled, prefetch

# Drawing random numbers calls the interpreter, so a small table is shuffled for many epochs at
# once: enough of them to fill this many places.
_LEAST_PLACES = 2**14
_CACHED_PLACES = 2**16  # So many draws, or rows in a run's window, stay in the cache.
_SWAPS_AHEAD = 32  # how far ahead of its swap a random place is fetched into the cache

# The orders of large tables, by the arguments of `shuffled`, for as long as a run holds them.
_shared: WeakValueDictionary[tuple[int, int, int], Future[Indices]] = WeakValueDictionary()


def _swap(order: Indices, rows: int, first: int, draws: Array) -> None:
    """Go on from place `first` with Fisher and Yates's shuffle of each epoch, inside out.

    It is several times as fast as NumPy's, which would take a third of an epoch.
    """
    base, i = first - first % rows, first % rows
    for k in range(len(draws)):
        if k + _SWAPS_AHEAD < len(draws):
            prefetch(order, base + int(draws[k + _SWAPS_AHEAD] * (i + _SWAPS_AHEAD + 1)))
        j = base + min(int(draws[k] * (i + 1)), i)
        order[base + i] = order[j]
        order[j] = i
        base, i = (base + rows, 0) if i + 1 == rows else (base, i + 1)


@cache
def _compiled_swap() -> Callable[[Indices, int, int, Array], None]:
    return compiled(_swap, np.empty(0, np.int64), 0, 0, np.empty(0))


def _places(rows: int) -> int:
    """How many places are shuffled at a time."""
    return -(-_LEAST_PLACES // rows) * rows


def shuffled(rows: int, seed: int, index: int) -> Indices:
    """One part of a seed's order of the rows, which holds one or more whole epochs."""
    order = np.empty(_places(rows), np.int64)
    random = np.random.Generator(np.random.PCG64(seed).advance(index * len(order)))
    for part in blocks(slice(0, len(order)), _CACHED_PLACES):
        _compiled_swap()(order, rows, part.start, random.random(part.stop - part.start))
    return order


@dataclass(unsafe_hash=True)
class Order:
    """The endless order of a table's rows. Without a seed, each epoch has them as they stand."""

    count: int
    seed: int | None

    def __post_init__(self) -> None:
        self._index, self._rows = -1, np.arange(self.count if self.seed is None else 0)
        self._held: list[Future[Indices]] = []

    def rest_of_epoch(self, place: int) -> Indices:
        return self.from_place(place)[: self.count - place % self.count]

    def from_place(self, place: int) -> Indices:
        """The rows from this place on, up to the end of its epoch or of a later one."""
        if self.seed is None:
            return self._rows[place % self.count :]
        index, first = divmod(place, _places(self.count))
        if index != self._index:
            self._rows = np.arange(0)  # The last epoch's rows may be freed now.
            self._index, self._rows = index, self._shuffled(self.seed, index)
        return self._rows[first:]

    def _shuffled(self, seed: int, index: int) -> Indices:
        """A large table's order is shared by the runs of a seed, and is made an epoch ahead."""
        if self.count < _CACHED_PLACES:
            return shuffled(self.count, seed, index)
        self._held = [_shared_order((self.count, seed, index + k)) for k in range(2)]
        return self._held[0].result()


def _shared_order(key: tuple[int, int, int]) -> Future[Indices]:
    """The order that another run holds already, or else one that another core starts on now."""
    _compiled_swap()
    return _shared.setdefault(key, _shared.get(key) or in_background(partial(shuffled, *key)))


class Sampler:
    """Hands out an order's rows from `window`, which is refilled when it is used up."""

    def __init__(self, order: Order, batch: int) -> None:
        self.order, self.count, self.is_shuffled = order, order.count, order.seed is not None
        room = max(_CACHED_PLACES, batch)
        self.window = np.empty(room, np.int64) if self.is_shuffled else order.from_place(0)
        self._own_window = self.window
        self.position = self.filled = self.left_in_epoch = 0
        self._end_of_window = 0  # as a place in the order

    def take(self, most: int) -> Indices:
        """Up to `most` rows, but none past the end of the epoch. The next call may change them."""
        left, start = self.left_in_epoch or self.count, self.position
        size = min(most, left, len(self.window))
        if start + size > self.filled:
            unused = 1.0 * (self.filled - start)
            self.filled = int(self._refill(unused)) if self.is_shuffled else self.count
            start = 0
        self.position, self.left_in_epoch = start + size, left - size
        return self.window[np.uint64(start) : np.uint64(start + size)]

    def coming(self, ahead: int) -> int:
        """The row that is this many places on, or the last one in the window."""
        return self.window[np.uint64(min(self.position + ahead, self.filled - 1))]  # type: ignore[no-any-return]

    def hand_out(self, rows: Indices, first: int) -> None:
        """Give these rows next, from this one on. They must not be used up before `resume_at`."""
        self.window, self.position, self.filled = rows, first, len(rows)

    def resume_at(self, place: int) -> None:
        """Go back to the order's own rows, from this place on."""
        self.window, self._end_of_window = self._own_window, place
        self.position = self.filled = 0
        if not self.is_shuffled:
            self.position, self.filled = place % self.count, self.count

    @never_compiled
    def _refill(self, unused: float) -> float:
        """Move the window on, so that it starts with its `unused` rows. Return how many it has."""
        first = self._end_of_window - int(unused)
        rows = self.order.from_place(first)[: len(self.window)]
        self.window[: len(rows)], self._end_of_window = rows, first + len(rows)
        return len(rows)
