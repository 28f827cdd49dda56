"""The one loop that every method runs in, compiled or not, a chunk of steps at a time.

It only takes steps and snapshots of θ. Scoring and stopping happen between chunks, in `monitor`,
which keeps them out of the timing and lets Ctrl-C through.
"""

import math
import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, NamedTuple

from gdexp.engine.arrays import Array, Indices, Mask, zeros
from gdexp.engine.objective import Objective
from gdexp.engine.snapshots import ENDLESS, MOST_KEPT_PASSES, Snapshots, Spacing, chunk_rows
from gdexp.engine.stepping import ChunkRunner
from gdexp.errors import Uncompilable
from gdexp.jit import compiled
from gdexp.timing import Stopwatch, thread_clock

ROW_ROUNDING = 1e-9  # keeps 0.1 epochs of 30 rows, 3.0000000000000004, from being rounded up to 4
SETTLING_STEPS = 10  # The attributes of a user's method may change their types for this long.


class Stepper:
    """A method during one run: its state, and its step."""

    refused = False  # whether the last step was a trial that left θ as it was
    # A plug-in's stepper sets this after a tiny or a runaway step, which ends the chunk there.
    may_have_stopped = False
    has_ended = False  # whether an outside solver has no further step to take
    is_plugin = False

    def step(self, theta: Array, objective: Objective) -> None:
        """Move θ in place. `objective.iterations` says how many updates came before."""
        raise NotImplementedError

    def can_compile(self) -> bool:
        return True

    def close(self) -> None:
        """Release whatever the run has held."""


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


def update(stepper: Stepper, objective: Objective, theta: Array) -> bool:
    """Take a step, and count it unless it was a refused trial. Return whether it counts."""
    stepper.step(theta, objective)
    objective.iterations += not stepper.refused
    return not stepper.refused


def advance(stepper: Stepper, objective: Objective, theta: Array, snapshots: Snapshots) -> bool:
    """Step up to the next pause, and return whether the chunk is over.

    This is the function that is compiled, with all that it calls.
    """
    rows, step = objective.n_samples, objective.iterations
    pass_end = (objective.sampled_rows // rows + 1) * rows
    curve_step = snapshots.curve_steps[snapshots.curve_place]
    while step < snapshots.last_step and objective.work < snapshots.last_work:
        if stepper.has_ended:
            break
        sampled_before = objective.sampled_rows
        if objective.work >= snapshots.pause_work or sampled_before >= snapshots.pause_rows:
            return False
        if not update(stepper, objective, theta):
            continue
        step, work = objective.iterations, objective.work
        ends_pass = objective.sampled_rows >= pass_end
        tested = ends_pass or objective.sampled_rows == sampled_before
        if not (tested or step == curve_step or work >= snapshots.next_spare):
            continue
        kept = ends_pass and pass_end <= MOST_KEPT_PASSES * rows
        if step == curve_step:
            kept |= work >= snapshots.next_kept or snapshots.is_late(step, work)
            snapshots.curve_place += 1
            curve_step = snapshots.curve_steps[snapshots.curve_place]
        if ends_pass:
            pass_end = (objective.sampled_rows // rows + 1) * rows
        if tested or kept or work >= snapshots.next_spare:
            snapshots.take(theta, step, work, tested, kept)
            if snapshots.taken == len(snapshots.thetas) or (tested and stepper.may_have_stopped):
                break
    if snapshots.latest_step != step:  # The run may end here, so its last θ must be seen.
        snapshots.take(theta, step, objective.work, False, False)
    return True


def kernel_for(
    stepper: Stepper, objective: Objective, theta: Array, snapshots: Snapshots, settled: bool
) -> Callable[..., bool] | None:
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
    descends: bool = False,
) -> Generator[Chunk, None, None]:
    """Yield chunks up to the caps, which may change as a plug-in turns out to sample.

    The time of the steps is added to `clock`. The first `warmup` updates are short on purpose, so
    the stop rule does not apply to them. `descends` says that theory proves that no step raises J.
    """
    theta = zeros(len(start))
    theta[:] = start
    kernel: Any = None
    # A plug-in may use threads of its own, which only the wall clock sees.
    if stepper.is_plugin:
        runner = ChunkRunner(objective, time.perf_counter, None)
    else:
        runner = ChunkRunner(objective, thread_clock, objective.packer())
    watch, next_kept = runner.stopwatch, 0
    while True:
        step, work = objective.iterations, objective.work
        sampled = objective.sampled_rows > 0 or (objective.is_sampling and not stepper.is_plugin)
        spacing = Spacing.of(objective.problem, sampled, descends)
        snapshots = Snapshots(len(theta), step, spacing, work, next_kept)
        if stepper.has_ended or not _set_end(snapshots, objective, caps(), sampled):
            return

        arguments, watch.seconds = (stepper, objective, theta, snapshots), 0.0
        kernel = kernel or kernel_for(*arguments, step >= SETTLING_STEPS)
        # A plug-in's first steps go one by one, as it may yet sample or become compilable.
        if stepper.is_plugin and step < (1 if kernel else SETTLING_STEPS):
            snapshots.last_step = step + 1
        runner.run_chunk(partial(kernel or advance, *arguments), snapshots, sampled)
        next_kept = snapshots.next_kept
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
        if runner.failure:  # It matters only if the run has not ended before it.
            raise runner.failure


def _set_end(snapshots: Snapshots, objective: Objective, caps: Caps, sampled: bool) -> bool:
    """Say where the next chunk ends, or return False if the run has reached a cap."""
    work, rows = objective.work, objective.n_samples
    most_work = math.ceil(min((caps.epochs or ENDLESS) * rows, ENDLESS) - ROW_ROUNDING)
    snapshots.last_step = ENDLESS if caps.steps is None else caps.steps
    snapshots.most_work = most_work
    snapshots.last_work = min(most_work, work + chunk_rows(objective.problem, work, rows, sampled))
    return objective.iterations < snapshots.last_step and work < most_work
