"""A row of totals that has no label, and is known only by its numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array

# Among fewer rows, or fewer values that are not 0, small whole numbers often add up by chance.
_FEWEST_ROWS, _FEWEST_TERMS = 4, 3
_EXACT = 1e-12  # A sum in floating point has at most this relative error.
# A sheet may round the cells that it shows. That much error is allowed only in a total that is
# several times its largest term, because each term of a doubling series is nearly such a sum.
_ROUNDED, _SEVERAL_TIMES = 1e-3, 3
# Measurements along a line through 0, as at x = 1, 2, 3, 4, 10, are in proportion only this nearly.
# They are allowed that much scatter while the row is not several times as large as the others.
_SCATTER = 0.1
_FIRST_ROWS = 16  # These rule out an ordinary table before any column is added up.


class SumRow(NamedTuple):
    position: int
    is_certain: bool  # Otherwise it may be an observation, as 6, 12 after 1, 2 and 2, 4 and 3, 6.


def sum_row(blocks: Sequence[Array]) -> SumRow | None:
    """The last or the first row, if it is the sum of the others in most columns that it fills.

    `blocks` hold the numeric columns, singly or side by side, with NaN for a missing value.
    """
    rows = len(blocks[0]) if blocks else 0
    if rows <= _FEWEST_ROWS:
        return None
    for position, others in ((rows - 1, slice(0, -1)), (0, slice(1, None))):
        totals = np.hstack([block[position] for block in blocks])
        first_rows = np.column_stack([block[others][:_FIRST_ROWS] for block in blocks])
        larger = np.count_nonzero(abs(totals) > np.fmax.reduce(abs(first_rows), initial=0))
        if larger < max(2, np.count_nonzero(np.nan_to_num(totals)) / 2):
            continue
        with np.errstate(all="ignore"):
            if found := _as_sum_row(totals, [block[others] for block in blocks], position):
                return found
    return None


def _as_sum_row(totals: Array, blocks: list[Array], position: int) -> SumRow | None:
    """The row, if `totals` are the sums of most columns, and two of those are not so by chance."""
    sums = np.hstack([block.sum(axis=0, where=block == block) for block in blocks])
    error = abs(sums - totals) / np.maximum(abs(totals), np.finfo(float).tiny)
    majority = np.count_nonzero(~np.isnan(totals)) // 2 + 1
    if len(near := np.flatnonzero(error <= _ROUNDED)) < majority:
        return None
    terms = np.nan_to_num(np.column_stack(blocks)[:, near], copy=False)
    size = abs(totals[near]) / abs(terms).max(axis=0)
    adds_up = (error[near] <= _EXACT) | (size > _SEVERAL_TIMES)
    telling = adds_up & (size > 1) & (np.count_nonzero(terms, axis=0) >= _FEWEST_TERMS)
    if adds_up.sum() < majority or telling.sum() < 2:
        return None
    # Columns in proportion add up together, so they are one coincidence and not several.
    shares = terms[:, telling] / sums[near][telling]
    scatter = _ROUNDED if (size[telling] > _SEVERAL_TIMES).all() else _SCATTER
    return SumRow(position, not np.allclose(shares, shares[:, :1], rtol=scatter, atol=0))
