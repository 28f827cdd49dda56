"""Faults in a status, by the table of statuses in docs/mathematics.md.

Each status has two functions. One says why it cannot be right when it is given, and the other why
it is surely due. As the first status that fits is the run's, a due status may give way to an
earlier one, but not to a later one.
"""

import re

import numpy as np

from tests.audit.cases import ADAPTIVE, keys_of
from tests.audit.replay import losses_without_noise

BLOWUP = 1e30  # the documented rise at which a run counts as diverged without any theory
LINE_SEARCHES = "line_search", "cg", "lbfgs", "newton", "coordinate"  # None ever goes uphill.


def faults(run):
    given = run.result.status
    if given not in STATUSES:
        yield "unknown status", given
        return
    if why := STATUSES[given][0](run):
        yield f"false {given}", why
    for status, (_, is_due) in STATUSES.items():
        if status == given:
            break
        if why := is_due(run):
            yield f"missed {status}", f"it is {given}, but {why}"
            break
    if given == "stalled":
        yield from _naming(run)


def _naming(run):
    named = re.search(r"\b(saddle|maximum|inflection)\b", run.result.reason)
    name, place = named and named[1], run.place
    if name not in place.beside if name else place.on:
        yield "misnamed point", f"it names {name}, and lies on {place.on or 'no such point'}"


def _stopped_early(run):
    """Whether something other than a cap ended it, and was not an overflow."""
    return run.result.iterations and not run.ran_out and abs(run.rise) < 1e6


def _must_settle(run):
    """`lr=auto` is documented as safe, and Barzilai and Borwein's η is on a convex quadratic.

    That was proved by Raydan (1993).
    """
    case, oracle = run.case, run.oracle
    if case.method == "barzilai_borwein":
        return oracle.quadratic and oracle.has_optimum
    is_automatic = "lr" in keys_of(case.method) and case.keys.get("lr", "auto") == "auto"
    return is_automatic and oracle.convex and oracle.can_certify


def not_converged(run):
    if run.place.at_minimum is False:
        return "it is not near a minimum"
    if run.met_rule is False:
        return "the stop rule was not met"
    if run.result.optimum is not None:
        return run.place.is_lowest is False and "a lower minimum exists"
    return "certif" not in run.result.reason and "it does not say that nothing is certified"


def converged_is_due(run):
    # Where no optimum is known, `local_minimum` is right too if a lower place exists.
    sure = run.place.at_minimum and run.place.is_lowest and _stopped_early(run)
    return sure and "it stopped at the lowest minimum"


def not_diverged(run):
    if run.is_unstable(margin=1 - 1e-9):
        return None
    if run.is_stable:
        return "η is below the stability limit"
    if _must_settle(run):
        return "the method converges on such a problem"
    # A run that ends early may have overflowed in one step, from a loss that was still low.
    if run.rise < -1e6 or (run.rise <= 0 and (run.ran_out or run.place.at_minimum)):
        return "the loss has not grown"
    bounded = run.oracle.bounded_gradient or run.case.method in ADAPTIVE
    return bounded and run.ran_out and run.rise < BLOWUP and "its steps are bounded"


def diverged_is_due(run):
    if run.is_unstable(margin=1.001) and run.place.at_minimum is False:
        return "η is above the exact stability limit"
    return run.rise > 10 * BLOWUP and f"the loss grew {run.rise:.2g}-fold"


def not_no_optimum(run):
    return run.place.falls is False and "descent from there leads to a minimum"


def no_optimum_is_due(run):
    return run.place.falls and "J keeps falling as θ grows"


def not_local_minimum(run):
    if run.place.at_minimum is False:
        return "it is not near a minimum"
    return run.place.is_lowest and "no minimum is lower"


def local_minimum_is_due(run):
    # Without declared minima `converged` is right too, and that comes earlier.
    sure = run.place.at_minimum and run.place.is_lowest is False and _stopped_early(run)
    return sure and "it stopped in a minimum that is not the lowest"


def _gaps(run):
    """The height of the minimum, then the gap at the end and the usual gap shortly before."""
    floor = run.oracle.floor(run.result.theta)
    return floor, run.loss - floor, np.median(run.losses(0.75, 1)) - floor


