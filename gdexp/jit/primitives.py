"""Processor instructions that kernels may call, each with its meaning in plain Python."""

import math
from fractions import Fraction
from typing import Any


def fma(a: float, b: float, c: float) -> float:
    """a·b + c with one rounding. The interpreter takes long over it."""
    if not math.isfinite(rough := a * b + c):
        return rough
    return float(Fraction(a) * Fraction(b) + Fraction(c))


def prefetch(array: Any, offset: int) -> None:
    """Ask the processor to start loading an element of a contiguous array."""
