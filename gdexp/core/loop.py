"""The one loop that every built-in method runs in, a stretch of steps at a time.

It only steps and takes snapshots of θ. Scoring and stopping happen between stretches, in
`monitor`, which keeps them out of the timing and lets Ctrl-C through.
"""

import math
import sys
import time
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from gdexp.core.compute import Array, Indices
from gdexp.core.jit import compiled, inlined, prefetch
from gdexp.core.oracles import Oracle
from gdexp.core.problem import Problem
from gdexp.core.rules import Rule

SCHEDULES = ("constant", "inverse_time", "cosine")
_LEAST_WORK, _MOST_WORK = 200_000, 50_000_000  # rough operations in one stretch
_MOST_SNAPSHOT_CELLS = 2**17
# Runs share the cores, so a thread's own time is the fairer measure. Windows counts it coarsely.
clock = time.perf_counter if sys.platform == "win32" else time.thread_time


class Pace(NamedTuple):
    """How many rows each step takes, and at what rate."""

    rows: int
    batch: int
    per_epoch: int  # steps
    total: int  # steps until a cap
    lr: float
    schedule: int  # an index into SCHEDULES
    decay: float
    shuffled: bool

    def epochs(self, steps: Indices) -> Array:
        whole, part = np.divmod(steps, self.per_epoch)
        return np.asarray(whole + part * self.batch / self.rows)


class Stretch(NamedTuple):
    """Snapshots of θ after some steps, and what they cost."""

    steps: Indices
    thetas: Array
    epochs: Array
    seconds: float


@inlined
def rate(pace: Pace, step: int) -> float:
    """η for the update that follows `step` earlier ones."""
    if pace.schedule == 0:
        return pace.lr
    if pace.schedule == 1:
        return pace.lr / (1 + pace.decay * step / pace.per_epoch)
    return pace.lr * (1 + math.cos(math.pi * step / pace.total)) / 2


def advance(
    rule: Rule,
    oracle: Oracle,
    pace: Pace,
    state: Array,
    order: Indices,
    step: int,
    marks: Indices,
    snapshots: Array,
) -> None:
    """Step from `step` on, and copy θ at each mark. `order` starts at the current epoch."""
    theta, gradient, spare = state[0], state[1], state[2]
    epoch_start, start = 0, step % pace.per_epoch * pace.batch
    for slot in range(len(marks)):
        while step < marks[slot]:
            stop = min(start + pace.batch, pace.rows)
            point = rule.probe(theta, spare)
            oracle.gradient(point, order, epoch_start + start, epoch_start + stop, gradient)
            rule.update(theta, gradient, rate(pace, step))
            step, start = step + 1, stop
            if stop == pace.rows:
                start = 0
                if pace.shuffled:
                    epoch_start += pace.rows
        for j in range(len(theta)):
            snapshots[slot, j] = theta[j]


def _shuffle(draws: Array, rows: int, order: Indices) -> None:
    """Fill `order` with permutations of the rows: Fisher and Yates's shuffle, inside out.

    It is several times as fast as NumPy's, which would take a third of an epoch.
    """
    for base in range(0, len(order), rows):
        for i in range(rows):
            if i + 32 < rows:
                prefetch(order, base + int(draws[base + i + 32] * (i + 33)))
            j = base + min(int(draws[base + i] * (i + 1)), i)
            order[base + i] = order[j]
            order[j] = i


def descend(
    problem: Problem, rule: Rule, pace: Pace, start: Array, grid: Indices, seed: int
) -> Generator[Stretch, None, None]:
    """Run to the cap, with a snapshot at each step of `grid` and at the end of each epoch."""
    oracle = problem.oracle(sampled=pace.per_epoch > 1)
    state = np.array([start] * 3)
    order = problem.all_rows
    kernel = problem.kernel(advance, rule, oracle, pace, state, order, 0, order, state)
    shuffle = compiled(_shuffle, state[0], 0, order) if pace.shuffled else _shuffle
    random, draws = np.random.default_rng(seed), np.empty(0)
    step = 0
    while step < pace.total:
        marks = _marks(problem, pace, grid, step)
        snapshots = np.empty((len(marks), problem.size))
        began = clock()
        if pace.shuffled and step % pace.per_epoch == 0:
            epochs = -((step - int(marks[-1])) // pace.per_epoch)
            if len(draws) != epochs * pace.rows:
                draws, order = np.empty(epochs * pace.rows), np.empty(epochs * pace.rows, np.int64)
            shuffle(random.random(out=draws), pace.rows, order)
        kernel(rule, oracle, pace, state, order, step, marks, snapshots)
        yield Stretch(marks, snapshots, pace.epochs(marks), clock() - began)
        step = int(marks[-1])


def _marks(problem: Problem, pace: Pace, grid: Indices, step: int) -> Indices:
    """The snapshots of the next stretch: part of one epoch, or whole epochs.

    Stretches grow with the run, so that little is computed past the step at which it stops.
    They depend on sizes alone, never on time, because their shape can affect rounding.
    """
    cost, per_epoch = problem.step_cost(pace.batch), pace.per_epoch
    most_marks = max(1, _MOST_SNAPSHOT_CELLS // problem.size)
    length = max(1, min(max(step // 2, _LEAST_WORK // cost), _MOST_WORK // cost))
    if step % per_epoch or length < per_epoch:
        # No rule is tested inside an epoch, so no work is lost by finishing it.
        end = min(step + max(1, _MOST_WORK // cost), step - step % per_epoch + per_epoch)
    else:
        end = step + min(length // per_epoch, most_marks) * per_epoch
    end = min(end, pace.total)
    epoch_ends = np.arange(step - step % per_epoch + per_epoch, end + 1, per_epoch)
    if per_epoch == 1:
        return epoch_ends
    inside = grid[np.searchsorted(grid, step, "right") : np.searchsorted(grid, end, "right")]
    marks: Indices = merged(inside, epoch_ends, np.array([end]))[:most_marks]
    if marks[-1] > step - step % per_epoch + per_epoch and marks[-1] < pace.total:
        return marks[: np.searchsorted(marks, marks[-1] - marks[-1] % per_epoch, "right")]
    return marks


def merged(*ascending: Indices) -> Indices:
    """The union of ascending steps. `np.unique` hashes them, which is many times slower."""
    steps: Indices = np.sort(np.concatenate(ascending), kind="stable")
    return np.compress(np.diff(steps, prepend=-1) > 0, steps)
