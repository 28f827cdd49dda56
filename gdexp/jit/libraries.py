"""What LLVM does with the code of a kernel and of its helpers. Numba's own way does more."""

from functools import cached_property
from typing import Any

from numba.core.codegen import JITCodeLibrary

_WRAPPER = "_ZN7cpython"  # So starts the name of the function through which Python calls a kernel.


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                self._simplify(function)

    def _simplify(self, function: Any) -> None:
        passes, builder = self._codegen._function_pass_manager()
        passes.run(function, builder)


class KernelLibrary(_Library):
    """A function that Python calls, with all its helpers."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.enable_object_caching()

    def _simplify(self, function: Any) -> None:
        """The wrapper is long, and only calls Python's API, which optimising cannot speed up."""
        if function.name.startswith(_WRAPPER):
            function.add_function_attribute("noinline")
            function.add_function_attribute("optnone")
        else:
            super()._simplify(function)


class HelperLibrary(_Library):
    """A function that only compiled code calls.

    It is optimised once it is inlined, since a loop that is vectorised twice comes out slower. So
    it needs no machine code, and only the kernel at the top needs the code of all that lies below.
    """

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> "HelperLibrary":
        """Numba asks for this only to store an address in the machine code."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        return self._with_callees

    @cached_property
    def _with_callees(self) -> Any:
        whole = self._final_module.clone()
        for library in reversed(list(_callees_first(self, {}))[:-1]):
            is_helper = isinstance(library, HelperLibrary)
            module = library._final_module if is_helper else library._get_module_for_linking()
            whole.link_in(module, preserve=True)
        for function in whole.functions:  # Several helpers may bring the same function along.
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"
        return whole


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Add the library to `found`, after all that it calls. Numba's own contain their callees."""
    if library not in found:
        for callee in library._linking_libraries if isinstance(library, HelperLibrary) else ():
            _callees_first(callee, found)
        found[library] = None
    return found
