"""What to try next, in words and as overrides. The audit in the tests checks that it helps."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.methods.base import Descent
from gdexp.methods.newton import Newton
from gdexp.reference.linear import LinearProblem
from gdexp.reference.surroundings import NEAR
from gdexp.settings import shown
from gdexp.text import amount, number
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.pace import conditioning, steps_needed

Overrides = dict[str, Any]
_AFFORDABLE = 3e9  # rough operations, about a second; or else 20 times what the run took
_FEW_STEPS = 1000  # Before so many, a curve says little about what a method will need.
_EASY = 1e4  # a condition number that the default caps cope with
_TOO_ILL_FOR_NEWTON = 1e11  # Its solve then loses the weak directions in rounding.
_COSINE = {"optimizer.schedule": "cosine"}


class Advice(NamedTuple):
    text: str
    overrides: Overrides


def _advice(run: Evidence, overrides: Overrides, cause: str = "", aside: str = "") -> Advice:
    schedule = run.schedule and run.schedule.name

    def phrase(key: str, value: Any) -> str:
        before = {"optimizer.lr": run.lr, "optimizer.tol": run.optimizer.tolerance}.get(key)
        if before and isinstance(value, float) and "optimizer.stop" not in overrides:
            name = "η" if key == "optimizer.lr" else key
            return f"{'raise' if value > before else 'lower'} {name} to {number(value)}"
        if key.startswith("optimizer.max_"):
            return f"raise {key} to {amount(value)}"
        if (key, value) == ("optimizer.schedule", "cosine"):
            return "lower η as it goes with optimizer.schedule=cosine"
        return f"set {key}={shown(value)}"

    *first, last = (phrase(*item) for item in overrides.items() if item[1] != schedule)
    words = f"{', '.join(first)} and {last}" if first else last
    return Advice(f"{cause}, so {words}{aside}" if cause else words + aside, overrides)


def _rounded(value: float, upwards: bool = False) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    units = math.ceil(value / unit - 1e-9) if upwards else math.floor(value / unit + 1e-9)
    return float(f"{units * unit:.2g}")


def _rate(run: Evidence, lr: float) -> Overrides:
    """With the run's schedule, which a numeric η would by default turn off."""
    kept = {"optimizer.schedule": run.schedule.name} if run.schedule and run.decays else {}
    return {"optimizer.lr": _rounded(lr), **kept}


def _safe_rate(run: Evidence) -> float:
    optimizer, objective = run.optimizer, run.objective
    if not isinstance(optimizer, Descent):
        return 1 / (objective.L_max if run.trace.sampled else objective.L)
    safe = replace(optimizer, lr="auto").default_lr(run.start, objective)
    if objective.is_sampling and run.rate:  # A batch is less steep than its steepest row.
        safe *= objective.L_max / (objective.L + (objective.L_max - objective.L) / objective.batch)
    return safe


def _caps(run: Evidence, steps: float) -> Overrides:
    """Whichever must rise, for about this many iterations."""
    most_steps, most_epochs = run.optimizer.caps(run.trace.sampled)
    epochs = steps * run.trace.epochs[-1] / max(run.iterations, 1)
    wanted = {"max_iter": (steps, most_steps), "max_epochs": (epochs, most_epochs)}
    return {
        f"optimizer.{key}": math.ceil(_rounded(needed, upwards=True))
        for key, (needed, cap) in wanted.items()
        if cap is not None and needed > cap
    }


def _tighter(run: Evidence) -> Overrides:
    """A tolerance that lets the run get well past where it is."""
    trace, tol = run.trace, run.optimizer.tolerance
    if run.near or not tol:
        return {}
    by_gap = math.sqrt(run.good_gap / 100 / run.gap) if run.gap > 0 else 1.0
    shrink = min(NEAR / 30 / (run.distance or 1.0), by_gap, 0.01)
    shrink = shrink**2 if run.optimizer.stop in ("loss", "gap") else shrink
    wanted = max(trace.measure, 1e-6 * tol) * shrink
    needed = trace.ending == "rule" or (30 * wanted < tol and (tol > 1e-8 or not run.is_noisy))
    return {"optimizer.tol": _rounded(wanted)} if needed and wanted > 0 else {}


def lower_rate(run: Evidence) -> Advice | None:
    if not run.lr:
        return Advice("make the method take smaller steps", {}) if run.stepper.is_users else None
    if run.trace.ending != "blowup" and (decaying := _around_kink(run)):
        return decaying
    if run.gap < 1e3 * run.gaps[0] and run.trace.ending != "blowup" and not run.unstable:
        if conditioning(run):  # A safe η would hardly move.
            return change_approach(run)
        if run.is_adaptive:
            overrides = _rate(run, min(run.lr / 2, 10 * _safe_rate(run))) | _COSINE
            return _advice(run, overrides | _caps(run, max(4 * run.iterations, 1000)))
    lr = min(_safe_rate(run), run.lr / (2 if run.limit else 4))
    return _advice(run, _rate(run, lr) | _caps(run, 1000))


