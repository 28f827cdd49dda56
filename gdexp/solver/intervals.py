"""The ranges in which keys of an optimizer are searched, written as Hydra writes them."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

from gdexp.errors import GdexpError
from gdexp.introspection import own_keys
from gdexp.methods.base import Iterative, Optimizer
from gdexp.methods.custom import Custom
from gdexp.settings import Config, keys, validated

_FORM = re.compile(r"((?:tag\(log,|int\(|float\()*)interval\(([^,()]+),([^,()]+)\)\)*")
_DIGITS = 4  # A chosen value has so many, so that it can be typed again.
# These say where a run starts and ends, which a race must keep equal.
_FIXED_KEYS = (*keys(Iterative), "seed")


class Interval(NamedTuple):
    low: float
    high: float
    is_log: bool = False
    is_whole: bool = False

    def __str__(self) -> str:
        text = f"interval({self.low:.15g},{self.high:.15g})"
        text = f"int({text})" if self.is_whole else text
        return f"tag(log,{text})" if self.is_log else text

    def at(self, share: float) -> float:
        """The value that lies this share of the way from the low end to the high one."""
        pad = 0.499 * self.is_whole  # The ends then get as much room as each number between them.
        low, high = self.low - pad, self.high + pad
        value = low * (high / low) ** share if self.is_log else low + share * (high - low)
        value = round(value) if self.is_whole else float(f"{value:.{_DIGITS}g}")
        return min(max(value, self.low), self.high)


Intervals = Mapping[str, Interval]  # by the key's name within `optimizer`


def _parsed(value: object) -> Interval | None:
    """The interval that a config's value spells, if it is one."""
    if not (isinstance(value, str) and (found := _FORM.fullmatch("".join(value.split())))):
        return None
    try:
        return Interval(float(found[2]), float(found[3]), "log" in found[1], "int" in found[1])
    except ValueError:
        return None


def intervals_in(values: Config) -> dict[str, Interval]:
    return {key: interval for key, value in values.items() if (interval := _parsed(value))}


def from_python(optimizer: Optimizer, given: Any) -> dict[str, Interval]:
    """The checked intervals for the argument `tune` of `fit` and `minimize`."""
    if not isinstance(given, Mapping):
        raise GdexpError(
            f'tune must be a dictionary such as {{"beta": (0, 0.999)}}, not {given!r}.'
        )
    intervals = {}
    for key, ends in given.items():
        schema = type(_holder(optimizer, key))
        if key not in (*keys(schema), "seed"):
            raise GdexpError(f"{optimizer.class_name} has no key {key}. Remove it from tune.")
        match ends:
            case (Real() as low, Real() as high, *scale) if scale in ([], ["log"]):
                interval = Interval(float(low), float(high), bool(scale))
            case _:
                raise GdexpError(f'tune needs (low, high) or (low, high, "log"), not {ends!r}.')
        intervals[key] = checked(schema, key, interval)
        is_setting = schema is type(optimizer)  # and not a field of a plug-in
        if is_setting and key not in replace(optimizer, **{key: interval.high}).in_force():
            raise GdexpError(f"{key} has no effect under these settings. Remove it from tune.")
    return intervals


def checked(schema: type, key: str, interval: Interval) -> Interval:
    """The interval as this field of the class can take it: whole, if it takes only such numbers."""
    low, high, start = interval.low, interval.high, f"optimizer.{key}={interval}"
    if key in _FIXED_KEYS:
        raise GdexpError(
            f"optimizer.{key} cannot be searched: the start, the stop rule, the caps and the seed "
            "are the terms of a race. Give it one value, or sweep over several with -m."
        )
    if not -math.inf < low < high < math.inf:
        raise GdexpError(f"{start} needs two finite ends that differ. Put the lower one first.")
    if interval.is_log and low <= 0:
        raise GdexpError(f"{start} is logarithmic, so its lower end must be above 0.")
    if interval.is_whole and (low % 1 or high % 1):
        raise GdexpError(f"{start} needs whole numbers as its ends.")
    try:
        ends = [validated(schema, "optimizer", key, end) for end in (low, high)]
    except GdexpError as error:
        raise GdexpError(f"{error} So it cannot be searched in {interval}.") from None
    if not all(type(end) in (int, float) for end in ends):
        raise GdexpError(f"optimizer.{key} is no number, so it cannot be searched. Sweep over it.")
    if interval.is_whole or type(ends[0]) is int:
        return Interval(int(low), int(high), interval.is_log, True)
    return interval


def _holder(optimizer: Optimizer, key: str) -> Any:
    """The object that has this key as a field: the settings, or the plug-in within them."""
    method = optimizer.method if isinstance(optimizer, Custom) else None
    return method if key in own_keys(method) else optimizer


def with_values(optimizer: Iterative, values: Config) -> Iterative:
    """The same method with these values of its keys."""
    for key, value in values.items():
        old = _holder(optimizer, key)
        new = replace(old, **{key: validated(type(old), "optimizer", key, value)})
        optimizer = new if old is optimizer else replace(optimizer, method=new)  # type: ignore[call-arg]
    return optimizer


def with_seed(optimizer: Iterative, seed: int) -> Iterative:
    """The same method, with this seed if it is a plug-in that has a field for one."""
    has_seed = _holder(optimizer, "seed") is not optimizer
    return with_values(optimizer, {"seed": seed}) if has_seed else optimizer
