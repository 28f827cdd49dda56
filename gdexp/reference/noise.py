"""The gap at which constant-step SGD comes to rest on least squares.

Along an eigenvector, each step shrinks the error by 1 − ηλ and adds η times the batch's noise. The
rows of one pass are drawn without replacement, so their noise adds up to nothing by its end.
"""

from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Indices


class Noise(NamedTuple):
    """Of one row's gradient, along each eigenvector of the Hessian."""

    values: Array  # λ
    variances: Array  # at θ*, where it comes from the residuals
    coupling: Array  # what a squared error along each other eigenvector adds to that


def predicted_floor(noise: Noise, lr: float, rows: int, batch: int, steps: Indices) -> float | None:
    """The expected gap, as a mean over these steps. None where the noise feeds on itself."""
    per_pass, shrink = -(-rows // batch), lr * noise.values
    if shrink.max() >= 2:
        return None
    logs = np.log(np.maximum(np.abs(1 - shrink), 1e-300))
    logs = np.where(shrink < 1e-4, np.log1p(-np.minimum(shrink, 0.5)), logs)

    def built_up(count: Indices) -> Array:
        """The variance that so many steps of a pass add, for a unit variance of one row."""
        powers = np.multiply.outer(count, logs)
        squares = -np.expm1(2 * powers) / (shrink * (2 - shrink))
        sums = np.where(shrink < 1, -np.expm1(powers), 1 - (1 - shrink) ** count[:, None]) / shrink
        last = rows - (per_pass - 1) * batch  # a short last batch weighs each row more
        weights = squares / batch + (count[:, None] == per_pass) * (1 / last - 1 / batch)
        return np.asarray(lr**2 * (rows * weights - sums**2) / (rows - 1))

    def gains(phases: Indices) -> Array:
        carried = built_up(np.array([per_pass])) / -np.expm1(2 * per_pass * logs)
        kept = np.exp(2 * np.multiply.outer(phases, logs))
        return np.asarray((kept * carried + built_up(phases)).mean(axis=0))

    typical = gains(np.linspace(0, per_pass, min(per_pass, 32), endpoint=False).astype(np.int64))
    feedback = np.eye(len(shrink)) - noise.coupling * typical
    variances = np.linalg.solve(feedback, noise.variances)
    if (variances < 0).any():
        return None
    return float(noise.values @ (gains(steps[:: -(-len(steps) // 200)] % per_pass) * variances) / 2)
