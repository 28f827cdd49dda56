"""The oracle's numerical work: rank, separation and Newton's method, mostly in long double."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from scipy.optimize import linprog

LONG = np.longdouble
# No drawn column is closer than 1e-10 to the span of the others, unless it lies in it.
DEPENDENT = 1e-14


class Span(NamedTuple):
    basis: np.ndarray  # orthonormal columns
    independent: np.ndarray  # whether each column adds to the span of those before it
    null: np.ndarray  # in each row, a combination of the columns that gives 0


def span(columns):
    """By Gram and Schmidt's method, run twice on each column."""
    count = columns.shape[1]
    basis, makeup = np.zeros(columns.shape, LONG), np.zeros((count, count), LONG)
    independent, null = np.zeros(count, bool), []
    for j, (rest, combination) in enumerate(zip(columns.T, np.eye(count, dtype=LONG), strict=True)):
        for _ in range(2):
            shares = rest @ basis
            rest, combination = rest - basis @ shares, combination - makeup @ shares
        length = np.sqrt(rest @ rest)
        if length > DEPENDENT * np.sqrt(columns[:, j] @ columns[:, j]):
            basis[:, j], makeup[:, j], independent[j] = rest / length, combination / length, True
        else:
            null.append(combination)
    null = np.array(null, LONG).reshape(len(null), count)
    return Span(basis[:, independent], independent, null)


def can_escape(gains, level, lower, upper):
    """Whether some direction has no negative gain and a positive one. None if in doubt.

    Each row of `gains` and `level` is a linear function of the direction. Those of `level` must be
    0, and the direction must lie between `lower` and `upper`.
    """
    if not gains.size:
        return False
    zeros = np.zeros(len(gains)), np.zeros(len(level))
    best = linprog(-gains.sum(axis=0), -gains, zeros[0], level, zeros[1], np.c_[lower, upper])
    if not best.success:
        return None
    if -best.fun < 1e-9:
        return False
    # The solver tolerates a row that is slightly behind, and the truth does not.
    behind = max(-(gains @ best.x).min(), np.abs(level @ best.x).max(initial=0))
    return True if -best.fun > 1e-4 and behind < 1e-12 else None


def newton(evaluate, theta, enough, steps=200):
    """Damped Newton steps, until they promise a fall below `enough` or rounding stops them.

    `evaluate` gives J, and a function for the gradient and a square root of the Hessian. Factoring
    that root keeps the digits that forming the Hessian would lose. Returns θ and the last step.
    """
    (height, derivatives), promised = evaluate(theta), np.inf
    for _ in range(steps):
        gradient, root = derivatives()
        norms = np.linalg.norm(root, axis=0) + 1e-150
        upper = np.linalg.qr(np.vstack([root / norms, 1e-15 * np.eye(len(norms))]), mode="r")
        step = -cho_solve((upper, False), (gradient / norms).astype(float)) / norms
        before, promised = promised, -gradient @ step
        # Where J is too coarse to show the fall, whole steps go on for as long as they shrink.
        unseen = promised < 1e-17 * height
        if promised <= enough or (unseen and promised > before / 4):
            break
        for length in 0.25 ** np.arange(40):
            lower, there = evaluate(theta + length * step)
            if lower < height - 0.01 * length * promised or length * promised < 1e-17 * height:
                break
        if not lower < height * (1 + 1e-17 * LONG(unseen)):
            break
        theta, height, derivatives = theta + length * step, lower, there
    return theta, step


def smoothed_length(length, strength, barrier):
    """strength·‖θ‖ as a logarithmic barrier rounds it off, and its curvature across θ and along θ.

    Its gradient is θ times the curvature across. The minimum of a loss with this penalty is within
    2·`barrier` of the true one, for each such term.
    """
    bend = np.sqrt(1 + (strength * length / barrier) ** 2)
    across = strength**2 / (barrier * (1 + bend))
    return barrier * (bend - np.log1p(bend) - 1 + np.log(2)), across, across / bend


def weighted_median(values, weights):
    """The middle of the stretch on which the weighted sum of distances is least."""
    distances = np.abs(values[:, None].astype(LONG) - values) @ weights
    best = values[distances <= distances.min() * (1 + 1e-15)]
    return (best.min() + best.max()) / 2


def cauchy_minima(design, y, row_weights, starts=150, steps=40):
    """Rough minima of the mean of log(1 + r²), by reweighted least squares from many starts.

    Each start is a model that passes through a few random rows.
    """
    random, size = np.random.default_rng(0), design.shape[1]
    chosen = random.permuted(np.tile(np.arange(len(y)) < size, (starts, 1)), axis=1)
    weights = chosen + 1e-9
    for _ in range(steps):
        weighted = weights[:, None] * design.T
        thetas = np.linalg.solve(weighted @ design, (weighted @ y)[..., None])[..., 0]
        weights = row_weights / (1 + (thetas @ design.T - y) ** 2)
    return thetas
