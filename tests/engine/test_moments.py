"""The columns' means and deviations, where one pass about the first row would lose digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from gdexp.engine.arrays import frozen
from gdexp.engine.moments import moments


@pytest.mark.parametrize("stored", [frozen, csr_array])
def test_a_first_row_far_from_the_others_costs_no_digits(stored):
    rows = 2**18
    column = np.r_[1.0, np.full(rows - 1, 3.0)]
    mean, deviation = moments(stored(column[:, None] / 3))
    assert_allclose(mean, 1 - 2 / 3 / rows, rtol=1e-10)
    assert_allclose(deviation, 2 / 3 * np.sqrt(rows - 1) / rows, rtol=1e-9)


def test_a_deviation_whose_square_vanishes_is_still_found():
    mean, deviation = moments(frozen([[1e-200], [3e-200]]))
    assert_allclose([mean[0], deviation[0]], [2e-200, 1e-200], rtol=1e-14)
