"""Putting gdexp's versions of library functions into a user's code, where it gives them numbers.

Numba lacks some functions for single numbers, such as `np.clip`, and calls the C library for
others, which keeps a loop off the SIMD units. `marks.stands_in_for` declares the replacements.
"""

import sys
from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.core import ir, ir_utils
from numba.core.typing import templates
from numba.extending import lower_builtin

from gdexp.jit.marks import STAND_INS

_SINGLE = numba.types.Float, numba.types.Integer, numba.types.Boolean, numba.types.NoneType


def use_stand_ins(code: Any, compile_inner: Callable[[FunctionType], Any]) -> None:
    """Redirect the calls in a function's intermediate code, before its types are known."""
    for block in code.blocks.values():
        for call in block.find_exprs("call"):
            original = _global_value(code, call.func)
            stand_in = _stand_in_for(original)
            if stand_in and len(call.args) == stand_in.__code__.co_argcount and not call.kws:
                either = _either(original, compile_inner(stand_in))
                _assignment_of(code, call.func).value = ir.Global("stand_in", either, call.loc)
    code._definitions = ir_utils.build_definitions(code.blocks)


@cache
def _either(original: Any, stand_in: Any) -> Any:
    """A function that compiles to the stand-in for single numbers, and else to the original."""

    def either() -> None: ...

    either.__name__ = either.__qualname__ = original.__name__  # for Numba's messages

    def chosen(context: Any, kinds: tuple[Any, ...]) -> Any:
        is_single = all(isinstance(kind, _SINGLE) for kind in kinds)
        return context.resolve_value_type(stand_in if is_single else original)

    class Either(templates.AbstractTemplate):  # type: ignore[misc]
        key = either

        def generic(self, kinds: tuple[Any, ...], keywords: Any) -> Any:
            return self.context.resolve_function_type(chosen(self.context, kinds), kinds, {})

    templates.infer_global(either, numba.types.Function(Either))

    @lower_builtin(either, numba.types.VarArg(numba.types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = context.get_function(chosen(context.typing_context, signature.args), signature)
        context.add_linking_libs(getattr(function, "libs", ()))
        return function(builder, values)

    return either


def _global_value(code: Any, variable: Any) -> Any:
    """What a variable holds, if it is a global or an attribute of a global module."""
    definitions = code._definitions[variable.name]
    source = definitions[0] if len(definitions) == 1 else None
    if isinstance(source, ir.Global | ir.FreeVar):
        return source.value
    if isinstance(source, ir.Expr) and source.op == "getattr":
        module = _global_value(code, source.value)
        return getattr(module, source.attr, None) if isinstance(module, ModuleType) else None
    return None


def _assignment_of(code: Any, variable: Any) -> Any:
    found = (block.find_variable_assignment(variable.name) for block in code.blocks.values())
    return next(filter(None, found))


def _stand_in_for(function: Any) -> Any:
    """A module that the user's code calls has been imported, so no other needs to be."""
    for dotted, stand_in in STAND_INS.items():
        module, _, name = dotted.rpartition(".")
        if function is not None and getattr(sys.modules.get(module), name, None) is function:
            return stand_in
    return None
