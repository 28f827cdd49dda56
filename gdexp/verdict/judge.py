"""A run's status, and the sentence that says why."""

from collections.abc import Callable
from typing import NamedTuple

from gdexp.descent.dynamics import Stability
from gdexp.methods.outside import Outside
from gdexp.reference.local import PointKind
from gdexp.settings import NEAR
from gdexp.text import count, number, point
from gdexp.verdict import curve
from gdexp.verdict.advice import remedies, starts
from gdexp.verdict.advice.outside import record_sooner, within_reach
from gdexp.verdict.advice.overrides import Advice, Overrides
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.noise import averaging_bias, noise_floor
from gdexp.verdict.rounding import is_rounded_minimum
from gdexp.verdict.status import Status

# After J has risen or fallen by this many times its variation around the start, that variation is
# lost in J's rounding, and there is no way back.
_IRREVERSIBLE_CHANGE = 1e15
_LARGE_RISE = 1e3  # A rise of this size is a divergence if it is still going on.
_DEEP_DIP = 3  # A last gap that is this many times below the noise floor needs an explanation.
# A rounded θ* may have this many times the gap of a converged run, which costs R² up to 0.01.
_HARMLESS_ROUNDING = 100
_UNCERTIFIED = "though nothing certifies that it is the lowest"

# What the test of a status gives: the cause in words and any advice, or None if it does not fit.
Finding = tuple[str, Advice | None] | None


class Verdict(NamedTuple):
    status: Status
    reason: str
    advice: Overrides


def judge(run: Evidence) -> Verdict:
    """Give the run the first status whose test fits. The last test always does."""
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
    status, (cause, advice) = next((s, found) for s, test in tests.items() if (found := test(run)))
    may_lack_prox = run.problem.needs_prox and not run.traits.is_proximal
    is_unexplained = may_lack_prox and status != Status.CONVERGED
    # No change of its settings would help these.
    if is_unexplained and (run.ignores_penalty or run.trace.by_own_rule):
        advice, is_unexplained = remedies.take_proximal_steps(run), False
    if run.misses_a_column and status in (Status.STALLED, Status.MAX_ITER):
        cause += ", and sparse steps never reach a column without entries"
        advice = Advice("set optimizer.init=auto", {"optimizer.init": "auto"})
    advice = advice and within_reach(run, advice)
    reason = f"{cause}; {advice.text}." if advice else f"{cause}."
    if is_unexplained:
        # This is only a hint, since a plug-in may have a proximal step of its own.
        reason += " The method never calls objective.prox, and gradients leave out l1 and bounds."
    return Verdict(status, reason, advice.overrides if advice else {})


def _converged(run: Evidence) -> Finding:
    if is_rounded_minimum(run) and run.gap <= _HARMLESS_ROUNDING * run.converged_gap:
        if run.problem.optimum is not None:
            return "The start is the optimum, to the digits that were typed", None
        return f"The start is a minimum, to the digits that were typed, {_UNCERTIFIED}", None
    if not (run.trace.ending == "rule" or not run.iterations) or not run.is_at_lowest_known_minimum:
        return None
    met = f"{_met_rule(run)} after {count(run.iterations, 'iteration')}"
    met = f"{met}{_manner_of_descent(run)}," if run.iterations else "The start is"
    if run.local_analysis is None:
        return f"{met} at distance {number(run.distance or 0, 2)} from the optimum", None
    if run.problem.optimum is not None:
        return f"{met} at a minimum as low as the known optimum", None
    return f"{met} at a minimum, {_UNCERTIFIED}", None


