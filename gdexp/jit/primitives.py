"""Operations that Numba lacks, with their meanings in Python. `intrinsics.py` compiles them."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

STACK_ARRAY_SIZE = 64


def fma(a: float, b: float, c: float) -> float:
    """a·b + c with one rounding. The interpreter takes long over it."""
    if not math.isfinite(rough := a * b + c):
        return rough
    return float(Fraction(a) * Fraction(b) + Fraction(c))


def prefetch(array: Any, offset: int) -> None:
    """Ask the processor to start loading an element of a contiguous array."""


def stack_array() -> Any:
    """Room for `STACK_ARRAY_SIZE` floats, which lasts until the calling function returns."""
    return np.empty(STACK_ARRAY_SIZE)


# These two call the machine code of a `ScalarMethod`, so only kernels can use them.


def call_address(address: int, a: float, b: float) -> float:
    """The method's result for one pair of numbers."""
    raise NotImplementedError


def map_address(address: int, a: Any, b: Any, out: Any, count: int) -> None:
    """Write the method's results for the first `count` entries of two arrays to `out`."""
    raise NotImplementedError
