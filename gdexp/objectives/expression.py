"""A formula as a list of operations, from which its value and its gradient are computed.

Nothing is expanded or rearranged, and the gradient takes one pass back through the list (reverse
automatic differentiation). So both cost time in proportion to the formula's length, which is not
true of symbolic algebra.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# As Python: each operation on a and b, then its derivative by each. Its own value is v.
_OPERATORS = {
    "+": ("{a} + {b}", "1.0", "1.0"),
    "-": ("{a} - {b}", "1.0", "-1.0"),
    "*": ("{a} * {b}", "{b}", "{a}"),
    "/": ("{a} / {b}", "1 / {b}", "-{v} / {b}"),
    "^": ("pow({a}, {b})", "{b} * pow({a}, {b} - 1)", "{v} and {v} * log({a})"),
}
_SQUARE = "{a} * {a}", "2 * {a}", ""  # It is the usual power, and much quicker than `pow`.
FUNCTIONS = {
    "sin": ("sin({a})", "cos({a})"),
    "cos": ("cos({a})", "-sin({a})"),
    "tan": ("tan({a})", "1 + {v} * {v}"),
    "sinh": ("sinh({a})", "cosh({a})"),
    "cosh": ("cosh({a})", "sinh({a})"),
    "tanh": ("tanh({a})", "pow(cosh({a}), -2)"),
    "atan": ("atan({a})", "1 / (1 + {a} * {a})"),
    "exp": ("exp({a})", "{v}"),
    "log": ("log({a})", "1 / {a}"),
    "sqrt": ("sqrt({a})", "0.5 / {v}"),
    "abs": ("abs({a})", "{a} and {a} / {v}"),
}
_RULES: dict[str, tuple[str, ...]] = {**_OPERATORS, **FUNCTIONS}
_CALLED = "pow", *FUNCTIONS.keys() - {"abs"}
_NUMPY = {name: getattr(np, name) for name in _CALLED}
_MATH = {name: getattr(math, name) for name in _CALLED}


class Term(NamedTuple):
    """A part of a formula that depends on a variable."""

    name: str  # in the generated code
    degree: float  # as a polynomial, or infinity if it is none


Value = Term | float


class Expression:
    """The code that it generates holds only the rules above and names of its own."""

    def __init__(self) -> None:
        self.variables: dict[str, Term] = {}
        self.result: Value = 0.0
        self._steps: dict[tuple[str, tuple[Value, ...]], Term] = {}
        self._constants: dict[float, str] = {}
        self._inside_bars: dict[Value, Value] = {}

    def variable(self, name: str) -> Term:
        return self.variables.setdefault(name, Term(f"x{len(self.variables)}", 1))

    def apply(self, operation: str, *operands: Value) -> Value:
        """Add an operation to the list, unless its result is a number or is there already."""
        numbers = [np.float64(value) for value in operands if not isinstance(value, Term)]
        if len(numbers) == len(operands):
            names = _NUMPY | dict(zip("ab", numbers, strict=False))
            with np.errstate(all="ignore"):
                return float(eval(_RULES[operation][0].format(a="a", b="b"), names))
        if (operation == "*" and 0 in operands) or (operation == "-" and len(set(operands)) == 1):
            return 0.0
        if operation == "^" and operands[1] == 0:
            return 1.0
        if operation == "^" and operands[1] == 2:  # |u|² is u², which may be a polynomial.
            operands = self._inside_bars.get(operands[0], operands[0]), 2.0
        term = Term(f"t{len(self._steps)}", _degree(operation, *operands))
        term = self._steps.setdefault((operation, operands), term)
        if operation == "abs":
            self._inside_bars[term] = operands[0]
        return term

    def value_function(self) -> Callable[[Any], Any]:
        """It takes an array with a number, or a row of them, for each variable."""
        ending = [f"return {self._name(self.result)}"]
        return self._quick_function(ending, ending)

    def gradient_function(self) -> Callable[[Any], Any]:
        """It takes an array with a number for each variable.

        In the chain rule, 0 times infinity counts as 0. So sqrt(x²) has the slope 0 at its kink,
        as |x| has, and 1 / (1 + exp(x)) is level where exp(x) overflows.
        """
        slopes = [f"d{term.name}" for term in self.variables.values()]
        check = f"if (s := {' + '.join(slopes)}) != s: raise ArithmeticError"  # It is NaN.
        ending = f"return [{', '.join(slopes)}]"
        return self._quick_function(
            [*self._pass_back("{outer} * ({inner})"), check, ending],
            [*self._pass_back("{outer} and (s := {inner}) and {outer} * s"), ending],
        )

    def _pass_back(self, product: str) -> list[str]:
        """The lines that apply the chain rule, in which `product` joins two derivatives."""
        terms = [*self.variables.values(), *self._steps.values()]
        lines = [" = ".join([*(f"d{term.name}" for term in terms), "0.0"])]
        lines.append(f"d{self._name(self.result)} = 1.0")
        for (operation, operands), term in reversed(self._steps.items()):
            for operand, rule in zip(operands, _rules(operation, operands)[1:], strict=True):
                if isinstance(operand, Term):
                    slope = product.format(
                        outer=f"d{term.name}", inner=self._code(rule, operands, term)
                    )
                    lines.append(f"d{operand.name} += {slope}")
        return lines

    def _quick_function(self, usual: list[str], careful: list[str]) -> Callable[[Any], Any]:
        """It has the `usual` ending, or the `careful` one where that fails."""
        quick = self._function(usual, _MATH, float)
        tolerant = self._function(careful, _NUMPY, np.float64)

        def function(point: Any) -> Any:
            # Python's numbers are the faster, but raise an error where NumPy's give inf or NaN.
            try:
                return quick(point.tolist()) if point.ndim == 1 else tolerant(point)
            except (ArithmeticError, ValueError, TypeError):
                return tolerant(point)

        return function

    def _function(
        self, ending: list[str], library: dict[str, Any], number: type
    ) -> Callable[[Any], Any]:
        lines = [f"[{', '.join(term.name for term in self.variables.values())}] = point"]
        for (operation, operands), term in self._steps.items():
            lines.append(
                f"{term.name} = {self._code(_rules(operation, operands)[0], operands, term)}"
            )
        names = library | {name: number(value) for value, name in self._constants.items()}
        exec("\n    ".join(["def function(point):", *lines, *ending]), names)
        return names["function"]  # type: ignore[no-any-return]

    def _code(self, rule: str, operands: tuple[Value, ...], term: Term) -> str:
        return rule.format(v=term.name, **dict(zip("ab", map(self._name, operands), strict=False)))

    def _name(self, value: Value) -> str:
        if isinstance(value, Term):
            return value.name
        return self._constants.setdefault(value, f"c{len(self._constants)}")


def _rules(operation: str, operands: tuple[Value, ...]) -> tuple[str, ...]:
    return _SQUARE if operation == "^" and operands[1] == 2 else _RULES[operation]


def _degree(operation: str, a: Value, b: Value = 0.0) -> float:
    left, right = (value.degree if isinstance(value, Term) else 0.0 for value in (a, b))
    if operation in ("+", "-"):
        return max(left, right)
    if operation == "*" or (operation == "/" and not right):
        return left + right
    if operation == "^" and isinstance(b, float) and b > 0 and b.is_integer():
        return left * b
    return math.inf