def _diverged(run: Evidence) -> Finding:
    lr, limit = run.dynamics.lr, run.dynamics.limit
    if run.is_unstable and lr and limit and run.iterations:
        cause = f"η = {number(lr)} is above the stability limit {number(limit.lr)}"
        return f"{cause}, so the error grows with every step", remedies.lower_rate(run)
    if run.trace.ending == "blowup" and not _falls_for_ever(run):
        # The curve ends at its last finite point, which may be low if one step overflowed.
        has_grown = run.growth > _LARGE_RISE
        sense = "grew without bound" if has_grown else "stopped being a finite number"
        return f"The loss {sense}{_at_rate(run)}", remedies.lower_rate(run)
    # Adaptive steps are bounded, and so are the gradients of some losses.
    if run.is_stable or run.traits.is_adaptive or run.problem.bounded_gradient:
        return None
    # On a quadratic, a decaying η stops the growth only once it has become too small to undo it.
    is_lasting = curve.keeps_growing(run) or (run.dynamics.decays and run.problem.quadratic)
    is_lost = run.growth > (_LARGE_RISE if is_lasting else _IRREVERSIBLE_CHANGE)
    if is_lost and not curve.is_passing_spike(run):
        cause = f"The loss grew {number(run.growth, 2)}-fold{_at_rate(run)}"
        return cause, remedies.lower_rate(run)
    return None


def _falls_for_ever(run: Evidence) -> bool:
    if run.trace.ending == "blowup" and run.growth < -_IRREVERSIBLE_CHANGE:
        return True
    analysis, problem = run.local_analysis, run.problem
    if not (analysis and analysis.kind == PointKind.SLOPE and analysis.ahead.keeps_falling):
        return False
    # J does have a minimum if one is known, unless the fall leads below it.
    return problem.optimum is None or analysis.ahead.loss < problem.optimal_loss - NEAR * run.gap


def _no_optimum(run: Evidence) -> Finding:
    if run.problem.has_no_minimum:
        effect = "the loss keeps falling as θ grows and has no minimum"
        return f"{run.problem.escape_cause}, so {effect}", remedies.add_penalty(run)
    if _falls_for_ever(run):
        return (
            "The loss keeps falling, for ever or towards a limit, so there is no minimum that way",
            None,
        )
    return None


def _local_minimum(run: Evidence) -> Finding:
    if run.is_at_lowest_known_minimum or not run.is_at_probed_minimum:
        return None
    where, height = point(run.problem.reported(run.trace.theta)), number(run.height_above_lowest)
    lowest = "the lowest" if run.problem.optimum is not None else "another"
    cause = f"Settled in the local minimum at {where}, {height} above {lowest}"
    return cause, starts.start_elsewhere(run)


def _noise_floor(run: Evidence) -> Finding:
    def shown(gap: float) -> str:
        return number(gap * run.problem.loss_scale, 2)

    if bias := averaging_bias(run):
        cause = (
            f"Sampling noise{_at_rate(run)} biases the average, whose gap tends to {shown(bias)}"
        )
        return cause, remedies.shrink_bias(run)
    if (floor := noise_floor(run)) is None:
        return None
    if run.schedule and run.dynamics.decays:
        ended = f"Ended its {run.schedule.name} schedule"
        cause = f"{ended} with a gap of {shown(floor)}, mostly sampling noise"
    else:
        cause = f"Sampling noise{_at_rate(run)} holds the gap near {shown(floor)}"
    if run.gap < floor / _DEEP_DIP:  # The table shows the last gap, and not the floor.
        ends_an_epoch = run.trace.epochs[-1] % 1 == 0
        dip = (
            "at the end of an epoch, where the rows' noise nearly cancels"
            if ends_an_epoch
            else "in a dip"
        )
        cause += f" (the last gap, {shown(run.gap)}, is {dip})"
    return cause, remedies.reduce_noise(run, floor)


def _oscillating(run: Evidence) -> Finding:
    if run.is_at_lowest_known_minimum or not run.iterations or run.is_stable:
        return None
    if run.dynamics.stability == Stability.MARGINAL and (lr := run.dynamics.lr):
        cause = f"η = {number(lr)} is exactly the stability limit, so θ swings for ever"
        return cause, remedies.lower_rate(run)
    if run.trace.ending == "rule" or not curve.looks_unsettled(run):
        return None
    if curve.progresses_despite_rises(run):
        return None
    return f"It bounces{_at_rate(run)} instead of settling", remedies.lower_rate(run)


