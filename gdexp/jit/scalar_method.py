"""A user's method of two numbers, in a form that gdexp's cached kernels can call."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from gdexp.errors import Uncompilable
from gdexp.jit.marks import compiled_as, never_compiled
from gdexp.jit.primitives import call_address, map_address
from gdexp.timing import Stopwatch


class ScalarMethod:
    """Only the method is compiled, with its object's attributes as they are now.

    A kernel sees nothing of it but an address, so one kernel serves every user's method. Where
    Numba cannot compile the method, the address is 0 and the kernel calls the interpreter.
    """

    def __init__(self, owner: object, name: str) -> None:
        self._bound = getattr(owner, name)
        self.address, self.why_interpreted = 0, ""
        with Stopwatch():
            from gdexp.jit.frozen import method_address

            try:
                self.address = method_address(owner, name)
            except Uncompilable as error:
                self.why_interpreted = str(error)

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing in another process, so a copy compiles for itself."""
        state = None if self.address else {"address": 0, "why_interpreted": self.why_interpreted}
        return ScalarMethod, (self._bound.__self__, self._bound.__name__), state

    def leave_to_interpreter(self, reason: str) -> None:
        self.address, self.why_interpreted = 0, reason

    @never_compiled
    def interpreted(self, a: float, b: float) -> float:
        """Where Python's floats raise an error, machine code gives an infinity or a NaN.

        So do NumPy's floats, which get the second try. The functions of `math` raise even then.
        """
        with np.errstate(all="ignore"):
            with suppress(ArithmeticError, ValueError, TypeError):
                return float(self._bound(float(a), float(b)))
            with suppress(ArithmeticError, ValueError):
                return float(self._bound(np.float64(a), np.float64(b)))
        return math.nan

    def _at_in_kernel(self, a: float, b: float) -> float:
        return call_address(self.address, a, b) if self.address else self.interpreted(a, b)

    @compiled_as(_at_in_kernel)
    def at(self, a: float, b: float) -> float:
        return self.interpreted(a, b)

    def _fill_in_kernel(self, a: Any, b: Any, out: Any, count: int) -> None:
        if self.address:
            map_address(self.address, a, b, out, count)
        else:
            for i in range(count):
                out[i] = self.interpreted(a[i], b[i])

    @compiled_as(_fill_in_kernel)
    def fill(self, a: Any, b: Any, out: Any, count: int) -> None:
        """Write the results for the first `count` entries of a and b to `out`."""
        out[:count] = list(map(self.interpreted, a[:count], b[:count]))
