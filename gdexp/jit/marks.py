"""Decorators that tell the compiler how to treat a function. They change nothing in Python."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

STAND_INS: dict[str, Any] = {}  # by the dotted name of the library function that each replaces


def compiled_as(source: Callable[..., Any]) -> Callable[[Function], Function]:
    """Kernels call `source` in place of the decorated function."""

    def mark(function: Function) -> Function:
        function.source = source  # type: ignore[attr-defined]
        return function

    return mark


def stands_in_for(*names: str) -> Callable[[Function], Function]:
    """A user's compiled code calls this in place of these library functions, on single numbers."""

    def mark(function: Function) -> Function:
        STAND_INS.update(dict.fromkeys(names, function))
        return function

    return mark


def never_compiled(method: Function) -> Function:
    """Kernels call the interpreter for this method.

    It may take floats, and returns one if its annotation says so. It may fill its object's arrays,
    but a kernel does not see any attribute that it assigns.
    """
    method.in_python = True  # type: ignore[attr-defined]
    return method


def keeps_order(function: Function) -> Function:
    """Compile it, and the plain functions that it calls, with their sums in the written order."""
    function.is_exact = True  # type: ignore[attr-defined]
    return function


def never_inlined(method: Function) -> Function:
    """Compile a long method once, where it would take long to compile it into each caller."""
    method.not_inlined = True  # type: ignore[attr-defined]
    return method
