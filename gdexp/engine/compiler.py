"""Compiling a kernel once for each set of types, and caching gdexp's own on disk."""

import hashlib
import logging
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import RLock
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import errors, event, ir, types
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

from gdexp.engine.dispatchers import dispatcher, inner_functions
from gdexp.engine.lowering import Object
from gdexp.engine.reach import Names, attributes, is_object, is_own, reach
from gdexp.errors import GdexpError

_compiling = RLock()
log = logging.getLogger("gdexp")


def machine_code(kernel: Any, arguments: tuple[Any, ...], exact: bool) -> Any:
    names, objects = reach(kernel, arguments)
    users = [thing for thing in objects if not is_own(type(thing))]
    signature = tuple(_type_of(value, names, bool(users)) for value in arguments)
    with _compiling:
        try:
            code = _compile(kernel, signature, exact, bool(users))
        except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
            if not users:
                raise
            raise _explained(error, type(users[0]).__name__) from error
        if any([_widen(thing) for thing in users]):  # noqa: C419  Each must be widened.
            return machine_code(kernel, arguments, exact)
    return code.overloads[signature].entry_point if objects else code


def _type_of(value: Any, names: Names, allocates: bool, path: tuple[int, ...] = ()) -> Any:
    """None for a value that compiled code cannot share with Python, such as a list."""
    if isinstance(value, np.ndarray) and value.flags.c_contiguous and value.dtype.kind in "fiub":
        return _array_type(value.dtype, value.ndim, value.flags.writeable)
    if not is_object(value):
        with suppress(ValueError, errors.NumbaError):
            return None if isinstance(value, list | set) else numba.typeof(value)
        return None
    if id(value) in path:  # An object that holds itself would have an endless type.
        return None
    fields = []
    for name, inner in attributes(value, names).items():
        if kind := _type_of(inner, names, allocates, (*path, id(value))):
            fields.append((name, kind, name in names.assigned and not is_object(inner)))
    return _object_type(type(value), tuple(fields), allocates)


_object_type: Any = cache(Object)


@cache
def _array_type(element: Any, dimensions: int, writable: bool) -> Any:
    return types.Array(numba.from_dtype(element), dimensions, "C", readonly=not writable)


def _widen(thing: Any) -> bool:
    """Numba would cut a float that is assigned where a whole number was, so make that a float."""
    narrow = set()
    for (function, _, _), made in list(inner_functions.items()):
        for result in () if is_own(function) else made.overloads.values():
            kinds, blocks = result.type_annotation.typemap, result.type_annotation.blocks.values()
            for store in (store for block in blocks for store in block.find_insts(ir.SetAttr)):
                owner, value = kinds[store.target.name], kinds[store.value.name]
                if getattr(owner, "cls", None) is type(thing) and isinstance(value, types.Float):
                    narrow.add(store.attr)
    narrow = {name for name in narrow if isinstance(getattr(thing, name, None), int | np.integer)}
    for name in narrow:
        setattr(thing, name, float(getattr(thing, name)))
    return bool(narrow)


def _explained(error: Exception, name: str) -> GdexpError:
    """Numba's message runs to pages. Keep the cause, and the innermost line of the user's."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    lines = (line for line in text.splitlines() if not re.search("Failed in|Resolution fail", line))
    cause = next(line for line in lines if line.strip())
    cause = re.sub(r"#[0-9a-f]{8}|Function\(<\w+ (\w+).*?>\)", lambda found: found[1] or "", cause)
    cause = "its step must return the next θ" if "asarray(none)" in text else cause
    places = re.findall(r'File "(.+?)", line (\d+):', text) + re.findall(r"(\S+\.py) \((\d+)", text)
    own = Path(__file__).parents[1]
    theirs = (place for place in places if not Path(place[0]).resolve().is_relative_to(own))
    where = "".join(next(([f" at {Path(file).name}, line {line}"] for file, line in theirs), []))
    return GdexpError(
        f"Numba cannot compile {name}{where}: {cause.strip(' .:')[:160]}. Keep to numbers, NumPy "
        "arrays and the functions that Numba knows, or remove @gdexp.compiled."
    )


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    folders = "engine", "methods", "objectives", "reference", "tables"
    files = sorted(file for folder in folders for file in (package / folder).glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def _compile(kernel: FunctionType, signature: tuple[Any, ...], exact: bool, users: bool) -> Any:
    # Numba's cache watches only the kernel's own file, and processes that add signatures to
    # one entry can mix them up. So an entry is named after all sources, one signature and the CPU.
    machine = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(f"{_source_digest()}{signature}{machine}".encode()).hexdigest()
    name = f"{kernel.__name__}_{digest[:16]}"
    made = dispatcher(kernel, users, exact, name=name, nogil=True, no_cfunc_wrapper=True)
    if users:
        log.info("Compiling your method.")
        made.compile(signature)
    else:
        with suppress(RuntimeError):  # No folder is writable: compile each time.
            made._cache = _Cache(made.py_func)
        with event.install_listener("numba:compile", _Announcer()):
            made.compile(signature)
    made.disable_compile()
    return made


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


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, happening: Any) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            log.info("Compiling the loops for this machine; later runs reuse them.")

    def on_end(self, happening: Any) -> None:
        pass