def _around_kink(run: Evidence) -> Advice | None:
    """Where the slope stays steep up to the minimum, only a decaying η settles."""
    if not run.heads_for_kink or (not run.lr and (run.near or run.stepper.is_users)):
        return None
    steps = max(4 * run.iterations, _FEW_STEPS)
    overrides = ({} if run.stepper.is_users else _COSINE) | _caps(run, steps)
    slope = 1.0 if run.is_adaptive else np.linalg.norm(run.problem.gradients(run.start[None]))
    way = np.linalg.norm(run.trace.theta - run.start) + run.way_left
    brisk = _rounded(10 * way / slope / steps) if slope and way else 1.0  # It arrives early on.
    if not run.lr:  # A line search gets stuck on a kink.
        overrides = {"optimizer": "batch", "optimizer.lr": brisk} | overrides
    elif run.lr < brisk or not run.schedule:
        overrides = {"optimizer.lr": brisk if run.lr < brisk else _rounded(run.lr / 4)} | overrides
    overrides |= _usual_rule(run)
    changes = set(overrides) - set(_COSINE) or not run.decays
    return _advice(run, overrides, "the minimum is a kink") if changes else None


def shrink_bias(run: Evidence) -> Advice:
    """The bias falls with η², and more steps make up for the shorter ones."""
    assert run.lr
    return _advice(run, _rate(run, run.lr / 3) | _caps(run, 10 * run.iterations) | _tighter(run))


def quiet_noise(run: Evidence, floor: float) -> Advice:
    luck = min(max(floor / (run.gap or floor), 1), 20)  # The last point may lie below the floor.
    steps = luck * run.iterations * (10 if run.decays or not run.schedule else 4)
    calmer = _COSINE if run.schedule else _rate(run, run.lr / 5) if run.lr else {}
    # A step that noise has made short by chance would meet the stop rule again.
    rule = {"optimizer.tol": 0} if run.trace.ending == "rule" else _tighter(run)
    overrides = calmer | _caps(run, max(steps, _FEW_STEPS)) | rule
    return (
        _advice(run, overrides)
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
        usual and problem.design.standardize and run.stable and 2 * (run.lr or 0) > _safe_rate(run)
    ):
        overrides |= _stronger_method(run)
    return _advice(run, overrides, aside=". The penalty gives it one, but changes the model")


def move_on(run: Evidence) -> Advice:
    """For a run that cannot get from where it is to the lowest minimum that is known."""
    problem = run.problem
    if problem.optimum is not None:
        return start_at(run, problem.nearest_optimum(run.trace.theta))
    lowest = problem.lowest_known
    return start_at(run, lowest[0]) if lowest else Advice("try another optimizer.init", {})


def start_at(run: Evidence, theta: Array) -> Advice:
    start = [float(f"{value:.2g}") + 0.0 for value in run.problem.coordinates.to_user(theta)]
    calmer = _rate(run, _safe_rate(run)) if run.lr and run.lr > 2 * _safe_rate(run) else {}
    return _advice(run, {"optimizer.init": start} | calmer)


def go_further(run: Evidence) -> Advice | None:
    """For a run that is on its way: more steps, longer ones, or a tighter tolerance."""
    problem, bottom = run.problem, run.site and run.site.bottom
    if problem.optimum is None and not (bottom and bottom.at_rest):
        return None
    if run.height_above_lowest > run.gap / 2 * (problem.optimum is not None):
        return move_on(run)  # It is above a local minimum.
    if paused := _mid_swing(run):
        return paused
    if run.site and run.site.exit is not None:
        return start_at(run, run.site.exit)  # It is heading for a saddle or an inflection.
    if decaying := _around_kink(run):
        return decaying
    if run.near and run.heads_for_kink and (rule := _usual_rule(run)):
        return _advice(run, rule, "the minimum is a kink")
    overrides = _tighter(run)
    is_early = run.trace.ending == "cap" and run.iterations < _FEW_STEPS
    if run.optimizer.superlinear and is_early and not _is_lost_in_rounding(problem):
        return _advice(run, overrides | _caps(run, max(10 * run.iterations, _FEW_STEPS)))
    boost = _safe_rate(run) / run.lr if run.lr and not run.is_tuned else 1.0
    boost = boost if boost > 1.8 or (boost < 0.5 and _may_swing(run)) else 1.0
    steps = steps_needed(run, boost, overrides.get("optimizer.tol", run.optimizer.tolerance))
    cost = problem.row_cost(run.trace.sampled) * run.objective.work / max(run.iterations, 1)
    affordable = 0 if conditioning(run) else _AFFORDABLE / max(cost, 1)
    if steps > max(affordable, 20 * run.iterations):
        if run.near and run.trace.measure:
            return _advice(run, {"optimizer.tol": _rounded(2 * run.trace.measure, upwards=True)})
        return change_approach(run)
    overrides = (_rate(run, boost * run.lr) if run.lr and boost != 1 else {}) | overrides
    overrides |= _caps(run, steps)
    if (
        run.decays
        and run.schedule
        and run.schedule.name == "inverse_time"
        and not (run.is_noisy or run.is_adaptive)
    ):
        overrides["optimizer.schedule"] = "constant"
    if not overrides:
        return change_approach(run)
    return _advice(run, overrides | (_COSINE if run.is_noisy and run.schedule else {}))


