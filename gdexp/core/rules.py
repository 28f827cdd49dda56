"""Update rules. Each says where it wants the gradient, and how θ then moves."""

import math
from typing import NamedTuple

import numpy as np

from gdexp.core.compute import Array
from gdexp.core.jit import inlined


class Plain(NamedTuple):
    """θ ← θ − η·g."""

    beta: float = 0.0

    def probe(self, theta: Array, spare: Array) -> Array:
        return theta

    def update(self, theta: Array, gradient: Array, rate: float) -> None:
        for j in range(len(theta)):
            theta[j] -= rate * gradient[j]

    def stability(self) -> float | None:
        """On a quadratic, the rule converges if and only if η·L is below this."""
        return 2.0

    def gain(self) -> float:
        """How many plain steps one step is worth, on a steady slope."""
        return 1.0


@inlined
def _coast(beta: float, velocity: Array, theta: Array, gradient: Array, rate: float) -> None:
    for j in range(len(theta)):
        velocity[j] = beta * velocity[j] - rate * gradient[j]
        theta[j] += velocity[j]


class HeavyBall(NamedTuple):
    """v ← β·v − η·g, then θ ← θ + v. Polyak (1964)."""

    beta: float
    velocity: Array

    def probe(self, theta: Array, spare: Array) -> Array:
        return theta

    def update(self, theta: Array, gradient: Array, rate: float) -> None:
        _coast(self.beta, self.velocity, theta, gradient, rate)

    def stability(self) -> float | None:
        return 2 * (1 + self.beta)

    def gain(self) -> float:
        return 1 / (1 - self.beta)


class LookAhead(NamedTuple):
    """The heavy ball with g taken at θ + β·v. Nesterov (1983), as in Sutskever et al. (2013)."""

    beta: float
    velocity: Array

    def probe(self, theta: Array, spare: Array) -> Array:
        velocity = self.velocity
        for j in range(len(theta)):
            spare[j] = theta[j] + self.beta * velocity[j]
        return spare

    def update(self, theta: Array, gradient: Array, rate: float) -> None:
        _coast(self.beta, self.velocity, theta, gradient, rate)

    def gain(self) -> float:
        return 1 / (1 - self.beta)

    def stability(self) -> float | None:
        return 2 * (1 + self.beta) / (1 + 2 * self.beta)


class Moments(NamedTuple):
    """θ ← θ − η·m̂ / (√v̂ + ε), with running means m of g and v of g². Kingma and Ba (2015)."""

    beta1: float
    beta2: float
    eps: float
    mean: Array
    square: Array
    powers: Array  # β₁ᵗ and β₂ᵗ, for the bias corrections

    def probe(self, theta: Array, spare: Array) -> Array:
        return theta

    def update(self, theta: Array, gradient: Array, rate: float) -> None:
        mean, square, powers = self.mean, self.square, self.powers
        # Powers stop shrinking once they cannot matter: subnormal numbers are slow.
        powers[0] = max(powers[0] * self.beta1, 1e-30)
        powers[1] = max(powers[1] * self.beta2, 1e-30)
        length, unbias = rate / (1 - powers[0]), 1 / (1 - powers[1])
        for j in range(len(theta)):
            mean[j] = self.beta1 * mean[j] + (1 - self.beta1) * gradient[j]
            square[j] = self.beta2 * square[j] + (1 - self.beta2) * gradient[j] * gradient[j]
            theta[j] -= length * mean[j] / (math.sqrt(square[j] * unbias) + self.eps)

    def stability(self) -> float | None:
        return None

    def gain(self) -> float:
        return float(1 / (np.sqrt(self.square.mean() / (1 - self.powers[1])) + self.eps))


Rule = Plain | HeavyBall | LookAhead | Moments
