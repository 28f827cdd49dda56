"""Compiling a `ScalarMethod`, with its object frozen into the machine code as a constant."""

from copy import deepcopy
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.types.containers import BaseAnonymousTuple, Tuple
from numba.extending import intrinsic

from gdexp.errors import Uncompilable
from gdexp.jit.compiler import Typer, cause_of
from gdexp.jit.dispatchers import dispatcher, inner
from gdexp.jit.intrinsics import LOOP, doubles_at
from gdexp.jit.lowering import Object
from gdexp.jit.reach import fingerprint, function_of, reach
from gdexp.jit.semantics import Refusal
from gdexp.jit.turns import COMPILING

# For each method, type and set of values: the dispatcher that owns the code, or why there is none.
_loops: dict[object, Any] = {}


def method_address(owner: Any, name: str) -> int:
    """Where the method's loop starts. It is 0 if compiling is switched off."""
    if numba.config.DISABLE_JIT:
        return 0
    method = function_of(type(owner), name)
    assert method
    names, _ = reach(method, (owner,))
    with COMPILING:
        kind = _read_only(Typer(names, allocates=True).type_of(owner))
        values = _values(kind, owner)
        if (key := (method, kind, fingerprint(values))) not in _loops:
            _loops[key] = _compile_loop(method, kind, deepcopy(values))
    if isinstance(loop := _loops[key], str):
        raise Uncompilable(loop)
    (code,) = loop.overloads.values()
    return int(code.library.get_pointer_to_function(code.fndesc.llvm_func_name))


def _read_only(kind: Any) -> Any:
    """The same type for a constant, so that code which would write to it does not compile."""
    if isinstance(kind, Object):
        return kind.with_fields(tuple((name, _read_only(of), False) for name, of, _ in kind.fields))
    if isinstance(kind, BaseAnonymousTuple):
        return Tuple([_read_only(item) for item in kind])
    return kind.copy(readonly=True) if isinstance(kind, types.Array) else kind


def _values(kind: Any, value: Any) -> Any:
    """An object as a tuple of the attributes that its type lists."""
    if not isinstance(kind, Object):
        return value
    return tuple(_values(field, getattr(value, name)) for name, field, _ in kind.fields)


def _constant(context: Any, builder: Any, kind: Any, values: Any) -> Any:
    if not isinstance(kind, Object):
        return context.get_constant_generic(builder, kind, values)
    whole = context.get_constant_null(kind)
    for place, ((_, field, _), value) in enumerate(zip(kind.fields, values, strict=True), 1):
        whole = builder.insert_value(whole, _constant(context, builder, field, value), place)
    return whole


def _compile_loop(method: Any, kind: Object, values: Any) -> Any:
    callee = inner(method, allocates=True)

    @intrinsic  # type: ignore[untyped-decorator]
    def owner(context: Any) -> Any:
        return kind(), lambda context, builder, *_: _constant(context, builder, kind, values)

    def loop(a: int, b: int, out: int, count: int) -> None:
        first, second, results = doubles_at(a), doubles_at(b), doubles_at(out)
        for i in range(np.uint64(count)):
            results[i] = callee(owner(), first[i], second[i])

    made = dispatcher(loop, True, True, no_cfunc_wrapper=True)  # type: ignore[arg-type]
    try:
        made.compile(LOOP)
    except Refusal as refusal:
        return f" at {refusal}"
    except Exception as error:  # On code that it does not expect, Numba raises every kind.
        return cause_of(error)
    return made
