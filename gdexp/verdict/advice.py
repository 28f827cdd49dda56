"""What to try next, in words and as overrides. The audit in the tests checks that it helps."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.reference.linear import LinearProblem
from gdexp.verdict.approach import change_approach, is_lost_in_rounding, stronger_method
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.overrides import (
    Advice,
    Overrides,
    advise,
    raised_caps,
    rounded,
    safe_rate,
    tighter_rule,
    usual_rule,
    with_rate,
)
from gdexp.verdict.pace import conditioning, steps_needed

_AFFORDABLE = 3e9  # rough operations, about a second; or else 20 times what the run took
_FEW_STEPS = 1000  # Before so many, a curve says little about what a method will need.
_COSINE = {"optimizer.schedule": "cosine"}


def lower_rate(run: Evidence) -> Advice | None:
    if not run.lr:
        return Advice("make the method take smaller steps", {}) if run.stepper.is_users else None
    if run.trace.ending != "blowup" and (decaying := _around_kink(run)):
        return decaying
    if run.gap < 1e3 * run.gaps[0] and run.trace.ending != "blowup" and not run.unstable:
        if conditioning(run):  # A safe η would hardly move.
            return change_approach(run)
        if run.is_adaptive:
            overrides = with_rate(run, min(run.lr / 2, 10 * safe_rate(run))) | _COSINE
            return advise(run, overrides | raised_caps(run, max(4 * run.iterations, 1000)))
    lr = min(safe_rate(run), run.lr / (2 if run.limit else 4))
    return advise(run, with_rate(run, lr) | raised_caps(run, 1000))


def _around_kink(run: Evidence) -> Advice | None:
    """Where the slope stays steep up to the minimum, only a decaying η settles."""
    if not run.heads_for_kink:
        return None
    if run.near and run.optimizer.stop == "gradient":
        return advise(run, usual_rule(run), "the minimum is a kink")
    if not run.lr and (run.near or run.stepper.is_users):
        return None
    steps = max(4 * run.iterations, _FEW_STEPS)
    overrides = ({} if run.stepper.is_users else _COSINE) | raised_caps(run, steps)
    slope = 1.0 if run.is_adaptive else np.linalg.norm(run.problem.gradients(run.start[None]))
    way = np.linalg.norm(run.trace.theta - run.start) + run.way_left
    brisk = rounded(10 * way / slope / steps) if slope and way else 1.0  # It arrives early on.
    if not run.lr:  # A line search gets stuck on a kink.
        overrides = {"optimizer": "batch", "optimizer.lr": brisk} | overrides
    elif run.lr < brisk or not run.schedule:
        overrides = {"optimizer.lr": brisk if run.lr < brisk else rounded(run.lr / 4)} | overrides
    overrides |= usual_rule(run)
    changes = set(overrides) - set(_COSINE) or not run.decays
    return advise(run, overrides, "the minimum is a kink") if changes else None


def shrink_bias(run: Evidence) -> Advice:
    """The bias falls with η², and more steps make up for the shorter ones."""
    assert run.lr
    overrides = with_rate(run, run.lr / 3) | _shuffled(run) | raised_caps(run, 10 * run.iterations)
    return advise(run, overrides | tighter_rule(run))


def _shuffled(run: Evidence) -> Overrides:
    """In a fixed order, the rows of a short last batch count for more however small η gets."""
    is_uneven = run.objective.n_samples % run.objective.batch
    return {"optimizer.shuffle": True} if is_uneven and not run.optimizer.shuffles else {}


def quiet_noise(run: Evidence, floor: float) -> Advice:
    luck = min(max(floor / (run.gap or floor), 1), 20)  # The last point may lie below the floor.
    # Under a decaying η, the gap falls only about as the root of the steps.
    steps = luck * run.iterations * (10 if run.decays or not run.schedule else 4)
    steps = max(steps, min(3 * steps, _affordable_steps(run)))
    calmer = _COSINE if run.schedule else with_rate(run, run.lr / 5) if run.lr else {}
    # A step that noise has made short by chance would meet the stop rule again.
    rule = {"optimizer.tol": 0} if run.trace.ending == "rule" else tighter_rule(run)
    overrides = calmer | _shuffled(run) | raised_caps(run, max(steps, _FEW_STEPS)) | rule
    return (
        advise(run, overrides)
        if set(overrides) - set(_COSINE) or not run.decays
        else Advice("train for longer", {})
    )


def add_penalty(run: Evidence) -> Advice:
    problem = run.problem
    assert isinstance(problem, LinearProblem)
    if problem.objective.l2 or problem.objective.l1:
        return Advice("a class has no training rows, so lower dataset.test_fraction", {})
    overrides: Overrides = {"objective.l2": 0.01 * (problem.count if problem.summed else 1)}
    usual = run.optimizer.caps() == (100_000, None) and run.optimizer.tolerance == 1e-8
    if not (
        usual and problem.design.standardize and run.stable and 2 * (run.lr or 0) > safe_rate(run)
    ):
        overrides |= stronger_method(run)
    return advise(run, overrides, aside=". The penalty gives it one, but changes the model")


def move_on(run: Evidence) -> Advice:
    """For a run that cannot get from where it is to the lowest minimum that is known."""
    problem = run.problem
    if problem.optimum is not None:
        return start_at(run, problem.nearest_optimum(run.trace.theta))
    lowest = problem.lowest_known
    return start_at(run, lowest[0]) if lowest else Advice("try another optimizer.init", {})


def start_at(run: Evidence, theta: Array) -> Advice:
    coordinates, way = run.problem.coordinates, np.linalg.norm(theta - run.trace.theta)
    for digits in range(2, 18):  # As few as leave it where it is, seen from the end of the run.
        start = [float(f"{value:.{digits}g}") + 0.0 for value in coordinates.to_user(theta)]
        if np.linalg.norm(coordinates.from_user(np.array(start)) - theta) <= way / 20:
            break
    calmer = with_rate(run, safe_rate(run)) if run.lr and run.lr > 2 * safe_rate(run) else {}
    return advise(run, {"optimizer.init": start} | calmer)


def go_further(run: Evidence) -> Advice | None:
    """For a run that was still on its way when it ended."""
    problem, site = run.problem, run.site
    if problem.optimum is None and not (site and site.ahead.is_minimum):
        return None
    # Without an optimum, the gap is already measured from the minimum ahead.
    if run.height_above_lowest > (0 if problem.optimum is None else run.gap / 2):
        return move_on(run)
    if site and site.escape is not None:  # It is heading for a saddle or an inflection.
        return _mid_swing(run) or start_at(run, site.escape)
    return _mid_swing(run) or _around_kink(run) or _more_patience(run) or _more_steps(run)


def _more_patience(run: Evidence) -> Advice | None:
    """For a method that was cut off before it could learn the curvature."""
    is_early = run.trace.ending == "cap" and run.iterations < _FEW_STEPS and not run.near
    if not (run.optimizer.traits.is_superlinear and is_early) or is_lost_in_rounding(run.problem):
        return None
    return advise(run, tighter_rule(run) | raised_caps(run, max(10 * run.iterations, _FEW_STEPS)))


def _more_steps(run: Evidence) -> Advice | None:
    """With a better η and a tighter tolerance where they are needed, if that is affordable."""
    overrides, boost = tighter_rule(run), _change_of_rate(run)
    steps = steps_needed(run, boost, overrides.get("optimizer.tol", run.optimizer.tolerance))
    if steps > max(0 if conditioning(run) else _affordable_steps(run), 20 * run.iterations):
        if run.near and run.trace.measure:
            return advise(run, {"optimizer.tol": rounded(2 * run.trace.measure, upwards=True)})
        return change_approach(run)
    overrides = (with_rate(run, boost * run.lr) if run.lr and boost != 1 else {}) | overrides
    overrides |= raised_caps(run, steps)
    may_bounce = run.is_adaptive and run.optimizer.traits.needs_decay and not run.near
    needs_decay = run.is_noisy or may_bounce
    if run.schedule and run.decays and not run.schedule.ends_at_zero and not needs_decay:
        overrides["optimizer.schedule"] = "constant"
    if not overrides:
        return change_approach(run)
    return advise(run, overrides | (_COSINE if needs_decay and run.schedule else {}))


def _affordable_steps(run: Evidence) -> float:
    cost = run.problem.row_cost(run.trace.sampled) * run.objective.work / max(run.iterations, 1)
    return _AFFORDABLE / max(cost, 1)


def _change_of_rate(run: Evidence) -> float:
    """The factor that takes η to the safe one, or 1 where that is not worth it."""
    if not run.lr or run.is_tuned:
        return 1.0
    factor = safe_rate(run) / run.lr
    worthwhile = 10 if run.averages and run.trace.sampled else 1.8  # η adds to an average's bias.
    return factor if factor > worthwhile or (factor < 0.5 and _may_swing(run)) else 1.0


def _may_swing(run: Evidence) -> bool:
    """Whether an η above the safe one may keep a full batch from settling later on."""
    if run.stable or run.is_adaptive or run.is_noisy or run.trace.ending == "rule":
        return False
    return run.decays or run.site is not None or bool((np.diff(run.between(0.5, 1)) > 0).any())


def _mid_swing(run: Evidence) -> Advice | None:
    """Where momentum paused on a slope that a plain step would have gone on down."""
    power = {"step": 1, "loss": 2}.get(run.optimizer.stop)
    swings = run.schedule and not (run.plain or run.is_adaptive or run.trace.sampled)
    if not (run.trace.ending == "rule" and swings and power and run.lr) or run.schedule_ran_out:
        return None
    slope = float(np.linalg.norm(run.problem.slopes(run.trace.theta[None])))
    if run.lr * slope**power < 10 * run.optimizer.tolerance:
        return None
    overrides = {"optimizer.stop": "gradient", "optimizer.tol": rounded(1e-5 * slope)}
    overrides |= raised_caps(run, max(10 * run.iterations, 1000))
    return advise(run, overrides, "it only paused at the turn of a swing")
