"""Running plain Python as machine code. The rest of gdexp imports only from this file.

A kernel is a function that is given to `compiled` or `run_compiled`, together with all that it
calls. It needs no decorator, so the same source also runs in the interpreter, as all of gdexp does
under NUMBA_DISABLE_JIT=1. Numba is loaded only when something is compiled.

A kernel may:

- take numbers, tuples, contiguous arrays, and plain objects that hold these or other objects;
- read its objects' attributes, and call their methods and properties;
- assign a number or an array to an attribute, if it keeps its type. Python sees the new value
  when the kernel returns;
- call plain functions by their global names, and whatever Numba knows of `math` and NumPy;
- raise an exception;
- call the interpreter, through a method that is marked `never_compiled`.

A kernel may not:

- allocate. gdexp's kernels run without reference counts, which would cost more than a row's step.
  So `np.empty(n)` and `a + b` on arrays are refused: make scratch arrays beforehand, and write
  loops. Slices are allowed, and so is a small `stack_array`;
- use a list, a dictionary or a set, make an object, assign one to an attribute, or call `super()`;
- rely on the order of a sum, unless it is compiled with `exact=True` or marked `keeps_order`. The
  order is fixed when the kernel is compiled, so results still repeat;
- rely on an index being checked, or on an error when a float is divided by 0;
- live outside the folders that `sources.py` lists, or the cache would miss an edit to it.

A kernel is compiled once for each set of its arguments' types, and is then cached on disk. The
type of an object is its class and the types of those attributes that the kernel's code names.

A user's code may allocate, keeps its rounding, has its indices checked, and is never cached on
disk. It gets into a kernel in one of two ways. A user's object may be an argument, and then the
whole kernel is compiled again around it. Or one method is compiled by itself as a `ScalarMethod`,
which the cached kernels call through its address.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from gdexp.jit import sources  # noqa: F401  It must see the files before any kernel is loaded.
from gdexp.jit.marks import Function
from gdexp.jit.marks import compiled_as as compiled_as
from gdexp.jit.marks import keeps_order as keeps_order
from gdexp.jit.marks import never_compiled as never_compiled
from gdexp.jit.marks import never_inlined as never_inlined
from gdexp.jit.marks import stands_in_for as stands_in_for
from gdexp.jit.primitives import Lanes as Lanes
from gdexp.jit.primitives import fma as fma
from gdexp.jit.primitives import lanes as lanes
from gdexp.jit.primitives import load as load
from gdexp.jit.primitives import multiply_add as multiply_add
from gdexp.jit.primitives import prefetch as prefetch
from gdexp.jit.primitives import spread as spread
from gdexp.jit.primitives import stack_array as stack_array
from gdexp.jit.primitives import store as store
from gdexp.jit.primitives import store_sums as store_sums
from gdexp.jit.reach import is_object as is_object
from gdexp.jit.scalar_method import ScalarMethod as ScalarMethod
from gdexp.jit.second_compiler import SECOND_COMPILER as SECOND_COMPILER
from gdexp.timing import Stopwatch


def compiled(kernel: Function, *arguments: Any, exact: bool = False) -> Function:
    """The kernel for arguments of exactly these types. `exact` keeps the written rounding."""
    with Stopwatch():  # Keeps compiling out of the caller's own timing.
        from gdexp.jit.compiler import machine_code

        return cast(Function, machine_code(kernel, arguments, exact))


def run_compiled(kernel: Callable[..., Any], *arguments: Any) -> Any:
    return compiled(kernel, *arguments)(*arguments)


def always_compiled(method: Function) -> Function:
    """Make a method run as machine code even when the interpreter calls it."""
    slot = f"compiled {method.__name__}"

    @compiled_as(method)
    @wraps(method)
    def call(self: Any, *arguments: Any) -> Any:
        if slot not in vars(self):
            vars(self)[slot] = compiled(method, self, *arguments)
        return vars(self)[slot](self, *arguments)

    return cast(Function, call)


def load_compiler() -> None:
    """Import Numba now, for a caller that has time to spare before its first kernel."""
    import gdexp.jit.compiler  # noqa: F401
