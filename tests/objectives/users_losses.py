"""Losses of one row as users write them, each with the facts that mathematics gives it."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special


@dataclass
class Squared:
    def value(self, score, y):
        return (score - y) ** 2 / 2

    def derivative(self, score, y):
        return score - y


@dataclass
class Huber:
    delta: float = 1.0
    link, max_curvature = "identity", 1

    def value(self, score, y):
        size = np.abs(score - y)
        return np.where(size <= self.delta, size**2 / 2, self.delta * (size - self.delta / 2))

    def derivative(self, score, y):
        return np.clip(score - y, -self.delta, self.delta)

    def second_derivative(self, score, y):
        return int(abs(score - y) < self.delta)


@dataclass
class LogCosh:
    def value(self, score, y):
        return math.log(math.cosh(score - y))

    def derivative(self, score, y):
        return math.tanh(score - y)

    def second_derivative(self, score, y):
        return 1 - math.tanh(score - y) ** 2


@dataclass
class Pinball:
    weights: np.ndarray = field(default_factory=lambda: np.array([-0.9, 0.1]))
    link = "identity"

    def value(self, score, y):
        return self.derivative(score, y) * (score - y)

    def derivative(self, score, y):
        return self.weights[int(score > y)]


@dataclass
class Absolute:
    def value(self, score, y):
        return abs(score - y)

    def derivative(self, score, y):
        return (score > y) - (score < y)


@dataclass
class Insensitive:
    """Its kinks are neither at the target nor at 0."""

    width: float = 0.3

    def value(self, score, y):
        return max(abs(score - y) - self.width, 0) + (score - y) ** 2

    def derivative(self, score, y):
        return np.sign(score - y) * (abs(score - y) > self.width) + 2 * (score - y)


@dataclass
class Cauchy:
    scale: float = 1.0

    @property
    def square(self):
        return self.scale**2

    def value(self, score, y):
        return self.square / 2 * np.log1p((score - y) ** 2 / self.square)

    def derivative(self, score, y):
        return (score - y) / (1 + (score - y) ** 2 / self.square)


@dataclass
class Tukey:
    c: float = 4.685

    def inside(self, score, y):
        return np.maximum(1 - ((score - y) / self.c) ** 2, 0)

    def value(self, score, y):
        return self.c**2 / 6 * (1 - self.inside(score, y) ** 3)

    def derivative(self, score, y):
        return (score - y) * self.inside(score, y) ** 2


@dataclass
class Hinge:
    classes = (-1, 1)

    def value(self, score, y):
        return max(0, 1 - y * score)

    def derivative(self, score, y):
        return -y if y * score < 1 else 0


@dataclass
class SquaredHinge:
    classes, max_curvature = (-1, 1), 2

    def value(self, score, y):
        return max(0.0, 1 - y * score) ** 2

    def derivative(self, score, y):
        return -2 * y * max(0.0, 1 - y * score)


@dataclass
class NaiveLogistic:
    classes, link = (0, 1), "logit"

    def value(self, score, y):
        p = 1 / (1 + np.exp(-score))
        return -y * np.log(p) - (1 - y) * np.log(1 - p)

    def derivative(self, score, y):
        return 1 / (1 + np.exp(-score)) - y


@dataclass
class SignedLogistic:
    classes, link = (-1, 1), "logit"

    def value(self, score, y):
        return math.log(1 + math.exp(-y * score))

    def derivative(self, score, y):
        return -y / (1 + math.exp(y * score))


@dataclass
class StableLogistic:
    classes, link, max_curvature = (0, 1), "logit", 0.25

    def value(self, score, y):
        return np.logaddexp(0, score) - y * score

    def derivative(self, score, y):
        return special.expit(score) - y

    def second_derivative(self, score, y):
        return special.expit(score) * special.expit(-score)


@dataclass
class Exponential:
    classes = (-1, 1)

    def value(self, score, y):
        return np.exp(-y * score)

    def derivative(self, score, y):
        return -y * np.exp(-y * score)


@dataclass
class Poisson:
    link = "log"

    def value(self, score, y):
        return math.exp(score) - y * score + math.lgamma(y + 1)

    def derivative(self, score, y):
        return math.exp(score) - y


@dataclass
class Gamma:
    link = "log"

    def value(self, score, y):
        return y * np.exp(-score) + score

    def derivative(self, score, y):
        return 1 - y * np.exp(-score)

    def second_derivative(self, score, y):
        return y / np.exp(score)


@dataclass
class Tweedie:
    power: float = 1.5
    link = "log"

    def value(self, score, y):
        mean, p = np.exp(score), self.power
        return mean ** (2 - p) / (2 - p) - y * mean ** (1 - p) / (1 - p)

    def derivative(self, score, y):
        return np.exp((2 - self.power) * score) - y * np.exp((1 - self.power) * score)


@dataclass
class Tobit:
    """Targets at `floor` are censored. Numba does not know these functions of SciPy's."""

    floor: float = 0.0
    link = "identity"

    def value(self, score, y):
        return -special.log_ndtr(y - score) if y <= self.floor else (score - y) ** 2 / 2

    def derivative(self, score, y):
        if y > self.floor:
            return score - y
        return math.sqrt(2 / math.pi) / special.erfcx((score - y) / math.sqrt(2))
