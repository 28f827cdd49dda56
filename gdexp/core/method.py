"""From an optimizer's settings to the rule, the pace and the stable range of one run."""

import math
from dataclasses import dataclass

import numpy as np

from gdexp.core.compute import Array
from gdexp.core.loop import SCHEDULES, Pace
from gdexp.core.problem import Problem
from gdexp.core.rules import HeavyBall, LookAhead, Moments, Plain, Rule
from gdexp.errors import GdexpError
from gdexp.settings.optimizers import Adam, Descent, Iterative, Momentum, Nesterov
from gdexp.text import count

_MOST_STEPS = 10**18


@dataclass(frozen=True)
class Method:
    rule: Rule
    pace: Pace
    limit: float | None  # Every η below this is stable.
    sharp: bool  # whether every constant η above `limit` is unstable, too

    @property
    def sampled(self) -> bool:
        return self.pace.per_epoch > 1

    @property
    def constant(self) -> bool:
        return SCHEDULES[self.pace.schedule] == "constant"

    @property
    def unstable(self) -> bool:
        return self.sharp and self.constant and self._margin > 1e-12

    @property
    def stable(self) -> bool:
        return self.limit is not None and self._margin < -1e-12

    @property
    def _margin(self) -> float:
        return self.pace.lr / self.limit - 1 if self.limit else math.nan


def starting_point(problem: Problem, optimizer: Iterative, seed: int) -> Array:
    if optimizer.init == "auto":
        return problem.default_start
    if optimizer.init == "random":
        # A stream apart from the row order's.
        return np.random.default_rng([seed, 1]).standard_normal(problem.size)
    given = np.array(optimizer.init, dtype=float, ndmin=1)
    if len(given) != problem.size:
        order = ", the intercept first" if problem.coordinates.intercept else ""
        raise GdexpError(
            f"optimizer.init has {count(len(given), 'number')} but θ has {problem.size}. "
            f"Give one for each parameter{order}."
        )
    return problem.coordinates.from_user(given)


def plan_method(problem: Problem, optimizer: Descent, start: Array) -> Method:
    if optimizer.rows_per_step and not problem.count:
        raise GdexpError(
            "This objective has no rows to sample. Use optimizer=batch, or "
            "optimizer.batch_size=null."
        )
    rows = max(problem.count, 1)
    batch = min(optimizer.rows_per_step or rows, rows)
    sampled, per_epoch = batch < rows, -(-rows // batch)
    steepest = problem.row_curvature(start, batch) if sampled else problem.curvature(start).largest

    if optimizer.lr == "optimal":
        lr, rule = _optimal(problem, optimizer, start, sampled)
    else:
        rule = _rule(optimizer, problem.size)
        lr = _safe_rate(problem, rule, start, steepest, sampled)
        lr = lr if optimizer.lr == "auto" else optimizer.lr

    total = optimizer.iteration_cap or _MOST_STEPS
    if optimizer.epoch_cap:
        whole, part = divmod(optimizer.epoch_cap, 1)
        total = min(total, max(1, int(whole) * per_epoch + math.ceil(part * rows / batch - 1e-9)))
    schedule = SCHEDULES.index(optimizer.rate_schedule)
    shuffled = sampled and optimizer.shuffles
    pace = Pace(rows, batch, per_epoch, total, lr, schedule, optimizer.decay, shuffled)

    # Plain steps are stable under any bound on the curvature; momentum needs a quadratic.
    sharp = problem.quadratic and not sampled
    known = sharp or (problem.curvature_is_bound and isinstance(rule, Plain))
    stability = rule.stability() if known else None
    return Method(rule, pace, stability and stability / steepest, sharp and bool(stability))


def _rule(optimizer: Descent, size: int) -> Rule:
    match optimizer:
        case Momentum():
            return HeavyBall(optimizer.beta, np.zeros(size))
        case Nesterov():
            return LookAhead(optimizer.beta, np.zeros(size))
        case Adam():
            constants = optimizer.beta1, optimizer.beta2, optimizer.eps
            return Moments(*constants, np.zeros(size), np.zeros(size), np.ones(2))
        case _:
            return Plain()


def _safe_rate(problem: Problem, rule: Rule, start: Array, steepest: float, sampled: bool) -> float:
    if isinstance(rule, Moments):
        # Adam moves each parameter by about η, so η is a length: that of a safe plain step.
        slope = float(np.linalg.norm(problem.gradients(start[None])))
        return slope / math.sqrt(problem.size) / steepest or 1e-3
    if problem.quadratic and not sampled:
        return 1 / steepest
    return 1 / (steepest * rule.gain())


def _optimal(
    problem: Problem, optimizer: Descent, start: Array, sampled: bool
) -> tuple[float, Rule]:
    curvature = problem.curvature(start)
    if sampled or not problem.quadratic or curvature.smallest is None:
        raise GdexpError(
            "optimizer.lr=optimal is known only for full-batch least squares with a known μ. "
            "Use optimizer.lr=auto."
        )
    if not isinstance(optimizer, Momentum):
        return 2 / (curvature.largest + curvature.smallest), Plain()
    high, low = math.sqrt(curvature.largest), math.sqrt(curvature.smallest)
    beta = ((high - low) / (high + low)) ** 2
    return 4 / (high + low) ** 2, HeavyBall(beta, np.zeros(problem.size))
