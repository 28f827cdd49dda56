"""What the run of an outside solver needs beside the loop: a warm-up, its clock and its ending."""

from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from gdexp.descent.random_state import global_random_state_kept
from gdexp.engine.arrays import Array
from gdexp.engine.loop import Caps, Chunk
from gdexp.engine.milestones import Milestone
from gdexp.engine.monitor import Trace
from gdexp.engine.objective import Objective
from gdexp.methods.base import Iterative
from gdexp.methods.outside import Outside
from gdexp.timing import Stopwatch


def warm_up(optimizer: Iterative, start: Array, run: Objective) -> None:
    """Let a copy of the solver begin, so that the run does not pay for a first call's imports."""
    objective = Objective(run.problem, start, run.seed, 1, True)
    # The run itself will report any error.
    with suppress(Exception), global_random_state_kept():
        stepper = optimizer.start(start, objective)
        assert isinstance(stepper, Outside)
        stepper.caps = lambda: Caps(1, 1 / objective.n_samples)
        with closing(stepper):
            stepper.step(start.copy(), objective)


def on_own_clock(
    solver: Outside, chunks: Iterable[Chunk], clock: Stopwatch
) -> Generator[Chunk, None, None]:
    """The chunks with the solver's own seconds, after those of its set-up and of shared work."""
    set_up = clock.seconds
    for chunk in chunks:
        own = np.array([solver.seconds[step] for step in chunk.steps.tolist()])
        solver.seconds.clear()
        seconds = set_up + sum((clock.shared | solver.shared).values()) + own
        tested = chunk.tested & (chunk.steps != solver.unfinished)
        yield chunk._replace(seconds=seconds, tested=tested)


def concluded(solver: Outside, trace: Trace) -> Trace:
    """The trace in the solver's own iterations, and with its own ending if that came first."""
    if trace.ending == "cap" and solver.ending == "own rule":
        trace = replace(trace, ending="rule", by_own_rule=True)
    milestones = {}
    for level, (steps, epochs, seconds) in trace.milestones.items():
        # A fresh run with a larger budget holds the level too, and may by chance have been quicker.
        least = float(trace.seconds[trace.steps >= steps].min(initial=seconds))
        milestones[level] = Milestone(int(solver.iterations(steps)), epochs, least)
    return replace(trace, steps=solver.iterations(trace.steps), milestones=milestones)
