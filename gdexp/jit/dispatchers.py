"""Handing a function to Numba, together with the plain functions that it calls."""

from inspect import CO_VARARGS
from types import CellType, FunctionType
from typing import Any

import numba
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NativeLowering, NopythonTypeInference
from numba.core.untyped_passes import IRProcessing

from gdexp.jit.intrinsics import INTRINSICS
from gdexp.jit.libraries import HelperLibrary, KernelLibrary
from gdexp.jit.reach import fingerprint, helpers, is_own
from gdexp.jit.semantics import CheckMeaning, GuardedLowering
from gdexp.jit.stand_ins import use_stand_ins

# Sums may be reordered for SIMD. The order is fixed at compile time, so results still repeat.
_REORDER = {"reassoc", "contract"}
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_inner_functions: dict[tuple[object, bool, bool], Any] = {}


def dispatcher(function: FunctionType, allocates: bool, exact: bool, **options: Any) -> Any:
    """Numba's wrapper for a copy of the function, whose helpers are wrapped in the same way.

    A user's code keeps its rounding, and has its indices checked.
    """
    own, called = is_own(function), helpers(function)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells |= {name: CellType() for name in cells.keys() & called}
    copy = FunctionType(function.__code__, dict(function.__globals__), closure=(*cells.values(),))
    copy.__qualname__ = options.pop("name", function.__qualname__)
    _take_parameters(copy, function)
    fastmath = _REORDER if own and not exact else False
    rules = {"_nrt": allocates, "error_model": "numpy", "boundscheck": not own}
    made = numba.njit(copy, pipeline_class=_Compiler, fastmath=fastmath, **rules, **options)
    if options.items() >= _INNER.items():  # It is noted first, since a helper may call it.
        _inner_functions[fingerprint(function), allocates, exact] = made
    for name, helper in called.items():
        callee = INTRINSICS.get(helper) or inner(helper, allocates, exact)
        if name in cells:
            cells[name].cell_contents = callee
        else:
            copy.__globals__[name] = callee
    return made


def _take_parameters(copy: FunctionType, function: FunctionType) -> None:
    """Numba mixes up keyword-only parameters, so the copy has them as ordinary ones."""
    code, defaults = function.__code__, function.__defaults__ or ()
    if code.co_kwonlyargcount and not code.co_flags & CO_VARARGS:
        count = code.co_argcount + code.co_kwonlyargcount
        copy.__code__ = code.replace(co_argcount=count, co_kwonlyargcount=0)
        keywords = code.co_varnames[code.co_argcount : count]
        defaults += tuple(map((function.__kwdefaults__ or {}).get, keywords))
    copy.__defaults__ = defaults or None


def inner(function: FunctionType, allocates: bool, exact: bool = False) -> Any:
    """The dispatcher of a function that only compiled code calls."""
    exact = exact or hasattr(function, "is_exact")
    return _inner_functions.get((fingerprint(function), allocates, exact)) or dispatcher(
        function, allocates, exact, forceinline=not hasattr(function, "not_inlined"), **_INNER
    )


@register_pass(mutates_CFG=True, analysis_only=False)
class _AllowViews(NopythonTypeInference):  # type: ignore[misc]
    """Without reference counts, Numba forbids returning a view of an array.

    Here that is safe, because every array outlives the kernel.
    """

    _name = "gdexp_type_inference"

    def run_pass(self, state: Any) -> Any:
        context = state.targetctx
        state.targetctx = context.subtarget(enable_nrt=True)
        changed = super().run_pass(state)
        state.targetctx = context
        return changed


@register_pass(mutates_CFG=False, analysis_only=False)
class _UseStandIns(FunctionPass):  # type: ignore[misc]
    _name = "gdexp_use_stand_ins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        use_stand_ins(state.func_ir, lambda stand_in: inner(stand_in, allocates=True))
        state.targetctx.refresh()  # It may have a new function to learn of.
        state.typingctx.refresh()
        return True


class _Compiler(Compiler):  # type: ignore[misc]
    """Numba's own sequence of passes, with gdexp's put in."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        own = is_own(self.state.func_id.func)
        ours = {NopythonTypeInference: _AllowViews}
        if not own:
            pipeline.add_pass_after(_UseStandIns, IRProcessing)
            pipeline.add_pass_after(CheckMeaning, NopythonTypeInference)
            ours[NativeLowering] = GuardedLowering
        pipeline.passes[:] = [(ours.get(step, step), text) for step, text in pipeline.passes]
        pipeline.finalize()
        codegen, name = self.state.targetctx.codegen(), self.state.func_id.func_qualname
        if not self.state.flags.no_cpython_wrapper:
            self.state.library = KernelLibrary(codegen, name)
        elif own:
            self.state.library = HelperLibrary(codegen, name)
        else:  # A user's helper is optimised once it is inlined too, but may need its environment.
            self.state.library = codegen.create_library(name)
            self.state.library._optimize_final_module = lambda: None
        return [pipeline]
