import math
from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array, Indices
from gdexp.engine.models import RowLoss
from gdexp.objectives.base import DataLoss, ScalarLoss


@dataclass(frozen=True, kw_only=True)
class Logistic(DataLoss):
    """The log loss: of one score for two classes, and of a softmax over one for each of more."""

    classifies = True

    def row_loss(self, classes: int) -> RowLoss:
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


def _log_sum_exp(values: Array) -> Array:
    top = values.max(axis=-1)
    return np.asarray(top + np.log(np.exp(values - top[..., None]).sum(axis=-1)))


class _ClassLoss:
    """Targets are the classes' numbers, from 0."""

    def margins(self, scores: Array, y: Array) -> Array:
        others, own = class_scores(scores).copy(), (np.arange(len(y)), y.astype(int))
        ahead, others[own] = others[own], -np.inf
        return np.asarray(ahead - others.max(axis=1))

    def constant_loss(self, y: Array) -> float:
        shares = np.bincount(y.astype(int)) / len(y)
        return -float(shares @ np.log(np.where(shares > 0, shares, 1)))

    def score_fit(self, scores: Array, y: Array) -> dict[str, float]:
        return {"accuracy": float(np.mean(likeliest(scores) == y))}


class LogLoss(_ClassLoss, ScalarLoss):
    """log(1 + exp(−s·θᵀx)), with s = ±1. Each form keeps its digits at any margin."""

    max_curvature = 0.25

    def value(self, scores: Array, at: int, target: float) -> float:
        error: float = (1 - 2 * target) * scores[at]
        return max(error, 0.0) + math.log1p(math.exp(-abs(error)))

    def slope(self, scores: Array, at: int, output: int, target: float) -> float:
        sign = 1 - 2 * target
        return sign / (1 + math.exp(-sign * scores[at]))

    def curvature(self, slopes: Array, y: Array) -> tuple[Array, None]:
        error_probability = np.abs(slopes)
        return error_probability * np.maximum(1 - error_probability, 1e-17), None

    def rise(self, scores: Array, slopes: Array, y: Array, shifts: Array) -> Array:
        signs, error_probability = 1 - 2 * y, np.abs(slopes[:, 0])
        shifts = shifts[..., 0] * signs
        if np.abs(shifts).max() < 10:
            rise = np.log1p(error_probability * np.expm1(shifts))
        else:
            near = np.log1p(error_probability * np.expm1(np.clip(shifts, -10, 10)))
            errors = signs * scores[:, 0]
            far = np.logaddexp(0, errors + shifts) - np.logaddexp(0, errors)
            rise = np.where(np.abs(shifts) < 10, near, far)
        return np.asarray(np.maximum(rise - error_probability * shifts, 0))


class CrossEntropy(_ClassLoss):
    """log Σ exp(θₖᵀx) − θᵧᵀx."""

    max_curvature = 0.5

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def outputs(self) -> int:
        return self.classes

    def _top(self, scores: Array, at: int) -> float:
        top = -math.inf
        for k in range(self.classes):
            top = max(top, scores[np.int64(at) + k])
        return top

    def _log_total(self, scores: Array, at: int) -> float:
        top, total = self._top(scores, at), 0.0
        for k in range(self.classes):
            total += math.exp(scores[np.int64(at) + k] - top)
        return top + math.log(total)

    def value(self, scores: Array, at: int, target: float) -> float:
        return self._log_total(scores, at) - float(scores[np.int64(at) + int(target)])

    def slope(self, scores: Array, at: int, output: int, target: float) -> float:
        chance = math.exp(scores[np.int64(at) + output] - self._log_total(scores, at))
        return chance - (output == target)

    def to_slopes(self, scores: Array, at: int, target: float) -> None:
        top, own, others = self._top(scores, at), at + int(target), 0.0
        for k in range(at, at + self.classes):
            scores[k] = math.exp(scores[k] - top)
            others += 0.0 if k == own else scores[k]
        share = 1 / (others + scores[own])
        scores[own] = -others  # 1 less its own probability would cancel.
        for k in range(at, at + self.classes):
            scores[k] *= share

    def curvature(self, slopes: Array, y: Array) -> tuple[Array, Array]:
        chances = slopes + (y[:, None] == np.arange(self.classes))
        return chances, chances

    def rise(self, scores: Array, slopes: Array, y: Array, shifts: Array) -> Array:
        chances = self.curvature(slopes, y)[0]
        shifts = shifts - np.einsum("...ik,ik->...i", shifts, chances)[..., None]
        near = np.log1p(np.einsum("...ik,ik->...i", np.expm1(np.minimum(shifts, 10)), chances))
        if shifts.max() >= 10:
            far = _log_sum_exp(scores + shifts) - _log_sum_exp(scores)
            near = np.where(shifts.max(axis=-1) < 10, near, far)
        return np.asarray(np.maximum(near, 0))
