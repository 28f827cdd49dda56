"""The overrides that advice is made of, and how they are put into words."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from gdexp.methods.base import Iterative
from gdexp.methods.default_rates import safe_length
from gdexp.methods.learning_rate import Descent
from gdexp.settings import NEAR, shown
from gdexp.text import amount, number
from gdexp.verdict.curve import has_risen_lately
from gdexp.verdict.evidence import Evidence

Overrides = dict[str, Any]

DEFAULTS = Iterative()  # the stop rule and the caps of a run that sets none
# A shorter curve says little about what a method needs, so advice allows as many.
LEAST_ADVISED_STEPS = 1000
RISKY_RATE = 2  # The safe rate is about 1/L, and gradient descent is unstable above twice that.
_DIGIT_ROUNDING = 1e-9  # keeps 0.3 / 0.01, which is 29.999…, from being rounded down to 29

# A new tolerance aims well inside what `converged` asks for, as the measure of a stop rule is only
# roughly proportional to the distance.
_DISTANCE_MARGIN = 30
_GAP_MARGIN = 100
_LEAST_TIGHTENING = 0.01  # A tolerance that is worth changing is cut to this share or less.
_LEAST_MEASURE = 1e-6  # A measure below this share of `tol` was small by chance, or was 0.
_SMALL_THETA = 0.01  # The default tolerance suits a θ of at least this size.
_LEAST_THETA = 1e-100  # The square of a still smaller tolerance would underflow.


class Advice(NamedTuple):
    text: str
    overrides: Overrides
    open_keys: tuple[str, ...] = ()  # that the text asks to change, but has no value for


def advise(run: Evidence, overrides: Overrides, cause: str = "", aside: str = "") -> Advice:
    """Put overrides into words, after a `cause` and before an `aside`."""
    schedule = run.schedule.name if run.schedule else "constant"

    def phrase(key: str, value: Any) -> str:
        before = {"optimizer.lr": run.lr, "optimizer.tol": run.optimizer.tolerance}.get(key)
        if before and isinstance(value, float) and "optimizer.stop" not in overrides:
            name = "η" if key == "optimizer.lr" else key
            return f"{'raise' if value > before else 'lower'} {name} to {number(value)}"
        if key.startswith("optimizer.max_"):
            return f"raise {key} to {amount(value)}"
        if (key, value) == ("optimizer.schedule", "cosine") and "optimizer.lr" not in overrides:
            return "lower η as it goes with optimizer.schedule=cosine"
        return f"set {key}={shown(value)}"

    # A schedule that the run already has stays in the overrides, but is left out of the words.
    *first, last = (phrase(key, value) for key, value in overrides.items() if value != schedule)
    words = f"{', '.join(first)} and {last}" if first else last
    return Advice(f"{cause}, so {words}{aside}" if cause else words + aside, overrides)


def rounded(value: float, upwards: bool = False) -> float:
    """Round a positive number to two significant digits: downwards, unless `upwards`."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    if upwards:
        return float(f"{math.ceil(value / unit - _DIGIT_ROUNDING) * unit:.2g}")
    return float(f"{math.floor(value / unit + _DIGIT_ROUNDING) * unit:.2g}")


def with_rate(run: Evidence, lr: float) -> Overrides:
    """Set η, and keep the run's schedule, which a numeric η would by default turn off."""
    kept = {"optimizer.schedule": run.schedule.name} if run.schedule and run.schedule.decays else {}
    return {"optimizer.lr": rounded(lr), **kept}


def decaying_rate(run: Evidence) -> Overrides:
    """Make η fall to 0 by the cap, if the method takes a schedule."""
    if not run.optimizer.takes_schedule:
        return {}
    keeps_its_own = run.schedule and run.schedule.ends_at_zero
    return {"optimizer.schedule": run.schedule.name if run.schedule and keeps_its_own else "cosine"}


def without_needless_decay(run: Evidence) -> Overrides:
    """Turn off a decay that goes on for ever, where it only slows the run down."""
    is_endless = run.schedule and run.schedule.decays and not run.schedule.ends_at_zero
    return {"optimizer.schedule": "constant"} if is_endless and not needs_decay(run) else {}