def not_noise_floor(run):
    if not run.is_noisy:
        return "its steps have no lasting noise"
    if not run.oracle.has_optimum:
        return None
    floor, last, usual = _gaps(run)
    if max(last, usual) < 100 * run.oracle.precision:
        return None
    if run.case.method in ADAPTIVE:  # For these the documented evidence is the curve.
        return (np.diff(run.losses(0.25, 1)) <= 0).all() and "its curve never rises"
    # The documented share is a half. Averaging is left out, as it only slows exact steps down.
    share = (min(losses_without_noise(run, average=False)) - floor) / max(last, usual)
    return share > 0.8 and f"exact gradients leave {share:.2g} of the gap"


def noise_floor_is_due(run):
    plain = run.is_noisy and run.case.method not in ADAPTIVE and run.oracle.convex
    if not (plain and run.result.optimum is not None and run.oracle.has_optimum and run.ran_out):
        return None
    floor, last, usual = _gaps(run)
    gap, initial = min(last, usual), run.oracle.loss(run.start) - floor
    # A run that is no better than its start may as well be said to oscillate.
    if not (gap > 100 * run.oracle.precision and max(last, usual) < initial / 2):
        return None
    # Averaging wears noise down by itself, so only a gap that has stopped falling counts.
    if run.case.keys.get("average"):
        level = last > 0.8 * (run.losses(0.25, 1).max() - floor)
        if not (level and run.case.schedule == "constant" and run.result.metrics["epochs"] >= 20):
            return None
    share = (max(losses_without_noise(run, run.case.keys.get("average"))) - floor) / gap
    return share < 0.05 and f"exact gradients leave {share:.2g} of the gap"


def not_oscillating(run):
    if run.is_stable:
        return "η is below the stability limit, so it settles"
    if _must_settle(run) and not run.case.batch and run.case.method not in ADAPTIVE:
        return "the method converges on such a problem"
    # Coordinate descent searches no line. Its steps are safe only where the loss has no kink.
    steps_over_kinks = run.case.method == "coordinate" and not run.case.problem.facts.smooth
    if run.case.method in LINE_SEARCHES and not steps_over_kinks:
        return "the method only goes downhill"
    return _stopped_early(run) and run.place.at_minimum and "it stopped at a minimum"


def oscillating_is_due(run):
    case = run.case
    steady = not case.batch and case.schedule == "constant" and case.method not in LINE_SEARCHES
    steady &= case.method != "barzilai_borwein"  # It swings on its way to a minimum.
    long = run.ran_out and run.result.iterations >= 300
    if not (steady and long and not run.is_stable and run.place.at_minimum is False):
        return None
    earlier, later = run.losses(0.25, 0.5), run.losses(0.75, 1)
    turns = np.count_nonzero(np.diff(np.sign(np.diff(later))))
    height = np.ptp(run.result.curve["loss"]) + 1e6 * run.oracle.precision
    swings = turns >= 6 and np.ptp(later) > max(0.01 * height, 0.9 * np.ptp(earlier))
    return swings and later.mean() >= earlier.mean() and "it swings as widely as ever, and no lower"


def not_stalled(run):
    if run.place.at_minimum and run.place.is_lowest:
        return "it is at the lowest minimum"
    return run.met_rule is False and "the stop rule was not met"


def stalled_is_due(run):
    return _stopped_early(run) and run.place.at_minimum is False and "it stopped far from a minimum"


def not_max_iter(run):
    return not run.ran_out and f"it took only {run.cap_used:.0%} of its cap"


# `max_iter` comes last, so it is missed exactly when another status is falsely given.
STATUSES = {
    "converged": (not_converged, converged_is_due),
    "diverged": (not_diverged, diverged_is_due),
    "no_optimum": (not_no_optimum, no_optimum_is_due),
    "local_minimum": (not_local_minimum, local_minimum_is_due),
    "noise_floor": (not_noise_floor, noise_floor_is_due),
    "oscillating": (not_oscillating, oscillating_is_due),
    "stalled": (not_stalled, stalled_is_due),
    "max_iter": (not_max_iter, None),
}
