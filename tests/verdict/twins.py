"""Plug-ins that take the same steps as built-in methods, and two that have no built-in twin."""

from dataclasses import dataclass

import numpy as np

import gdexp


@dataclass
class Twin:
    lr: float
    rows: int | None = None

    def setup(self, theta, objective):
        self.first = self.second = 0 * theta
        self.iterate, self.steps = theta, 0

    def gradient(self, theta, objective):
        self.steps += 1
        return objective.gradient(theta, objective.sample(self.rows) if self.rows else None)


class Descent(Twin):
    def step(self, theta, objective):
        return theta - self.lr * self.gradient(theta, objective)


class Momentum(Twin):
    def step(self, theta, objective):
        self.first = 0.9 * self.first - self.lr * self.gradient(theta, objective)
        return theta + self.first


class Nesterov(Twin):
    def step(self, theta, objective):
        self.first = 0.9 * self.first - self.lr * self.gradient(theta + 0.9 * self.first, objective)
        return theta + self.first


class Averaged(Twin):
    def step(self, theta, objective):
        self.iterate = self.iterate - self.lr * self.gradient(self.iterate, objective)
        return theta + (self.iterate - theta) / self.steps


class Adam(Twin):
    def step(self, theta, objective):
        gradient = self.gradient(theta, objective)
        self.first = 0.9 * self.first + 0.1 * gradient
        self.second = 0.999 * self.second + 0.001 * gradient**2
        mean, square = self.first / (1 - 0.9**self.steps), self.second / (1 - 0.999**self.steps)
        return theta - self.lr * mean / (np.sqrt(square) + 1e-8)


class RMSProp(Twin):
    def step(self, theta, objective):
        gradient = self.gradient(theta, objective)
        self.second = 0.99 * self.second + 0.01 * gradient**2
        return theta - self.lr * gradient / (np.sqrt(self.second) + 1e-8)


class SVRG(Twin):
    def step(self, theta, objective):
        if self.steps % objective.n_samples == 0:
            self.iterate, self.first = theta, objective.gradient(theta)
        self.steps += 1
        rows = objective.sample()
        change = objective.gradient(theta, rows) - objective.gradient(self.iterate, rows)
        return theta - self.lr * (change + self.first)


class SAGA(Twin):
    def setup(self, theta, objective):
        self.last = np.zeros((objective.n_samples, len(theta)))

    def step(self, theta, objective):
        rows = objective.sample()
        gradient = objective.gradient(theta, rows)
        direction = gradient - self.last[rows[0]] + self.last.mean(axis=0)
        self.last[rows[0]] = gradient
        return theta - self.lr * direction


# Each built-in method beside its twin's class.
PAIRS = {
    "batch": (gdexp.Batch(), Descent),
    "momentum": (gdexp.Momentum(), Momentum),
    "nesterov": (gdexp.Nesterov(), Nesterov),
    "adam": (gdexp.Adam(), Adam),
    "rmsprop": (gdexp.RMSProp(), RMSProp),
    "averaged batch": (gdexp.SGD(average=True, batch_size=None), Averaged),
    "sgd": (gdexp.SGD(), Descent),
    "averaged sgd": (gdexp.SGD(average=True), Averaged),
    "sampled momentum": (gdexp.Momentum(batch_size=4), Momentum),
    "sampled adam": (gdexp.Adam(batch_size=4), Adam),
    "svrg": (gdexp.SVRG(), SVRG),
    "saga": (gdexp.SAGA(), SAGA),
}


@dataclass
class BarzilaiBorwein:
    """Its step size is s·s / s·y or s·y / y·y, where the last step s changed the gradient by y."""

    long: bool = True

    def setup(self, theta, objective):
        self.before, self.size = None, self.first_size(objective)

    def first_size(self, objective):
        return 1 / objective.L

    def step(self, theta, objective):
        gradient = objective.gradient(theta)
        if self.before:
            s, y = theta - self.before[0], gradient - self.before[1]
            if s @ y > 0:
                self.size = s @ s / (s @ y) if self.long else s @ y / (y @ y)
        self.before = theta, gradient
        return theta - self.size * gradient


@dataclass
class BarzilaiBorweinWithRate(BarzilaiBorwein):
    lr: float = 1e-3

    def first_size(self, objective):
        return self.lr
