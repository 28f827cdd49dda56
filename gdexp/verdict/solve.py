"""One run: a pure function from a problem and an optimizer to its outcome, in the user's units."""

import math
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdexp.engine.arrays import Array
from gdexp.engine.loop import descend
from gdexp.engine.monitor import watch
from gdexp.engine.objective import Objective
from gdexp.engine.problem import Problem
from gdexp.engine.threads import one_ahead
from gdexp.engine.timing import Stopwatch
from gdexp.errors import GdexpError, Unsuited
from gdexp.methods.base import Iterative, Optimizer
from gdexp.methods.custom import Custom
from gdexp.reference.least_squares import LeastSquaresProblem
from gdexp.text import count
from gdexp.verdict.evidence import Evidence, Plan
from gdexp.verdict.judge import judge
from gdexp.verdict.status import Status

# How far the loss may rise before a run is stopped. Only where theory has proved divergence is a
# small rise enough: momentum can rise a long way and come back, and a decaying η any way at all.
_PROVEN_RISE, _UNPROVEN_RISE, _DECAYING_RISE = 1e6, 1e30, 1e200
_COSTLY_SCORING = 20_000  # operations; from here on, stepping goes on while scoring catches up

Curve = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str
    theta: Array
    optimum: Array | None
    metrics: dict[str, float]  # finite numbers only
    curve: Curve
    sampled: bool = False
    limit_is_sharp: bool = False


def solve(problem: Problem, optimizer: Optimizer, seed: int) -> Outcome:
    # A diverging stretch may overflow before it is cut back to its last finite point.
    with np.errstate(all="ignore"):
        if isinstance(optimizer, Iterative):
            return _report(iterate(problem, optimizer, seed))
        return _closed_form(problem)


def _closed_form(problem: Problem) -> Outcome:
    if not isinstance(problem, LeastSquaresProblem):
        raise Unsuited("This objective has no closed form. Use optimizer=batch.")
    with Stopwatch() as clock:
        theta, loss = problem.solution.theta, problem.optimal_loss * problem.loss_scale
    metrics = {"iterations": 0, "epochs": 0, "final_loss": loss, "optimal_loss": loss}
    figures = metrics | {"final_gap": 0, "distance": 0, "solve_seconds": clock.total}
    curve: Curve = {
        "step": np.array([0]),
        "epoch": np.array([0.0]),
        "seconds": np.array([clock.total]),
        "loss": np.array([loss]),
        "gap": np.array([0.0]),
    }
    reason = "The exact least-squares solution, in closed form."
    return Outcome(Status.CONVERGED, reason, theta, theta, finite(figures), curve)


def iterate(problem: Problem, optimizer: Iterative, seed: int) -> Evidence:
    """Set the method up, and run it under the monitor."""
    start = _starting_point(problem, optimizer, seed)
    if optimizer.stop == "gap" and problem.optimum is None and not problem.unbounded:
        raise GdexpError("optimizer.stop=gap needs an objective with known minima. Use step.")
    if optimizer.rows_per_step and not problem.count:
        raise Unsuited(
            "This objective has no rows to sample. Use optimizer=batch, or "
            "optimizer.batch_size=null."
        )
    batch = 1 if isinstance(optimizer, Custom) else optimizer.rows_per_step
    objective = Objective(problem, start, seed, batch, optimizer.shuffles)
    with Stopwatch() as clock:
        stepper = optimizer.start(start, objective)
    plan = Plan(problem, optimizer, start, stepper, optimizer.limit(stepper, objective))

    chunks = descend(
        stepper, objective, start, lambda: optimizer.caps(objective.sampled > 0), clock
    )
    if problem.scoring_cost > _COSTLY_SCORING and not (problem.interpreted or stepper.is_users):
        chunks = one_ahead(chunks)
    rise = _DECAYING_RISE if plan.decays else _PROVEN_RISE if plan.unstable else _UNPROVEN_RISE
    with closing(chunks):
        trace = watch(problem, start, chunks, optimizer.stop, optimizer.tolerance, rise)
    return Evidence(**vars(plan), trace=trace)


def _starting_point(problem: Problem, optimizer: Iterative, seed: int) -> Array:
    if optimizer.init == "auto":
        start = problem.default_start
    elif optimizer.init == "random":  # A stream apart from the row order's.
        start = np.random.default_rng([seed, 1]).standard_normal(problem.size)
    elif len(given := np.array(optimizer.init, dtype=float, ndmin=1)) == problem.size:
        start = problem.coordinates.from_user(given)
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


def _report(run: Evidence) -> Outcome:
    problem, trace = run.problem, run.trace
    status, reason = judge(run)
    curve = _curve(run)
    metrics: dict[str, Any] = {
        "iterations": run.iterations,
        "epochs": trace.epochs[-1],
        "final_loss": curve["loss"][-1],
        "distance": run.distance,
        "predicted_iterations": run.predicted_iterations,
        "solve_seconds": trace.seconds[-1],
        "lr": run.lr,
        "lr_limit": run.limit and run.limit.lr,
        "beta": run.beta or None,
    }
    optimum = None
    if problem.optimum is not None:
        metrics["optimal_loss"] = problem.optimal_loss * problem.loss_scale
        metrics["final_gap"] = curve["gap"][-1]
        optimum = problem.reported_optimum(trace.theta)
    if run.stepper.is_users and run.iterations and not trace.epochs[-1]:
        reason += " It never called the objective, so its work is unknown and it is not ranked."
    elif status != Status.DIVERGED:
        metrics |= {f"epochs_to_{name}": epochs for name, epochs in trace.milestones.items()}
    theta = problem.coordinates.to_user(trace.theta)
    sharp = bool(run.limit and run.limit.sharp)
    return Outcome(status, reason, theta, optimum, finite(metrics), curve, trace.sampled, sharp)


def _curve(run: Evidence) -> Curve:
    problem, trace, scale = run.problem, run.trace, run.problem.loss_scale
    curve: Curve = {
        "step": trace.steps,
        "epoch": trace.epochs,
        "seconds": trace.seconds,
        "loss": (problem.optimal_loss + trace.gaps) * scale,
    }
    if problem.optimum is not None:
        curve["gap"] = trace.gaps * scale
    if run.forecast:
        curve["predicted_gap"] = run.forecast.gaps(trace.steps) * scale
    if trace.path.size:
        thetas = problem.coordinates.to_user(trace.path)
        gradients = problem.coordinates.gradient_to_user(problem.gradients(trace.path)) * scale
        curve |= {f"theta_{j}": column for j, column in enumerate(thetas.T)}
        curve |= {f"gradient_{j}": column for j, column in enumerate(gradients.T)}
    return curve


def finite(metrics: dict[str, Any]) -> dict[str, float]:
    """The entries that are finite numbers."""
    numbers = {k: float(v) for k, v in metrics.items() if isinstance(v, int | float | np.number)}
    return {name: value for name, value in numbers.items() if math.isfinite(value)}
