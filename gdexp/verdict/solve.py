"""One run: a pure function from a problem and an optimizer to its outcome, in the user's units."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.engine.timing import Stopwatch
from gdexp.errors import Unsuited
from gdexp.methods.base import Iterative, Optimizer
from gdexp.reference.linear import LinearProblem
from gdexp.text import number
from gdexp.verdict.advice import Overrides
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.judge import judge
from gdexp.verdict.levels import metric
from gdexp.verdict.plan import Plan, starting_point
from gdexp.verdict.status import Status
from gdexp.verdict.tune import tune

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
    advice: Overrides = field(default_factory=dict)
    trials: Curve | None = None  # of the search for η


def solve(
    problem: Problem, optimizer: Optimizer, seed: int, accuracy: float | None = None
) -> Outcome:
    """`accuracy` is the level that `lr=tune` aims at."""
    # A diverging stretch may overflow before it is cut back to its last finite point.
    with np.errstate(all="ignore"):
        if not isinstance(optimizer, Iterative):
            return _analytic(problem)
        if optimizer.is_tuned:
            return _tuned(problem, optimizer, seed, accuracy)
        return _report(iterate(problem, optimizer, seed))


def _analytic(problem: Problem) -> Outcome:
    if not isinstance(problem, LinearProblem):
        raise Unsuited("analytic needs a built-in loss over rows. Use optimizer=newton.")
    with Stopwatch() as clock:
        found = problem.reference
    if not found:
        separable = "The classes can be separated, so there is no optimum."
        cause = separable if problem.unbounded else "No optimum could be certified."
        raise Unsuited(f"{cause} Set objective.l2=0.01, which changes the model.")
    theta, loss = found.theta, found.loss * problem.loss_scale
    metrics = {"iterations": 0, "epochs": 0, "final_loss": loss, "optimal_loss": loss}
    figures = metrics | {"final_gap": 0, "distance": 0, "solve_seconds": clock.total}
    curve: Curve = {
        "step": np.array([0]),
        "epoch": np.array([0.0]),
        "seconds": np.array([clock.total]),
        "loss": np.array([loss]),
        "gap": np.array([0.0]),
    }
    bound = f", within {number(found.error * problem.loss_scale, 1)} of J*" if found.error else ""
    reason = f"{found.account}{bound}."
    return Outcome(Status.CONVERGED, reason, theta, theta, finite(figures), curve)


def iterate(problem: Problem, optimizer: Iterative, seed: int) -> Evidence:
    plan = Plan.of(problem, optimizer, starting_point(problem, optimizer, seed), seed)
    return Evidence(**vars(plan), trace=plan.run())


def _tuned(problem: Problem, optimizer: Iterative, seed: int, accuracy: float | None) -> Outcome:
    lr, level, trials = tune(problem, optimizer, accuracy)
    outcome = _report(iterate(problem, optimizer.at_rate(lr), seed))
    search = {"tune_accuracy": level, "tune_epochs": trials["epochs_run"].sum()}
    return replace(outcome, metrics=outcome.metrics | finite(search), trials=trials)


def _report(run: Evidence) -> Outcome:
    problem, trace = run.problem, run.trace
    status, reason, advice = judge(run)
    curve = _curve(run)
    metrics: dict[str, Any] = {
        "iterations": run.iterations,
        "epochs": trace.epochs[-1],
        "final_loss": curve["loss"][-1],
        "distance": run.distance,
        "predicted_iterations": run.predicted_iterations,
        "predicted_floor": run.predicted_floor and run.predicted_floor * problem.loss_scale,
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
        metrics |= {metric(level): cost for level, cost in run.costs.items()}
    theta = problem.coordinates.to_user(trace.theta)
    sharp = bool(run.limit and run.limit.sharp)
    return Outcome(
        status, reason, theta, optimum, finite(metrics), curve, trace.sampled, sharp, advice
    )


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
