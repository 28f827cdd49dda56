"""The log loss of more than two classes, which gives each row a score for each class."""

import math

import numpy as np

from gdexp.engine.arrays import Array, Place, indices
from gdexp.engine.elementary import exp, expm1, log1p
from gdexp.engine.loss import Loss, RowHessians
from gdexp.engine.weights import Weights

# A shift of a score beyond this can lift a probability that was too small to hold its digits.
LONG_SHIFT = 10.0


def probability_less_truth(log_odds: float, truth: float) -> float:
    """The slope of the log loss, where `truth` is 0 or 1. It does not cancel near either."""
    sign = 1 - 2 * truth
    return sign / (1 + exp(-sign * log_odds))


def _largest(scores: Array, left_out: int) -> float:
    top = -math.inf
    for k in range(len(scores)):
        top = top if k == left_out else max(top, scores[k])
    return top


def _logsumexp(scores: Array, left_out: int) -> float:
    """log Σ exp of all but one of the scores, or of all if `left_out` is −1."""
    top, total = _largest(scores, left_out), 0.0
    for k in range(len(scores)):
        total += 0.0 if k == left_out else exp(scores[k] - top)
    return top + math.log(total)


class Softmax(Loss):
    """log Σ exp(θₖᵀx) − θᵧᵀx. See `engine.loss.Loss` for what each method means."""

    max_curvature = 0.5  # Böhning (1992)
    is_squared_error = False

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def outputs(self) -> int:
        return self.classes

    def value(self, scores: Array, at: Place, y: float) -> float:
        own = scores[np.int64(at) : np.int64(at) + self.classes]
        return _logsumexp(own, -1) - float(own[int(y)])

    def to_slopes(self, scores: Array, at: Place, y: float) -> None:
        own, others = scores[np.int64(at) : np.int64(at) + self.classes], 0.0
        top, label = _largest(own, -1), np.uint64(y)
        for k in indices(self.classes):
            own[k] = exp(own[k] - top)
            others += 0.0 if k == label else own[k]
        share = 1 / (others + own[label])
        own[label] = -others  # Its own probability less 1 would cancel.
        for k in indices(self.classes):
            own[k] *= share

    def logsumexp_of_others(self, scores: Array, row: Place, output: int) -> float:
        return _logsumexp(scores[:, row], output)

    def slope(self, margin: float, output: int, y: float) -> float:
        return probability_less_truth(margin, 1.0 if output == y else 0.0)

    def bregman_divergence(
        self, scores: Array, slopes: Array, y: Array, weights: Weights, shifts: Array, room: Array
    ) -> float:
        """log Σ pₖ·exp(tₖ − Σ p·t) for shifts t, a class at a time so that rows fill SIMD units."""
        mean, grown, total = room[0], room[1], 0.0
        for row in indices(len(y)):
            mean[row] = grown[row] = 0.0
        for k in indices(self.classes):
            for row in indices(len(y)):
                mean[row] += (slopes[k, row] + (k == y[row])) * shifts[k, row]
        for k in indices(self.classes):
            for row in indices(len(y)):
                probability, shift = slopes[k, row] + (k == y[row]), shifts[k, row] - mean[row]
                grown[row] += probability * expm1(shift) if shift < LONG_SHIFT else math.inf
        for row in indices(len(y)):
            divergence = max(log1p(grown[row]), 0.0) if grown[row] < math.inf else 0.0
            total += weights.of_row(row) * divergence
        shifted = room[2, : self.classes]
        for row in indices(len(y)):
            if not grown[row] < math.inf:  # After a long shift, the plain difference is accurate.
                for k in indices(self.classes):
                    shifted[k] = scores[k, row] + shifts[k, row]
                rise = _logsumexp(shifted, -1) - _logsumexp(scores[:, row], -1)
                total += weights.of_row(row) * (rise - mean[row])
        return total

    def hessians(self, scores: Array, slopes: Array, y: Array) -> RowHessians:
        probabilities = np.clip(slopes + (y[:, None] == np.arange(self.classes)), 0, 1)
        return RowHessians(probabilities, probabilities)

    def margins(self, scores: Array, y: Array) -> Array:
        return np.asarray(scores[np.arange(len(y)), y.astype(int)][:, None] - scores)
