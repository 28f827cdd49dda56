"""One run: a pure function from a problem and an optimizer to its outcome, in the user's units."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdexp.descent.plan import Plan, starting_point
from gdexp.descent.replay import replayed
from gdexp.engine.arrays import Array, Indices
from gdexp.engine.problem import Problem
from gdexp.engine.threads import own_core
from gdexp.errors import Unsuited
from gdexp.methods.base import Iterative, Optimizer
from gdexp.methods.outside import Outside
from gdexp.reference.composite.problem import CompositeProblem
from gdexp.reference.linear import LinearProblem
from gdexp.solver.intervals import Intervals
from gdexp.solver.search import Tuning, tune
from gdexp.text import number
from gdexp.timing import Stopwatch
from gdexp.verdict.advice.overrides import Overrides
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.judge import judge
from gdexp.verdict.levels import metric
from gdexp.verdict.second_opinion import objection, with_checked_optimum, withdrawn
from gdexp.verdict.status import Status

Curve = dict[str, NDArray[Any]]
_NO_FALL = 1e-8  # A run looks converged if no step would lower its loss by more than this share.
_SEARCH_SHARE = 10  # The search for θ* may take this many times the work of a long run.
_LEVEL_NOT_HELD = " It is tuned for the smallest gap, as no trial held the level safely."


@dataclass(frozen=True)
class Outcome:
    """All that is reported of one run."""

    status: Status
    reason: str
    theta: Array
    optimum: Array | None
    metrics: dict[str, float]  # finite numbers only
    curve: Curve
    sampled: bool = False  # whether its steps used samples of the rows
    limit_is_sharp: bool = False  # whether every η above `lr_limit` diverges
    advice: Overrides = field(default_factory=dict)
    trials: Curve | None = None  # the table of the settings that a search tried
    is_random: bool = False  # whether it drew on its seed
    is_interpreted: bool = False  # whether a user's code kept its steps from compiling
    takes_dense_steps: bool = False  # on sparse rows
    scores: Array | None = None  # of the training rows at θ, if they have been worked out
    # It takes the steps again, and gives the user's method and θ after those that it is asked for.
    replay: Callable[[Indices], Iterator[tuple[Any, Array]]] | None = None


def solve(
    problem: Problem,
    optimizer: Optimizer,
    seed: int,
    accuracy: float | None = None,
    intervals: Intervals | None = None,
) -> Outcome:
    """Run a method and judge it. `accuracy` is the level that `lr=tune` and `intervals` aim at.

    A run can show that θ* is wrong, or that it deserves a longer search. It is then repeated.
    """
    # A diverging stretch may overflow before it is cut back to its last finite point.
    with np.errstate(all="ignore"):
        if not isinstance(optimizer, Iterative):
            return _analytic(with_checked_optimum(problem.searched_harder(math.inf) or problem))
        problem = with_checked_optimum(problem)
        while True:
            is_searched = optimizer.is_tuned or intervals
            tuning = tune(problem, optimizer, intervals or {}, accuracy) if is_searched else None
            chosen = tuning.applied_to(optimizer) if tuning else optimizer
            run = (tuning and tuning.run) or iterate(problem, chosen, seed)
            run.is_tuned = optimizer.is_tuned or "lr" in (intervals or ())
            with own_core():
                if not (better := _reconsidered(run)):
                    return _with_trials(_report(run), tuning) if tuning else _report(run)
            problem = better


def _reconsidered(run: Evidence) -> Problem | None:
    """The problem on which to repeat a run, if the run has changed what is known of θ*."""
    problem, trace = run.problem, run.trace
    if problem.optimum is None:
        work = run.operations
        # Without θ*, a run that has really converged would be called stalled.
        found = run.evaluation
        looks_converged = trace.ending == "rule" and found.sure_fall <= _NO_FALL * abs(found.loss)
        harder = problem.searched_harder(math.inf if looks_converged else _SEARCH_SHARE * work)
        harder = harder and with_checked_optimum(harder)
        return harder if harder and (harder.optimum is not None or harder.has_no_minimum) else None
    reason = objection(run)
    return withdrawn(problem, reason) if reason else None


def _analytic(problem: Problem) -> Outcome:
    """Report θ* itself, as a run without steps."""
    if not isinstance(problem, LinearProblem | CompositeProblem):
        raise Unsuited(
            "analytic needs a loss of one row, either built-in or with value and derivative. "
            "Use optimizer=newton."
        )
    with Stopwatch() as clock:
        found = problem.reference
    if not found:
        cause = f"No optimum could be certified, as {problem.why_unknown}."
        if isinstance(problem, CompositeProblem):
            raise Unsuited(f"{cause} Use optimizer=fista.")
        if problem.has_no_minimum:
            cause = f"{problem.escape_cause}, so there is no optimum."
        elif not problem.has_smooth_convex_loss:  # No penalty would change that.
            raise Unsuited(f"{cause} Use a method that takes steps, such as optimizer=batch.")
        remedy = "Raise objective.l2" if problem.objective.l2 else "Set objective.l2=0.01"
        raise Unsuited(f"{cause} {remedy}, which changes the model.")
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
    """Run a method once, from the start that its settings name."""
    start = starting_point(problem, optimizer, seed)
    return Evidence.gather(Plan.of(problem, optimizer, start, seed))


def _with_trials(outcome: Outcome, tuning: Tuning) -> Outcome:
    search = {f"tuned_{key}": value for key, value in tuning.values.items()} | {
        "tune_accuracy": tuning.level,
        "tune_finest_level": tuning.finest_level,
        "tune_epochs": tuning.trials["epochs_run"].sum(),
    }
    reason = outcome.reason + _LEVEL_NOT_HELD * (tuning.level is None)
    metrics = outcome.metrics | finite(search)
    return replace(outcome, reason=reason, metrics=metrics, trials=tuning.trials)


def _report(run: Evidence) -> Outcome:
    problem, trace, limit = run.problem, run.trace, run.dynamics.limit
    status, reason, advice = judge(run)
    curve, theta = _curve(run), problem.reported(trace.theta)
    if problem.why_unknown:
        reason += f" No optimum is certified, as {problem.why_unknown}."
        reason += " optimizer=analytic searches longer." * bool(problem.searched_harder(math.inf))
    metrics: dict[str, Any] = {
        "iterations": run.iterations,
        "epochs": trace.epochs[-1],
        "final_loss": curve["loss"][-1],
        "distance": run.distance,
        "predicted_iterations": run.predicted_iterations,
        "predicted_floor": run.predicted_floor and run.predicted_floor * problem.loss_scale,
        "solve_seconds": trace.seconds[-1],
        "lr": run.lr,
        "lr_limit": run.lr and limit and limit.lr,
        "beta": run.dynamics.beta or None,
    }
    optimum = None
    if problem.optimum is not None:
        metrics["optimal_loss"] = problem.optimal_loss * problem.loss_scale
        metrics["final_gap"] = curve["gap"][-1]
        optimum = problem.reported_optimum(trace.theta)
    elif ahead := run.minimum_ahead:
        metrics["minimum_loss"] = ahead.loss - ahead.error
    if run.is_uncounted:
        reason += " It never called the objective, so only report.cost=seconds can rank it."
    has_costs = any(found.steps for found in trace.milestones.values())
    if has_costs and isinstance(run.stepper, Outside) and not run.stepper.has_recorded:
        reason += " It never called objective.record, so each level costs its whole run."
    if status != Status.DIVERGED:
        for cost in ["seconds"] if run.is_uncounted else ["epochs", "seconds"]:
            metrics |= {
                metric(level, cost): getattr(at, cost) for level, at in run.milestones.items()
            }
    sharp = bool(run.lr and limit and limit.sharp)
    found = status, reason, theta, optimum, finite(metrics), curve, trace.sampled, sharp, advice
    return Outcome(
        *found,
        is_random=run.has_drawn_on_seed,
        is_interpreted=run.is_interpreted,
        scores=run.evaluation.scores,
        replay=lambda steps: ((user, problem.reported(at)) for user, at in replayed(run, steps)),
    )


def _curve(run: Evidence) -> Curve:
    """The columns of the run's curve, in the user's units."""
    problem, trace, scale = run.problem, run.trace, run.problem.loss_scale
    # A gap below 0 is mere rounding, or the second opinion would have withdrawn θ*.
    gaps = trace.gaps if problem.optimum is None else np.maximum(trace.gaps, 0)
    losses, gaps, direct = (problem.optimal_loss + gaps) * scale, gaps * scale, run.evaluation
    # J* plus the gap has more digits than a direct evaluation, so it stands if the two agree.
    differs = problem.optimum is None or abs(direct.loss - losses[-1]) > direct.rounding
    if differs and np.isfinite(direct.loss):
        losses[-1], gaps[-1] = direct.loss, max(direct.loss - problem.optimal_loss * scale, 0)
    curve: Curve = {
        "step": trace.steps,
        "epoch": trace.epochs,
        "seconds": trace.seconds,
        "loss": losses,
    }
    if problem.optimum is not None:
        curve["gap"] = gaps
    if run.forecast:
        curve["predicted_gap"] = run.forecast.gaps(trace.steps) * scale
    if trace.path.size:
        thetas = problem.coordinates.to_user(trace.path)
        gradients = problem.coordinates.gradient_to_user(problem.gradients(trace.path)) * scale
        curve |= {f"theta_{j}": column for j, column in enumerate(thetas.T)}
        curve |= {f"gradient_{j}": column for j, column in enumerate(gradients.T)}
    return curve


def finite(metrics: dict[str, Any]) -> dict[str, float]:
    """Keep the entries that are finite numbers."""
    numbers = {k: float(v) for k, v in metrics.items() if isinstance(v, int | float | np.number)}
    return {name: value for name, value in numbers.items() if math.isfinite(value)}
