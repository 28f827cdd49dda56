from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.errors import Unsuited
from gdexp.methods.base import Iterative
from gdexp.methods.search import Searching
from gdexp.methods.traits import Traits

MOST_PARAMETERS = 4000  # Its Hessian then takes 128 MB.
_FLAT = 1e-12  # A smaller eigenvalue of the Hessian, scaled to a diagonal of 1, is rounding.


@dataclass(frozen=True, kw_only=True)
class Newton(Iterative):
    """Damped Newton: d = −H⁻¹·∇J, with the step halved from 1 until J falls.

    Where H is not positive definite, its eigenvalues count by their size. Nocedal and Wright
    (2006), section 3.4.
    """

    joins_lockstep = False

    @property
    def traits(self) -> Traits:
        return Traits(is_superlinear=True, uses_hessian=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        if len(theta) > MOST_PARAMETERS:
            raise Unsuited(
                f"Newton's method takes at most {MOST_PARAMETERS:,} parameters, since it solves "
                "with the whole Hessian. Use optimizer=lbfgs."
            )
        return _Stepper(len(theta))


class _Stepper(Searching):
    def can_compile(self) -> bool:
        """Compiling would gain nothing: its time goes to LAPACK and the compiled objective."""
        return False

    def choose(self, theta: Array, objective: Objective) -> float:
        from scipy.linalg import lapack

        hessian = np.nan_to_num(objective.hessian(theta))
        # Scaling to a diagonal of 1 keeps the parameters' units out of the tests below.
        scale = np.sqrt(np.abs(np.diag(hessian)))
        scale[scale == 0] = scale.max() or 1.0
        hessian, gradient = hessian / scale / scale[:, None], self.gradient / scale
        cholesky, step, failed = lapack.dposv(hessian, gradient)
        if failed or np.diag(cholesky).min() < _FLAT**0.5:
            values, vectors = np.linalg.eigh(hessian)
            parts, flat = gradient @ vectors, np.abs(values) < _FLAT
            # Along dependent columns there is neither curvature nor, but for rounding, a slope.
            parts[flat & (np.abs(parts) < _FLAT * self.first_slope / scale.min())] = 0.0
            step = vectors @ (parts / np.maximum(np.abs(values), _FLAT))
        self.direction[:] = -step / scale
        return 1.0
