"""Hydra's override grammar, with `geomspace`, and with names written as users type them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import (
    ChoiceSweep,
    IntervalSweep,
    Override,
    Quote,
    QuotedString,
    RangeSweep,
    ValueType,
)
from hydra.errors import HydraException

from gdexp.errors import GdexpError
from gdexp.text import without_secrets

MOST_RUNS = 100_000  # A larger sweep is most likely a typing error, and is slow even to plan.
# The values of these keys are the user's own names, in which brackets call no function.
_KEYS_OF_NAMES = re.compile(
    r"dataset\.(path|target|sample_weight|features|exclude|categorical|positive|sheet|na_values)$"
)
# These take one name, even if it looks like a list or a number.
_KEYS_OF_ONE_NAME = re.compile(r"dataset\.(path|target|sample_weight|positive|sheet)$")
_TAG = re.compile(r"\+{0,2}((?:tracking\.tags|report\.labels)\.[^][]+)")
_BRACKETS = str.maketrans("（）", "()")


def geomspace(start: int | float, stop: int | float, count: int) -> ChoiceSweep:
    """`count` numbers from `start` to `stop` in equal ratios, rounded so that 0.01 is 0.01."""
    if not (start > 0 and stop > 0 and 1 <= count <= MOST_RUNS):
        raise ValueError(f"it needs two ends above 0, and from 1 to {MOST_RUNS:,} points")
    shares = (index / max(count - 1, 1) for index in range(count))
    return ChoiceSweep(list=[float(f"{start * (stop / start) ** share:.12g}") for share in shares])


class Parser:
    def __init__(self, loader: ConfigLoader | None) -> None:
        functions = create_functions()
        functions.register("geomspace", geomspace)
        self.functions = set(functions.functions)
        self.grammar = OverridesParser(functions, loader)

    def parse(self, line: str) -> Override:
        key, equals, value = line.partition("=")
        if not equals and not key.startswith("~"):
            raise GdexpError(f"{line} is no command and no key=value. See gdexp --help.")
        if tag := _TAG.fullmatch(key):
            return self._tag(tag[1], value)
        try:
            repaired = equals + self._repair(key, value) if value else equals
            override = self.grammar.parse_overrides([key + repaired])[0]
        except HydraException as error:
            cause = " ".join(str(error).split("\nSee http")[0].splitlines()[-1:]).strip(" ^")
            cause = "it breaks the override grammar" if "expecting" in cause or not cause else cause
            raise GdexpError(f"Cannot read {line}: {cause}. See gdexp --help.") from error
        if isinstance(sweep := override.value(), IntervalSweep):
            return self.parse(literal(key, _interval_as_text(override.key_or_group, sweep)))
        return override

    def _tag(self, key: str, value: str) -> Override:
        """A tag or a label. Its name may be Chinese, and its value is always text."""
        text = value if value[:1] in ("'", '"') and self._parses(value) else _quoted(value)
        override = self.grammar.parse_override(f"++key={text}")
        return replace(override, key_or_group=key, input_line=f"++{key}={text}")

    def _repair(self, key: str, value: str) -> str:
        """Quote those parts of a value that the grammar rejects or would misread."""
        if key.endswith("objective.f"):  # Its brackets and signs are all mathematics.
            formulas = (part.strip() for part in _split_at_commas(value.translate(_BRACKETS)))
            return ",".join(f if f[:1] in "'\"" else _quoted(f) for f in formulas)
        takes_names = bool(_KEYS_OF_NAMES.search(key))
        if not takes_names and (
            re.fullmatch(r"[\w.,-]*\w", value, re.ASCII) or self._parses(value)
        ):
            return value
        parts, pieces = [part.strip() for part in _split_at_commas(value)], []
        if not any(parts):
            return _quoted(value)
        for piece in parts:
            bracketed = piece.startswith("[") and piece.endswith("]")
            if _KEYS_OF_ONE_NAME.search(key) and (
                bracketed or re.fullmatch(r"[-\d]+[.e][-.\d]*", piece)
            ):
                pieces.append(_quoted(piece))
            elif bracketed:
                pieces.append(f"[{self._repair(key, piece[1:-1])}]" if piece[1:-1] else piece)
            elif takes_names and re.fullmatch(r"(?i)true|false|nan|-?inf|\d+(_\d+)+", piece):
                pieces.append(_quoted(piece))
            elif self._parses(piece) or (not takes_names and piece.split("(")[0] in self.functions):
                pieces.append(piece)
            else:
                pieces.append(_quoted(piece))
        return ",".join(pieces)

    def _parses(self, value: str) -> bool:
        try:
            self.grammar.parse_override(f"key={value}")
        except HydraException:
            return False
        return True


def _interval_as_text(key: str, sweep: Any) -> str:
    """An interval is one value of a run's config, for which that run searches."""
    from gdexp.solver.intervals import Interval  # Help does without the methods that it loads.

    if not key.startswith("optimizer."):
        raise GdexpError(
            f"{key} cannot be searched, since an interval is only for a number of the optimizer. "
            "Sweep over it with -m and a list, range or geomspace."
        )
    if unknown := sweep.tags - {"log"}:
        raise GdexpError(f"The interval of {key} has the tag {min(unknown)}. Only log is known.")
    return str(Interval(sweep.start, sweep.end, "log" in sweep.tags, isinstance(sweep.start, int)))


