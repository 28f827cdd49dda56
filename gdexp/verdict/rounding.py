"""Whether a θ that someone typed is the minimum, rounded. A teacher checks an answer this way."""

from decimal import Decimal

import numpy as np

from gdexp.verdict.evidence import Evidence

_LEAST_DIGITS = 2  # One digit is a guess, which would be right too often.
# An entry such as 0 or 3 is exact if it is within these shares of itself and of θ's largest entry.
_EXACT, _NOISE = 1e-9, 1e-13


def is_rounded_minimum(run: Evidence) -> bool:
    """Whether the run only scores a typed start, each entry of which is the minimum's, rounded."""
    init = run.optimizer.init
    if run.optimizer.max_iter != 0 or isinstance(init, str):
        return False
    if run.minimum is None or run.height_above_lowest:
        return False
    entries = np.hstack([*np.array(init, object, ndmin=1)])
    typed = [Decimal(repr(float(value))).normalize() for value in entries]
    minimum = run.problem.reported(run.minimum).ravel()
    finest = min(int(value.as_tuple().exponent) for value in typed)

    def matches(value: Decimal, true: float) -> bool:
        _, digits, own = value.as_tuple()
        # A number loses its trailing zeros, so the 0.2 beside 0.21 is read as 0.20.
        # Those before the point were typed, so 1200 does not stand for 1234.
        place = min(int(own) if len(digits) >= _LEAST_DIGITS else finest, 0)
        is_telling = value and value.adjusted() - place + 1 >= _LEAST_DIGITS
        allowed = 10.0**place / 2 if is_telling else 0.0
        allowed += _EXACT * abs(true) + _NOISE * np.abs(minimum).max()
        return bool(abs(float(value) - true) <= allowed)

    return all(map(matches, typed, minimum))
