"""Directions in θ along which a loss over rows is about equally curved."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.design import Design
from gdexp.reference.factor import factorize

_MOST_WHITENED = 1000  # With more parameters, a change of basis would cost more than the loss.


def whitening_basis(design: Design) -> Array | None:
    """A basis of the optimizer's coordinates, one direction in each row, if that is affordable.

    The directions change the scores in uncorrelated ways, each by a root mean square of 1. Where
    columns are dependent, unit vectors that change no score complete the basis.
    """
    if design.size > _MOST_WHITENED:
        return None
    factor = factorize(design, 0.0)
    basis = factor.inverse_root.T * np.sqrt(design.count)
    if factor.null is not None:
        basis = np.vstack([basis, factor.null / np.linalg.norm(factor.null, axis=1)[:, None]])
    return basis if design.standardize else factor.coordinates.step_to_user(basis)
