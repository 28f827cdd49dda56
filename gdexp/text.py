"""Numbers, paths and commands as people read and type them."""

import os
import re
import shlex
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

_LARGEST_IN_FULL = 1e5  # A smaller number is about as short without an exponent.
_LEAST_SIMILARITY = 0.7  # This allows about one wrong letter in four, and no unrelated name.
_MOST_CHOICES = 20
_MOST_COORDINATES = 6


def number(value: float, digits: int = 4) -> str:
    """A few significant digits and a short exponent: 1.818e-5."""
    text = f"{value:z.{digits}g}"  # With z, -0.0 is written 0.
    if "e+" in text and abs(value) < _LARGEST_IN_FULL:
        return f"{float(text):.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text)


def power(level: float) -> str:
    """A level of accuracy, which is a power of ten: 1e-4."""
    return f"{level:.0e}".replace("e-0", "e-")


def point(values: Iterable[float]) -> str:
    """A point's first coordinates, as in (1, 2.5, …)."""
    numbers = [number(value) for value in values]
    shown, left_out = numbers[:_MOST_COORDINATES], numbers[_MOST_COORDINATES:]
    return f"({', '.join(shown)}{', …' if left_out else ''})"


def amount(value: float) -> str:
    """A count in full, or a fraction to three digits: 1,500 or 0.25."""
    return f"{value:z,.0f}" if value == int(value) or value >= 100 else number(value, 3)


def count(value: float, noun: str) -> str:
    """An amount with its noun, as in 1 epoch or 1,500 epochs."""
    return f"{amount(value)} {noun}{'' if value == 1 else 's'}"


def command_line(words: Iterable[str]) -> str:
    """A command that can be pasted into this platform's shell."""

    def quote(word: str) -> str:
        if re.fullmatch(r"[\w@%+=:,./-]+", word):
            return word
        # Double quotes work in every shell, but a POSIX shell expands some signs inside them.
        if os.name == "nt" or not re.search(r'["$`\\!]', word):
            return '"' + word.replace('"', r"\"") + '"'
        return shlex.quote(word)

    return " ".join(map(quote, words))


def user_path(typed: str) -> Path:
    """A path as typed. Unlike `Path.expanduser`, this leaves a name like ~data.csv alone."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def without_secrets(text: str) -> str:
    """Mask the user information and the query of every URI in a text."""
    text = re.sub(r"(?<=://)(?!/)[^\s]*@", "***@", text)
    text = re.sub(r"[^\s/=:@]+:(?![\\/])[^\s@]+@", "***@", text)  # typed without its scheme
    return re.sub(r"(://(?!/)[^\s?]*\?)[^\s'\"]+", r"\1***", text)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names with commas, cutting a long list short."""
    items = [str(name) for name in names]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def suggestion(typed: str, known: Iterable[str]) -> str:
    """What to tell a user who typed an unknown name: the nearest known one, and the choices."""
    names = list(known)
    close = get_close_matches(typed, names, n=1, cutoff=_LEAST_SIMILARITY)
    guess = f"Did you mean {close[0]}? " if close else ""
    return f"{guess}Choose from: {listing(names, _MOST_CHOICES)}."


def number_text(value: float) -> str:
    """A number in full, without the .0 that would make 1 and 1.0 two labels."""
    return "" if value != value else repr(float(value)).removesuffix(".0")


def printable(text: str) -> str:
    """The text with a space in place of each control character."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
