"""The closed form of descent on a quadratic: along an eigenvector, the error is (1 − ηλ)ᵏ·c."""

from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array, Indices, blocks
from gdexp.engine.monitor import measure
from gdexp.engine.problem import Curvature

_HORIZON = 2**62


@dataclass(frozen=True)
class Forecast:
    """Constant-step batch descent from a given start."""

    values: Array  # λ
    vectors: Array
    errors: Array  # c
    lr: float

    @classmethod
    def of(cls, curvature: Curvature, error: Array, lr: float) -> "Forecast | None":
        if curvature.values is None or curvature.vectors is None:
            return None
        return cls(curvature.values, curvature.vectors, curvature.vectors @ error, lr)

    def _left(self, steps: float | Indices) -> Array:
        """|1 − ηλ|ᵏ·c. Logarithms keep the digits of a tiny ηλ."""
        shrink = self.lr * self.values
        rates = np.log1p(np.maximum(np.where(shrink < 1, -shrink, shrink - 2), -1 + 1e-16))
        return np.asarray(np.exp(np.multiply.outer(steps, rates)) * self.errors)

    def error(self, step: int) -> Array:
        """θ − θ* after this many steps, up to the sign of each component."""
        return self._left(float(step)) @ self.vectors

    def gaps(self, steps: Indices) -> Array:
        parts = blocks(slice(0, len(steps)), 1 + 2**16 // len(self.values))
        return np.concatenate([self._left(steps[part]) ** 2 @ self.values / 2 for part in parts])

    def iterations(self, stop: str, tol: float) -> int | None:
        """The first step at which a stop rule is met. Each measure falls from step to step."""
        shrink = self.lr * self.values

        def size(step: int) -> float:
            before, after = self._left(step - 1.0), self._left(float(step))
            fall = before**2 @ (self.values * shrink * (2 - shrink)) / 2
            gap = after**2 @ self.values / 2
            return float(
                measure(stop, lambda: shrink * before, lambda: self.values * after, fall, gap)
            )

        low, high = 0, 1
        while not size(high) < tol:
            low, high = high, high * 2
            if high > _HORIZON:
                return None
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if size(middle) < tol else (middle, high)
        return high


def gap_without_noise(curvature: Curvature, error: Array, time: float) -> float | None:
    """The gap that exact gradients would leave, after steps whose rates add up to `time`."""
    if curvature.values is None or curvature.vectors is None:
        return None
    left = np.exp(-time * curvature.values) * (curvature.vectors @ error)
    return float(left**2 @ curvature.values / 2)
