"""Gradient-descent experiments that end in a verdict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gdexp.errors import GdexpError

if TYPE_CHECKING:
    from gdexp.core.custom import Objective
    from gdexp.settings.objectives import (
        DoubleWell,
        Himmelblau,
        LeastSquares,
        Logistic,
        Parabola,
        Rosenbrock,
    )
    from gdexp.settings.optimizers import SGD, Adam, Analytic, Batch, Custom, Momentum, Nesterov
    from gdexp.workflows.fit import Result, fit
    from gdexp.workflows.sweep import sweep

# Names are imported when they are first used, so that the command line starts at once.
_HOMES = {
    "settings.objectives": "DoubleWell Himmelblau LeastSquares Logistic Parabola Rosenbrock",
    "settings.optimizers": "SGD Adam Analytic Batch Custom Momentum Nesterov",
    "core.custom": "Objective",
    "workflows.fit": "Result fit",
    "workflows.sweep": "sweep",
}

__all__ = [
    "SGD",
    "Adam",
    "Analytic",
    "Batch",
    "Custom",
    "DoubleWell",
    "GdexpError",
    "Himmelblau",
    "LeastSquares",
    "Logistic",
    "Momentum",
    "Nesterov",
    "Objective",
    "Parabola",
    "Result",
    "Rosenbrock",
    "fit",
    "sweep",
]

if not TYPE_CHECKING:  # Type checkers should still catch a mistyped name.

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"gdexp.{module}"), name)
        raise AttributeError(f"module 'gdexp' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
