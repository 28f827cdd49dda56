"""The machine code behind each function of `primitives.py`."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.types.misc import CPointer
from numba.extending import intrinsic

from gdexp.jit.primitives import (
    STACK_ARRAY_SIZE,
    call_address,
    fma,
    map_address,
    prefetch,
    stack_array,
)
from gdexp.jit.simd import LANE_INTRINSICS

_DOUBLE = numba.float64
# A compiled `ScalarMethod` is a loop. It takes the addresses of a, b and out, and their length.
LOOP = numba.void(numba.intp, numba.intp, numba.intp, numba.intp)


@intrinsic  # type: ignore[untyped-decorator]
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    return _DOUBLE(_DOUBLE, _DOUBLE, _DOUBLE), lambda _, builder, __, values: builder.fma(*values)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(context: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return numba.void(array, numba.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _stack_array(context: Any) -> Any:
    kind = _DOUBLE[::1]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = cgutils.alloca_once(builder, ir.DoubleType(), size=STACK_ARRAY_SIZE)
        array, size, stride = context.make_array(kind)(context, builder), STACK_ARRAY_SIZE, 8
        shape, strides = [cgutils.intp_t(size)], [cgutils.intp_t(stride)]
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=stride, meminfo=None
        )
        return array._getvalue()

    return kind(), generate


def _call_loop(context: Any, builder: Any, address: Any, pointers: list[Any], count: Any) -> None:
    """The call follows Numba's own convention, so an exception reaches the kernel's caller."""
    convention = context.call_conv
    kind = convention.get_function_type(LOOP.return_type, LOOP.args)
    loop = builder.inttoptr(address, kind.as_pointer())
    values = [*(builder.ptrtoint(pointer, cgutils.intp_t) for pointer in pointers), count]
    status, _ = convention.call_function(builder, loop, LOOP.return_type, LOOP.args, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)


@intrinsic  # type: ignore[untyped-decorator]
def _call_address(context: Any, address: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second = (cgutils.alloca_once_value(builder, value) for value in values[1:])
        _call_loop(context, builder, values[0], [first, second, first], cgutils.intp_t(1))
        return builder.load(first)

    return _DOUBLE(numba.intp, _DOUBLE, _DOUBLE), generate


@intrinsic  # type: ignore[untyped-decorator]
def _map_address(context: Any, address: Any, a: Any, b: Any, out: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = zip((a, b, out), values[1:4], strict=True)
        data = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
        _call_loop(context, builder, values[0], data, values[4])

    if all(array.dtype == _DOUBLE and array.layout == "C" for array in (a, b, out)):
        return numba.void(numba.intp, a, b, out, numba.intp), generate
    return None


@intrinsic  # type: ignore[untyped-decorator]
def doubles_at(context: Any, address: Any) -> Any:
    """An address as a pointer to floats, which can be indexed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], ir.DoubleType().as_pointer())

    return CPointer(_DOUBLE)(numba.intp), generate


INTRINSICS: dict[Callable[..., Any], Any] = {
    fma: _fma,
    prefetch: _prefetch,
    stack_array: _stack_array,
    call_address: _call_address,
    map_address: _map_address,
    **LANE_INTRINSICS,
}
