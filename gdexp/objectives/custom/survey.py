"""A user's loss, evaluated at a sample of the training targets and a wide range of scores.

The checks and the measurements both read these tables. A formula may overflow far out, or lose
digits to cancellation, so they may hold infinities, NaNs and noise.
"""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.objectives.custom.formulas import Formulas, evaluate
from gdexp.objectives.links import Link, score_of

_SAMPLED_TARGETS = 24
_STEPS = 80  # scores on each side of a centre, and in each evenly spaced stretch
_REACH = 1e6  # The scores go this far beyond the data's own scales, outwards and inwards.
_ORDINARY_MARGIN = 8.0  # A probability of 0.9997, at which even a naive log loss has 12 digits.
_ORDINARY_UNITS = 3.0  # how far beyond the targets a fit's scores commonly lie


class Survey:
    """Its tables have a row for each sampled target, along which the scores rise."""

    def __init__(self, formulas: Formulas, y: Array, link: Link, classifies: bool) -> None:
        self.formulas, self.link, self.classifies = formulas, link, classifies
        self.targets = np.unique(y)
        self.y = _sample(self.targets)[:, None]
        self.anchor = self.anchors(self.y)
        # The unit is a typical distance between scores.
        self.unit = _spread(self.targets) if link == "identity" and not classifies else 1.0
        self.farthest = _REACH * max(1.0, float(np.abs(self.targets).max()))
        margin = _ORDINARY_MARGIN if classifies else _ORDINARY_UNITS * self.unit
        low, high = min(self.anchor.min(), 0) - margin, max(self.anchor.max(), 0) + margin
        self.scores = self._scores(low, high, margin)
        # A fit is sure to meet these scores, so a mistake among them is the user's to mend.
        self.is_ordinary = (low <= self.scores) & (self.scores <= high)

    def anchors(self, y: Array) -> Array:
        """The score that predicts each target exactly, or 0 where there is none."""
        scores = 0 * y if self.classifies else score_of(self.link, y)
        return np.where(np.isfinite(scores), scores, 0.0)

    def _scores(self, low: float, high: float, margin: float) -> Array:
        """Each row has other distances from its centres, so together they leave only small gaps."""
        shifts = np.arange(len(self.y))[:, None] / len(self.y)
        shares = (np.arange(_STEPS) + shifts) / _STEPS
        nearest = min(self.unit, 1.0) / _REACH
        distances = nearest * (self.farthest / nearest) ** shares
        around = np.hstack([-distances, 0 * self.y, distances])
        even = [low + (high - low) * shares, self.anchor + margin * (2 * shares - 1)]
        return np.sort(np.hstack([around, self.anchor + around, *even]))

    def fill_in(self) -> None:
        self.values = evaluate(self.formulas.values, self.scores, self.y)
        self.slopes = evaluate(self.formulas.derivatives, self.scores, self.y)
        self.is_finite = np.isfinite(self.values) & np.isfinite(self.slopes)
        self.typical_slope = self._typical_slope()

    def _typical_slope(self) -> Array:
        """For each row, the size of a derivative that matters. Noise is measured against it.

        It is the lesser of those beside the anchor and beside 0, as either may be far out.
        """
        sides, sizes = np.array([-1.0, 1.0]), []
        for scores in (self.anchor + self.unit * sides, min(self.unit, 1.0) * sides):
            slopes = np.abs(evaluate(self.formulas.derivatives, scores, self.y))
            size = np.where(np.isfinite(slopes), slopes, 0).max(axis=1, keepdims=True)
            sizes.append(np.where(size > 0, size, np.nan))
        return np.asarray(np.nan_to_num(np.fmin(*sizes)))


def _sample(targets: Array) -> Array:
    """Evenly spaced ranks, which include both ends, and the target that is nearest to 0."""
    ranks = np.linspace(0, len(targets) - 1, _SAMPLED_TARGETS - 1).round().astype(int)
    return np.sort(targets[[*ranks, np.abs(targets).argmin()]])


def _spread(targets: Array) -> float:
    """The median distance from the median, which outliers do not inflate."""
    return float(np.median(np.abs(targets - np.median(targets))) or abs(targets[0]) or 1.0)
