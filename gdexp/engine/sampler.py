"""The order in which a run takes the rows: every one once in each epoch."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from weakref import WeakValueDictionary

import numpy as np

from gdexp.engine.arrays import Array, Indices, blocks
from gdexp.engine.threads import in_background
from gdexp.jit import compiled, never_compiled, prefetch
from gdexp.timing import Stopwatch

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


def shuffled(rows: int, seed: int, index: int) -> Indices:
    """One of a seed's orders of the rows. Each holds one or more whole epochs."""
    order = np.empty(-(-_LEAST_PLACES // rows) * rows, np.int64)
    random = np.random.Generator(np.random.PCG64(seed).advance(index * len(order)))
    for part in blocks(slice(0, len(order)), _CACHED_PLACES):
        _compiled_swap()(order, rows, part.start, random.random(part.stop - part.start))
    return order


def _shared_order(*key: int) -> Future[Indices]:
    """The order that another run holds already, or else one that another core starts on now."""
    with Stopwatch():
        _compiled_swap()
    rows, seed, index = key
    order = _shared.get((rows, seed, index)) or in_background(partial(shuffled, *key))
    return _shared.setdefault((rows, seed, index), order)


class Sampler:
    """Hands out the rows from `window`, which is refilled from the present order when it ends."""

    def __init__(self, rows: Indices, seed: int | None, batch: int) -> None:
        """Without a seed, the rows keep their order."""
        self.count, self.is_shuffled, self._seed = len(rows), seed is not None, seed or 0
        self.window = np.empty(max(_CACHED_PLACES, batch), np.int64) if self.is_shuffled else rows
        self.position = self.filled = self.left_in_epoch = 0
        self._order, self._orders_begun, self._copied = rows[:0], 0, 0
        self._held: list[Future[Indices]] = []

    def take(self, most: int) -> Indices:
        """Up to `most` rows, but none past the end of the epoch. The next call may change them."""
        left, start = self.left_in_epoch or self.count, self.position
        size = min(most, left, len(self.window))
        if start + size > self.filled:
            unused = 1.0 * (self.filled - start)
            self.filled = int(self._refill(unused)) if self.is_shuffled else self.count
            start = 0
        self.position, self.left_in_epoch = start + size, left - size
        return self.window[start : start + size]

    def coming(self, ahead: int) -> int:
        """The row that is this many places on, or the last one in the window."""
        return self.window[np.uint64(min(self.position + ahead, self.filled - 1))]  # type: ignore[no-any-return]

    @never_compiled
    def _refill(self, unused: float) -> float:
        """Move the window on, so that it starts with its `unused` rows. Return how many it has."""
        first = self._copied - int(unused)
        if first == len(self._order):
            self._order, first = self._next_order(), 0
        rows = self._order[first : first + len(self.window)]
        self.window[: len(rows)], self._copied = rows, first + len(rows)
        return len(rows)

    def _next_order(self) -> Indices:
        """A large table's order is shared by the runs of a seed, and is made an epoch ahead."""
        index, self._orders_begun = self._orders_begun, self._orders_begun + 1
        if self.count < _CACHED_PLACES:
            return shuffled(self.count, self._seed, index)
        self._order = self._order[:0].copy()  # The last epoch's order may be freed now.
        self._held = [_shared_order(self.count, self._seed, index)]
        order = self._held[0].result()
        self._held.append(_shared_order(self.count, self._seed, index + 1))
        return order
