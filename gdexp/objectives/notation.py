"""Reading a typed formula. It becomes a list of operations, and its text never runs as code."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NoReturn, TypeGuard

from gdexp.errors import GdexpError
from gdexp.objectives.expression import FUNCTIONS, Expression, Term, Value

_FUNCTIONS = {name: name for name in FUNCTIONS} | {"ln": "log", "arctan": "atan"}
_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_GREEK = "alpha", "beta", "gamma", "theta", "lambda", "sigma", "omega", "mu"
_RAISED, _LOWERED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-"
_SIGNS = str.maketrans("−–×·⋅÷[]{}【】。", "--***/()()().")
_NAME = r"[^\W\d]\w*"
_HEAD = re.compile(rf"\s*{_NAME}\s*(?:\((\s*{_NAME}\s*(?:,\s*{_NAME}\s*)*)\))?\s*=")
_NUMBER = r"(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_AFTER_PRODUCT = "", "+", "-", ")", ",", ".."
_MOST_DEPTH, _MOST_POWER = 30, 1000
_MOST_TOKENS = 50_000  # with every sum written out. More would take seconds to read.


@lru_cache(64)
def parse(typed: str) -> Expression:
    """The expression, with its variables in alphabetical order."""
    text = re.sub(f"[{_RAISED}]+", lambda raised: f"^({raised[0]})", typed)
    text = unicodedata.normalize("NFKC", text.translate(str.maketrans(_RAISED, _LOWERED)))
    parser = _Parser(text.translate(_SIGNS).replace("**", "^"))
    expression = parser.expression
    expression.result = parser.sum()
    if parser.token:
        parser.fail("has nothing to open it" if parser.token == ")" else "is out of place")
    if not isinstance(expression.result, Term):
        raise GdexpError(
            f"objective.f={typed} has no variable to descend in. Write one, such as x."
        )

    def alphabetical(name: str) -> list[Any]:
        return [
            part.zfill(20) if part.isdigit() else part.lower() for part in re.split(r"(\d+)", name)
        ]

    names = sorted(expression.variables, key=alphabetical)
    expression.variables = {name: expression.variables[name] for name in names}
    return expression


def _is_whole(value: Value | None) -> TypeGuard[float]:
    return isinstance(value, float) and value.is_integer()


class _Parser:
    def __init__(self, text: str) -> None:
        head = _HEAD.match(text)
        self.declared = re.findall(_NAME, head[1]) if head and head[1] else []
        self.expression = Expression()
        self.apply = self.expression.apply
        for name in self.declared:
            self.expression.variable(name)
        words = sorted([*self.declared, *_FUNCTIONS, "pi", "sum"], key=len, reverse=True)
        letter = rf"(?:{'|'.join(_GREEK)}|[^\W\d_])(?:_?[0-9]+)?"
        self.tokens = re.compile(rf"\s*(\.\.|{_NUMBER}|{'|'.join(words)}|{letter}|\S|$)")
        self.text, self.end, self.depth, self.in_bars = text, head.end() if head else 0, 0, False
        self.start, self.token, self.tokens_read = 0, "", 0
        self.indices: dict[str, Value] = {}  # of the sums that are open, with their present values
        self.advance()

    def advance(self) -> str:
        found, left = self.tokens.match(self.text, self.end), self.token
        assert found
        self.token, (self.start, self.end) = found[1], found.span(1)
        self.tokens_read += 1
        return left

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        at = self.start if at is None else at
        rest = self.text[at : at + 12]
        what = (
            f"'{rest}' after '{self.text[max(at - 20, 0) : at]}'"
            if at
            else f"'{rest}' at its start"
        )
        raise GdexpError(f"Cannot read objective.f: {what if rest else 'its end'} {problem}.")

    def sum(self) -> Value:
        value = self.product()
        while self.token in ("+", "-"):
            start, sign = self.start, self.advance()
            value = self.real(self.apply(sign, value, self.product()), start)
        return value

    def product(self) -> Value:
        value = self.signed()
        while self.token not in _AFTER_PRODUCT and not (self.token == "|" and self.in_bars):
            start, sign = self.start, self.advance() if self.token in "*/" else ""
            if not sign and re.match(_NUMBER, self.token):
                self.fail("needs a sign before it, such as * or ^")
            factor = self.signed()
            if sign == "/" and factor == 0:
                self.fail("divides by zero", start)
            value = self.real(self.apply(sign or "*", value, factor), start)
        return value

    def signed(self) -> Value:
        self.depth += 1
        if self.depth > _MOST_DEPTH:
            self.fail("is nested too deeply")
        if self.token in ("+", "-"):
            sign, value = self.advance(), self.signed()
            value = self.apply("*", -1.0, value) if sign == "-" else value
        else:
            start, value = self.start, self.atom()
            if self.token == "^":
                self.advance()
                value = self.power(value, self.signed(), start)
            value = self.real(value, start)
        self.depth -= 1
        return value

    def power(self, base: Value, exponent: Value, start: int) -> Value:
        if not isinstance(exponent, Term) and abs(exponent) > _MOST_POWER:
            self.fail(f"has a power above {_MOST_POWER:,}", start)
        return self.apply("^", base, exponent)

    def real(self, value: Value, start: int) -> Value:
        """A part without variables is worked out at once, and must be an ordinary number."""
        if not (isinstance(value, Term) or abs(value) < 1e300):
            self.fail("is too large, or no real number", start)
        return value

    def atom(self) -> Value:
        start, token = self.start, self.token
        if re.match(_NUMBER, token):
            return self.real(float(self.advance()), start)
        if token == "√":
            self.advance()
            return self.apply("sqrt", self.signed())
        if token in ("(", "|"):
            outer, self.in_bars = self.in_bars, self.advance() == "|"
            inner = self.sum()
            if self.token != ("|" if self.in_bars else ")"):
                self.fail("is never closed", start)
            self.advance()
            self.in_bars = outer
            return self.apply("abs", inner) if token == "|" else inner
        if token in self.indices:
            return self.indices[self.advance()]
        if token == "sum" and token not in self.declared:
            return self.indexed_sum()
        if token in _FUNCTIONS and token not in self.declared:
            self.advance()
            if self.token != "(":
                self.fail(f"needs brackets, as in {token}(x)", start)
            return self.apply(_FUNCTIONS[token], self.atom())
        if not token[:1].isalpha() and token not in self.declared:
            self.fail("is where a number or a variable should be")
        return self.name()

    def indexed_sum(self) -> Value:
        """`sum(i=1..3, y=(5, 7, 8), TERM)`, in which TERM is read once for each i and its y."""
        start, outer, lists = self.start, self.indices, {}
        self.advance()
        is_open = self.advance() == "("
        while is_open and self.token[:1].isalpha() and self.text[self.end :].lstrip()[:1] == "=":
            name, _ = self.advance(), self.advance()
            lists[name] = self.index_values()
            is_open = self.advance() == ","
        if not (is_open and lists):
            self.fail("needs an index and a term, as in sum(i=1..10, (x - i)^2)", start)
        if len(lengths := {len(values) for values in lists.values()}) > 1:
            self.fail(f"has lists of {min(lengths)} and of {max(lengths)} values", start)
        total: Value = 0.0
        term_start, outer_bars, self.in_bars = self.start, self.in_bars, False
        for values in zip(*lists.values(), strict=True):
            if self.tokens_read > _MOST_TOKENS:
                self.fail("has too many terms. Use fewer, or fit a table with dataset=file", start)
            self.indices, self.end = outer | dict(zip(lists, values, strict=True)), term_start
            self.advance()
            total = self.real(self.apply("+", total, self.sum()), start)
        self.indices, self.in_bars = outer, outer_bars
        if self.advance() != ")":
            self.fail("is never closed", start)
        return total

    def index_values(self) -> Sequence[Value]:
        """A list in brackets, or the whole numbers `first..last`."""
        start, problem = self.start, "is no range such as 1..10, and no list such as (2, 0.5)"
        if self.token == "(":
            self.advance()
            values = [self.sum()]
            while (sign := self.advance()) == ",":
                values.append(self.sum())
            if sign != ")":
                self.fail(problem, start)
            return values
        first = self.sum()
        last = self.sum() if self.advance() == ".." else None
        if not (_is_whole(first) and _is_whole(last) and first <= last):
            self.fail(problem, start)
        return [first + k for k in range(min(int(last - first), _MOST_TOKENS) + 1)]

    def name(self) -> Value:
        """Letters side by side are a product, as in 2xy, unless they look like a word."""
        token = self.token
        if token in _CONSTANTS and token not in self.declared:
            return _CONSTANTS[self.advance()]
        if self.declared and token not in self.declared:
            self.fail(f"is none of the variables {', '.join(self.declared)}")
        run = re.match(r"[^\W\d_]*\(?", self.text[self.start :])
        letters = re.sub(
            "|".join([*(rf"{f}\(" for f in _FUNCTIONS), *_GREEK, "pi"]), "", run[0] if run else ""
        )
        if not self.declared and (
            len(letters) > 3 or (len(letters) == 3 and "(" in letters and letters[:2] != "xy")
        ):
            self.fail(
                f"is no known function ({', '.join(_FUNCTIONS)}). For a longer variable, start "
                "with f(name)=, and for a product write *"
            )
        return self.expression.variable(self.advance())
