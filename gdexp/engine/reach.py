"""What a kernel can reach: the attributes that its code names, and the objects behind them."""

import dis
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np


class Names(NamedTuple):
    used: frozenset[str]
    assigned: frozenset[str]

    def __or__(self, other: "Names") -> "Names":
        return Names(self.used | other.used, self.assigned | other.assigned)


def is_own(thing: Any) -> bool:
    return str(thing.__module__).startswith("gdexp.")


def is_object(value: Any) -> bool:
    """Whether a kernel gets it attribute by attribute."""
    return hasattr(value, "__dict__") and not (callable(value) or isinstance(value, np.ndarray))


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
def helpers(function: FunctionType) -> dict[str, FunctionType]:
    """The plain functions that it calls by name, but for libraries', which Numba has its own of."""
    names = {i.argval for i in _instructions(function.__code__) if i.opname == "LOAD_GLOBAL"}
    found = {name: function.__globals__.get(name) for name in names}
    return {
        name: getattr(helper, "source", helper)
        for name, helper in found.items()
        if isinstance(helper, FunctionType)
        and helper.__module__.split(".")[0] not in ("numpy", "scipy", "numba")
    }


@cache
def names_in(function: FunctionType) -> Names:
    """The attributes that a function and its helpers name."""
    functions = [] if hasattr(function, "in_python") else [function]
    for known in functions:
        functions += [helper for helper in helpers(known).values() if helper not in functions]
    steps = [step for known in functions for step in _instructions(known.__code__)]
    return Names(
        frozenset(step.argval for step in steps if step.opname.endswith(("_ATTR", "_METHOD"))),
        frozenset(step.argval for step in steps if step.opname == "STORE_ATTR"),
    )


@cache
def _closure(names: Names, classes: frozenset[type]) -> Names:
    """These names, and those in the methods that they lead to."""
    more = names
    for function in {function_of(cls, name) for cls in classes for name in names.used}:
        more = more | names_in(function) if function else more
    return names if more == names else _closure(more, classes)


def attributes(thing: Any, names: Names) -> dict[str, Any]:
    """Those of its data attributes that have one of these names."""
    cls: type = type(thing)
    present = names.used & _data_names(cls) | names.used & vars(thing).keys()
    return {name: getattr(thing, name) for name in sorted(present)}


@cache
def _data_names(cls: type) -> frozenset[str]:
    return frozenset(name for name in dir(cls) if not (function_of(cls, name) or name[:2] == "__"))


def reach(kernel: FunctionType, arguments: tuple[Any, ...]) -> tuple[Names, list[Any]]:
    names, objects = names_in(kernel), {id(a): a for a in arguments if is_object(a)}
    while True:
        names = _closure(names, frozenset(map(type, objects.values())))
        inner = (value for thing in objects.values() for value in attributes(thing, names).values())
        new = {id(value): value for value in inner if is_object(value) and id(value) not in objects}
        if not new:
            return names, list(objects.values())
        objects |= new
