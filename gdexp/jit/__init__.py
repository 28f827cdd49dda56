"""Running plain Python as machine code. Numba is loaded only when something is compiled.

A kernel takes numbers, arrays and plain objects. It can read and assign the objects' attributes,
and call their methods and other functions, none of which needs a mark. So the same source also
runs in the interpreter, as it must beside a user's objective. gdexp's own kernels allocate nothing.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from gdexp.jit import sources  # noqa: F401  It must see the files before any kernel is loaded.
from gdexp.jit.primitives import fma as fma
from gdexp.jit.primitives import prefetch as prefetch
from gdexp.timing import Stopwatch

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(kernel: Function, *arguments: Any, exact: bool = False) -> Function:
    """The kernel for arguments of exactly these types. `exact` keeps the written rounding."""
    with Stopwatch():  # Keeps compiling out of the caller's own timing.
        from gdexp.jit.compiler import machine_code

        return cast(Function, machine_code(kernel, arguments, exact))


def run_compiled(kernel: Callable[..., Any], *arguments: Any) -> Any:
    return compiled(kernel, *arguments)(*arguments)


def always_compiled(method: Function) -> Function:
    """A method that is machine code even when the interpreter calls it."""
    slot = f"compiled {method.__name__}"

    @compiled_as(method)
    @wraps(method)
    def call(self: Any, *arguments: Any) -> Any:
        if slot not in vars(self):
            vars(self)[slot] = compiled(method, self, *arguments)
        return vars(self)[slot](self, *arguments)

    return cast(Function, call)


def compiled_as(source: Callable[..., Any]) -> Callable[[Function], Function]:
    """Kernels call `source` in place of the decorated function."""

    def mark(function: Function) -> Function:
        function.source = source  # type: ignore[attr-defined]
        return function

    return mark


def never_compiled(method: Function) -> Function:
    """A method of `self` alone for which kernels call the interpreter. It may only fill arrays."""
    method.in_python = True  # type: ignore[attr-defined]
    return method


def never_inlined(method: Function) -> Function:
    """A long method with several callers, which would take long to compile into each."""
    method.apart = True  # type: ignore[attr-defined]
    return method
