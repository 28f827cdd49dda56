"""The machine code behind the `Lanes` of `primitives.py`."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from gdexp.jit.primitives import lanes, load, multiply_add, spread, store, store_sums

_VECTOR = ir.VectorType(ir.DoubleType(), lanes())


class _LanesType(types.Type):
    """The Numba type of a SIMD register."""


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    """The place of the first argument's entry at the second, as a pointer to a vector."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


def _picked(builder: Any, a: Any, b: Any, places: list[int]) -> Any:
    """These lanes of a and b, where b's are numbered after a's."""
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(places))(places))


@intrinsic  # type: ignore[untyped-decorator]
def _lanes(context: Any) -> Any:
    return numba.intp(), lambda *_: cgutils.intp_t(lanes())


@intrinsic  # type: ignore[untyped-decorator]
def _load(context: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _VECTOR), align=8)

    return _LANES(array, numba.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _store(context: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, _VECTOR), align=8)

    return numba.void(array, numba.intp, _LANES), generate


@intrinsic  # type: ignore[untyped-decorator]
def _spread(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), values[0], ir.IntType(32)(0))
        return _picked(builder, first, first, [0] * lanes())

    return _LANES(numba.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Unlike `llvm.fma`, this stays fast on a processor that has no such instruction.
        kind = ir.FunctionType(values[0].type, [values[0].type] * 3)
        name = f"llvm.fmuladd.v{lanes()}f64" if a == _LANES else "llvm.fmuladd.f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return (a(a, a, a), generate) if a in (_LANES, numba.float64) else None


@intrinsic  # type: ignore[untyped-decorator]
def _store_sums(context: Any, array: Any, offset: Any, four: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def added(a: Any, b: Any, places: list[int], apart: int) -> Any:
            others = [place + apart for place in places]
            return builder.fadd(_picked(builder, a, b, places), _picked(builder, a, b, others))

        four = cgutils.unpack_tuple(builder, values[2])
        a, b, c, d = (added(v, v, [0, 1, 2, 3], 4) if lanes() == 8 else v for v in four)
        sums = added(added(a, b, [0, 4, 2, 6], 1), added(c, d, [0, 4, 2, 6], 1), [0, 1, 4, 5], 2)
        builder.store(sums, _address(context, builder, signature, values, sums.type), align=8)

    return numba.void(array, numba.intp, four), generate


LANE_INTRINSICS: dict[Callable[..., Any], Any] = {
    lanes: _lanes,
    load: _load,
    store: _store,
    spread: _spread,
    multiply_add: _multiply_add,
    store_sums: _store_sums,
}
