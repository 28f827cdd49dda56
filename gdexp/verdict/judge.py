"""A run's status, and the sentence that says why."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gdexp.reference.local import NEAR, PointKind
from gdexp.text import count, number, point
from gdexp.verdict import advice
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.noise import averaging_bias, noise_floor
from gdexp.verdict.overrides import Advice, Overrides
from gdexp.verdict.status import Status

_RINGING_STEPS = 200
_ENDLESS_FALL = 1e15  # times J's variation at the start, which is then below J's rounding
Finding = tuple[str, Advice | None] | None


class Verdict(NamedTuple):
    status: Status
    reason: str
    advice: Overrides


def judge(run: Evidence) -> Verdict:
    """The first status that fits."""
    tests: dict[Status, Callable[[Evidence], Finding]] = {
        Status.CONVERGED: _converged,
        Status.DIVERGED: _diverged,
        Status.NO_OPTIMUM: _no_optimum,
        Status.LOCAL_MINIMUM: _local_minimum,
        Status.NOISE_FLOOR: _noise_floor,
        Status.OSCILLATING: _oscillating,
        Status.STALLED: _stalled,
        Status.MAX_ITER: _max_iter,
    }
    status, (cause, remedy) = next((s, found) for s, test in tests.items() if (found := test(run)))
    if remedy is None:
        return Verdict(status, f"{cause}.", {})
    return Verdict(status, f"{cause}; {remedy.text}.", remedy.overrides)


def _converged(run: Evidence) -> Finding:
    if not (run.trace.ending == "rule" or not run.iterations) or not run.near:
        return None
    met = f"Met the {run.optimizer.stop} rule after {count(run.iterations, 'iteration')}"
    met = f"{met}{_manner(run)}," if run.iterations else "The start is"
    if run.site is None:
        return f"{met} at distance {number(run.distance or 0, 2)} from the optimum", None
    if run.problem.optimum is not None:
        return f"{met} at a minimum as low as the known optimum", None
    return f"{met} at a minimum, though nothing certifies that it is the lowest", None


def _diverged(run: Evidence) -> Finding:
    if run.unstable and run.limit and run.lr and run.iterations:
        cause = f"η = {number(run.lr)} is above the stability limit {number(run.limit.lr)}"
        return f"{cause}, so the error grows with every step", advice.lower_rate(run)
    gaps = run.trace.gaps
    if run.trace.ending == "blowup" and not _falls_for_ever(run):
        sense = "grew without bound" if gaps[-1] > gaps[0] else "stopped being a finite number"
        return f"The loss {sense}{_at_rate(run)}", advice.lower_rate(run)
    # Adaptive steps are bounded, and so are the gradients of some losses.
    bounded = (
        run.is_adaptive or run.problem.bounded_gradient or (run.stable and not run.trace.sampled)
    )
    rise = run.growth
    growing = run.between(0.75, 1).min() > 2 * run.between(0, 0.5).max()
    if not bounded and (
        rise > 1e15 or (rise > 1e3 and (growing or (run.decays and run.problem.quadratic)))
    ):
        return f"The loss grew {number(rise, 2)}-fold{_at_rate(run)}", advice.lower_rate(run)
    return None


def _falls_for_ever(run: Evidence) -> bool:
    if run.trace.ending == "blowup" and run.growth < -_ENDLESS_FALL:
        return True
    return bool(run.site and run.site.kind == PointKind.SLOPE and run.site.ahead.keeps_falling)


def _no_optimum(run: Evidence) -> Finding:
    if run.problem.unbounded:
        return (
            "The classes can be separated, wholly or in part, so the loss keeps falling as θ grows "
            "and has no minimum"
        ), advice.add_penalty(run)
    if _falls_for_ever(run):
        return (
            "The loss keeps falling, for ever or towards a limit, so there is no minimum that way",
            None,
        )
    return None


def _local_minimum(run: Evidence) -> Finding:
    if run.near or not run.at_a_minimum:
        return None
    where, height = point(run.problem.reported(run.trace.theta)), number(run.height_above_lowest)
    lowest = "the lowest" if run.problem.optimum is not None else "another"
    return f"Settled in the local minimum at {where}, {height} above {lowest}", advice.move_on(run)


def _noise_floor(run: Evidence) -> Finding:
    def shown(gap: float) -> str:
        return number(gap * run.problem.loss_scale, 2)

    if bias := averaging_bias(run):
        cause = (
            f"Sampling noise{_at_rate(run)} biases the average, whose gap tends to {shown(bias)}"
        )
        return cause, advice.shrink_bias(run)
    if (floor := noise_floor(run)) is None:
        return None
    if run.schedule and run.decays:
        ended = f"Ended its {run.schedule.name} schedule"
        cause = f"{ended} with a gap of {shown(floor)}, mostly sampling noise"
    else:
        cause = f"Sampling noise{_at_rate(run)} holds the gap near {shown(floor)}"
    if run.gap < floor / 3:  # The table shows the last gap, so the difference needs a word.
        cancels = run.trace.epochs[-1] % 1 == 0
        dip = (
            "at the end of an epoch, where the rows' noise nearly cancels"
            if cancels
            else "in a dip"
        )
        cause += f" (the last gap, {shown(run.gap)}, is {dip})"
    return cause, advice.quiet_noise(run, floor)


def _oscillating(run: Evidence) -> Finding:
    if run.near or not run.iterations or (run.stable and not run.trace.sampled):
        return None
    if run.exact and run.lr:
        cause = f"η = {number(run.lr)} is exactly the stability limit, so θ swings for ever"
        return cause, advice.lower_rate(run)
    if run.trace.ending != "rule" and (run.above_start or _keeps_bouncing(run) or _zigzags(run)):
        return f"It bounces{_at_rate(run)} instead of settling", advice.lower_rate(run)
    return None


def _keeps_bouncing(run: Evidence) -> bool:
    # Sampling always jitters, and momentum rings for a while before it settles.
    if run.trace.sampled or (run.schedule and not run.plain and run.iterations < _RINGING_STEPS):
        return False
    tail, earlier, later = run.between(0.5, 1), run.between(0.5, 0.75), run.between(0.75, 1)
    rises = np.maximum(np.diff(tail), 0).sum()
    swings = rises > max(1e-3 * np.abs(tail).max(), (tail[0] - tail[-1]) / 2)
    return bool(swings and np.ptp(later) > np.ptp(earlier) / 2 and run.gap > run.loss_rounding)


def _zigzags(run: Evidence) -> bool:
    """Whether θ leaps to and fro without slowing, which a level curve can hide."""
    if run.trace.sampled or len(run.trace.recent) < 3 or run.decays or not run.lr:
        return False
    before, last = np.diff(run.trace.recent, axis=0)
    return bool(
        before @ last < -0.99 * (before @ before) and last @ last >= 0.999 * (before @ before)
    )


def _stalled(run: Evidence) -> Finding:
    if run.trace.ending != "rule" or run.schedule_ran_out:
        return None
    site, optimizer = run.site, run.optimizer
    if site and site.kind not in (PointKind.SLOPE, PointKind.MINIMUM):
        cause = f"Stopped on {site.kind}, where the slope vanishes but there is no minimum"
        if site.ahead.is_minimum and site.escape is not None:
            cause += f". J falls to {number(site.ahead.loss, 6)} at {point(site.ahead.theta)}"
        if site.escape is None or site.ahead.keeps_falling:
            return cause, advice.move_on(run)
        return cause, advice.start_at(run, site.escape)
    if run.distance is None:
        where = "on a slope" if site else "with no optimum to compare with"
    elif run.distance > NEAR:
        where = f"while still at distance {number(run.distance, 2)} from the optimum"
    else:
        share = run.gap / (run.problem.loss_to_explain or run.gap)
        where = f"while its gap was still {number(100 * share, 2)}% of a constant model's loss"
    cause = f"Met the {optimizer.stop} rule at tol = {number(optimizer.tolerance)} {where}"
    return cause, advice.go_further(run)


def _max_iter(run: Evidence) -> Finding:
    where = "" if run.distance is None else f" at distance {number(run.distance, 2)}"
    if not run.iterations:
        return f"Took no step, and the start is{where or ' at no minimum'}", None
    ended = "The schedule ran out after" if run.schedule_ran_out else "Reached the cap of"
    cause = f"{ended} {run.cap[1]}{where}{_manner(run)}"
    if run.near:
        if not run.optimizer.tolerance:
            return f"{cause}, as tol = 0 asks", None
        cause += ", near the optimum but short of the stop rule"
    needed = run.predicted_iterations
    if needed and needed > run.iterations and run.forecast and run.problem.optimum is not None:
        last = run.problem.optimum + run.forecast.error(needed)
        arrives = run.problem.distance(last, run.start) <= NEAR
        cause += (
            f", and {'needs' if arrives else 'would only stall after'} {count(needed, 'iteration')}"
        )
    return cause, advice.go_further(run)


def _manner(run: Evidence) -> str:
    if not (run.forecast and run.stable):
        return ""
    overshoots = run.forecast.lr * run.forecast.values[0] > 1 + 1e-9
    return " in a damped overshoot (1/L < η < 2/L)" if overshoots else " in a smooth descent"


def _at_rate(run: Evidence) -> str:
    return f" at η = {number(run.lr)}" if run.lr else ""