def _stalled(run: Evidence) -> Finding:
    if run.trace.ending != "rule" or run.schedule_ran_out:
        return None
    analysis, optimizer = run.local_analysis, run.optimizer
    if analysis and analysis.kind not in (PointKind.SLOPE, PointKind.MINIMUM):
        cause = f"Stopped on {analysis.kind}, where the slope vanishes but there is no minimum"
        if (ahead := run.minimum_ahead) and analysis.escape is not None:
            cause += f". J falls to {number(ahead.loss, 6)} at {point(ahead.theta)}"
        if analysis.escape is None or analysis.ahead.keeps_falling:
            return cause, starts.start_elsewhere(run)
        return cause, starts.start_at(run, analysis.escape)
    if run.distance is None:
        where = "on a slope" if analysis else "with no optimum to compare with"
    elif run.distance > NEAR:
        where = f"while still at distance {number(run.distance, 2)} from the optimum"
    elif not run.problem.count:
        where = f"near the optimum, but with J still {number(run.gap, 2)} above it"
    else:
        share = run.gap / (run.problem.loss_to_explain or run.gap)
        where = f"while its gap was still {number(100 * share, 2)}% of a constant model's loss"
    at_tol = "" if run.trace.by_own_rule else f" at tol = {number(optimizer.tolerance)}"
    return f"{_met_rule(run)}{at_tol} {where}", remedies.go_further(run)


def _max_iter(run: Evidence) -> Finding:
    where = "" if run.distance is None else f" at distance {number(run.distance, 2)}"
    if not run.iterations:
        return f"Took no step, and {_about_the_start(run)}", None
    solver = run.stepper
    if isinstance(solver, Outside) and (solver.ending == "silence" or not solver.has_recorded):
        epochs = count(round(run.trace.epochs[-1]), "epoch")
        return f"Was cut off{where} after {epochs}, having recorded no new θ", record_sooner(run)
    ended = "The schedule ran out after" if run.schedule_ran_out else "Reached the cap of"
    cause = f"{ended} {run.cap_in_words}{where}{_manner_of_descent(run)}"
    if run.is_at_lowest_known_minimum:
        if not run.optimizer.tolerance:
            return f"{cause}, as tol = 0 asks", None
        cause += ", near the optimum but short of the stop rule"
    elif not run.is_stable and run.trace.ending == "cap":
        if curve.looks_unsettled(run):  # Had it not been making progress, it would be oscillating.
            return (
                f"{cause}, making progress though not at every step",
                remedies.run_longer_despite_rises(run),
            )
        if curve.is_crawling_back(run):
            cause += f", still on its way back from an overshoot{_at_rate(run)}"
            return cause, remedies.lower_rate(run)
    needed = run.predicted_iterations
    if needed and needed > run.iterations and run.forecast and run.problem.optimum is not None:
        last = run.problem.optimum + run.forecast.error(needed)
        arrives = run.problem.distance(last, run.start) <= NEAR
        cause += (
            f", and {'needs' if arrives else 'would only stall after'} {count(needed, 'iteration')}"
        )
    return cause, remedies.go_further(run)


def _about_the_start(run: Evidence) -> str:
    """How far off a θ is that was only scored."""
    gap = f"a gap of {number(run.gap * run.problem.loss_scale, 2)}"
    if is_rounded_minimum(run):
        return f"the start is the optimum rounded so far that it has {gap}, so type more digits"
    if run.distance is None:
        return "the start is at no minimum"
    optimum = point(run.problem.reported_optimum(run.trace.theta).ravel())
    return f"the start has {gap}, at distance {number(run.distance, 2)} from the optimum {optimum}"


def _met_rule(run: Evidence) -> str:
    own = run.trace.by_own_rule
    return "Ended by its own rule" if own else f"Met the {run.optimizer.stop} rule"


def _manner_of_descent(run: Evidence) -> str:
    """Words for whether gradient descent overshoots along the steepest direction of a quadratic."""
    if not (run.forecast and run.is_stable):
        return ""
    overshoots = run.forecast.lr * run.forecast.values[0] > 1 + curve.RATE_ROUNDING
    return " in a damped overshoot (1/L < η < 2/L)" if overshoots else " in a smooth descent"


def _at_rate(run: Evidence) -> str:
    return f" at η = {number(run.lr)}" if run.lr else ""
