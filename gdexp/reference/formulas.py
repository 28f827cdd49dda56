"""A typed formula as a problem. SymPy gives its derivatives."""

from typing import Any

import numpy as np
import sympy

from gdexp.engine.arrays import Array
from gdexp.objectives.formula import Formula
from gdexp.objectives.notation import parse
from gdexp.reference.users import UsersProblem


class _Function:
    """The formula in the form of a user's objective."""

    def __init__(self, text: str) -> None:
        expression, self.symbols = parse(text)
        slopes = [expression.diff(symbol) for symbol in self.symbols]
        self.loss, self.gradient = self._numeric(expression), self._numeric(slopes)
        self.start, self.minima = np.ones(len(slopes)), None
        self.constant_hessian: Array | None = None
        second = (slope.diff(symbol) for slope in slopes for symbol in self.symbols)
        if expression.is_polynomial() and not any(entry.free_symbols for entry in second):
            hessian = np.array([[float(slope.diff(s)) for s in self.symbols] for slope in slopes])
            values = np.linalg.eigvalsh(hessian)
            if values[0] > 1e-12 * values[-1] > 0:
                self.constant_hessian = hessian
                self.minima = [
                    np.linalg.solve(hessian, -np.array(self.gradient(0 * self.start), float))
                ]

    def _numeric(self, expression: Any) -> Any:
        """SymPy prints the code from its own objects, with every name replaced."""
        return sympy.lambdify([self.symbols], expression, "numpy", dummify=True, cse=True)


class FormulaProblem(UsersProblem):
    """A convex quadratic has its exact optimum and theory. Other minima are found by the runs."""

    def __init__(self, formula: Formula) -> None:
        self.function = _Function(formula.f)
        super().__init__(self.function, None, trusted=True)
        self.quadratic = self.function.constant_hessian is not None

    @property
    def variables(self) -> list[str]:
        return [symbol.name for symbol in self.function.symbols]

    def gap(self, thetas: Array) -> Array:
        if (hessian := self.function.constant_hessian) is None:
            return np.asarray(self.function.loss(thetas.T), float)
        errors = thetas - self.minima[0]
        return np.asarray(np.einsum("ij,ij->i", errors @ hessian, errors) / 2)

    def hessian(self, theta: Array) -> Array:
        constant = self.function.constant_hessian
        return super().hessian(theta) if constant is None else constant
