"""Operations that Numba lacks, with their meanings in Python. `intrinsics.py` compiles them."""

import math
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

STACK_ARRAY_SIZE = 64
Lanes = Any  # as many floats as `lanes` says, which compiled code holds in a SIMD register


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


# With these, a kernel spells out its SIMD code, and so fixes the order of its sums. An `offset`
# counts entries from the start of a contiguous array.


def lanes() -> int:
    """How many floats the processor's SIMD registers hold, but at least four."""
    return 8 if "+avx512f" in _features() else 4


@cache
def _features() -> str:
    from numba.core.registry import cpu_target

    return str(cpu_target.target_context.codegen().magic_tuple()[2])


def load(array: Any, offset: int) -> Lanes:
    return array.reshape(-1)[offset : offset + lanes()].copy()


def store(array: Any, offset: int, values: Lanes) -> None:
    array.reshape(-1)[offset : offset + lanes()] = values


def spread(value: float) -> Lanes:
    """The value in every lane."""
    return np.full(lanes(), value)


def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a·b + c in each lane, or for plain numbers, with the same rounding either way."""
    return a * b + c


def store_sums(array: Any, offset: int, four: tuple[Lanes, Lanes, Lanes, Lanes]) -> None:
    """Store the sum over the lanes of each of the four, side by side."""
    array.reshape(-1)[offset : offset + 4] = np.sum(four, axis=1)


# These two call the machine code of a `ScalarMethod`, so only kernels can use them.


def call_address(address: int, a: float, b: float) -> float:
    """The method's result for one pair of numbers."""
    raise NotImplementedError


def map_address(address: int, a: Any, b: Any, out: Any, count: int) -> None:
    """Write the method's results for the first `count` entries of two arrays to `out`."""
    raise NotImplementedError
