"""One plain evaluation of a linear model: on the user's own rows, by the code that predicts.

It uses no factorization, no change of coordinates and no θ*, so it does not share their faults.
"""

from functools import reduce
from itertools import chain

import numpy as np

from gdexp.engine.arrays import EPS, Array, blocks
from gdexp.engine.design import Design
from gdexp.engine.loss import Loss, total_and_slopes
from gdexp.engine.penalties import Penalty
from gdexp.engine.problem import Evaluation
from gdexp.engine.rows import cells, linear_scores, row_span
from gdexp.engine.threads import in_parallel, spans

# How many roundings of its terms a long sum may be off by. It also covers columns that count as
# dependent, which differ by up to 16.
_ROUNDINGS = 64 * EPS
_BLOCK_CELLS = 2**18  # So many are still in the cache when the gradient reads them again.


def evaluate(
    design: Design, loss: Loss, per_row: float, penalty: Penalty, theta: Array
) -> Evaluation:
    """θ, the loss and the penalty are in the user's units."""
    theta, first_feature = theta.reshape(loss.outputs(), -1), int(design.intercept)
    value, typical_slope, curvature, gradient, all_scores = _one_pass(design, loss, per_row, theta)
    value, total = value + penalty.total(theta), per_row * design.count

    mean, deviation = design.moments
    mean, deviation = np.r_[[1.0] * first_feature, mean], np.r_[[0.0] * first_feature, deviation]
    sizes = np.hypot(mean, deviation)
    score_error = _ROUNDINGS * float((np.abs(theta) @ sizes).sum())
    rounding = total * score_error * (typical_slope + curvature * score_error)

    # A coefficient is moved together with the intercept, so that an offset hides no slope.
    center = mean * first_feature * (np.arange(len(mean)) > 0)
    spread = np.hypot(mean - center, deviation)
    slope = gradient - center * gradient[:, :1] + penalty.l2 * theta
    slope += penalty.balancing_slope(theta, slope)
    noise = total * (_ROUNDINGS * sizes * typical_slope + curvature * score_error * spread)
    steepness = np.maximum(np.abs(slope) - noise, 0)
    low, high = penalty.smooth_range(theta)
    room = np.where(slope > 0, theta - low, high - theta)

    def best_step(widths: Array) -> tuple[float, Array]:
        """The most that a step in one parameter gains on a parabola, and that step."""
        curvatures = total * curvature * widths**2 + penalty.l2
        lengths = np.minimum(steepness / np.where(curvatures > 0, curvatures, np.inf), room)
        falls, step = lengths * (steepness - curvatures * lengths / 2), np.zeros_like(theta)
        best = np.unravel_index(falls.argmax(), falls.shape)
        step[best] = -np.sign(slope[best]) * lengths[best]
        step[:, 0] -= step @ center
        return float(falls[best]), step

    sure_fall, step = best_step(spread)
    if sure_fall > rounding and not np.isfinite(loss.max_curvature):  # No parabola is a bound.
        after = _one_pass(design, loss, per_row, theta + step)[0] + penalty.total(theta + step)
        sure_fall = min(sure_fall, float(np.fmax(value - after - 2 * rounding, 0)))
    # Without an intercept, other columns may still add up to a constant and stand in for it.
    possible_fall, _ = best_step(np.where(deviation > 0, deviation, spread))
    return Evaluation(float(value), float(rounding), sure_fall, possible_fall, all_scores)


def _one_pass(
    design: Design, loss: Loss, per_row: float, theta: Array
) -> tuple[float, float, float, Array, Array]:
    """The rows' part of J, their typical slope and greatest curvature, ∇J and their scores."""
    first_feature, all_scores = int(design.intercept), np.empty((design.count, len(theta)))

    def sums(span: slice) -> Array:
        x, y, weights = row_span(design.x, span), design.y[span], design.weights.of_rows(span)
        all_scores[span] = scores = linear_scores(x, theta, design.intercept)
        total, slopes = total_and_slopes(loss, scores, y, weights)
        curvature = loss.max_curvature
        if not np.isfinite(curvature):
            curvature = float(np.abs(loss.hessians(scores, slopes, y).own).max())
        weighted = weights.times(slopes)
        gradient = np.hstack([weighted.sum(axis=0)[:, None][:, :first_feature], weighted.T @ x])
        return np.concatenate([[curvature, total, np.vdot(weighted, slopes)], gradient.ravel()])

    def by_blocks(span: slice) -> list[Array]:
        # A block's gradient must be small beside the block, which a sparse or a wide one's is not.
        rows = design.count if design.sparse else max(_BLOCK_CELLS // design.size, 64 * len(theta))
        return [sums(block) for block in blocks(span, rows)]

    parts = [*chain(*in_parallel(by_blocks, spans(design.count, cells(design.x))))]
    found, curvature = reduce(np.add, parts), max(part[0] for part in parts)
    gradient = per_row * found[3:].reshape(theta.shape)
    return per_row * found[1], np.sqrt(found[2] / design.count), curvature, gradient, all_scores
