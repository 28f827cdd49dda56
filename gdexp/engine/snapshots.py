"""When a run takes snapshots of θ, and how long a chunk of its steps is.

A snapshot is *kept* if the curve has a point there, and *tested* if the stop rule applies to it.
A sampling method also takes *spare* ones in between, which are scored only to find out where it
reached a level of accuracy.

All of this depends on sizes alone, never on time, so that a run repeats exactly.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Indices, copy
from gdexp.engine.problem import Problem

ENDLESS = 10**18  # stands for no cap, and still fits in 64 bits

# A curve keeps each of its first steps, and later ones at a fixed ratio to each other.
_FEWEST_DENSE_STEPS, _MOST_DENSE_STEPS = 20, 10_000  # how many first steps that may be
_SCORING_BUDGET = 10**8  # rough operations for scoring them, which limits them
_FINE_RATIO, COARSE_RATIO = 1.01, 1.1
_FINE_FROM = 1_000  # The fine ratio is for curves that can afford this many first steps.
MOST_KEPT_PASSES = 1_000  # A sampled curve also keeps the end of each pass, up to this many.

# Where scoring is costly, a sampled curve's points are so far apart that scoring takes no longer
# than the steps between them, until the run `is_late`. Scoring's operations are this many times
# as quick as those of steps, since they take the rows in order.
_SCORING_SPEEDUP = 2.5
_MOST_GROWTH = 5  # But the work grows by at most this factor between them, to fill a log axis.

_SPARES_APART = 400  # Spare snapshots are one part in so many of the work apart,
_STEPS_PER_COPY = 8  # but the steps between them take this many times the operations of a copy.

_LEAST_OPERATIONS = 200_000  # in a chunk, which makes the cost of a call negligible
_CHEAP_OPERATIONS = 50_000_000  # So many may be wasted past the end of a run,
_WASTED_SHARE = 8  # or one part in so many of its work.
# A chunk's snapshots hold about a megabyte, to stay in the cache. Where scoring is costly, more of
# them share its pass over the data. A long θ still gets a few of them, within 64 MB.
_CACHED_NUMBERS, _COSTLY_NUMBERS, _SHARED_SNAPSHOTS, _MOST_NUMBERS = 2**17, 2**20, 16, 2**23


class Spacing(NamedTuple):
    """How far apart a run's snapshots are."""

    curve_steps: Indices  # the steps at which the curve may have a point
    kept_rows: int = 0  # the work that earns a point
    spare_rows: int = ENDLESS  # the least work between spare snapshots
    numbers: int = _CACHED_NUMBERS  # how many a chunk's snapshots should hold

    @staticmethod
    def of(problem: Problem, sampled: bool, descends: bool) -> "Spacing":
        """Unless a full batch surely `descends`, each step is scored, so that no rise is missed."""
        is_costly = problem.has_costly_gap
        steps = _curve_steps(problem.gap_cost if sampled or (descends and is_costly) else 1)
        numbers = _COSTLY_NUMBERS if is_costly else _CACHED_NUMBERS
        if not sampled:
            return Spacing(steps, numbers=numbers)
        row_cost = problem.row_cost(True)
        kept_rows = int(problem.gap_cost / row_cost / _SCORING_SPEEDUP) if is_costly else 0
        return Spacing(steps, kept_rows, int(_STEPS_PER_COPY * problem.size / row_cost), numbers)


@cache
def _curve_steps(gap_cost: int) -> Indices:
    first = max(_FEWEST_DENSE_STEPS, min(_MOST_DENSE_STEPS, _SCORING_BUDGET // gap_cost))
    ratio = _FINE_RATIO if first >= _FINE_FROM else COARSE_RATIO
    # They go on well past ENDLESS, so that the loop always finds a next one.
    later = first * ratio ** np.arange(1, np.log(4 * ENDLESS / first) / np.log(ratio))
    return np.concatenate([np.arange(1, first + 1), later.astype(np.int64)])


def chunk_rows(problem: Problem, work: int, rows: int, sampled: bool) -> int:
    """The work of the next chunk: a part of that so far, so that little is done past the end."""
    cost = problem.row_cost(sampled)
    least, cheap = (math.ceil(most / cost) for most in (_LEAST_OPERATIONS, _CHEAP_OPERATIONS))
    wanted = max(min(work // 2, cheap), work // _WASTED_SHARE, least)
    # No rule is tested inside a pass, so no work is lost by finishing it.
    return wanted + -(work + wanted) % rows


class Snapshots:
    """Room for one chunk's snapshots, and the updates and the work at which things are due."""

    def __init__(
        self, size: int, step: int, spacing: Spacing, work: int = 0, next_kept: int = 0
    ) -> None:
        """The chunk starts after `step` updates and this much `work`, with a θ of this `size`."""
        room = max(spacing.numbers // (size + 3), min(_SHARED_SNAPSHOTS, _MOST_NUMBERS // size), 1)
        self.thetas, self.records = np.empty((room, size)), np.empty((room, 4), np.int64)
        self.taken, self.latest_step = 0, step
        self.curve_steps, self.kept_rows, self.spare_rows, _ = spacing
        self.curve_place = int(np.searchsorted(self.curve_steps, step, "right"))
        self.next_kept, self.next_spare = next_kept, self._spare_after(work)
        self.last_step = self.last_work = ENDLESS  # The chunk ends at either.
        self.most_work = ENDLESS  # The run's cap is at this work, or at `last_step`.
        # The loop pauses at either of these, and goes on with the chunk when it is called again.
        self.pause_work = self.pause_rows = ENDLESS

    def take(self, theta: Array, step: int, work: int, tested: bool, kept: bool) -> None:
        copy(self.thetas[self.taken], theta)
        record = self.records[self.taken]
        record[0], record[1], record[2], record[3] = step, work, tested, kept
        self.taken, self.latest_step = self.taken + 1, step
        self.next_spare = self._spare_after(work)
        if kept:
            self.next_kept = min(work + self.kept_rows, _MOST_GROWTH * work)

    def is_late(self, step: int, work: int) -> bool:
        """Whether the run is past a quarter of its cap. A verdict reads the curve from there on."""
        return 4 * step >= self.last_step or 4 * work >= self.most_work

    def _spare_after(self, work: int) -> int:
        return work + max(work // _SPARES_APART, self.spare_rows)
