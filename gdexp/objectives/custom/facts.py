"""Measuring the facts of a user's loss. In doubt a fact does not hold, so nothing is claimed."""

import numpy as np

from gdexp.engine.arrays import Array, Mask, blocks
from gdexp.objectives.custom.checks import ROUNDING
from gdexp.objectives.custom.formulas import evaluate
from gdexp.objectives.custom.survey import Survey

_SLOPE_NOISE = 1e-9  # of a derivative. It may fall by this much and still count as rising.
_VALUE_NOISE = 1e-5  # of a typical change in the loss, which a formula that cancels can reach
_NUDGE = 0.01  # of the gap to the next score
_LEAST_KINK = 1e-6  # of a derivative. A smaller jump in it may be rounding.
_COARSE_STEPS = np.array([-1e3, -30.0, -3.0, -0.3, 0.3, 3.0, 30.0, 1e3])  # in units
_TARGETS_AT_ONCE = 4096  # So many take little memory, and stay in the cache.
_FIRST_STEP = 1e-6  # in units, on the way out to where a loss stops falling
_LONGEST_WAY = 100.0  # in units. Few fits take a score further down a tail that has faded.
_FADED = 1e-4  # of a derivative. An exponential tail is below this long before it rounds to 0.


def has_rising_derivative(survey: Survey) -> bool:
    """Whether the derivative never falls as the score grows."""
    finite = survey.is_finite
    # Overflow may cut off either end of a row, but a convex function has no hole in its domain.
    if ((np.diff(finite * 1, prepend=0) == 1).sum(axis=1) != 1).any():
        return False
    slopes = np.where(finite, survey.slopes, np.nan)
    if _falls(slopes, survey.typical_slope):
        return False
    # A narrow dip between two scores of a row shows only if the derivative falls at one of them.
    widths = np.diff(survey.scores)
    nudged = evaluate(
        survey.formulas.derivatives, survey.scores[:, :-1] + _NUDGE * widths, survey.y
    )
    nudged[~(finite[:, 1:] & np.isfinite(nudged))] = np.nan
    if _falls(np.stack([slopes[:, :-1], nudged], -1), survey.typical_slope[..., None]):
        return False
    # The survey has only a sample of the targets, so all of them get a coarser look.
    parts = blocks(slice(0, len(survey.targets)), _TARGETS_AT_ONCE)
    return not any(_falls_coarsely(survey, survey.targets[part]) for part in parts)


def _falls_coarsely(survey: Survey, y: Array) -> bool:
    scores = survey.anchors(y) + survey.unit * _COARSE_STEPS[:, None]
    slopes = evaluate(survey.formulas.derivatives, scores, y)
    if (slopes[1:] >= slopes[:-1]).all():
        return False
    is_defined = np.isfinite(slopes) & np.isfinite(evaluate(survey.formulas.values, scores, y))
    return _falls(np.where(is_defined, slopes, np.nan).T, survey.typical_slope.min())


def _falls(slopes: Array, typical: Array) -> bool:
    noise = _SLOPE_NOISE * np.abs(slopes) + ROUNDING * typical
    return bool((slopes + noise < np.fmax.accumulate(slopes - noise, axis=-1)).any())


def follows_its_slopes(survey: Survey) -> bool:
    """Whether each rise of the value lies between those that the slopes at its two ends give.

    With a derivative that never falls, this makes the loss convex.
    """
    slopes, widths = np.where(survey.is_finite, survey.slopes, np.nan), np.diff(survey.scores)
    values = np.where(_has_digits(survey), survey.values, np.nan)
    rises, least, most = np.diff(values), slopes[:, :-1] * widths, slopes[:, 1:] * widths
    noise = ROUNDING * (np.abs(values) + np.abs(slopes * survey.scores))[:, 1:]
    noise += _VALUE_NOISE * (np.abs(rises) + survey.typical_slope * min(survey.unit, 1.0))
    return not ((rises < least - noise) | (rises > most + noise)).any()


def overflows_downhill(survey: Survey) -> bool:
    """Whether the value stops being finite on a side to which it falls, where a fit may go."""
    sides = survey.formulas.falling_side(survey.y)
    way = sides * (survey.scores - survey.anchor) / survey.unit
    return bool((~np.isfinite(survey.values) & (way > 0) & (way < _LONGEST_WAY)).any())


def _has_digits(survey: Survey) -> Mask:
    """Which values to believe. One such as log(1 − p) loses its digits on its way to overflow."""
    scores, finite = survey.scores, survey.is_finite
    low = np.where(finite, scores, np.inf).min(axis=1, keepdims=True)
    high = np.where(finite, scores, -np.inf).max(axis=1, keepdims=True)
    middle = np.clip(survey.anchor, low, high)
    low = np.where(finite[:, :1], low, (low + middle) / 2)
    high = np.where(finite[:, -1:], high, (high + middle) / 2)
    return np.asarray((low <= scores) & (scores <= high))


