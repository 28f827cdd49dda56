"""exp and log without calls or branches, so that a loop over them runs on SIMD units.

They are within two roundings of the C library's, which only takes one number at a time.
"""

import math

import numpy as np

from gdexp.jit import compiled_as, fma

_LOG_2 = 0.6931471805599453
# The first part has 32 bits, so k times it is exact even where a processor splits `fma` in two.
_LOG_2_HEAD, _LOG_2_REST = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52 + 1023  # Added to a number, it leaves a double's exponent in the last bits.
# These three are for the bits of a double.
_MANTISSA, _TWO_TO_52 = np.uint64(52), np.uint64((1023 + 52) << 52)
_ROOT_HALF_TO_ONE = np.uint64((1023 << 52) - 0x3FE6A09E667F3BCD)
_EXP_TERMS = tuple((1 / math.factorial(n + 1), 1 / math.factorial(n)) for n in range(12, 0, -2))
_SERIES_REACH = 1e-3  # Up to here four terms give 14 digits, and beyond, the difference gives 12.
_LOG_TERMS = tuple(2 / n for n in range(21, 1, -2))


def _reduced_exp(x: float) -> tuple[float, float]:
    """2ᵏ and eʳ − 1, where x = k·log 2 + r. Below −709 the first is 0, and above 709.4 infinite."""
    x = -709.0 if x < -709.0 else x
    x = 709.7 if x > 709.7 else x
    rounded = fma(x, 1 / _LOG_2, _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_LOG_2_REST, fma(k, -_LOG_2_HEAD, x))
    odd, even = 0.0, 0.0
    for terms in _EXP_TERMS:
        odd, even = fma(odd, r * r, terms[0]), fma(even, r * r, terms[1])
    power = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    return float(power), fma(r * r, fma(odd, r, even), r)


def _exp(x: float) -> float:
    power, rest = _reduced_exp(x)
    return power * (rest + 1)


def _expm1(x: float) -> float:
    """x is below 709."""
    power, rest = _reduced_exp(x)
    return fma(power, rest, power - 1)


def _log_of_sum(a: float, x: float) -> float:
    """With a + x = 2ᵏ·(1 + f), by the series of 2·artanh(f / (2 + f)). The sum is normal."""
    # k comes from unsigned bits, since many SIMD units can neither shift nor convert signed ones.
    exponent = (np.float64(a + x).view(np.uint64) + _ROOT_HALF_TO_ONE) >> _MANTISSA
    k = float(np.uint64(exponent | _TWO_TO_52).view(np.float64)) - (2.0**52 + 1023)
    inverse = float(np.uint64((np.uint64(2 * 1023) - exponent) << _MANTISSA).view(np.float64))
    f = fma(x, inverse, a * inverse - 1)
    s, series = f / (2 + f), 0.0
    for term in _LOG_TERMS:
        series = fma(series, s * s, term)
    return fma(k, _LOG_2, fma(s, fma(series, s * s, -f), f))


def _log1p(x: float) -> float:
    return _log_of_sum(1.0, x)


def _log(x: float) -> float:
    return _log_of_sum(0.0, x)


@compiled_as(_log)
def log(x: float) -> float:
    """x must be positive and finite."""
    return float(np.log(x))


@compiled_as(_exp)
def exp(x: float) -> float:
    return float(np.exp(x))


def exp_less_tangent(x: float) -> float:
    """eˣ − 1 − x, which keeps its digits near 0."""
    if abs(x) < _SERIES_REACH:
        return x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120)))
    return expm1(x) - x if x < 709 else math.inf


@compiled_as(_expm1)
def expm1(x: float) -> float:
    return float(np.expm1(x))


@compiled_as(_log1p)
def log1p(x: float) -> float:
    return float(np.log1p(x))
