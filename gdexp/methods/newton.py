from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.errors import Unsuited
from gdexp.methods.base import Iterative
from gdexp.methods.search import Searching
from gdexp.methods.traits import Traits

MOST_PARAMETERS = 4000


@dataclass(frozen=True, kw_only=True)
class Newton(Iterative):
    """Damped Newton: d = −H⁻¹·∇J, with the step halved from 1 until J falls.

    Where H is not positive definite, its eigenvalues count by their size. Nocedal and Wright
    (2006), section 3.4.
    """

    @property
    def traits(self) -> Traits:
        return Traits(is_superlinear=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        if len(theta) > MOST_PARAMETERS:
            raise Unsuited(
                f"Newton's method takes at most {MOST_PARAMETERS:,} parameters, since it solves "
                "with the whole Hessian. Use optimizer=lbfgs."
            )
        return _Stepper(len(theta))


class _Stepper(Searching):
    def can_compile(self) -> bool:
        """Its time is spent in BLAS, LAPACK and the compiled objective already."""
        return False

    def choose(self, theta: Array, objective: Objective) -> float:
        from scipy.linalg import lapack

        hessian = np.nan_to_num(objective.hessian(theta))
        scale = np.sqrt(np.abs(np.diag(hessian)))
        scale[scale == 0] = scale.max() or 1.0
        hessian, gradient = hessian / scale / scale[:, None], self.gradient / scale
        root, step, failed = lapack.dposv(hessian, gradient)
        if failed or np.diag(root).min() < 1e-6:
            values, vectors = np.linalg.eigh(hessian)
            parts, flat = gradient @ vectors, np.abs(values) < 1e-12
            # Along dependent columns there is neither curvature nor, but for rounding, a slope.
            parts[flat & (np.abs(parts) < 1e-12 * self.first_slope / scale.min())] = 0.0
            step = vectors @ (parts / np.maximum(np.abs(values), 1e-12))
        self.direction[:] = -step / scale
        return 1.0