def is_smooth(survey: Survey) -> bool:
    """Whether the derivative has no jump. Each gap between two scores is searched by bisection.

    Halving a gap quarters the amount by which a smooth derivative bends in it, but leaves a jump
    as it is. So most gaps are dropped after two steps.
    """
    derivative = survey.formulas.derivatives
    usable = survey.is_finite[:, 1:] & survey.is_finite[:, :-1]
    columns = (
        *(survey.scores[:, :-1], survey.scores[:, 1:], survey.slopes[:, :-1], survey.slopes[:, 1:]),
        *(survey.y, survey.typical_slope, 0.0),
    )
    gaps = np.array([np.broadcast_to(column, usable.shape)[usable] for column in columns])
    while gaps.size:
        low, high, at_low, at_high, y, typical, last_bend = gaps
        middle = (low + high) / 2
        at_middle = evaluate(derivative, middle, y)
        first, second = np.abs(at_middle - at_low), np.abs(at_high - at_middle)
        bend = np.abs(at_low - 2 * at_middle + at_high)
        is_open = bend > np.maximum(0.4 * last_bend, _LEAST_KINK * (np.abs(at_middle) + typical))
        tightest = 8 * np.spacing(np.maximum(np.abs(middle), survey.unit))
        is_tight = high - low <= tightest
        if (ended := is_open & is_tight).any():
            # Where scores are coarsely rounded, a smooth derivative steps too, but at every score.
            around = middle[ended] + np.outer([-8, 8], tightest[ended])
            before, after = evaluate(derivative, around, y[ended])
            if ((first + second)[ended] > np.abs(after - before) / 3).any():
                return False
        left = np.array([low, middle, at_low, at_middle, y, typical, bend])
        right = np.array([middle, high, at_middle, at_high, y, typical, bend])
        gaps = np.where(first > second, left, right)[:, is_open & ~is_tight]
    return True


def has_bounded_derivative(survey: Survey) -> bool:
    """Whether the derivative has stopped growing before the outermost scores."""
    if np.isinf(survey.slopes).any() or np.isnan(survey.values[survey.is_ordinary]).any():
        return False
    sizes = np.nan_to_num(np.abs(survey.slopes))
    distances = np.where(np.isnan(survey.slopes), 0, survey.scores - survey.anchor)
    low, high = distances.min(axis=1, keepdims=True), distances.max(axis=1, keepdims=True)
    inner = np.where((low / 2 <= distances) & (distances <= high / 2), sizes, 0)
    return bool((sizes.max(axis=1) <= (1 + _VALUE_NOISE) * inner.max(axis=1)).all())


def is_squared_error(survey: Survey) -> bool:
    """Whether it is (score − y)² / 2 at every score, out to the farthest, but for rounding."""
    residuals = survey.scores - survey.y
    return np.allclose(survey.slopes, residuals, rtol=ROUNDING, atol=0) and np.allclose(
        survey.values, residuals**2 / 2, rtol=ROUNDING, atol=0
    )


def is_zero_at_best(survey: Survey) -> bool:
    least = np.where(survey.is_finite, survey.values, np.inf).min(axis=1, keepdims=True)
    return bool((np.abs(least) <= _SLOPE_NOISE * survey.typical_slope * survey.unit).all())


def falling_targets(survey: Survey) -> tuple[Array, Array]:
    """The targets whose loss falls for ever as the score grows, and those as it falls.

    Each goes downhill in doubling steps until its derivative turns or vanishes. That of a squared
    hinge vanishes at a minimum. That of a logistic loss only underflows, and has faded by then.
    """
    derivative, y = survey.formulas.derivatives, survey.targets
    start = survey.anchors(y)
    first = evaluate(derivative, start, y)
    sides, step = np.nan_to_num(-np.sign(first)), _FIRST_STEP * min(survey.unit, 1.0)
    going = np.flatnonzero(sides)
    while len(going) and step < survey.farthest:
        descent = -sides[going] * evaluate(derivative, start[going] + sides[going] * step, y[going])
        turned, vanished = going[descent < 0], going[(descent == 0) | np.isnan(descent)]
        # It vanished in the second half of the way, so this point is well before that.
        before = start[vanished] + sides[vanished] * 0.4 * step
        left = evaluate(derivative, before, y[vanished]) / first[vanished]
        sides[turned] = sides[vanished[~((left > 0) & (left < _FADED))]] = 0
        going, step = going[descent > 0], 2 * step
    return y[sides > 0], y[sides < 0]
