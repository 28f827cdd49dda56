"""One run: a pure function from a problem and an optimizer to its outcome, in the user's units."""

import math
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdexp.core.compute import Array, one_ahead
from gdexp.core.custom import descend_custom
from gdexp.core.design import Design
from gdexp.core.evidence import Evidence
from gdexp.core.functions import LandscapeProblem, UserProblem
from gdexp.core.landscapes import surface
from gdexp.core.least_squares import LeastSquaresProblem
from gdexp.core.logistic import LogisticProblem
from gdexp.core.loop import descend
from gdexp.core.method import plan_method, starting_point
from gdexp.core.monitor import curve_grid, watch
from gdexp.core.problem import Problem
from gdexp.core.verdict import judge
from gdexp.errors import GdexpError
from gdexp.settings.objectives import Landscape, LeastSquares, Logistic
from gdexp.settings.optimizers import Analytic, Custom, Descent, Optimizer

# How far the loss may rise before a run is stopped. Only where theory has proved divergence is a
# small rise enough: momentum can rise a long way and come back, and a decaying η any way at all.
_PROVEN_RISE, _UNPROVEN_RISE, _DECAYING_RISE = 1e6, 1e30, 1e200
_COSTLY_SCORING = 20_000  # operations; from here on, stepping goes on while scoring catches up

Curve = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Outcome:
    status: str
    reason: str
    theta: Array
    optimum: Array | None
    metrics: dict[str, float]  # finite numbers only
    curve: Curve


def pose(objective: Any, design: Design | None) -> Problem:
    """The problem that an objective, built in or a user's, sets on a design."""
    if isinstance(objective, Landscape):
        return LandscapeProblem(surface(objective))
    if isinstance(objective, LeastSquares) and design:
        return LeastSquaresProblem(design, objective)
    if isinstance(objective, Logistic) and design:
        return LogisticProblem(design, objective)
    return UserProblem(objective, design)


def solve(problem: Problem, optimizer: Optimizer, seed: int) -> Outcome:
    # A diverging stretch may overflow before it is cut back to its last finite point.
    with np.errstate(all="ignore"):
        if isinstance(optimizer, Analytic):
            return _closed_form(problem)
        return _report(_iterate(problem, optimizer, seed))


def _closed_form(problem: Problem) -> Outcome:
    if not isinstance(problem, LeastSquaresProblem):
        subject = (
            "Logistic regression" if isinstance(problem, LogisticProblem) else "This objective"
        )
        raise GdexpError(f"{subject} has no closed form. Use optimizer=batch.")
    theta, loss = problem.solution.theta, problem.optimal_loss * problem.loss_scale
    metrics = {"iterations": 0, "epochs": 0, "final_loss": loss, "optimal_loss": loss}
    figures = metrics | {"final_gap": 0, "distance": 0, "solve_seconds": problem.solution_seconds}
    curve: Curve = {
        "step": np.array([0]),
        "epoch": np.array([0.0]),
        "loss": np.array([loss]),
        "gap": np.array([0.0]),
    }
    reason = "The exact least-squares solution, in closed form."
    return Outcome("converged", reason, theta, theta, finite(figures), curve)


def _iterate(problem: Problem, optimizer: Descent | Custom, seed: int) -> Evidence:
    start = starting_point(problem, optimizer, seed)
    if not abs(problem.excess(start[None])[0]) * problem.loss_scale < 1e240:
        raise GdexpError(
            "The loss at the start is not finite, or nearly so. Change optimizer.init."
        )
    if optimizer.stop == "gap" and problem.optimum is None and not problem.unbounded:
        raise GdexpError("optimizer.stop=gap needs an objective with known minima. Use step.")
    if isinstance(optimizer, Custom):
        method, per_epoch = None, 1
        grid = curve_grid(problem, 1, optimizer.iteration_cap or 1)
        stretches = descend_custom(problem, optimizer, start)
    else:
        method = plan_method(problem, optimizer, start)
        per_epoch = method.pace.per_epoch
        grid = curve_grid(problem, per_epoch, method.pace.total)
        stretches = descend(problem, method.rule, method.pace, start, grid, seed)
        if problem.scoring_cost > _COSTLY_SCORING and not problem.interpreted:
            stretches = one_ahead(stretches)
    rise = _PROVEN_RISE if method and method.unstable else _UNPROVEN_RISE
    rise = _DECAYING_RISE if method and not method.constant else rise
    with closing(stretches):
        trace = watch(problem, optimizer, start, stretches, grid, per_epoch, rise)
    return Evidence(problem, optimizer, method, start, trace)


def _report(run: Evidence) -> Outcome:
    problem, trace, method = run.problem, run.trace, run.method
    status, reason = judge(run)
    curve = _curve(run)
    settings = run.optimizer.in_force()
    preparation = problem.preparation_seconds(
        bool(method and method.sampled), settings.get("lr") in ("auto", "optimal")
    )
    metrics: dict[str, Any] = {
        "iterations": run.iterations,
        "epochs": trace.epochs[-1],
        "final_loss": curve["loss"][-1],
        "distance": run.distance,
        "predicted_iterations": run.predicted_iterations,
        "solve_seconds": trace.seconds + preparation,
    }
    if isinstance(run.optimizer, Custom):
        metrics["lr"] = getattr(run.optimizer.method, "lr", None)
    elif method:
        metrics |= {"lr": method.pace.lr, "lr_limit": method.limit}
        metrics["beta"] = getattr(method.rule, "beta", None) or None
    optimum = None
    if problem.optimum is not None:
        metrics["optimal_loss"] = problem.optimal_loss * problem.loss_scale
        metrics["final_gap"] = curve["gap"][-1]
        optimum = problem.reported_optimum(trace.theta)
    if status != "diverged":
        metrics |= {f"epochs_to_{name}": epochs for name, epochs in trace.milestones.items()}
    theta = problem.coordinates.to_user(trace.theta)
    return Outcome(status, reason, theta, optimum, finite(metrics), curve)


def _curve(run: Evidence) -> Curve:
    problem, trace, scale = run.problem, run.trace, run.problem.loss_scale
    curve: Curve = {
        "step": trace.steps,
        "epoch": trace.epochs,
        "loss": (problem.optimal_loss + trace.excess) * scale,
    }
    if problem.optimum is not None:
        curve["gap"] = trace.excess * scale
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
