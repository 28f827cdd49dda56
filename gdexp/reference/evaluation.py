"""One plain evaluation of a linear model: on the user's own rows, by the code that predicts.

It uses no factorization, no change of coordinates and no θ*, so it does not share their faults.
"""

from functools import reduce

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.design import Design
from gdexp.engine.models import KernelLoss
from gdexp.engine.problem import Evaluation
from gdexp.engine.rows import cells, linear_scores, row_span
from gdexp.engine.threads import in_parallel, spans
from gdexp.reference.fit import derivatives

# How many roundings of its terms a long sum may be off by. It also covers columns that count as
# dependent, which differ by up to 16.
_ROUNDINGS = 64 * EPS


def evaluate(
    design: Design, loss: KernelLoss, weight: float, l2: Array, l1: Array, theta: Array
) -> Evaluation:
    """θ, and the penalties of the columns, are in the user's units."""
    theta, lead = theta.reshape(loss.outputs(), -1), int(design.intercept)

    def sums(span: slice) -> Array:
        """The losses, the squares of their slopes, and the gradient."""
        x = row_span(design.x, span)
        scores = linear_scores(x, theta, design.intercept)
        total, slopes = derivatives(loss, scores, design.y[span])
        gradient = np.hstack([slopes.sum(axis=0)[:, None][:, :lead], slopes.T @ x])
        return np.concatenate([[total, np.vdot(slopes, slopes)], gradient.ravel()])

    found = weight * reduce(np.add, in_parallel(sums, spans(design.count, cells(design.x))))
    value = found[0] + (theta**2 @ l2 / 2 + np.abs(theta) @ l1).sum()
    gradient, total = found[2:].reshape(theta.shape), weight * design.count
    typical_slope, curvature = np.sqrt(found[1] / total), loss.max_curvature

    mean, deviation = design.moments
    mean, deviation = np.r_[[1.0] * lead, mean], np.r_[[0.0] * lead, deviation]
    sizes = np.hypot(mean, deviation)
    score_error = _ROUNDINGS * float((np.abs(theta) @ sizes).sum())
    rounding = total * score_error * (typical_slope + curvature * score_error)

    # A coefficient is moved together with the intercept, so that an offset hides no slope.
    center = mean * lead * (np.arange(len(mean)) > 0)
    spread = np.hypot(mean - center, deviation)
    slope = gradient - center * gradient[:, :1] + l2 * theta
    slope = np.where(theta == 0, slope - np.clip(slope, -l1, l1), slope + l1 * np.sign(theta))
    noise = total * (_ROUNDINGS * sizes * typical_slope + curvature * score_error * spread)
    steepness = np.maximum(np.abs(slope) - noise, 0)
    room = np.where((l1 > 0) & (slope * theta > 0), np.abs(theta), np.inf)  # up to l1's kink

    def best_fall(widths: Array) -> float:
        bends = total * curvature * widths**2 + l2
        steps = np.minimum(steepness / np.where(bends > 0, bends, np.inf), room)
        return float((steps * (steepness - bends * steps / 2)).max())

    # Without an intercept, other columns may still add up to a constant and stand in for it.
    possible = best_fall(np.where(deviation > 0, deviation, spread))
    return Evaluation(float(value), float(rounding), best_fall(spread), possible)
