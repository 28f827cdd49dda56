"""What users bring, written as docs/extending.md says: losses, a landscape and optimizers."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Huber:
    delta: float = 1.0

    def loss(self, theta, X, y):
        size = np.abs(X @ theta - y)
        inner = np.minimum(size, self.delta)
        return np.mean(inner * (size - inner / 2))

    def gradient(self, theta, X, y):
        return X.T @ np.clip(X @ theta - y, -self.delta, self.delta) / len(y)


@dataclass
class LogCosh:
    def loss(self, theta, X, y):
        residuals = X @ theta - y
        return np.mean(np.logaddexp(residuals, -residuals) - np.log(2))

    def gradient(self, theta, X, y):
        return X.T @ np.tanh(X @ theta - y) / len(y)


@dataclass
class Cauchy:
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
