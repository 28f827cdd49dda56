"""What a user's object offers: its methods and its fields."""

from dataclasses import is_dataclass
from inspect import signature
from typing import Any

from gdexp.settings import keys


def has_method(plug_in: Any, name: str, arguments: int) -> bool:
    """Whether it has a method of this name that takes so many arguments."""
    try:
        signature(getattr(plug_in, name)).bind(*[0.0] * arguments)
    except (AttributeError, TypeError, ValueError):
        return False
    return True


def own_keys(plug_in: Any) -> list[str]:
    """The config keys of an instance. It has none unless it is a dataclass."""
    return keys(type(plug_in)) if is_dataclass(plug_in) else []