def needs_decay(run: Evidence) -> bool:
    """Whether the run's steps will die down only if η does."""
    may_bounce = run.traits.is_adaptive and run.traits.needs_decay
    return run.is_noisy or (may_bounce and not run.is_at_lowest_known_minimum)


def without_ripples(run: Evidence) -> Overrides:
    """Restart an accelerated method's momentum, if that has been carrying it uphill."""
    can_restart = run.traits.is_accelerated and not getattr(run.optimizer, "restart", True)
    return {"optimizer.restart": True} if can_restart and has_risen_lately(run) else {}


def changes_nothing(run: Evidence, overrides: Overrides) -> bool:
    """Whether the overrides are empty, or only swap one decaying schedule for another."""
    return not overrides or (run.dynamics.decays and set(overrides) == {"optimizer.schedule"})


def safe_rate(run: Evidence) -> float:
    """An η at which the method should be stable on this problem."""
    optimizer, objective, dynamics = run.optimizer, run.objective, run.dynamics
    if isinstance(optimizer, Descent):
        safe = replace(optimizer, lr="auto").default_lr(run.start, objective)
        if objective.is_sampling and dynamics.effective_rate and not run.traits.is_variance_reduced:
            # `lr=auto` allows for the steepest row, but a batch of rows is less steep than that.
            excess = (objective.L_max - objective.L) / objective.batch
            safe *= objective.L_max / (objective.L + excess)
        return safe
    # A plug-in has no `lr=auto`, so it gets the rate of a built-in method with the same dynamics.
    curvature = objective.L_max if run.trace.sampled else objective.L
    if dynamics.limit and dynamics.limit.sharp:
        return dynamics.limit.lr / (2 * (1 + dynamics.beta))
    if dynamics.lr and dynamics.effective_rate:
        return dynamics.lr / dynamics.effective_rate / curvature
    return safe_length(run.start, objective, curvature) if run.traits.is_adaptive else 1 / curvature


def raised_caps(run: Evidence, steps: float) -> Overrides:
    """Raise each cap that would not allow about this many iterations."""
    most_steps, most_epochs = run.optimizer.caps(run.trace.sampled)
    steps += run.schedule.warmup if run.schedule else 0
    epochs = steps * run.trace.epochs[-1] / max(run.iterations, 1)
    wanted = {"max_iter": (steps, most_steps), "max_epochs": (epochs, most_epochs)}
    return {
        f"optimizer.{key}": math.ceil(rounded(needed, upwards=True))
        for key, (needed, cap) in wanted.items()
        if cap is not None and needed > cap
    }


def tighter_rule(run: Evidence) -> Overrides:
    """Set a tolerance that lets the run get well past where it is, unless its own does."""
    trace, tol = run.trace, run.optimizer.tolerance
    if run.is_at_lowest_known_minimum or not tol:
        return {}
    by_distance = NEAR / _DISTANCE_MARGIN / (run.distance or 1.0)
    by_gap = math.sqrt(run.converged_gap / _GAP_MARGIN / run.gap) if run.gap > 0 else 1.0
    shrink = min(by_distance, by_gap, _LEAST_TIGHTENING)
    if run.optimizer.stop in ("loss", "gap"):  # These measures go with the square of the distance.
        shrink **= 2
    wanted = max(trace.measure, _LEAST_MEASURE * tol) * shrink
    # A tolerance as tight as the default will not stop a noisy run. It is also left alone if the
    # run ended before the rule had measured anything.
    may_stop_it = tol > DEFAULTS.tolerance or (trace.measure > 0 and not run.is_noisy)
    is_needed = trace.ending == "rule" or (_DISTANCE_MARGIN * wanted < tol and may_stop_it)
    return {"optimizer.tol": rounded(wanted)} if is_needed and wanted > 0 else {}


def default_rule(run: Evidence, theta_size: float = 1.0) -> Overrides:
    """Go back to the default stop rule, for a θ of this size, if the run's own is looser."""
    tol = DEFAULTS.tolerance
    if theta_size <= _SMALL_THETA:
        tol = rounded(tol * max(theta_size, _LEAST_THETA))
    if run.optimizer.stop != DEFAULTS.stop:
        return {"optimizer.stop": DEFAULTS.stop, "optimizer.tol": tol}
    return {} if 0 < run.optimizer.tolerance <= tol else {"optimizer.tol": tol}
