"""The best constant model, against which a fit is measured and from which a search starts."""

from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loss import Loss, total_and_slopes
from gdexp.engine.weights import Weights
from gdexp.objectives.links import Link, score_of

_FAR = 50.0  # This score stands in for an infinite one, such as the log of a mean of 0.
_BALANCED = 1e-7  # Slopes that cancel to this share leave the loss right to about its square.
_QUANTILES = 0.1, 0.3, 0.5, 0.7, 0.9  # of the targets, tried as starts in case of several minima
_MOST_DOUBLINGS = 60


class Constant(NamedTuple):
    scores: Array  # one for each output
    loss: float  # the weighted mean over the rows
    slopes: Array  # of each row's loss


def best_constant(loss: Loss, link: Link, y: Array, weights: Weights) -> Constant:
    def at(scores: Array | float) -> Constant:
        every = np.broadcast_to(scores, (len(y), loss.outputs()))
        total, slopes = total_and_slopes(loss, every, y, weights)
        return Constant(every[0].copy(), total / len(y), slopes)

    def mean_slope(score: float) -> float:
        return weights.mean(at(score).slopes)

    if loss.outputs() > 1:
        shares = np.bincount(y.astype(int), weights.times(np.ones(len(y))), loss.outputs())
        logs = np.maximum(score_of("log", shares / len(y)), -_FAR)
        return at(logs - logs.mean())

    # For squared error, the log loss and Poisson's, it is the constant that predicts the mean.
    mean = y[0] + weights.mean(y - y[0])  # The shift makes that of equal targets exact.
    best = at(_finite(score_of(link, np.array(mean))))
    if abs(weights.mean(best.slopes)) <= _BALANCED * weights.mean(np.abs(best.slopes)):
        return best

    starts = _finite(score_of(link, np.quantile(y, _QUANTILES)))
    best = min(best, *map(at, {0.0, *starts}), key=lambda c: np.nan_to_num(c.loss, nan=np.inf))
    near, downhill = float(best.scores[0]), -np.sign(weights.mean(best.slopes))
    step = float(np.ptp(starts)) / len(_QUANTILES) or abs(near) or 1.0
    for _ in range(_MOST_DOUBLINGS):
        slope = mean_slope(far := near + downhill * step)
        if np.isfinite(slope) and slope * downhill >= 0:
            from scipy.optimize import brentq

            root = at(brentq(mean_slope, near, far, xtol=_BALANCED * step, disp=False))
            return root if root.loss <= best.loss else best
        near, step = (far, 2 * step) if np.isfinite(slope) else (near, step / 2)
    return best


def _finite(scores: Array) -> Array:
    return np.nan_to_num(scores, nan=0.0, posinf=_FAR, neginf=-_FAR)
