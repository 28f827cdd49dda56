"""One descent on a function without data."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from inspect import Parameter, signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gdexp.commands.fit import UserOptimizer, ready, result_of
from gdexp.commands.result import Result
from gdexp.engine.arrays import EPS, Array
from gdexp.engine.threads import one_blas_thread
from gdexp.errors import GdexpError
from gdexp.methods.base import Iterative, Optimizer
from gdexp.methods.batch import Batch
from gdexp.methods.custom import Custom, form_of
from gdexp.methods.fitting import NEEDS_ROWS
from gdexp.objectives.base import Landscape
from gdexp.objectives.formula import Formula
from gdexp.objectives.row_loss import RowLoss
from gdexp.reference.problems import make_problem

# The step of a difference is the first of these shares of |θⱼ| at which J looks like a parabola.
# The first balances the five-point rule's truncation against rounding.
_STEP_SHARES = 1e-4, 1e-6, 1e-8
_LEAST_SCALE = 0.01  # This stands in for |θⱼ| near 0, where a share of it would be no step.
_MOST_MISMATCH = 0.01  # J counts as a parabola if it is one to within this share of its change,
_ROUNDING = 1e3 * EPS  # or to within this share of its value.


class _Callable:
    """A function of θ, or of each of its entries, with a gradient by differences."""

    def __init__(self, function: Callable[..., Any], init: Any) -> None:
        self.function, self.start = function, np.array(init, float, ndmin=1)
        try:
            parameters = list(signature(function).parameters.values())
        except ValueError:  # Some built-in functions do not tell.
            parameters = []
        positional = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
        needed = [p for p in parameters if p.kind in positional and p.default is Parameter.empty]
        self.takes_entries = np.ndim(init) == 0 or len(needed) == len(self.start) > 1
        self.gradient_calls = 4 * len(self.start) + 1

    def loss(self, theta: Array) -> Any:
        return self.function(*theta) if self.takes_entries else self.function(theta)

    def gradient(self, theta: Array) -> Array:
        here = self.loss(theta)
        return np.array([self._partial_derivative(theta, here, j) for j in range(len(theta))])

    def _partial_derivative(self, theta: Array, here: Any, j: int) -> float:
        """∂J/∂θⱼ by the five-point rule, which is good to about 12 digits. `here` is J(θ)."""
        for share in _STEP_SHARES:
            width = share * max(abs(theta[j]), _LEAST_SCALE)
            nudge = (np.arange(len(theta)) == j) * width
            a, b, c, d = (
                np.asarray(self.loss(theta + k * nudge) - here).item() for k in (-2, -1, 1, 2)
            )
            # Both terms are 0 for a parabola.
            mismatch = abs(a + d - 4 * (b + c)) + abs(d - a - 2 * (c - b))
            if mismatch <= _MOST_MISMATCH * (abs(a) + abs(d)) + _ROUNDING * abs(
                np.asarray(here).item()
            ):
                break
        return float(8 * (c - b) - (d - a)) / (12 * width)


def minimize(
    f: str | Callable[..., Any] | Landscape,
    init: ArrayLike | None = None,
    optimizer: Optimizer | UserOptimizer = Batch(),  # noqa: B008  Settings are frozen.
    *,
    seed: int = 0,
    accuracy: float | None = None,
    tune: Mapping[str, Any] | None = None,
) -> Result:
    """Descend a typed formula, a Python function or a landscape from `init`.

    >>> minimize("x^2 + 10y^2", [4, 1]).status
    'converged'
    """
    method, objective = ready(optimizer, seed), Formula(f=f) if isinstance(f, str) else f
    if isinstance(objective, type | RowLoss) or not (
        callable(objective) or hasattr(objective, "gradient") or isinstance(objective, Formula)
    ):
        raise GdexpError(
            f"{f!r} is no function. Pass one such as 'x^2 + y^2' or gdexp.Rosenbrock()."
        )
    if callable(objective) and not hasattr(objective, "gradient"):
        if init is None:
            raise GdexpError("A Python function needs init, with a number for each variable.")
        objective = _Callable(objective, init)  # type: ignore[assignment]
    if isinstance(method, Custom) and form_of(method.method) == "fit":
        raise GdexpError(NEEDS_ROWS.format(method.class_name))
    if init is not None and isinstance(method, Iterative):
        method = replace(method, init=np.asarray(init).tolist())
    with one_blas_thread():
        problem = make_problem(objective, None)
        return result_of(problem, None, method, seed, accuracy, tune, objective=objective)
