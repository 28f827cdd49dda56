"""Compiling kernels with Numba, and caching them safely."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload, overload_method, register_jitable

from gdexp.core.compute import Stopwatch

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
# Sums may be reordered for SIMD. The order is fixed at compile time, so results still repeat.
_REORDER = {"reassoc", "contract"}
_INLINED = {**_OPTIONS, "fastmath": _REORDER, "forceinline": True}
_compiling = Lock()
log = logging.getLogger("gdexp")


def compiled(kernel: Function, *arguments: Any, exact: bool = False) -> Function:
    """The kernel as machine code for arguments like these. `exact` keeps the written rounding."""
    with Stopwatch(), _compiling:  # Keeps compiling out of the caller's own timing.
        signature = tuple(numba.typeof(argument) for argument in arguments)
        return cast(Function, _compile(kernel, signature, exact))


@cache
def _source_digest() -> str:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def _compile(kernel: FunctionType, signature: tuple[Any, ...], exact: bool) -> Any:
    # Numba's cache watches only the kernel's own file, and processes that add signatures to
    # one entry can mix them up. So an entry is named after all sources, one signature and the CPU.
    machine = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    own = FunctionType(kernel.__code__, kernel.__globals__)
    digest = hashlib.sha256(f"{_source_digest()}{signature}{machine}".encode()).hexdigest()
    own.__qualname__ = f"{kernel.__name__}_{digest[:16]}"
    dispatcher = numba.njit(own, nogil=True, fastmath=False if exact else _REORDER, **_OPTIONS)
    with suppress(RuntimeError):  # No folder is writable: compile each time.
        dispatcher._cache = _Cache(own)
    with numba.core.event.install_listener("numba:compile", _Announcer()):
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


class _Cache(FunctionCache):  # type: ignore[misc]
    """A damaged entry or a full disk only means compiling again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, code)


class _Announcer(numba.core.event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, event: Any) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            log.info("Compiling the loops for this machine; later runs reuse them.")

    def on_end(self, event: Any) -> None:
        pass


def inlined(function: Function) -> Function:
    """A helper that kernels can call, and plain Python too."""
    return cast(Function, register_jitable(**_INLINED)(function))


def inlined_exactly(function: Function) -> Function:
    """Like `inlined`, for arithmetic that depends on each rounding."""
    return cast(Function, register_jitable(**{**_INLINED, "fastmath": False})(function))


def _expose(name: str, typer: Callable[..., Any]) -> None:
    overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=_INLINED)(typer)


# Numba cannot cache a kernel that takes functions, but it can one that takes named tuples
# with methods. The same methods then run as plain Python beside a user's objective.
_expose("gradient", lambda self, theta, order, start, stop, out: self.instance_class.gradient)
_expose("slope", lambda self, prediction, target: self.instance_class.slope)
_expose("probe", lambda self, theta, spare: self.instance_class.probe)
_expose("update", lambda self, theta, gradient, rate: self.instance_class.update)


def fma(a: float, b: float, c: float) -> float:
    """a·b + c with one rounding. Only kernels can call it."""
    raise NotImplementedError


def prefetch(matrix: Any, offset: int) -> None:
    """Ask the processor to start loading an element of a contiguous array."""


@intrinsic  # type: ignore[untyped-decorator]
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    double = numba.float64
    return double(double, double, double), lambda _, builder, __, values: builder.fma(*values)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(context: Any, matrix: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(matrix)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return numba.void(matrix, numba.intp), generate


_BUILT_IN = {"strict": False, "jit_options": {**_INLINED, "fastmath": False}}
overload(fma, **_BUILT_IN)(lambda a, b, c: lambda a, b, c: _fma(a, b, c))
overload(prefetch, **_BUILT_IN)(
    lambda matrix, offset: lambda matrix, offset: _prefetch(matrix, offset)
)
