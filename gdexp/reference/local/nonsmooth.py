"""The local analysis of a J with a penalty that has no gradient, by proximal descents.

A stationary point counts as a minimum if descents from points beside it find nothing lower.
"""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.reference.budget import Budget
from gdexp.reference.local.findings import (
    ESCAPE_LENGTH,
    MOST_HEIGHT,
    DescentEnd,
    LocalAnalysis,
    PointKind,
)
from gdexp.reference.local.probes import extent
from gdexp.reference.local.proximal import ProximalDescent, ProximalEnd
from gdexp.reference.local.surface import random_directions
from gdexp.settings import NEAR


def examine(problem: Problem, theta: Array, start: Array, typical_change: float) -> LocalAnalysis:
    descent = ProximalDescent(problem, Budget(problem.gap_cost), start)
    first = descent.run(theta, careful=True)
    ahead, has_left = _settle(descent, first)
    size = extent(theta, start)
    is_near = np.linalg.norm(first.theta - theta) <= NEAR * size
    if has_left:
        way = ahead.theta - first.theta
        share = min(ESCAPE_LENGTH * size / float(np.linalg.norm(way)), 0.5)
        escape = problem.projected(first.theta + share * way)
        return LocalAnalysis(PointKind.SADDLE if is_near else PointKind.SLOPE, ahead, escape)
    is_low = descent.loss(theta) - ahead.loss <= MOST_HEIGHT * typical_change + ahead.error
    is_minimum = ahead.is_minimum and is_near and is_low
    return LocalAnalysis(PointKind.MINIMUM if is_minimum else PointKind.SLOPE, ahead)


def follow_descent(problem: Problem, start: Array) -> DescentEnd:
    descent = ProximalDescent(problem, Budget(problem.gap_cost), start)
    return _settle(descent, descent.run(start, careful=True))[0]


def _settle(descent: ProximalDescent, end: ProximalEnd) -> tuple[DescentEnd, bool]:
    """Go on to a minimum. Also tell whether `end` was a stationary point that had to be left."""
    has_left = False
    while descent.is_stationary(end) and descent.rises_beyond(end):
        error = end.bound + end.rounding
        lower = _lower_from_beside(descent, end, error)
        if lower is None:
            is_minimum = not descent.budget.is_spent  # Or else the check was cut short.
            return DescentEnd(end.theta, end.loss, is_minimum, error=error), has_left
        end, has_left = lower, True
    return DescentEnd(end.theta, end.loss, keeps_falling=end.has_run_off), has_left


def _lower_from_beside(
    descent: ProximalDescent, end: ProximalEnd, error: float
) -> ProximalEnd | None:
    """The end of a descent that starts beside a stationary point, if it gets lower."""
    problem = descent.problem
    if problem.optimum is not None and end.loss <= problem.optimal_loss + error:
        return None
    # An inflection falls on one side only, so a direction is tried both ways.
    move = random_directions(problem.size)[0]
    move *= NEAR * extent(end.theta, descent.start) / np.linalg.norm(move)
    for beside in (end.theta + move, end.theta - move):
        other = descent.run(problem.projected(beside), careful=True)
        if other.loss < end.loss - error - other.rounding:
            return other
    return None
