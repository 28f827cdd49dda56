"""The one loop that every method runs in, compiled or not, a chunk of steps at a time.

It only takes steps and snapshots of θ. Scoring and stopping happen between chunks, in `monitor`,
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

ENDLESS = 10**18  # stands for no cap, and still fits in 64 bits
ROW_ROUNDING = 1e-9  # keeps 0.1 epochs of 30 rows, 3.0000000000000004, from being rounded up to 4
SETTLING_STEPS = 10  # The attributes of a user's method may change their types for this long.

# A curve keeps each of its first steps, and later ones at a fixed ratio to each other.
_FEWEST_DENSE_STEPS, _MOST_DENSE_STEPS = 20, 10_000  # how many first steps that may be
_SCORING_BUDGET = 10**8  # Rough operations for scoring them, which limits them when sampling.
_FINE_RATIO, _COARSE_RATIO = 1.01, 1.1
_FINE_FROM = 1_000  # The fine ratio is for curves that can afford this many first steps.
_MOST_KEPT_PASSES = 1_000  # A sampled curve also keeps the end of each pass, up to this many.

# Rough operations in one chunk. The least makes the cost of a call negligible, and the most keeps
# Ctrl-C from waiting longer than some hundredths of a second.
_LEAST_OPERATIONS, _MOST_OPERATIONS = 200_000, 50_000_000
# A chunk's snapshots hold about a megabyte, to stay in the cache. Scoring takes a pass over the
# data, which snapshots share, so a long θ still gets a few of them, within 64 MB.
_CACHED_NUMBERS, _SHARED_SNAPSHOTS, _MOST_NUMBERS = 2**17, 16, 2**23


class Stepper:
    """A method during one run: its state, and its step."""

    refused = False  # whether the last step was a trial that left θ as it was
    # A plug-in's stepper sets this after a tiny or a runaway step, which ends the chunk there.
    may_have_stopped = False
    is_plugin = False

    def step(self, theta: Array, objective: Objective) -> None:
        """Move θ in place. `objective.iterations` says how many updates came before."""
        raise NotImplementedError

    def can_compile(self) -> bool:
        return True


class Caps(NamedTuple):
    """The most updates and the most epochs that a run may take. None is no limit."""

    steps: int | None
    epochs: float | None


class Chunk(NamedTuple):
    """Snapshots of θ, each with the updates, epochs and seconds that the run had taken by then."""

    steps: Indices
    epochs: Array
    seconds: Array
    thetas: Array
    tested: Mask  # where the stop rule applies: after a full step, or a pass of sampled ones
    kept: Mask  # where the curve has a point
    sampled: bool  # whether the method has sampled rows so far


class Snapshots:
    """Room for one chunk's snapshots, and the update or the work at which the chunk must end."""

    def __init__(self, size: int, step: int, curve_steps: Indices) -> None:
        """The chunk starts after `step` updates, with a θ of this `size`."""
        room = max(_CACHED_NUMBERS // (size + 3), min(_SHARED_SNAPSHOTS, _MOST_NUMBERS // size), 1)
        self.thetas, self.records = np.empty((room, size)), np.empty((room, 4), np.int64)
        self.taken = 0
        self.curve_steps = curve_steps[np.searchsorted(curve_steps, step, "right") :]
        self.last_step = self.last_work = ENDLESS

    def take(self, theta: Array, step: int, work: int, tested: bool, kept: bool) -> None:
        copy(self.thetas[self.taken], theta)
        record = self.records[self.taken]
        record[0], record[1], record[2], record[3] = step, work, tested, kept
        self.taken += 1


def update(stepper: Stepper, objective: Objective, theta: Array) -> bool:
    """Take a step, and count it unless it was a refused trial. Return whether it counts."""
    stepper.step(theta, objective)
    objective.iterations += not stepper.refused
    return not stepper.refused


def advance(stepper: Stepper, objective: Objective, theta: Array, snapshots: Snapshots) -> None:
    """Run one chunk. This is the function that is compiled, with all that it calls."""
    rows, curve_points = objective.n_samples, 0
    step = last_snapshot = objective.iterations
    pass_end = (objective.sampled_rows // rows + 1) * rows
    while step < snapshots.last_step and objective.work < snapshots.last_work:
        sampled_before = objective.sampled_rows
        if not update(stepper, objective, theta):
            continue
        step = objective.iterations
        is_on_curve = step == snapshots.curve_steps[curve_points]
        ends_pass = objective.sampled_rows >= pass_end
        tested = ends_pass or objective.sampled_rows == sampled_before
        if is_on_curve or tested:
            kept = is_on_curve or (ends_pass and pass_end <= _MOST_KEPT_PASSES * rows)
            snapshots.take(theta, step, objective.work, tested, kept)
            last_snapshot, curve_points = step, curve_points + is_on_curve
            if ends_pass:
                pass_end = (objective.sampled_rows // rows + 1) * rows
            if snapshots.taken == len(snapshots.thetas) or (tested and stepper.may_have_stopped):
                break
    if last_snapshot != step:  # The run may end here, so its last θ must be seen.
        snapshots.take(theta, step, objective.work, False, False)


def kernel_for(
    stepper: Stepper, objective: Objective, theta: Array, snapshots: Snapshots, settled: bool
) -> Callable[..., None] | None:
    """`advance` as machine code, or None while the interpreter must take the steps.

    Types are read off the stepper's state. Until they have `settled`, a failure to compile is no
    error, since a later step may give the state types that do compile.
    """
    if objective.problem.interpreted or not stepper.can_compile():
        return None
    try:
        return compiled(advance, stepper, objective, theta, snapshots)
    except Uncompilable:
        if settled:
            raise
        return None


def descend(
    stepper: Stepper,
    objective: Objective,
    start: Array,
    caps: Callable[[], Caps],
    clock: Stopwatch,
    warmup: int = 0,
) -> Generator[Chunk, None, None]:
    """Yield chunks up to the caps, which may change as a plug-in turns out to sample.

    The time of the steps is added to `clock`. The first `warmup` updates are short on purpose, so
    the stop rule does not apply to them.
    """
    theta = zeros(len(start))
    theta[:] = start
    kernel: Any = None
    while True:
        step, work = objective.iterations, objective.work
        sampled = objective.sampled_rows > 0 or (objective.is_sampling and not stepper.is_plugin)
        if not (snapshots := _next_snapshots(objective, caps(), sampled)):
            return

        # A plug-in may use threads of its own, which only the wall clock sees.
        watch = Stopwatch(time.perf_counter if stepper.is_plugin else thread_clock)
        failure = None
        with watch:
            settled = step >= SETTLING_STEPS
            kernel = kernel or kernel_for(stepper, objective, theta, snapshots, settled)
            # A plug-in's first steps go one by one, as it may yet sample or become compilable.
            if stepper.is_plugin and step < (1 if kernel else SETTLING_STEPS):
                snapshots.last_step = step + 1
            try:
                (kernel or advance)(stepper, objective, theta, snapshots)
            except Exception as error:  # It matters only if the run has not ended before it.
                failure = error
        # The run is also charged, once each, for shared work that it used, such as XᵀX.
        clock.shared |= watch.shared | objective.preparation
        clock.seconds += watch.seconds

        if snapshots.taken:
            steps, works, tested, kept = snapshots.records[: snapshots.taken].T
            # Only the whole chunk is timed. Its snapshots share that time by their work.
            progress = works - work if objective.work > work else steps - step
            seconds = clock.total - watch.seconds * (1 - progress / max(progress[-1], 1))
            thetas, epochs = snapshots.thetas[: snapshots.taken], works / objective.n_samples
            tested, sampled = (tested > 0) & (steps > warmup), sampled or objective.sampled_rows > 0
            yield Chunk(steps, epochs, seconds, thetas, tested, kept > 0, sampled)
        if failure:
            raise failure


def _next_snapshots(objective: Objective, caps: Caps, sampled: bool) -> Snapshots | None:
    """Lay out the next chunk, or return None if the run has reached a cap."""
    most_steps = ENDLESS if caps.steps is None else caps.steps
    most_rows = min((caps.epochs or ENDLESS) * objective.n_samples, ENDLESS)
    most_work = math.ceil(most_rows - ROW_ROUNDING)
    if objective.iterations >= most_steps or objective.work >= most_work:
        return None
    curve_steps = _curve_steps(objective.problem.gap_cost if sampled else 1)
    snapshots = Snapshots(objective.size, objective.iterations, curve_steps)
    snapshots.last_step = most_steps
    snapshots.last_work = min(most_work, objective.work + _chunk_rows(objective, sampled))
    return snapshots


def _chunk_rows(objective: Objective, sampled: bool) -> int:
    """The work of the next chunk: half of that so far, so that little is done past the run's end.

    It depends on sizes alone, never on time, because the shape of a chunk can affect rounding.
    """
    cost, rows = objective.problem.row_cost(sampled), objective.n_samples
    least, most = (math.ceil(work / cost) for work in (_LEAST_OPERATIONS, _MOST_OPERATIONS))
    wanted = max(objective.work // 2, least)
    # No rule is tested inside a pass, so no work is lost by finishing it.
    return min(wanted + -(objective.work + wanted) % rows, most)


@cache
def _curve_steps(gap_cost: int) -> Indices:
    """The steps that a curve keeps. Scoring a sampled step can cost as much as a pass of them."""
    first = max(_FEWEST_DENSE_STEPS, min(_MOST_DENSE_STEPS, _SCORING_BUDGET // gap_cost))
    ratio = _FINE_RATIO if first >= _FINE_FROM else _COARSE_RATIO
    # They go on well past ENDLESS, so that the loop always finds a next one.
    later = first * ratio ** np.arange(1, np.log(4 * ENDLESS / first) / np.log(ratio))
    return np.concatenate([np.arange(1, first + 1), later.astype(np.int64)])
