"""The loss of each row as a function of its scores, in the precision that the scores have.

Each takes scores with a column for each output, and gives three things for each row: its loss, the
slope in each score, and a matrix R such that RᵀR is the curvature.
"""

import numpy as np

from tests.audit.solvers import smoothed_length

QUANTILE = 0.7  # of the pinball loss


def least_squares(scores, y):
    residuals = scores - y[:, None]
    return residuals[:, 0] ** 2 / 2, residuals, np.ones((len(y), 1, 1))


def huber(scores, y, delta=1.0):
    """Its straight parts get a trace of curvature, so that Newton's step exists."""
    residuals = scores - y[:, None]
    size = np.abs(residuals)
    values = np.where(size <= delta, size**2 / 2, delta * (size - delta / 2))
    curvature = np.where(size <= delta, 1, 1e-6 * delta / np.maximum(size, delta))
    return values[:, 0], np.clip(residuals, -delta, delta), np.sqrt(curvature)[:, None]


def poisson(scores, y):
    """Half the deviance. With t = log(μ / y) it is y·(eᵗ − 1 − t), which does not cancel."""
    y, means = y[:, None].astype(scores.dtype), np.exp(scores)
    excess = scores - np.log(np.where(y > 0, y, 1))
    values = np.where(y > 0, y * (np.expm1(excess) - excess), means)
    return values[:, 0], means - y, np.sqrt(means)[:, None]


def squared_hinge(scores, y):
    """Its level part gets a trace of curvature."""
    signs = 2 * y[:, None] - 1
    short = np.maximum(1 - signs * scores, 0)
    return short[:, 0] ** 2, -2 * signs * short, np.sqrt(np.where(short, 2, 1e-14))[:, None]


def pinball(scores, y, barrier=None):
    """It is |r| / 2 and a tilt. A barrier rounds off the kink."""
    residuals, tilt = scores - y[:, None], 0.5 - QUANTILE
    if barrier is None:
        halves, slopes, curvature = np.abs(residuals) / 2, np.sign(residuals) / 2, 0 * residuals
    else:
        halves, across, curvature = smoothed_length(np.abs(residuals), 0.5, barrier)
        slopes = across * residuals
    return (halves + tilt * residuals)[:, 0], slopes + tilt, np.sqrt(curvature)[:, None]


def log_cosh(scores, y):
    """Far out it gets a trace of curvature, too."""
    residuals = scores - y[:, None]
    size, slopes = np.abs(residuals), np.tanh(residuals)
    close = np.log1p(2 * np.sinh(np.minimum(size, 20) / 2) ** 2)
    values = close + np.maximum(size - 20, 0)
    return values[:, 0], slopes, np.sqrt(1 - slopes**2 + 1e-4 / (1 + size))[:, None]


def cauchy(scores, y):
    """The curvature is that of a parabola above the loss, so steps stay within their valley."""
    residuals = scores - y[:, None]
    weights = 2 / (1 + residuals**2)
    return np.log1p(residuals[:, 0] ** 2), weights * residuals, np.sqrt(weights)[:, None]


def logistic(scores, y):
    """Softmax. With two classes, the first has the score 0."""
    outputs, rows, own = scores.shape[1], np.arange(len(y)), y.astype(int)
    if outputs == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    best = scores.argmax(axis=1)
    shifted = scores - scores[rows, best][:, None]
    weights = np.exp(shifted)
    weights[rows, best] = 0
    values = np.log1p(weights.sum(axis=1)) - shifted[rows, own]
    weights[rows, best] = 1
    chances = weights / weights.sum(axis=1, keepdims=True)
    slopes = chances.copy()
    slopes[rows, own] = 0
    slopes[rows, own] = -slopes.sum(axis=1)  # p − 1, without cancellation
    chances = chances.astype(float)
    roots = np.sqrt(chances)[:, :, None] * (np.eye(scores.shape[1]) - chances[:, None])
    return values, slopes[:, -outputs:], roots[:, :, -outputs:]
