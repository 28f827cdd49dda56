import math
from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array, Indices, Place, indices
from gdexp.engine.elementary import exp, expm1, log1p
from gdexp.engine.models import KernelLoss
from gdexp.objectives.base import RowLoss, ScalarLoss


@dataclass(frozen=True, kw_only=True)
class Logistic(RowLoss):
    """The log loss: of one score for two classes, and of a softmax over one for each of more."""

    classifies = True

    def row_loss(self, classes: int) -> KernelLoss:
        return LogLoss() if classes == 2 else CrossEntropy(classes)


def class_scores(scores: Array) -> Array:
    """A column for each class. Of two, the first has the score 0."""
    return np.concatenate([np.zeros_like(scores), scores], -1) if scores.shape[-1] == 1 else scores


def probabilities(scores: Array) -> Array:
    every = class_scores(scores)
    odds = np.exp(every - every.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def likeliest(scores: Array) -> Indices:
    """Each row's class. A score of exactly 0 goes to the second of two."""
    return np.asarray(scores.argmax(axis=-1) if scores.shape[-1] > 1 else (scores[..., 0] >= 0) * 1)


def _chance_less_truth(log_odds: float, truth: float) -> float:
    sign = 1 - 2 * truth
    return sign / (1 + exp(-sign * log_odds))


class _ClassLoss:
    """Targets are the classes' numbers, from 0."""

    def is_squared_error(self) -> bool:
        return False

    def margins(self, scores: Array, y: Array) -> Array:
        every = class_scores(scores)
        return np.asarray(every[np.arange(len(y)), y.astype(int)][:, None] - every)

    def constant_loss(self, y: Array) -> float:
        shares = np.bincount(y.astype(int)) / len(y)
        return -float(shares @ np.log(np.where(shares > 0, shares, 1)))

    def score_fit(self, scores: Array, y: Array) -> dict[str, float]:
        return {"accuracy": float(np.mean(likeliest(scores) == y))}


class LogLoss(_ClassLoss, ScalarLoss):
    """log(1 + exp(−s·θᵀx)), with s = ±1. Each form keeps its digits at any margin."""

    max_curvature = 0.25

    def value(self, scores: Array, at: Place, target: float) -> float:
        error = (1 - 2 * target) * float(scores[at])
        return max(error, 0.0) + log1p(exp(-abs(error)))

    def slope(self, lead: float, output: int, target: float) -> float:
        return _chance_less_truth(lead, target)

    def curvature(self, slopes: Array, y: Array) -> tuple[Array, None]:
        error_probability = np.abs(slopes)
        return error_probability * np.maximum(1 - error_probability, 1e-17), None

    def rise(self, score: float, slope: float, shift: float) -> float:
        """log(1 + q·(eᵗ − 1)) − q·t, for a shift t towards the class with the lesser chance q."""
        margin, chance = abs(score), min(abs(slope), 1 - abs(slope))
        shift = -shift if score > 0 else shift
        beyond = max(shift - margin - 600, 0.0)  # There it rises in a straight line.
        grown = expm1(shift if shift < 10 else min(shift - margin, 600.0))
        inner = chance * grown if shift < 10 else (1 - chance) * (grown + 1) - chance
        rise: float = log1p(inner) + beyond - chance * shift
        return 0.0 if rise < 0 else rise


class CrossEntropy(_ClassLoss):
    """log Σ exp(θₖᵀx) − θᵧᵀx."""

    max_curvature = 0.5

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def outputs(self) -> int:
        return self.classes

    def _top(self, scores: Array, at: Place) -> float:
        top = -math.inf
        for k in range(self.classes):
            top = max(top, scores[np.int64(at) + k])
        return top

    def _log_total(self, scores: Array, at: Place) -> float:
        top, total = self._top(scores, at), 0.0
        for k in range(self.classes):
            total += exp(scores[np.int64(at) + k] - top)
        return top + math.log(total)

    def value(self, scores: Array, at: Place, target: float) -> float:
        return self._log_total(scores, at) - float(scores[np.int64(at) + int(target)])

    def rivals(self, scores: Array, row: Place, output: int) -> float:
        top, total = -math.inf, 0.0
        for k in range(self.classes):
            top = top if k == output else max(top, scores[k, row])
        for k in range(self.classes):
            total += 0.0 if k == output else exp(scores[k, row] - top)
        return top + math.log(total)

    def slope(self, lead: float, output: int, target: float) -> float:
        return _chance_less_truth(lead, 1.0 if output == target else 0.0)

    def to_slopes(self, scores: Array, at: Place, target: float) -> None:
        top, own, others = self._top(scores, at), np.uint64(at) + np.uint64(target), 0.0
        classes = range(np.uint64(at), np.uint64(at) + np.uint64(self.classes))
        for k in classes:
            scores[k] = exp(scores[k] - top)
            others += 0.0 if k == own else scores[k]
        share = 1 / (others + scores[own])
        scores[own] = -others  # 1 less its own probability would cancel.
        for k in classes:
            scores[k] *= share

    def curvature(self, slopes: Array, y: Array) -> tuple[Array, Array]:
        chances = np.clip(slopes + (y[:, None] == np.arange(self.classes)), 0, 1)
        return chances, chances

    def rises(self, scores: Array, slopes: Array, y: Array, shifts: Array, room: Array) -> float:
        """log Σ pₖ·exp(tₖ − the mean t), a class at a time so that the rows fill SIMD units."""
        mean, grown, total = room[0], room[1], 0.0
        for row in indices(len(y)):
            mean[row] = grown[row] = 0.0
        for k in indices(self.classes):
            for row in indices(len(y)):
                mean[row] += (slopes[k, row] + (k == y[row])) * shifts[k, row]
        for k in indices(self.classes):
            for row in indices(len(y)):
                chance, shift = slopes[k, row] + (k == y[row]), shifts[k, row] - mean[row]
                grown[row] += chance * expm1(shift) if shift < 10 else math.inf
        for row in indices(len(y)):
            total += max(log1p(grown[row]), 0.0) if grown[row] < math.inf else 0.0
        for row in indices(len(y)):
            if not grown[row] < math.inf:
                total += self._far_rise(scores[:, row], shifts[:, row]) - mean[row]
        return total

    def _far_rise(self, scores: Array, shifts: Array) -> float:
        top, total = -math.inf, 0.0
        for k in range(self.classes):
            top = max(top, scores[k] + shifts[k])
        for k in range(self.classes):
            total += exp(scores[k] + shifts[k] - top)
        return top + math.log(total) - self._log_total(scores, 0)
