"""Gradient-descent experiments that end in a verdict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gdexp.errors import GdexpError
from gdexp.settings.objectives import (
    DoubleWell,
    Himmelblau,
    LeastSquares,
    Logistic,
    Parabola,
    Rosenbrock,
)
from gdexp.settings.optimizers import SGD, Adam, Analytic, Batch, Custom, Momentum, Nesterov

if TYPE_CHECKING:
    from gdexp.core.custom import Objective
    from gdexp.workflows.fit import Result, fit
    from gdexp.workflows.sweep import sweep

# These need Numba, Hydra or MLflow, so they are imported when they are first used.
_LAZY = {
    "Objective": "core.custom",
    "Result": "workflows.fit",
    "fit": "workflows.fit",
    "sweep": "workflows.sweep",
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
        if name not in _LAZY:
            raise AttributeError(f"module 'gdexp' has no attribute {name!r}")
        return getattr(import_module(f"gdexp.{_LAZY[name]}"), name)
