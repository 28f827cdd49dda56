"""What users bring, written as docs/extending.md says: losses, a landscape and optimizers."""

import math
from dataclasses import dataclass

import numpy as np

# Losses of one row


@dataclass
class SquaredHinge:
    classes = (-1, 1)

    def value(self, score, y):
        return max(1 - y * score, 0.0) ** 2

    def derivative(self, score, y):
        return -2 * y * max(1 - y * score, 0.0)


@dataclass
class LogCosh:
    max_curvature = 1.0

    def value(self, score, y):
        size = abs(score - y)
        if size < 1:  # There the other formula cancels, and tiny targets would leave it no digits.
            return math.log1p(2 * math.sinh(size / 2) ** 2)
        return size + math.log1p(math.exp(-2 * size)) - math.log(2)

    def derivative(self, score, y):
        return math.tanh(score - y)


@dataclass
class Cauchy:
    """It is not convex."""

    def value(self, score, y):
        return math.log1p((score - y) * (score - y))

    def derivative(self, score, y):
        return 2 * (score - y) / (1 + (score - y) * (score - y))


@dataclass
class Pinball:
    """It has a kink."""

    quantile: float = 0.7

    def value(self, score, y):
        return max(self.quantile * (y - score), (1 - self.quantile) * (score - y))

    def derivative(self, score, y):
        return -self.quantile if score < y else 1 - self.quantile


@dataclass
class GroupLasso:
    """Least squares, plus the lengths of the coefficients taken two at a time."""

    strength: float = 0.1
    first: int = 1  # the place of the first coefficient, which follows any intercept

    def value(self, score, y):
        return (score - y) * (score - y) / 2

    def derivative(self, score, y):
        return score - y

    def penalty(self, theta):
        total = 0.0
        for start in range(self.first, len(theta), 2):
            total += math.sqrt((theta[start : start + 2] ** 2).sum())
        return self.strength * total

    def prox(self, theta, step):
        moved = theta.copy()
        for start in range(self.first, len(theta), 2):
            length = math.sqrt((theta[start : start + 2] ** 2).sum())
            cut = step * self.strength
            moved[start : start + 2] *= 0.0 if length <= cut else 1 - cut / length
        return moved


# Losses of a whole table, and a landscape


@dataclass
class TableHuber:
    delta: float = 1.0

    def loss(self, theta, X, y):
        size = np.abs(X @ theta - y)
        inner = np.minimum(size, self.delta)
        return np.mean(inner * (size - inner / 2))

    def gradient(self, theta, X, y):
        return X.T @ np.clip(X @ theta - y, -self.delta, self.delta) / len(y)


@dataclass
class TableLogCosh:
    def loss(self, theta, X, y):
        residuals = X @ theta - y
        return np.mean(np.logaddexp(residuals, -residuals) - np.log(2))

    def gradient(self, theta, X, y):
        return X.T @ np.tanh(X @ theta - y) / len(y)


@dataclass
class TableCauchy:
    """The mean of log(1 + r²), which is not convex."""

    def loss(self, theta, X, y):
        return np.mean(np.log1p((X @ theta - y) ** 2))

    def gradient(self, theta, X, y):
        residuals = X @ theta - y
        return X.T @ (2 * residuals / (1 + residuals**2)) / len(y)


@dataclass
class TwoWells:
    """3x⁴ − 4x³ − 12x² + y², with both of its minima declared."""

    start: tuple = (0.5, 0.5)
    minima: tuple = ((2.0, 0.0), (-1.0, 0.0))

    def loss(self, theta):
        x, y = theta
        return 3 * x**4 - 4 * x**3 - 12 * x**2 + y**2

    def gradient(self, theta):
        x, y = theta
        return [12 * x * (x - 2) * (x + 1), 2 * y]


# Optimizers


@dataclass
class MyBatch:
    lr: float

    def step(self, theta, objective):
        return objective.prox(theta - self.lr * objective.gradient(theta), self.lr)


@dataclass
class MySGD:
    lr: float

    def step(self, theta, objective):
        return theta - self.lr * objective.gradient(theta, objective.sample())


@dataclass
class MySVRG:
    lr: float

    def setup(self, theta, objective):
        self.anchor, self.full, self.steps = theta, 0 * theta, 0

    def step(self, theta, objective):
        if self.steps % objective.n_samples == 0:
            self.anchor, self.full = theta, objective.gradient(theta)
        self.steps += 1
        rows = objective.sample()
        change = objective.gradient(theta, rows) - objective.gradient(self.anchor, rows)
        return theta - self.lr * (change + self.full)


@dataclass
class BarzilaiBorwein:
    """Its η is the inverse of the curvature along its last step, so it often goes uphill."""

    def setup(self, theta, objective):
        self.rate, self.last = 1 / objective.L, None

    def step(self, theta, objective):
        gradient = objective.gradient(theta)
        if self.last is not None:
            moved, turned = theta - self.last[0], gradient - self.last[1]
            if moved @ turned > 0:
                self.rate = moved @ moved / (moved @ turned)
        self.last = theta, gradient
        return theta - self.rate * gradient
