"""A typed formula as a problem."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Evaluation
from gdexp.objectives.expression import Term
from gdexp.objectives.formula import Formula
from gdexp.objectives.notation import parse
from gdexp.reference.functions.problem import BEING_SEARCHED, Minima
from gdexp.reference.functions.users import UsersProblem
from gdexp.reference.functions.users_minima import declared_minimum

_SINGULAR = 1e-12  # An eigenvalue below this share of the largest may be a rounded 0.


class _Function:
    """The formula in the form of a user's objective."""

    def __init__(self, formula: Formula) -> None:
        expression = parse(formula.f)
        self.variables = list(expression.variables)
        self.loss, self.gradient = expression.value_function(), expression.gradient_function()
        self.start = np.array(formula.start or np.ones(len(self.variables)))
        self.minima: list[Array] | None = None
        self.constant_hessian: Array | None = None
        if isinstance(expression.result, Term) and expression.result.degree == 2:
            with np.errstate(all="ignore"):
                self._solve_quadratic()

    def _solve_quadratic(self) -> None:
        # The gradient at i·u is g(0) + i·Hu, which gives H without a difference that could cancel.
        slopes = np.array([self.gradient(unit) for unit in 1j * np.eye(len(self.start))], complex)
        if np.isfinite(slopes).all():
            hessian = (slopes.imag + slopes.imag.T) / 2
            values = np.linalg.eigvalsh(hessian)
            if values[0] > _SINGULAR * values[-1] > 0:
                self.constant_hessian = hessian
                self.minima = [np.linalg.solve(hessian, -slopes[0].real)]


class FormulaProblem(UsersProblem):
    """A convex quadratic has its exact optimum and theory. Others may declare their minimum."""

    def __init__(self, formula: Formula, withdrawn: str = "") -> None:
        self.formula, self.function = formula, _Function(formula)
        super().__init__(self.function, None, withdrawn)
        self.quadratic = self.function.constant_hessian is not None and self.optimum is not None

    def find_minima(self) -> Minima:
        value, place, exact = self.formula.minimum, self.formula.minimizer, self.function.minima
        if value is None and (exact or place is None):
            return super().find_minima()
        near = exact[0] if exact else np.array(place or self.default_start)
        found = declared_minimum(self.without_optimum(BEING_SEARCHED), value, near)
        return super().find_minima() if exact and found.lowest else found

    def evaluate(self, theta: Array) -> Evaluation:
        """A run that gets below J* by no more than its known error does not disprove it."""
        found = super().evaluate(theta)
        return found._replace(rounding=found.rounding + (self.minima.error or 0.0))

    def without_optimum(self, reason: str) -> "FormulaProblem":
        return FormulaProblem(self.formula, reason)

    @property
    def variables(self) -> list[str]:
        return self.function.variables

    def gap(self, thetas: Array) -> Array:
        if (optimum := self.optimum) is None or not self.quadratic:
            return np.asarray(self.function.loss(thetas.T) - self.optimal_loss, float)
        errors, hessian = thetas - optimum, self.hessian(optimum)
        return np.asarray(np.einsum("ij,ij->i", errors @ hessian, errors) / 2)

    def hessian(self, theta: Array) -> Array:
        constant = self.function.constant_hessian
        return super().hessian(theta) if constant is None else constant
