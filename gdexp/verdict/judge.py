"""A run's status, and the sentence that says why and what to try."""

from typing import NamedTuple

import numpy as np

from gdexp.reference.theory import gap_without_noise
from gdexp.text import count, number
from gdexp.verdict.evidence import NEAR, Evidence
from gdexp.verdict.status import Status

_ILL_CONDITIONED = 1e5
_RINGING_STEPS = 200


class Verdict(NamedTuple):
    status: Status
    reason: str


def judge(run: Evidence) -> Verdict:
    """The first status that fits."""
    tests = {
        Status.DIVERGED: _diverged,
        Status.NO_OPTIMUM: _no_optimum,
        Status.CONVERGED: _converged,
        Status.LOCAL_MINIMUM: _local_minimum,
        Status.NOISE_FLOOR: _noise_floor,
        Status.OSCILLATING: _oscillating,
    }
    for status, test in tests.items():
        if reason := test(run):
            return Verdict(status, reason)
    if run.trace.ending == "rule":
        return Verdict(Status.STALLED, _stalled(run))
    return Verdict(Status.MAX_ITER, _max_iter(run))


def _diverged(run: Evidence) -> str | None:
    trace = run.trace
    # A start on the optimum has nothing to amplify, whatever η is.
    if run.unstable and not (trace.ending == "rule" and run.distance == 0):
        assert run.limit and run.lr
        return (
            f"η = {number(run.lr)} is above the stability limit {number(run.limit.lr)}, "
            f"so the error grows with every step; {_lower_rate(run)}."
        )
    bounded = run.problem.bounded_gradient or (
        run.stable or run.decays or (run.schedule and not (run.plain or run.beta))
    )
    growing = run.iterations >= 4 and run.between(0.75, 1).min() > run.between(0, 0.5).max()
    if trace.ending == "blowup" or (growing and _above_start(run) and not bounded):
        sense = "fell" if trace.gaps[-1] < trace.gaps[0] else "grew"
        return f"The loss {sense} without bound{_at_rate(run)}; {_lower_rate(run)}."
    return None


def _no_optimum(run: Evidence) -> str | None:
    if not run.problem.unbounded:
        return None
    return (
        "The classes can be separated, wholly or in part, so the loss keeps falling as θ grows "
        "and has no minimum; set objective.l2=0.01 to give it one."
    )


def _converged(run: Evidence) -> str | None:
    if not run.iterations and run.near:
        return "The start is at the optimum."
    if run.trace.ending != "rule" or not (run.near or run.distance is None):
        return None
    met = f"Met the {run.optimizer.stop} rule after {count(run.iterations, 'iteration')}"
    if run.distance is None:
        return f"{met}; the objective names no optimum, so this rests on the stop rule alone."
    return f"{met}{_manner(run)}, at distance {number(run.distance, 2)} from the optimum."


def _local_minimum(run: Evidence) -> str | None:
    for minimum in run.problem.local_minima:
        scale = np.linalg.norm(run.problem.from_optimum(minimum))
        if np.linalg.norm(run.trace.theta - minimum) <= NEAR * scale:
            return (
                f"Settled in the local minimum at ({', '.join(map(number, minimum))}), "
                f"{number(run.trace.gaps[-1])} above the lowest; try another optimizer.init."
            )
    return None


def _noise_floor(run: Evidence) -> str | None:
    schedule, problem, trace = run.schedule, run.problem, run.trace
    if not (schedule and trace.sampled) or problem.optimum is None or _above_start(run):
        return None
    gap = float(trace.gaps[-1])
    floor = float(np.median(run.between(0.75, 1))) if not run.decays else gap
    shown = number(floor * problem.loss_scale, 2)
    close = gap <= max(0.01 * problem.optimal_loss, 1e-4 * trace.gaps[0])
    if run.decays and close and run.iterations >= 0.9 * schedule.total:
        return (
            f"Finished its {schedule.name} schedule with a gap of {shown}, as "
            f"near as sampling noise allows; raise {run.cap[0]} to get nearer."
        )
    rates = [schedule.at(step) for step in np.linspace(0, run.iterations - 1, 100)]
    time = float(np.mean(rates)) * run.iterations / (1 - run.beta)
    error = problem.from_optimum(run.start)
    unavoidable = gap_without_noise(problem.optimum_curvature(run.start), error, time)
    if unavoidable is None or unavoidable > floor / 2:
        return None
    remedy = "or set optimizer.schedule=cosine" if not run.decays else "or train for longer"
    return f"Sampling noise{_at_rate(run)} holds the gap near {shown}; lower η, {remedy}."


def _oscillating(run: Evidence) -> str | None:
    if run.near or (run.stable and not run.trace.sampled):
        return None
    if run.exact and run.lr:
        return (
            f"η = {number(run.lr)} is exactly the stability limit, so θ swings for ever; "
            f"{_lower_rate(run)}."
        )
    if run.trace.ending != "rule" and (_above_start(run) or _keeps_bouncing(run)):
        return f"The loss bounces{_at_rate(run)} instead of settling; {_lower_rate(run)}."
    return None


