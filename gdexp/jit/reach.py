"""What a kernel can reach: the attributes that its code names, and the objects behind them."""

import dis
import hashlib
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np


class Names(NamedTuple):
    """The attributes that some code reads or calls, and those among them that it assigns."""

    used: frozenset[str]
    assigned: frozenset[str]

    def __or__(self, other: "Names") -> "Names":
        return Names(self.used | other.used, self.assigned | other.assigned)


def is_own(thing: Any) -> bool:
    """Whether a class or a function is part of gdexp, and not a user's."""
    return str(thing.__module__).startswith("gdexp.")


def is_object(value: Any) -> bool:
    """Whether a kernel gets this value attribute by attribute."""
    taken_whole = np.ndarray, tuple, ModuleType
    return hasattr(value, "__dict__") and not (callable(value) or isinstance(value, taken_whole))


def function_of(cls: type, name: str) -> FunctionType | None:
    """The code behind a method or a property. A `cached_property` counts as data."""
    member = getattr(cls, name, None)
    member = member.fget if isinstance(member, property) else getattr(member, "source", member)
    return member if isinstance(member, FunctionType) else None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


@cache
def _mentions(code: CodeType) -> tuple[Names, list[str]]:
    """The attributes and the globals that some code names."""
    steps = list(_instructions(code))
    attributes = Names(
        frozenset(step.argval for step in steps if step.opname.endswith(("_ATTR", "_METHOD"))),
        frozenset(step.argval for step in steps if step.opname == "STORE_ATTR"),
    )
    return attributes, sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})


def _outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and the variables of enclosing functions that it reads, as they are now."""
    code = function.__code__
    values = {name: function.__globals__.get(name) for name in _mentions(code)[1]}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            values[name] = cell.cell_contents
    return values


def _is_plain(value: Any) -> bool:
    """Whether it is a function to compile. Numba has its own versions of the libraries'."""
    libraries = "numpy", "scipy", "numba"
    return isinstance(value, FunctionType) and str(value.__module__).split(".")[0] not in libraries


def helpers(function: FunctionType) -> dict[str, FunctionType]:
    """The plain functions that it calls by name."""
    found = _outer_values(function).items()
    return {name: getattr(helper, "source", helper) for name, helper in found if _is_plain(helper)}


def fingerprint(value: Any, path: tuple[Any, ...] = ()) -> object:
    """All that Numba freezes into the machine code of a user's function. It changes when they do.

    `path` holds the functions and modules that led here.
    """
    if any(value is earlier for earlier in path):
        return id(value)
    if _is_plain(value) and not is_own(value):
        keywords = tuple((value.__kwdefaults__ or {}).items())
        read = value.__defaults__, keywords, *_outer_values(value).values()
        return value, value.__code__, fingerprint(read, (*path, value))
    if isinstance(value, ModuleType):
        reader = next(step for step in reversed(path) if isinstance(step, FunctionType))
        names = sorted(_mentions(reader.__code__)[0].used)
        return value, fingerprint(tuple(map(vars(value).get, names)), (*path, value))
    if isinstance(value, tuple):
        return type(value), *(fingerprint(item, path) for item in value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, int | float | complex | np.generic):
        return type(value), repr(value)  # As numbers, 1 and 1.0 would be equal, and NaNs not.
    return value if isinstance(value, Hashable) else type(value)  # Numba takes no list or dict.


def _names_in(function: FunctionType) -> Names:
    """The attributes that a function and its helpers name."""
    names = Names(frozenset(), frozenset())
    functions = [] if hasattr(function, "in_python") else [function]
    for known in functions:
        functions += [helper for helper in helpers(known).values() if helper not in functions]
        names |= _mentions(known.__code__)[0]
    return names


def _closure(names: Names, classes: frozenset[type]) -> Names:
    """These names, and those in the methods that they lead to."""
    more = names
    for function in filter(None, {function_of(c, name) for c in classes for name in names.used}):
        more |= (_own_names_in if is_own(function) else _names_in)(function)
    return names if more == names else _closure(more, classes)


def _data_names(cls: type) -> frozenset[str]:
    return frozenset(name for name in dir(cls) if not (function_of(cls, name) or name[:2] == "__"))


# Only what is found in gdexp's own code is remembered. In a notebook, a user's can change.
_own_names_in, _own_closure, _own_data_names = cache(_names_in), cache(_closure), cache(_data_names)


def attributes(thing: Any, names: Names) -> dict[str, Any]:
    """Those of its data attributes that have one of these names."""
    cls: type = type(thing)
    of_class = (_own_data_names if is_own(cls) else _data_names)(cls)
    present = names.used & of_class | names.used & vars(thing).keys()
    return {name: getattr(thing, name) for name in sorted(present)}


def reach(kernel: FunctionType, arguments: tuple[Any, ...]) -> tuple[Names, list[Any]]:
    """The attributes that a kernel may name, and the objects that it may get to through them."""
    names, objects = _own_names_in(kernel), {id(a): a for a in arguments if is_object(a)}
    while True:
        classes = frozenset(map(type, objects.values()))
        names = (_own_closure if all(map(is_own, classes)) else _closure)(names, classes)
        inner = (value for thing in objects.values() for value in attributes(thing, names).values())
        new = {id(value): value for value in inner if is_object(value) and id(value) not in objects}
        if not new:
            return names, list(objects.values())
        objects |= new