def _may_swing(run: Evidence) -> bool:
    """Whether an η above the safe one may keep a full batch from settling later on."""
    if run.stable or run.is_adaptive or run.is_noisy or run.decays or run.trace.ending == "rule":
        return False
    return run.site is not None or bool((np.diff(run.between(0.5, 1)) > 0).any())


def _mid_swing(run: Evidence) -> Advice | None:
    """Where momentum paused on a slope that a plain step would have gone on down."""
    power = {"step": 1, "loss": 2}.get(run.optimizer.stop)
    swings = run.schedule and not (run.plain or run.is_adaptive or run.trace.sampled)
    if not (run.trace.ending == "rule" and swings and power and run.lr) or run.schedule_ran_out:
        return None
    slope = float(np.linalg.norm(run.problem.slopes(run.trace.theta[None])))
    if run.lr * slope**power < 10 * run.optimizer.tolerance:
        return None
    overrides = {"optimizer.stop": "gradient", "optimizer.tol": _rounded(1e-5 * slope)}
    overrides |= _caps(run, max(10 * run.iterations, 1000))
    return _advice(run, overrides, "it only paused at the turn of a swing")


def change_approach(run: Evidence) -> Advice | None:
    """For a run that no affordable number of steps would finish. The model stays the same."""
    problem, cause, aside = run.problem, conditioning(run), ""
    if cause and isinstance(problem, LinearProblem) and not problem.design.standardize:
        if problem.objective.l2 or problem.objective.l1:
            aside = ". dataset.standardize=true may help, but under a penalty it changes the model"
        elif _scaled_condition(problem, raw=False) < _EASY and (run.schedule or not run.lr):
            overrides: Overrides = {"dataset.standardize": True}
            overrides |= {"optimizer.lr": "auto"} if run.schedule else {}
            per_pass = run.objective.n_samples / run.objective.batch if run.trace.sampled else 100
            return _advice(run, overrides | _usual_rule(run) | _caps(run, 100 * per_pass), cause)
    if overrides := _stronger_method(run):
        return _advice(run, overrides, cause or "it would take too long this way", aside)
    return Advice(cause, {}) if cause else None


def _is_lost_in_rounding(problem: Problem) -> bool:
    """Whether even Newton's method would lose the weakest directions."""
    if not isinstance(problem, LinearProblem) or problem.data_condition < _TOO_ILL_FOR_NEWTON:
        return False
    return _scaled_condition(problem, raw=True) > _TOO_ILL_FOR_NEWTON


def _scaled_condition(problem: LinearProblem, raw: bool) -> float:
    """The Hessian's condition number with a unit diagonal: as the run has it, or on z-scores."""
    root = problem.root if raw else problem.factor.root
    return float(np.linalg.cond(root / np.maximum(np.linalg.norm(root, axis=0), 1e-300))) ** 2


def _usual_rule(run: Evidence, scale: float = 1.0) -> Overrides:
    """The default stop rule, for parameters of this size, where the run had another."""
    tol = 1e-8 if scale > 0.01 else _rounded(1e-8 * max(scale, 1e-100))
    stop = {} if run.optimizer.stop == "step" else {"optimizer.stop": "step"}
    return stop | ({"optimizer.tol": tol} if stop or not 0 < run.optimizer.tolerance <= tol else {})


def _stronger_method(run: Evidence) -> Overrides:
    problem, scale = run.problem, 1.0
    if problem.nonsmooth or isinstance(run.optimizer, Newton) or _is_lost_in_rounding(problem):
        return {"optimizer": "analytic"} if isinstance(problem, LinearProblem) else {}
    overrides: Overrides = {"optimizer": "newton" if problem.size <= 1000 else "lbfgs"}
    wanted = {"max_iter": 1000, "max_epochs": 200 * (min(problem.size, 1000) + 2)}
    for (key, least), cap in zip(
        wanted.items(), run.optimizer.caps(run.trace.sampled), strict=True
    ):
        overrides |= {f"optimizer.{key}": least} if cap is not None and cap < least else {}
    if problem.count and problem.optimum is not None and problem.coordinates.is_identity:
        scale = float(np.abs(problem.optimum).max()) or 1.0
    return overrides | _usual_rule(run, scale)
