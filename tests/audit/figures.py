"""Faults in the numbers that a result reports. Each is a kind and a detail."""

import numpy as np

from tests.audit.cases import Fit

# A recorded loss may differ from the true one by this share, beside what rounding forces.
RELATIVE_ERROR = 1e-8
LARGEST_LOSS = 1e100  # Above it, a run has diverged and its digits mean nothing.


def faults(run):
    if isinstance(run.case.problem, Fit):
        yield from _start_and_bounds(run)
    yield from _final_loss(run)
    yield from _optimum(run)
    yield from _gap(run)


def _start_and_bounds(run):
    result, oracle = run.result, run.oracle
    recorded, true = result.curve["loss"][0], oracle.loss(run.start)
    allowed = RELATIVE_ERROR * true + oracle.precision + oracle.rounding(run.start)
    if (
        run.case.method != "analytic"
        and true < LARGEST_LOSS
        and not abs(recorded - true) <= allowed
    ):
        yield "wrong first loss", f"{recorded:.12g} is recorded, and the start has {true:.12g}"
    for name in ("theta", "optimum"):
        theta = getattr(result, name)
        if theta is not None and np.any((theta < oracle.lower) | (theta > oracle.upper)):
            yield f"{name} outside the bounds", f"{theta.tolist()}"


def _final_loss(run):
    result, oracle = run.result, run.oracle
    recorded = result.metrics["final_loss"]
    if min(abs(recorded), abs(run.loss)) > LARGEST_LOSS:
        return
    true = oracle.predicted_loss(result, result.theta)
    allowed = RELATIVE_ERROR * abs(true) + oracle.precision + oracle.rounding(result.theta)
    if not abs(recorded - true) <= allowed:
        yield "wrong final_loss", f"{recorded:.12g} is recorded, and θ has {true:.12g}"


def _optimum(run):
    result, oracle = run.result, run.oracle
    claimed = result.metrics.get("optimal_loss")
    if (claimed is None) != (result.optimum is None):
        yield "half an optimum", "only one of optimal_loss and optimum is given"
    if claimed is None or result.optimum is None or oracle.has_optimum is None:
        return
    if not oracle.can_certify:
        yield "optimum without a certificate", f"J* = {claimed:.12g}"
    if not oracle.has_optimum:
        yield "optimum where none exists", f"J* = {claimed:.12g}"
        return
    least, allowed = oracle.least, oracle.precision + 1e-12 * abs(oracle.least)
    if (lower := min(run.loss, oracle.loss(result.optimum))) < least - allowed:
        yield "the oracle is beaten", f"it has J* = {least:.12g}, and gdexp reaches {lower:.12g}"
        return
    if not abs(claimed - least) <= allowed:
        side = "above" if claimed > least else "below"
        yield f"optimal_loss {side} the truth", f"{claimed:.12g} for {least:.12g}"
    reached = oracle.predicted_loss(result, result.optimum)
    if not abs(reached - least) <= allowed:
        yield "wrong optimum", f"its loss is {reached:.12g}, and J* = {least:.12g}"


def _gap(run):
    metrics = run.result.metrics
    if "final_gap" not in metrics:
        return
    gap, final, least = (metrics[name] for name in ("final_gap", "final_loss", "optimal_loss"))
    lowest = min(gap, run.result.curve["gap"].min())
    if lowest < 0:
        yield "negative gap", f"{lowest:.3g}, where J* = {least:.3g}"
    if abs(final - least - gap) > RELATIVE_ERROR * abs(final) + run.oracle.precision:
        yield "wrong final_gap", f"{gap:.12g} is not {final:.12g} − {least:.12g}"
