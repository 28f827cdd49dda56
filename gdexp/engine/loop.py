"""The one loop that every method runs in, compiled or not, a chunk of steps at a time.

It only steps and takes snapshots of θ. Scoring and stopping happen between chunks, in `monitor`,
which keeps them out of the timing and lets Ctrl-C through.
"""

import math
import time
from collections.abc import Callable, Generator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Indices, Mask, copy, zeros
from gdexp.engine.objective import Objective
from gdexp.errors import Uncompilable
from gdexp.jit import compiled
from gdexp.timing import Stopwatch, thread_clock

ENDLESS = 10**18
ROW_ROUNDING = 1e-9  # keeps 0.1 epochs of 30 rows, 3.0000000000000004, from being rounded up to 4
EVERY_STEP = 10_000  # A curve holds every step up to here, and then one in each 1%.
EVERY_PASS = 1_000
SETTLING_STEPS = 10  # in which the attributes of a user's method may find their types
_SCORING_BUDGET = 10**8  # rough operations for the dense start of a sampled curve
_LEAST_WORK, _MOST_WORK = 200_000, 50_000_000  # rough operations in one chunk
_MOST_SNAPSHOT_CELLS = 2**17


class Stepper:
    """A method during one run: its state, and its step."""

    refused = False  # whether the last step was a trial that left θ as it was
    pauses = False  # whether the run may be over, so that the monitor should look first
    is_users = False

    def step(self, theta: Array, objective: Objective) -> None:
        """Move θ in place."""
        raise NotImplementedError

    def can_compile(self) -> bool:
        return True


class Caps(NamedTuple):
    steps: int | None
    epochs: float | None


class Chunk(NamedTuple):
    """Snapshots of θ after some steps, and what they cost since the start."""

    steps: Indices
    epochs: Array
    seconds: Array
    thetas: Array
    tested: Mask  # where the stop rule applies: after a full step, or a pass of sampled ones
    kept: Mask  # where the curve has a point
    sampled: bool  # whether the method has sampled rows so far


