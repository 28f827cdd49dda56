"""gdexp's own kernels, which are compiled once on a machine and then come from the disk."""

import gc
import hashlib
import logging
import pickle
import sys
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name
from threading import Lock
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

import gdexp.jit.lowering  # noqa: F401  It teaches Numba the types of plain objects.
from gdexp.jit.dispatchers import dispatcher
from gdexp.jit.second_compiler import SECOND_COMPILER
from gdexp.jit.sources import source_digest
from gdexp.jit.turns import BRIEF_SECONDS, COMPILING, RunsErrands, squeeze_in

log = logging.getLogger("gdexp")


class Entry:
    """A kernel for one signature."""

    def __init__(self, kernel: FunctionType, signature: tuple[Any, ...], exact: bool) -> None:
        self.kernel, self.signature, self.exact = kernel, signature, exact
        self._code: Any = None
        self._fetching = Lock()

    def code(self) -> Any:
        """Numba's dispatcher for it, once it has been loaded or compiled."""
        with self._fetching:
            if self._code is None:
                squeeze_in(self._load)
            if self._code is None:
                _announce()
                self._compile_on_a_free_core()
        return self._code

    def _compile_on_a_free_core(self) -> None:
        SECOND_COMPILER.start()
        name, was_tried = f"{self.kernel.__module__}:{self.kernel.__qualname__}", False
        while self._code is None:
            if COMPILING.acquire(timeout=BRIEF_SECONDS):
                try:
                    self._compile()
                finally:
                    COMPILING.release()
            elif not was_tried and SECOND_COMPILER.attempt((name, self.signature, self.exact)):
                was_tried = True
                squeeze_in(self._load)

    def _compile(self) -> None:
        made = self._dispatcher()
        with event.install_listener("numba:compile", RunsErrands()):
            made.compile(self.signature)
        made.disable_compile()
        self._code = made

    def _load(self) -> None:
        made = self._dispatcher()
        if found := made._cache.load_overload(self.signature, made.targetctx):
            made.add_overload(found)
            made.disable_compile()
            self._code = made

    def _dispatcher(self) -> Any:
        # Numba's cache watches only the kernel's own file, and processes that add signatures to one
        # entry can mix them up. So an entry is named after all sources, one signature and the CPU.
        machine = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
        sources = source_digest()
        digest = hashlib.sha256(f"{sources}{self.signature}{self.exact}{machine}".encode())
        name = f"{self.kernel.__name__}_{digest.hexdigest()[:16]}"
        options = {"name": name, "nogil": True, "no_cfunc_wrapper": True}
        made = dispatcher(self.kernel, False, self.exact, **options)
        if sources:
            with suppress(RuntimeError):  # No folder is writable: compile each time.
                made._cache = _Cache(made.py_func)
        return made


@cache
def _announce() -> None:
    """Say so once in a process."""
    log.info("Compiling the loops for this machine; later runs reuse them.")


class _Cache(FunctionCache):  # type: ignore[misc]
    """A damaged entry or a full disk only means compiling again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first import all that it needs for compiling, which takes far longer.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, code)


def serve() -> None:
    """Be the second compiler, until the input closes. One byte answers each order."""
    gc.set_threshold(100_000, 1000)  # Imports make a million objects, none of them garbage.
    cpu_target.target_context.refresh()
    while True:  # The end of the input raises an error, which ends the process.
        name, signature, exact = pickle.load(sys.stdin.buffer)
        with suppress(Exception):  # The first process will meet the same error, and report it.
            kernel = resolve_name(name)
            Entry(getattr(kernel, "source", kernel), signature, exact).code()
        sys.stdout.buffer.write(b".")
        sys.stdout.flush()
