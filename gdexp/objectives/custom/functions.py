"""The library functions that users' losses call most, in forms that run on SIMD units.

A user's compiled code gets these in place of the libraries' own. Unlike those of `elementary.py`,
they take any number, and pass on infinities and NaNs as NumPy does.
"""

import math
from typing import Any

from gdexp.engine.elementary import exp, log, log1p
from gdexp.jit import stands_in_for

# The logarithms of `elementary.py` need a number well within the range of floats. One that is
# beyond these limits is first multiplied or divided by 2 to this power.
_SMALLEST, _LARGEST, _SHIFT = 1e-300, 1e300, 64
_FACTOR, _LOG_FACTOR = 2.0**_SHIFT, _SHIFT * math.log(2)


@stands_in_for("numpy.exp", "math.exp")
def _exp(x: float) -> float:
    return exp(float(x))


@stands_in_for("numpy.log", "math.log")
def _log(x: float) -> float:
    factor = _FACTOR if x < _SMALLEST else 1 / _FACTOR if x > _LARGEST else 1.0
    shift = -_LOG_FACTOR if x < _SMALLEST else _LOG_FACTOR if x > _LARGEST else 0.0
    return _within_domain(log(x * factor) + shift, float(x))


@stands_in_for("numpy.log1p", "math.log1p")
def _log1p(x: float) -> float:
    factor, shift = (1 / _FACTOR, _LOG_FACTOR) if x > _LARGEST else (1.0, 0.0)
    return _within_domain(log1p(x * factor) + shift, x + 1.0)


def _within_domain(logarithm: float, of: float) -> float:
    outside = -math.inf if of == 0 else math.inf if of == math.inf else math.nan
    return logarithm if (of > 0) & (of < math.inf) else outside


@stands_in_for("numpy.logaddexp")
def _logaddexp(a: float, b: float) -> float:
    distance = 0.0 if a == b else abs(a - b)  # Equal infinities have no difference.
    total = (a if a > b else b) + log1p(exp(-distance))
    return total if distance == distance else math.nan


@stands_in_for("scipy.special.expit")
def _expit(x: float) -> float:
    return 1 / (1 + exp(-float(x)))


@stands_in_for("numpy.clip")
def _clip(x: float, low: float | None, high: float | None) -> float:
    raised = x if low is None else low if x < low else x
    return raised if high is None else high if raised > high else raised


@stands_in_for("numpy.where")
def _where(condition: Any, a: Any, b: Any) -> Any:
    return a if condition else b
