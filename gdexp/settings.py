"""Validation shared by every settings class."""

import re
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, ClassVar, get_args, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from gdexp.errors import GdexpError

Config = dict[str, Any]  # one run's, as it is stored

# Levels of accuracy: the share of the initial gap that is left, and the percentage that is closed.
LEVELS = {1e-2: "99", 1e-4: "99.99", 1e-6: "99.9999", 1e-8: "99.999999"}
NEAR = 1e-3  # the distance within which θ counts as the optimum
LONGEST_NAME, LONGEST_PARAM, LONGEST_TAG = 250, 6000, 8000  # MLflow's limits, in characters

# The string in an annotation finishes the error message "... must be".
Finite = Annotated[float, Field(allow_inf_nan=False), "a finite number"]
Positive = Annotated[Finite, Field(gt=0), "a number above 0"]
NonNegative = Annotated[Finite, Field(ge=0), "a number, 0 or more"]
Share = Annotated[float, Field(ge=0, lt=1), "a number from 0 up to, but not including, 1"]
Count = Annotated[int, Field(ge=1, le=10**15), "a whole number from 1 to 1e15"]
Seed = Annotated[int, Field(ge=0), "a whole number, 0 or more"]
Flag = Annotated[bool, "true or false"]

_LENIENT = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


@cache
def _validators(schema: type) -> dict[str, tuple[TypeAdapter[Any], str]]:
    hints = get_type_hints(schema, include_extras=True)
    validators = {}
    for key in keys(schema):
        notes = [note for note in get_args(hints[key]) if isinstance(note, str)]
        expected = notes[-1] if notes else f"of type {getattr(hints[key], '__name__', hints[key])}"
        validators[key] = TypeAdapter(hints[key], config=_LENIENT), expected
    return validators


def keys(schema: type) -> list[str]:
    """The config keys of a dataclass."""
    return [field.name for field in fields(schema) if field.init]


def validated(schema: type, group: str, key: str, value: Any) -> Any:
    """The value as the schema's type, or an error that names the key."""
    adapter, expected = _validators(schema)[key]
    value = value.tolist() if hasattr(value, "tolist") else value
    try:
        result = adapter.validate_python(value)
        # pydantic would read true as the number 1.
        if not isinstance(value, bool) or isinstance(result, bool):
            return result
    except ValidationError:
        pass
    name = f"{group}.{key}" if group else key
    owner = "" if issubclass(schema, Settings) else f" of {schema.__name__}"
    raise GdexpError(f"{name}{owner} must be {expected}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checks its fields when it is built, from the command line and from Python alike."""

    group: ClassVar[str] = ""
    # With these values a key is switched off and is not stored, so a run compares with older ones.
    unstored: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        users = (cls for cls in type(self).__mro__ if not cls.__module__.startswith("gdexp."))
        defined = {name for cls in users for name in vars(cls)}
        if self.group == "objective" and (own := defined & {"value", "derivative"}):
            raise GdexpError(
                f"{type(self).__name__} inherits from a built-in class, whose facts would not hold "
                f"for its own {max(own)}. Make it a plain dataclass."
            )
        if own := defined & {"step", "solve", "fit", "loss", "gradient", "penalty", "prox"}:
            raise GdexpError(
                f"{type(self).__name__} inherits from a built-in class, which would ignore its "
                f"{min(own)}. Make it a plain dataclass."
            )
        for key in keys(type(self)):
            value = validated(type(self), self.group, key, getattr(self, key))
            object.__setattr__(self, key, value)

    def in_force(self) -> dict[str, Any]:
        """The keys that bear on the result, with their effective values."""
        return self._without_unstored({key: getattr(self, key) for key in keys(type(self))})

    def _without_unstored(self, values: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in values.items() if (k, v) not in self.unstored.items()}


def check_name(kind: str, name: object) -> None:
    """Refuse a name for a tag or a metric that MLflow would not take on every platform."""
    parts = name.split("/") if isinstance(name, str) and len(name) <= LONGEST_NAME else [""]
    if not all(re.fullmatch(r"\w([\w. -]*\w)?", part) for part in parts):
        raise GdexpError(
            f"{kind} {name!r} needs another name. MLflow takes up to {LONGEST_NAME} letters, "
            "digits and underscores, with spaces, dots, dashes or slashes between them."
        )


def dotted(config: Config) -> dict[str, Any]:
    """A config as `group.key` → value, the way it is typed."""
    flat: dict[str, Any] = {}
    for name, node in config.items():
        if isinstance(node, dict):
            flat |= {f"{name}.{key}": value for key, value in node.items() if key != "_target_"}
        else:
            flat[name] = node
    return flat


def shown(value: Any) -> str:
    """A config value as MLflow, tables and run names show it."""
    if isinstance(value, list):
        return f"[{','.join(map(shown, value))}]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return str(value)


def as_words(overrides: dict[str, Any]) -> list[str]:
    """Plain values by their dotted keys, as words for the command line."""
    return [f"{key}={shown(value)}" for key, value in overrides.items()]
