"""Taking a run's steps a second time, to look at its method on the way.

The run itself cannot be used for that. Its stop rule is tested between chunks of steps, so the
method has moved on before it is known which steps the curve keeps, and which one was the last.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from gdexp.descent.plan import Plan
from gdexp.descent.random_state import global_random_state_kept
from gdexp.engine.arrays import Array, Indices
from gdexp.engine.loop import Caps, descend
from gdexp.methods.outside import Outside


def replayed(run: Plan, steps: Indices) -> Iterator[tuple[Any, Array]]:
    """The user's method, if there is one, and θ after each of these steps, the first being 0."""
    with global_random_state_kept(run.random_state):
        plan = Plan.of(run.problem, run.optimizer, run.start, run.objective.seed)
        stepper, objective, wanted = plan.stepper, plan.objective, deque(steps.tolist())
        method = getattr(stepper, "users_method", None)
        # An outside solver may count several iterations of its own for one update.
        solver = stepper if isinstance(stepper, Outside) else None
        if solver:
            solver.caps = plan.caps

        def next_stop() -> Caps:
            return Caps(objective.iterations + 1 if solver else wanted[0], None)

        chunks = descend(stepper, objective, plan.start, next_stop, plan.clock)
        theta = plan.start
        with closing(chunks), closing(stepper):
            while wanted:
                done = solver.iterations(objective.iterations) if solver else objective.iterations
                if done >= wanted[0]:
                    work = objective.work, objective.sampled_rows
                    yield method, theta
                    objective.work, objective.sampled_rows = work  # The method may have used it.
                    wanted.popleft()
                elif chunk := next(chunks, None):
                    theta = chunk.thetas[-1]
                else:
                    return