def _keeps_bouncing(run: Evidence) -> bool:
    # Sampling always jitters, and momentum rings for a while before it settles.
    if run.trace.sampled or (run.has_momentum and run.iterations < _RINGING_STEPS):
        return False
    tail, earlier, later = run.between(0.5, 1), run.between(0.5, 0.75), run.between(0.75, 1)
    rises = np.maximum(np.diff(tail), 0).sum()
    swings = rises > max(1e-3 * np.abs(tail).max(), (tail[0] - tail[-1]) / 2)
    return bool(swings and np.ptp(later) > np.ptp(earlier) / 2)


def _stalled(run: Evidence) -> str:
    assert run.distance is not None
    problem, optimizer = run.problem, run.optimizer
    if not problem.curvature_is_bound and not problem.quadratic and _on_a_ridge(run):
        return (
            "Stopped where the slope vanishes but there is no minimum, on a maximum or a saddle; "
            "try another optimizer.init."
        )
    remedy = _mid_swing(run) or _conditioning(run) or f"lower optimizer.tol{_or_raise_rate(run)}"
    return (
        f"Met the {optimizer.stop} rule at tol = {number(optimizer.tolerance)} while still at "
        f"distance {number(run.distance, 2)} from the optimum; {remedy}."
    )


def _max_iter(run: Evidence) -> str:
    optimizer, needed = run.optimizer, run.predicted_iterations
    key, cap = run.cap
    where = "" if run.distance is None else f" at distance {number(run.distance, 2)}"
    opening = f"Reached the cap of {cap}{where}{_manner(run)}"
    remedy = _conditioning(run) or f"raise {key}{_or_raise_rate(run)}"
    if not optimizer.tolerance:
        return f"{opening}, as tol = 0 asks" + ("." if run.near else f"; to get nearer, {remedy}.")
    if needed and needed > run.iterations and run.forecast and run.problem.optimum is not None:
        last = run.problem.optimum + run.forecast.error(needed)
        if run.problem.distance(last, run.start) <= NEAR:
            return f"{opening}, and needs {count(needed, 'iteration')}; {remedy}."
        remedy = _conditioning(run) or f"lower optimizer.tol and {remedy}"
        return f"{opening}, and would only stall after {count(needed, 'iteration')}; {remedy}."
    if run.near:
        return f"{opening}, near the optimum but short of the stop rule; loosen optimizer.tol."
    return f"{opening}; {remedy}."


def _above_start(run: Evidence) -> bool:
    """Whether the run ends clearly worse than it began."""
    initial = run.trace.gaps[0]
    slack = abs(run.problem.optimal_loss) / 2 if run.trace.sampled else 0.0
    return bool(np.median(run.between(0.75, 1)) > max(initial, slack) + 1e-9 * abs(initial))


def _on_a_ridge(run: Evidence) -> bool:
    """Whether θ is level, yet lower ground lies on both sides of it."""
    theta = run.trace.theta
    nudges = np.random.default_rng(0).standard_normal((32, len(theta)))
    nudges *= 1e-3 * max(1.0, float(np.linalg.norm(theta)))
    sides = np.maximum(run.problem.gap(theta + nudges), run.problem.gap(theta - nudges))
    return bool(sides.min() < run.trace.gaps[-1])


def _mid_swing(run: Evidence) -> str | None:
    """The remedy, where momentum paused on a slope that a plain step would have gone on down."""
    power = {"step": 1, "loss": 2}.get(run.optimizer.stop)
    if not (run.lr and run.has_momentum and power) or run.trace.sampled:
        return None
    slope = float(np.linalg.norm(run.problem.gradients(run.trace.theta[None])))
    if run.lr * slope**power < 10 * run.optimizer.tolerance:
        return None
    return "it only paused at the turn of a swing, so set optimizer.stop=gradient"


def _manner(run: Evidence) -> str:
    if not (run.forecast and run.stable):
        return ""
    overshoots = run.forecast.lr * run.forecast.values[0] > 1 + 1e-9
    return " in a damped overshoot (1/L < η < 2/L)" if overshoots else " in a smooth descent"


def _at_rate(run: Evidence) -> str:
    return f" at η = {number(run.lr)}" if run.lr else ""


def _lower_rate(run: Evidence) -> str:
    if not (run.schedule and run.lr):
        return "make the method take smaller steps"
    if run.optimizer.in_force()["lr"] == "auto":
        return f"set optimizer.lr below {number(run.lr)}"
    below = f" below {number(run.limit.lr)}" if run.limit else " lower"
    return f"set optimizer.lr{below}, or to auto"


def _or_raise_rate(run: Evidence) -> str:
    if not run.lr or (run.limit and run.lr > 0.45 * run.limit.lr):
        return ""
    return ", or raise η" + (f" towards {number(run.limit.lr / 2)}" if run.limit else "")


def _conditioning(run: Evidence) -> str | None:
    """The remedy, where the fault lies in the data rather than in η."""
    if not run.problem.curvature_is_bound:
        return None
    curvature = run.problem.curvature(run.start)
    if not curvature.smallest or curvature.largest < _ILL_CONDITIONED * curvature.smallest:
        return None
    if run.problem.coordinates.is_identity:
        remedy = "set dataset.standardize=true"
    else:
        remedy = "drop nearly dependent columns or set objective.l2"
    condition = number(curvature.largest / curvature.smallest, 2)
    return f"the data is ill-conditioned (condition number {condition}), so {remedy}"
