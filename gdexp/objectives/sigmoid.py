"""The logistic function and its integral, accurate for any argument."""

import numpy as np

from gdexp.engine.arrays import Array


def sigmoid(z: Array) -> Array:
    small = np.exp(-np.abs(z))
    return np.asarray(np.where(z < 0, small, 1.0) / (1 + small))


def softplus(z: Array) -> Array:
    """log(1 + eᶻ)."""
    return np.asarray(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))
