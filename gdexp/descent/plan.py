"""A method as it is set up for one run, and the run itself."""

import math
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from gdexp.descent.rehearsal import check_compiled_steps
from gdexp.engine.arrays import Array
from gdexp.engine.loop import Caps, Stepper, descend
from gdexp.engine.monitor import Trace, watch
from gdexp.engine.objective import Objective
from gdexp.engine.problem import Problem
from gdexp.engine.threads import one_ahead
from gdexp.errors import GdexpError, Unsuited
from gdexp.methods.base import Iterative, Limit
from gdexp.methods.custom import Custom
from gdexp.methods.learning_rate import Sampling
from gdexp.methods.schedule import Schedule
from gdexp.text import count
from gdexp.timing import Stopwatch

# How far the loss may rise before a run is stopped. Only where theory has proved divergence is a
# small rise enough: momentum can rise a long way and come back, and a decaying η any way at all.
_PROVEN_RISE, _UNPROVEN_RISE, _DECAYING_RISE = 1e6, 1e30, 1e200
_COSTLY_SCORING = 20_000  # operations; from here on, stepping goes on while scoring catches up


@dataclass
class Plan:
    """With what theory says of the run beforehand."""

    problem: Problem
    optimizer: Iterative
    start: Array
    objective: Objective
    stepper: Stepper
    limit: Limit | None
    clock: Stopwatch

    @staticmethod
    def of(problem: Problem, optimizer: Iterative, start: Array, seed: int) -> "Plan":
        if optimizer.stop == "gap" and problem.optimum is None and not problem.unbounded:
            raise GdexpError("optimizer.stop=gap needs an objective with known minima. Use step.")
        if optimizer.rows_per_step and not problem.count:
            raise Unsuited(
                "This objective has no rows to sample. Use optimizer=batch, or "
                "optimizer.batch_size=null."
            )
        if problem.nonsmooth and not optimizer.traits.is_proximal:
            raise Unsuited(
                "This method takes no proximal steps, which objective.l1 needs. "
                "Use optimizer=coordinate."
            )
        batch = 1 if isinstance(optimizer, Custom) else optimizer.rows_per_step
        objective = Objective(problem, start, seed, batch, optimizer.shuffles)
        with Stopwatch() as clock:
            stepper = optimizer.start(start, objective)
        if isinstance(optimizer, Custom) and stepper.can_compile() and not problem.interpreted:
            check_compiled_steps(problem, optimizer, start, seed)
        limit = optimizer.limit(stepper, objective)
        return Plan(problem, optimizer, start, objective, stepper, limit, clock)

    def run(self, horizon: float = math.inf) -> Trace:
        """`horizon` cuts the run after that many epochs, and leaves its steps as they were."""
        problem, optimizer, objective = self.problem, self.optimizer, self.objective

        def caps() -> Caps:
            steps, epochs = optimizer.caps(objective.sampled > 0)
            return Caps(steps, min(epochs or math.inf, horizon))

        warmup = self.schedule.warmup if self.schedule else 0
        chunks = descend(self.stepper, objective, self.start, caps, self.clock, warmup)
        if problem.scoring_cost > _COSTLY_SCORING and not (
            problem.interpreted or self.stepper.is_users
        ):
            chunks = one_ahead(chunks)
        rise = _DECAYING_RISE if self.decays else _PROVEN_RISE if self.unstable else _UNPROVEN_RISE
        with closing(chunks):
            return watch(problem, self.start, chunks, optimizer.stop, optimizer.tolerance, rise)

    @property
    def schedule(self) -> Schedule | None:
        return getattr(self.stepper, "schedule", None)

    @property
    def lr(self) -> float | None:
        """η at its peak; a plug-in's too, if it has a number by that name."""
        lr = getattr(self.schedule or getattr(self.optimizer, "method", None), "lr", None)
        return float(lr) if isinstance(lr, int | float) else None

    @property
    def beta(self) -> float:
        return float(getattr(self.stepper, "beta", 0.0))

    @property
    def plain(self) -> bool:
        return self.optimizer.traits.is_gradient_step

    @property
    def averages(self) -> bool:
        return self.optimizer.traits.averages

    @property
    def rate(self) -> float | None:
        """The η of plain steps that would go as fast on a steady slope, where there is one."""
        if not (self.lr and self.optimizer.traits.has_effective_rate):
            return None
        by_batch = isinstance(self.optimizer, Sampling)
        return (
            self.lr
            * (self.objective.share(self.objective.batch) if by_batch else 1)
            / (1 - self.beta)
        )

    @property
    def is_adaptive(self) -> bool:
        """Whether its steps have a length of about η, whatever the slope."""
        return self.optimizer.traits.is_adaptive

    @property
    def decays(self) -> bool:
        return bool(self.schedule and self.schedule.decays)

    @property
    def has_constant_rate(self) -> bool:
        """Whether η neither decays nor warms up."""
        return self.schedule is None or self.schedule.is_constant

    @property
    def exact(self) -> bool:
        """Whether theory knows on which side of the limit every run ends."""
        return bool(self.limit and self.limit.sharp and self.has_constant_rate)

    @property
    def unstable(self) -> bool:
        return self.exact and self._margin > 1e-12

    @property
    def stable(self) -> bool:
        return self._margin < -1e-12

    @property
    def _margin(self) -> float:
        return self.lr / self.limit.lr - 1 if self.limit and self.lr else np.nan


def starting_point(problem: Problem, optimizer: Iterative, seed: int) -> Array:
    if optimizer.init == "auto":
        start = problem.default_start
    elif optimizer.init == "random":  # A stream apart from the row order's.
        start = problem.random_start(np.random.default_rng([seed, 1]))
    elif len(given := np.hstack([*np.array(optimizer.init, object, ndmin=1), []])) == problem.size:
        start = problem.coordinates.from_user(given.astype(float))
    else:
        order = ", the intercept first" if problem.coordinates.intercept else ""
        raise GdexpError(
            f"optimizer.init has {count(len(given), 'number')} but θ has {problem.size}. "
            f"Give one for each parameter{order}."
        )
    if not abs(problem.gap(start[None])[0]) * problem.loss_scale < 1e240:
        raise GdexpError(
            "The loss at the start is not finite, or nearly so. Change optimizer.init."
        )
    return start
