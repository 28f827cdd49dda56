"""Running a method again with one thing changed, to explain how its run ended.

None of this work is counted or timed. A plug-in need not expect the change, such as a start at
which the gradient is 0, so a rerun in which the method raises an error gives None.
"""

from contextlib import closing
from dataclasses import replace

import numpy as np

from gdexp.descent.plan import Plan
from gdexp.descent.random_state import global_random_state_kept
from gdexp.engine.arrays import Array, Indices, digest
from gdexp.engine.loop import update
from gdexp.engine.models import Model
from gdexp.engine.monitor import Trace
from gdexp.engine.objective import Objective
from gdexp.methods.base import Iterative
from gdexp.methods.batch import Batch
from gdexp.methods.learning_rate import Descent
from gdexp.methods.outside import Outside

RERUN_BUDGET = 10**8  # rough operations that a rerun may take: some hundredths of a second
# A method that chooses its step size may go hundreds of steps without a new low, so its progress
# is judged over this many. A shorter run is continued, as far as that is affordable.
TELLING_STEPS = 3000
_CONTINUATION_BUDGET = 10**9  # rough operations, or about a third of a second
_LEAST_CONTINUATION = 50  # steps, however much they cost; enough to get over one spike
# So few steps are all taken, and not just those to one run's gap, so that a sweep can share them.
_SHARED_STEPS = 50


def with_exact_gradients(plan: Plan, steps: Indices) -> Array | None:
    """θ after each of these numbers of steps, had every batch given the gradient of all rows."""
    problem = plan.problem
    objective = Objective(problem, plan.start, plan.objective.seed, plan.objective.batch, False)
    objective.by_rows = _AllRows(objective.full_batch, objective.all_rows)
    theta, thetas = plan.start.copy(), np.empty((len(steps), problem.size))
    try:
        with closing(plan.optimizer.start(theta, objective)) as stepper:
            for count, after in zip(np.diff(steps, prepend=0), thetas, strict=True):
                for _ in range(count):
                    update(stepper, objective, theta)
                after[:] = theta
    except Exception:
        return None
    return thetas


class _AllRows(Model):
    """A model that answers for all the rows, whichever rows it is asked about."""

    def __init__(self, full_batch: Model, rows: Indices) -> None:
        self.full_batch, self.rows = full_batch, rows

    def loss(self, theta: Array, rows: Indices) -> float:
        return self.full_batch.loss(theta, self.rows)

    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        self.full_batch.gradient(theta, self.rows, scale, out)


def from_another_start(plan: Plan, start: Array, epochs: float) -> Trace | None:
    """The same steps on the same rows from `start`, for this many epochs and with no stop rule."""
    optimizer = replace(plan.optimizer, stop="step", tol=0)
    if plan.schedule and isinstance(optimizer, Descent):  # `lr=auto` would depend on the start.
        optimizer = replace(optimizer, lr=plan.schedule.lr, schedule=plan.schedule.name)  # type: ignore[arg-type]
    return _rerun(plan, optimizer, start, epochs)


def continued(plan: Plan, done: int) -> Trace | None:
    """The same run with a higher cap, if its `done` steps were too few to show its progress."""
    if done >= TELLING_STEPS or (plan.schedule and plan.schedule.ends_at_zero):
        return None  # In the second case, a higher cap would change every step.
    if isinstance(plan.stepper, Outside) and not plan.objective.work:
        return None  # Nothing tells what its steps cost.
    step_cost = plan.objective.work * plan.problem.row_cost(False) / max(done, 1)
    affordable = max(_CONTINUATION_BUDGET / max(step_cost, 1), 2 * done, _LEAST_CONTINUATION)
    steps = int(min(TELLING_STEPS, affordable))
    tol = plan.optimizer.tol or "auto"  # Once it has converged, there is no more to learn.
    optimizer = replace(plan.optimizer, max_iter=steps, max_epochs="auto", tol=tol)
    return _rerun(plan, optimizer, plan.start)


def gradient_descent_reaches(plan: Plan, gap: float, lr: float, steps: int) -> bool:
    """Whether full-batch gradient descent from the same start gets down to this gap."""
    problem = plan.problem
    if steps > _SHARED_STEPS:
        descent = Batch(lr=lr, stop="gap", tol=gap, max_iter=steps)
        return Plan.of(problem, descent, plan.start, 0).run().ending == "rule"
    descent = Batch(lr=lr, tol=0, max_iter=steps)
    least = problem.remembered(
        f"{descent} from {digest(plan.start)}",
        lambda: Plan.of(problem, descent, plan.start, 0).run().gaps.min(),
    )
    return bool(least < gap)


def _rerun(plan: Plan, optimizer: Iterative, start: Array, epochs: float = np.inf) -> Trace | None:
    try:
        with global_random_state_kept():
            return Plan.of(plan.problem, optimizer, start, plan.objective.seed).run(epochs)
    except Exception:
        return None
