"""Where Numba would quietly give a user's code another meaning than Python does.

It casts what is assigned to an attribute, has random numbers of its own, and keeps whole numbers in
64 bits. The first two are found while compiling. The third depends on values, so it is guarded at
each operation. A difference is thus caught however late in a run it would show.
"""

import math
import operator
import random
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import cgutils, ir, lowering, types, typing
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.typed_passes import NativeLowering
from numba.core.types.misc import unliteral

from gdexp.errors import GdexpError

_CHECKED = {operator.add: "sadd", operator.sub: "ssub", operator.mul: "smul"}
_ROUNDERS = int, round, math.floor, math.ceil, math.trunc
_DIVISIONS = operator.floordiv, operator.mod, divmod
_OVERFLOW = "a whole number does not fit in 64 bits. Make it a float, as in 2.0**k"


def place(file: str, line: int | str) -> str:
    return f"{Path(file).name}, line {line}"


class Refusal(Exception):
    """Code that would compile, but not mean the same. The message starts with its place."""

    def __init__(self, statement: Any, cause: str) -> None:
        super().__init__(f"{place(statement.loc.filename, statement.loc.line)}: {cause}")


class TooNarrow(Exception):
    """An attribute is given values that its type cannot hold, but that a wider one can."""

    def __init__(self, cls: type, name: str, narrow: Any, wide: Any) -> None:
        self.attribute, self.wide = (cls, name, narrow), wide


@register_pass(mutates_CFG=False, analysis_only=True)
class CheckMeaning(AnalysisPass):  # type: ignore[misc]
    """Refuses assignments that Numba would cast, and random numbers that no seed reaches."""

    _name = "gdexp_check_meaning"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        kinds = state.typemap
        for block in state.func_ir.blocks.values():
            for store in block.find_insts(ir.SetAttr):
                owner, value = kinds[store.target.name], unliteral(kinds[store.value.name])
                if hasattr(owner, "cls"):
                    _check_store(state.typingctx, store, owner, value)
            for call in block.find_exprs("call"):
                if _is_global_random(_function(kinds[call.func.name])):
                    raise Refusal(
                        call,
                        "compiled code has random numbers of its own, which no seed reaches. Draw "
                        "from objective.rng",
                    )
        return False


def _check_store(context: Any, store: Any, owner: Any, value: Any) -> None:
    _, field, has_cell = owner.find(store.attr) or (None, None, False)
    if not has_cell:
        if field and not hasattr(field, "cls"):
            raise Refusal(store, f"it assigns {store.attr}, which compiled code holds constant")
        what = "holds an object" if field else "is a property or a method"
        raise Refusal(
            store, f"{store.attr} {what}, so it cannot be assigned. Assign numbers and arrays only"
        )
    if (wide := context.unify_pairs(field, value)) is None:
        raise Refusal(
            store,
            f"{store.attr} changes its type from {field} to {value}. Start it with the second",
        )
    if wide != field:
        raise TooNarrow(owner.cls, store.attr, field, wide)


def _function(kind: Any) -> Any:
    return kind.typing_key if isinstance(kind, types.Function) else None


def _is_global_random(function: Any) -> bool:
    legacy = (getattr(np.random, name) for name in np.random.mtrand.__all__)
    standard = isinstance(getattr(function, "__self__", None), random.Random)
    return standard or any(function is member for member in legacy)


class _GuardedLower(lowering.Lower):  # type: ignore[misc]
    """Puts a check before each operation on whole numbers."""

    def lower_binop(self, result: Any, expression: Any, operation: Any) -> Any:
        self._guard(operation, expression, [expression.lhs, expression.rhs])
        return super().lower_binop(result, expression, operation)

    def lower_call(self, result: Any, call: Any) -> Any:
        self._guard(_function(self.typeof(call.func.name)), call, call.args)
        return super().lower_call(result, call)

    def _guard(self, operation: Any, expression: Any, operands: list[Any]) -> None:
        """Raise where an operation would give another whole number than in Python."""
        result = self.fndesc.calltypes[expression].return_type
        if getattr(result, "dtype", result) != types.int64 or isinstance(result, types.Array):
            return
        if not all(isinstance(self.typeof(v.name), types.Number | types.Boolean) for v in operands):
            return
        builder, real = self.builder, types.float64
        if operation in _CHECKED:
            checked = getattr(builder, f"{_CHECKED[operation]}_with_overflow")
            outcome = checked(*self._values(operands, types.int64))
            self._fail_if(builder.extract_value(outcome, 1), _OVERFLOW)
        elif operation in _DIVISIONS:
            divisor = self._values(operands, types.int64)[1]
            self._fail_if(cgutils.is_null(builder, divisor), "a whole number is divided by 0")
        elif operation in _ROUNDERS and operands:
            if isinstance(self.typeof(operands[0].name), types.Float):
                self._must_fit(self._values(operands, real)[0])
        elif operation in (operator.pow, pow, operator.lshift):
            base, exponent = self._values(operands, real)
            self._fail_if(
                builder.fcmp_ordered("<", exponent, exponent.type(0)),
                "a whole number has a negative power. Make it a float, as in float(k)**-1",
            )
            power = self.context.get_function(operator.pow, typing.signature(real, real, real))
            if operation is operator.lshift:
                self._must_fit(builder.fmul(base, power(builder, [base.type(2), exponent])))
            else:
                self._must_fit(power(builder, [base, exponent]))

    def _values(self, variables: list[Any], kind: Any) -> list[Any]:
        return [
            self.context.cast(self.builder, self.loadvar(v.name), self.typeof(v.name), kind)
            for v in variables
        ]

    def _must_fit(self, real: Any) -> None:
        square = self.builder.fmul(real, real)
        self._fail_if(self.builder.fcmp_unordered(">=", square, real.type(2.0**126)), _OVERFLOW)

    def _fail_if(self, condition: Any, cause: str) -> None:
        where = place(self.loc.filename, self.loc.line)
        with cgutils.if_unlikely(self.builder, condition):
            self.return_exception(GdexpError, (f"In compiled code at {where}, {cause}.",), self.loc)


@register_pass(mutates_CFG=True, analysis_only=False)
class GuardedLowering(NativeLowering):  # type: ignore[misc]
    _name = "gdexp_guarded_lowering"
    lowering_class = _GuardedLower
