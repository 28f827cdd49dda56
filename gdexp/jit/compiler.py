"""Compiling a kernel once for each set of types."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import errors, types

from gdexp.errors import Uncompilable
from gdexp.jit.cache import Entry
from gdexp.jit.dispatchers import dispatcher
from gdexp.jit.lowering import Object
from gdexp.jit.reach import Names, attributes, fingerprint, function_of, is_object, is_own, reach
from gdexp.jit.semantics import Refusal, TooNarrow, place
from gdexp.jit.sources import PACKAGE
from gdexp.jit.turns import COMPILING

_NUMBA = Path(numba.__file__).resolve().parent
_TYPING = Lock()  # Two threads must come to the same types, and to the same entry.
_entry = cache(Entry)
_versions: dict[object, int] = {}  # a number for each state that a user's code has been seen in
log = logging.getLogger("gdexp")


def machine_code(kernel: Any, arguments: tuple[Any, ...], exact: bool) -> Any:
    """The kernel compiled for these arguments, or the kernel itself if compiling is off."""
    if numba.config.DISABLE_JIT:
        return kernel
    names, objects = reach(kernel, arguments)
    users = [thing for thing in objects if not is_own(type(thing))]
    typer = Typer(names, allocates=bool(users))
    if not users:
        with _TYPING:
            entry = _entry(kernel, tuple(map(typer.type_of, arguments)), exact)
        code = _own_code(entry)
        # Numba cannot find the types of plain objects, so they skip its dispatcher.
        return code.overloads[entry.signature].entry_point if objects else code
    with COMPILING:
        _announce(typer.version(type(users[0])))
        while True:  # Each failure of this kind widens the type of one attribute.
            signature = tuple(map(typer.type_of, arguments))
            match _compile_users(kernel, signature, exact):
                case (attribute, wider):
                    typer.wider[attribute] = wider
                case str(cause):
                    name = type(users[0]).__name__
                    raise Uncompilable(
                        f"Numba cannot compile {name}{cause}, or remove @gdexp.compiled."
                    )
                case code:
                    return code.overloads[signature].entry_point


@cache
def _announce(version: int) -> None:
    """Say so once for each version of a user's class."""
    log.info("Compiling your method.")


@dataclass
class Typer:
    """Gives values their Numba types.

    An attribute's type must hold its present value and all that the code may assign to it. `wider`
    leads from a class, an attribute and a type that proved too narrow, to the type that it needs.
    """

    names: Names
    allocates: bool
    wider: dict[tuple[type, str, Any], Any] = field(default_factory=dict)

    def type_of(self, value: Any, path: tuple[int, ...] = ()) -> Any:
        """The type, or None for a value that compiled code cannot share, such as a list.

        `path` holds the ids of the objects that led here.
        """
        if (
            isinstance(value, np.ndarray)
            and value.flags.c_contiguous
            and value.dtype.kind in "fiub"
        ):
            return _array_type(value.dtype, value.ndim, value.flags.writeable)
        if not is_object(value):
            with suppress(ValueError, errors.NumbaError):
                return None if isinstance(value, list | set) else numba.typeof(value)
            return None
        if id(value) in path:  # An object that holds itself would have an endless type.
            return None
        cls, fields, unshared = type(value), [], []
        for name, inner in attributes(value, self.names).items():
            kind = self.type_of(inner, (*path, id(value)))
            while (cls, name, kind) in self.wider:
                kind = self.wider[cls, name, kind]
            if kind:
                fields.append((name, kind, name in self.names.assigned and not is_object(inner)))
            else:
                unshared.append((name, type(inner).__name__))
        return _object_type(cls, tuple(fields), tuple(unshared), self.allocates, self.version(cls))

    def version(self, cls: type) -> int:
        """It changes with a user's code, and is part of the type, so that old code never runs."""
        if is_own(cls):
            return 0
        methods = tuple(function_of(cls, name) for name in sorted(self.names.used))
        return _versions.setdefault((cls, fingerprint(methods)), len(_versions) + 1)


_object_type: Any = cache(Object)


@cache
def _array_type(element: Any, dimensions: int, writable: bool) -> Any:
    return types.Array(numba.from_dtype(element), dimensions, "C", readonly=not writable)


def cause_of(error: Exception) -> str:
    """Numba's message runs to pages. Keep the cause, and the innermost line of the user's."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    lines = (line for line in text.splitlines() if not re.search("Failed in|Resolution fail", line))
    cause = next((line for line in lines if line.strip()), type(error).__name__)
    cause = re.sub(r"#[0-9a-f]{8}|Function\(<\w+ (\w+).*?>\)", lambda found: found[1] or "", cause)
    cause = re.sub(r"type Module\(<module '([\w.]+)'.*", r"\1", cause)
    cause = "its step must return the next θ" if "asarray(none)" in text else cause
    where = _innermost(text, lambda file: not file.is_relative_to(PACKAGE))
    return f"{where}: {cause.strip(' .:')[:160]}"


def _innermost(message: str, wanted: Callable[[Path], bool]) -> str:
    """The first place in a wanted file that Numba's message names, apart from its own."""
    places = re.findall(r'File "(.+?)", line (\d+):', message)
    for name, line in places + re.findall(r"(\S+\.py) \((\d+)", message):
        if wanted(file := Path(name).resolve()) and not file.is_relative_to(_NUMBA):
            return f" at {place(name, line)}"
    return ""


@cache
def _compile_users(kernel: FunctionType, signature: tuple[Any, ...], exact: bool) -> Any:
    """Return the code, or an attribute with the wider type that it needs, or why it cannot compile.

    All three are remembered, since each run of a sweep would come to the same result.
    """
    made = dispatcher(kernel, True, exact, nogil=True, no_cfunc_wrapper=True)
    try:
        made.compile(signature)
    except TooNarrow as finding:
        return finding.attribute, finding.wide
    except Refusal as refusal:
        return f" at {refusal}"
    except Exception as error:  # On code that it does not expect, Numba raises every kind.
        return (
            f"{cause_of(error)}. Keep to numbers, NumPy arrays and the functions that Numba knows"
        )
    made.disable_compile()
    return made


def _own_code(entry: Entry) -> Any:
    try:
        return entry.code()
    except errors.NumbaError as error:
        if not re.search("NRT required|Only accept returning of array", str(error)):
            raise
        where = _innermost(str(error), lambda file: file.is_relative_to(PACKAGE))
        raise TypeError(f"A built-in kernel allocates{where}. Make the array beforehand.") from None