def literal(key: str, value: Any) -> str:
    """An override that sets exactly this value, with quotes only where they are needed."""
    if isinstance(value, list):
        return f"{key}=[{','.join(literal(key, item).partition('=')[2] for item in value)}]"
    if not isinstance(value, str):
        return f"{key}={'null' if value is None else str(value).lower()}"
    plain = re.fullmatch(r"(?!(?:null|true|false|nan|inf)$)[a-z][\w./-]*", value, re.A | re.I)
    escaped = value.replace("${", "\\${")
    return f"{key}={value if plain else _quoted(escaped)}"


def masked(words: list[str], secret_keys: set[str]) -> list[str]:
    """The words of a command line without the values of these keys, or any URI's password."""
    keys = (word.partition("=")[0] for word in words)
    return [
        f"{key}=***" if key.lstrip("+") in secret_keys else without_secrets(word)
        for key, word in zip(keys, words, strict=True)
    ]


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _split_at_commas(value: str) -> Iterator[str]:
    """Split at the commas outside brackets and quotes."""
    depth, start = 0, 0
    for token in re.finditer(r"""(?:^|(?<=[,\[(]))\s*("[^"]*"|'[^']*')|\\.|[][(){},]""", value):
        depth = max(0, depth + (token[0] in "[({") - (token[0] in "])}"))
        if token[0] == "," and not depth:
            yield value[start : token.start()]
            start = token.end()
    yield value[start:]


def choices(override: Override) -> list[Override]:
    """One plain override for each value of a sweep."""
    if not override.is_sweep_override():
        return [override]
    if not override.is_discrete_sweep():
        raise GdexpError(f"{override.input_line} has no list of values. Use range or geomspace.")
    key, sweep = override.get_key_element(), override.value()
    if isinstance(sweep, RangeSweep):
        _check_range(sweep, override)
    return [
        Override(
            override.type,
            override.key_or_group,
            ValueType.ELEMENT,
            value,
            override.package,
            f"{key}={Override._get_value_element_as_str(value)}",
        )
        for value in override.sweep_iterator()
    ]


def _check_range(sweep: RangeSweep, override: Override) -> None:
    """Refuse an endless or huge range before Hydra lists it, as it does to shuffle one."""
    if not sweep.step:
        raise GdexpError(f"The range in {override.input_line} has a step of 0. Give another.")
    if list(islice(sweep.range(), MOST_RUNS, MOST_RUNS + 1)):
        raise GdexpError(
            f"{override.input_line} asks for more than {MOST_RUNS:,} runs, which is the most "
            "that a sweep can have. Change the number of its values."
        )
