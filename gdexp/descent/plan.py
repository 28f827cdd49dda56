"""A method as it is set up for one run, and the run itself."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from gdexp.descent.dynamics import Dynamics, Stability, given_lr
from gdexp.descent.outside import concluded, on_own_clock, warm_up
from gdexp.descent.random_state import RandomState, global_random_state
from gdexp.descent.rehearsal import check_compiled_steps
from gdexp.engine.arrays import Array
from gdexp.engine.lockstep import has_company
from gdexp.engine.loop import Caps, Stepper, descend
from gdexp.engine.monitor import Rules, Trace, watch
from gdexp.engine.objective import Objective
from gdexp.engine.problem import Problem
from gdexp.engine.threads import one_ahead
from gdexp.errors import GdexpError, Unsuited
from gdexp.methods.base import Iterative
from gdexp.methods.custom import Custom
from gdexp.methods.outside import Outside
from gdexp.methods.schedule import Schedule
from gdexp.text import count
from gdexp.timing import Stopwatch

# How far the loss may rise before a run is stopped. Only where theory has proved divergence is a
# small rise enough: momentum can rise a long way and come back, and a decaying η any way at all.
_PROVEN_RISE, _UNPROVEN_RISE, _DECAYING_RISE = 1e6, 1e30, 1e200
# If scoring one θ takes more operations than this, stepping goes on while scoring catches up.
_COSTLY_SCORING = 20_000
_LARGEST_FIRST_LOSS = 1e240  # It leaves the loss room to rise before it overflows.


@dataclass
class Plan:
    """A method that is ready to run on one problem. Running it uses up its stepper."""

    problem: Problem
    optimizer: Iterative
    start: Array
    objective: Objective
    stepper: Stepper
    dynamics: Dynamics
    clock: Stopwatch  # It times the set-up and the steps, and leaves the scoring out.
    random_state: RandomState | None  # that a plug-in has found the global generators in

    @staticmethod
    def of(problem: Problem, optimizer: Iterative, start: Array, seed: int) -> "Plan":
        """Set a method up, or say why it cannot take this problem."""
        if optimizer.stop == "gap" and problem.optimum is None and not problem.has_no_minimum:
            raise GdexpError("optimizer.stop=gap needs an objective with known minima. Use step.")
        if optimizer.rows_per_step and not problem.count:
            raise Unsuited(
                "This objective has no rows to sample. Use optimizer=batch, or "
                "optimizer.batch_size=null."
            )
        if problem.needs_prox and not optimizer.traits.is_proximal:
            raise Unsuited(
                "This method takes no proximal steps, which objective.l1, bounds and an "
                "objective's own prox need. Use optimizer=fista."
            )
        batch = 1 if isinstance(optimizer, Custom) else optimizer.rows_per_step
        objective = Objective(problem, start, seed, batch, optimizer.shuffles)
        random_state = global_random_state() if isinstance(optimizer, Custom) else None
        with Stopwatch() as clock:
            stepper = optimizer.start(start, objective)
        if isinstance(optimizer, Custom) and stepper.can_compile() and not problem.interpreted:
            check_compiled_steps(problem, optimizer, start, seed)
        dynamics = Dynamics.declared(optimizer, stepper, objective)
        return Plan(problem, optimizer, start, objective, stepper, dynamics, clock, random_state)

    def caps(self, horizon: float = math.inf) -> Caps:
        steps, epochs = self.optimizer.caps(self.objective.sampled_rows > 0)
        return Caps(steps, min(epochs or math.inf, horizon))

    def run(self, horizon: float = math.inf) -> Trace:
        """Take the steps. `horizon` cuts the run after so many epochs, but changes no step."""
        problem, optimizer, objective = self.problem, self.optimizer, self.objective
        caps = partial(self.caps, horizon)
        warmup = self.schedule.warmup if self.schedule else 0
        rules = Rules(optimizer.stop, optimizer.tolerance, self._fatal_rise, self._surely_descends)
        chunks = descend(
            self.stepper, objective, self.start, caps, self.clock, warmup, rules.descends
        )
        is_python = problem.interpreted or self.stepper.is_plugin
        if problem.gap_cost > _COSTLY_SCORING and not (is_python or has_company()):
            chunks = one_ahead(chunks)
        with closing(chunks), closing(self.stepper):
            if not isinstance(solver := self.stepper, Outside):
                return watch(problem, self.start, chunks, rules)
            warm_up(optimizer, self.start, objective)
            solver.caps, timed = caps, on_own_clock(solver, chunks, self.clock)
            return concluded(solver, watch(problem, self.start, timed, rules))

    @property
    def _surely_descends(self) -> bool:
        """Whether it takes plain gradient steps on all rows, at an η that theory proves safe."""
        traits, is_stable = self.dynamics.traits, self.dynamics.stability == Stability.STABLE
        is_exact = not (self.objective.is_sampling or self.stepper.is_plugin or traits.averages)
        return traits.is_gradient_step and is_stable and is_exact

    @property
    def is_interpreted(self) -> bool:
        """Whether a user's code keeps the steps from compiling. An outside solver's are its own."""
        has_step = self.stepper.is_plugin and not isinstance(self.stepper, Outside)
        return self.problem.interpreted or (has_step and not self.stepper.can_compile())

    @property
    def has_drawn_on_seed(self) -> bool:
        """Whether the run, now over, has taken random rows, numbers or a random start."""
        optimizer, objective = self.optimizer, self.objective
        if optimizer.init == "random" or (objective.sampled_rows and optimizer.shuffles):
            return True
        return isinstance(optimizer, Custom) and (
            hasattr(optimizer.method, "seed") or objective.has_used_rng
        )

    @property
    def schedule(self) -> Schedule | None:
        return getattr(self.stepper, "schedule", None)

    @property
    def lr(self) -> float | None:
        """The peak learning rate, if the method has a key `lr` through which to change it."""
        return given_lr(self.optimizer, self.stepper)

    @property
    def _fatal_rise(self) -> float:
        if self.dynamics.decays:
            return _DECAYING_RISE
        return _PROVEN_RISE if self.dynamics.stability == Stability.UNSTABLE else _UNPROVEN_RISE


def starting_point(problem: Problem, optimizer: Iterative, seed: int) -> Array:
    """The θ that `optimizer.init` names, in the optimizer's coordinates."""
    if optimizer.init == "auto":
        start = problem.default_start
    elif optimizer.init == "random":  # Its random numbers are apart from those of the row order.
        start = problem.random_start(np.random.default_rng([seed, 1]))
    elif len(given := np.hstack([*np.array(optimizer.init, object, ndmin=1), []])) == problem.size:
        start = problem.coordinates.from_user(given.astype(float))
        if not problem.is_feasible(start[None])[0]:
            raise GdexpError(
                "optimizer.init lies outside objective.lower or objective.upper, or where the "
                "objective's own penalty is infinite. Start within the allowed set."
            )
    else:
        order = ", the intercept first" if problem.coordinates.intercept else ""
        raise GdexpError(
            f"optimizer.init has {count(len(given), 'number')} but θ has {problem.size}. "
            f"Give one for each parameter{order}."
        )
    if not abs(problem.first_gap(start)) * problem.loss_scale < _LARGEST_FIRST_LOSS:
        raise GdexpError(
            "The loss at the start is not finite, or nearly so. Change optimizer.init."
        )
    return start
