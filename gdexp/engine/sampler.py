"""The order in which a run takes the rows: every one once in each epoch."""

import numpy as np

from gdexp.engine.arrays import Array, Indices
from gdexp.jit import always_compiled, never_compiled, prefetch

# Drawing random numbers calls the interpreter, so a small table is shuffled for many epochs at
# once: enough of them to fill this many places.
_LEAST_ORDER = 2**13
_SWAPS_AHEAD = 32  # how far ahead of its swap a random place is fetched into the cache


class Sampler:
    """Hands out `order`, which holds one or more epochs, and refills it when it is used up."""

    def __init__(self, rows: Indices, seed: int | None) -> None:
        """Without a seed, the rows keep their order."""
        self.count, self.shuffled, self.order = len(rows), seed is not None, rows
        if self.shuffled:
            self._random = np.random.default_rng(seed)
            self._draws = np.empty(-(-_LEAST_ORDER // self.count) * self.count)
            self.order = np.empty(len(self._draws), np.int64)
        self.position = self.epoch_end = len(self.order)

    @never_compiled
    def reshuffle(self) -> None:
        self._shuffle(self._random.random(out=self._draws))

    @always_compiled
    def _shuffle(self, draws: Array) -> None:
        """Fill `order` with permutations of the rows: Fisher and Yates's shuffle, inside out.

        It is several times as fast as NumPy's, which would take a third of an epoch.
        """
        order, rows = self.order, self.count
        for base in range(0, len(order), rows):
            for i in range(rows):
                if i + _SWAPS_AHEAD < rows:
                    ahead = i + _SWAPS_AHEAD
                    prefetch(order, base + int(draws[base + ahead] * (ahead + 1)))
                j = base + min(int(draws[base + i] * (i + 1)), i)
                order[base + i] = order[j]
                order[j] = i

    def take(self, most: int) -> Indices:
        """Up to `most` rows, but none past the end of the epoch. The next call may change them."""
        if self.position == self.epoch_end:
            if self.position == len(self.order):
                self.position = 0
                if self.shuffled:
                    self.reshuffle()
            self.epoch_end = self.position + self.count
        start = self.position
        self.position = min(start + most, self.epoch_end)
        return self.order[start : self.position]

    def coming(self, ahead: int) -> int:
        """The row that is this many places on, or the last one that has been shuffled yet."""
        return self.order[min(self.position + ahead, len(self.order) - 1)]  # type: ignore[no-any-return]