class Snapshots:
    """Where the next chunk must end, and what it has seen."""

    def __init__(self, size: int, step: int, grid: Indices) -> None:
        # Scoring takes a pass over the data, which several snapshots can share.
        room = max(_MOST_SNAPSHOT_CELLS // (size + 3), min(16, 2**23 // size), 1)
        self.thetas, self.facts = np.empty((room, size)), np.empty((room, 4), np.int64)
        self.taken = 0
        self.grid = grid[np.searchsorted(grid, step, "right") :]
        self.last_step = self.last_work = ENDLESS

    def take(self, theta: Array, step: int, work: int, tested: bool, kept: bool) -> None:
        copy(self.thetas[self.taken], theta)
        facts = self.facts[self.taken]
        facts[0], facts[1], facts[2], facts[3] = step, work, tested, kept
        self.taken += 1


def update(stepper: Stepper, objective: Objective, theta: Array) -> bool:
    """Take a step, and count it unless it was a refused trial. Return whether it counts."""
    stepper.step(theta, objective)
    objective.iterations += not stepper.refused
    return not stepper.refused


def advance(stepper: Stepper, objective: Objective, theta: Array, log: Snapshots) -> None:
    rows, step, marks = objective.n_samples, objective.iterations, 0
    seen, pass_end = step, (objective.sampled // rows + 1) * rows
    while step < log.last_step and objective.work < log.last_work:
        sampled = objective.sampled
        if not update(stepper, objective, theta):
            continue
        step = objective.iterations
        marked, passed = step == log.grid[marks], objective.sampled >= pass_end
        tested = passed or objective.sampled == sampled
        if marked or tested:
            kept = marked or (passed and pass_end <= EVERY_PASS * rows)
            log.take(theta, step, objective.work, tested, kept)
            seen, marks = step, marks + marked
            if passed:
                pass_end = (objective.sampled // rows + 1) * rows
            if log.taken == len(log.thetas) or (tested and stepper.pauses):
                break
    if seen != step:
        log.take(theta, step, objective.work, False, False)


def kernel_for(
    stepper: Stepper, objective: Objective, theta: Array, log: Snapshots, settled: bool
) -> Callable[..., None] | None:
    """`advance` as machine code, or None while the interpreter must take the steps.

    Types are read off the state. Until that has `settled`, a step may yet make it fit to compile.
    """
    if objective.problem.interpreted or not stepper.can_compile():
        return None
    try:
        return compiled(advance, stepper, objective, theta, log)
    except Uncompilable:
        if settled:
            raise
        return None


def descend(
    stepper: Stepper,
    objective: Objective,
    start: Array,
    caps: Callable[[], Caps],
    setup: Stopwatch,
    warmup: int = 0,
) -> Generator[Chunk, None, None]:
    """Run to the caps, which may change as a plug-in turns out to sample.

    The first `warmup` updates are short on purpose, so the stop rule does not apply to them.
    """
    problem, theta, step = objective.problem, zeros(len(start)), 0
    theta[:] = start
    kernel: Any = None
    while True:
        sampled = objective.sampled > 0 or (objective.is_sampling and not stepper.is_users)
        log = Snapshots(len(theta), step, _curve_grid(problem.scoring_cost if sampled else 1))
        most_steps, most_epochs = caps()
        log.last_step = ENDLESS if most_steps is None else most_steps
        most_work = math.ceil(
            min((most_epochs or ENDLESS) * objective.n_samples, ENDLESS) - ROW_ROUNDING
        )
        if step >= log.last_step or objective.work >= most_work:
            return
        log.last_work = min(most_work, objective.work + _chunk_rows(objective, sampled))

        watch = Stopwatch(time.perf_counter if stepper.is_users else thread_clock)
        work = objective.work
        failure = None
        with watch:
            kernel = kernel or kernel_for(stepper, objective, theta, log, step >= SETTLING_STEPS)
            # A plug-in may yet sample, or compile.
            if stepper.is_users and step < (1 if kernel else SETTLING_STEPS):
                log.last_step = step + 1
            try:
                (kernel or advance)(stepper, objective, theta, log)
            except Exception as error:  # It matters only if the run has not ended before.
                failure = error
        setup.shared |= watch.shared | objective.preparation
        setup.seconds += watch.seconds
        if log.taken:
            steps, works, tested, kept = log.facts[: log.taken].T
            progress = works - work if objective.work > work else steps - step
            seconds = setup.total - watch.seconds * (1 - progress / max(progress[-1], 1))
            thetas, step = log.thetas[: log.taken], int(steps[-1])
            epochs, sampled = works / objective.n_samples, sampled or objective.sampled > 0
            tested = (tested > 0) & (steps > warmup)
            yield Chunk(steps, epochs, seconds, thetas, tested, kept > 0, sampled)
        if failure:
            raise failure


def _chunk_rows(objective: Objective, sampled: bool) -> int:
    """Chunks grow with the run, so that little is computed past the step at which it stops.

    They depend on sizes alone, never on time, because their shape can affect rounding.
    """
    cost, rows = objective.problem.row_cost(sampled), objective.n_samples
    least, most = (math.ceil(work / cost) for work in (_LEAST_WORK, _MOST_WORK))
    wanted = max(objective.work // 2, least)
    # No rule is tested inside a pass, so no work is lost by finishing it.
    return min(wanted + -(objective.work + wanted) % rows, most)


@cache
def _curve_grid(scoring_cost: int) -> Indices:
    """The steps that a curve keeps. Scoring a sampled step can cost as much as a pass of them."""
    dense = max(20, min(EVERY_STEP, _SCORING_BUDGET // scoring_cost))
    ratio = 1.01 if dense >= 1000 else 1.1
    sparse = dense * ratio ** np.arange(1, np.log(4 * ENDLESS / dense) / np.log(ratio))
    return np.concatenate([np.arange(1, dense + 1), sparse.astype(np.int64)])
