"""Reading a typed formula. It is put together from SymPy's objects, and never runs as code."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Any, NoReturn

import sympy

from gdexp.errors import GdexpError

_FUNCTIONS = {
    name: getattr(sympy, name)
    for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "exp", "log", "sqrt")
} | {"ln": sympy.log, "abs": sympy.Abs, "arctan": sympy.atan}
_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_GREEK = "alpha", "beta", "gamma", "theta", "lambda", "sigma", "omega", "mu"
_RAISED, _LOWERED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-"
_SIGNS = str.maketrans("−–×·⋅÷[]{}【】。", "--***/()()().")
_NAME = r"[^\W\d]\w*"
_HEAD = re.compile(rf"\s*{_NAME}\s*(?:\((\s*{_NAME}\s*(?:,\s*{_NAME}\s*)*)\))?\s*=")
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_MOST_DEPTH, _MOST_POWER = 30, 1000


@lru_cache(64)
def parse(typed: str) -> tuple[Any, list[Any]]:
    """The expression, and its variables in alphabetical order."""
    text = re.sub(f"[{_RAISED}]+", lambda raised: f"^({raised[0]})", typed)
    text = unicodedata.normalize("NFKC", text.translate(str.maketrans(_RAISED, _LOWERED)))
    parser = _Parser(text.translate(_SIGNS).replace("**", "^"))
    expression = parser.sum()
    if parser.token:
        parser.fail("has nothing to open it" if parser.token == ")" else "is out of place")
    if not expression.free_symbols:
        raise GdexpError(
            f"objective.f={typed} has no variable to descend in. Write one, such as x."
        )

    def alphabetical(name: str) -> list[Any]:
        return [
            part.zfill(20) if part.isdigit() else part.lower() for part in re.split(r"(\d+)", name)
        ]

    return expression, [
        parser.variables[name] for name in sorted(parser.variables, key=alphabetical)
    ]


class _Parser:
    def __init__(self, text: str) -> None:
        head = _HEAD.match(text)
        self.declared = re.findall(_NAME, head[1]) if head and head[1] else []
        self.variables = {name: sympy.Symbol(name, real=True) for name in self.declared}
        words = sorted([*self.declared, *_FUNCTIONS, "pi"], key=len, reverse=True)
        letter = rf"(?:{'|'.join(_GREEK)}|[^\W\d_])(?:_?[0-9]+)?"
        self.tokens = re.compile(rf"\s*({_NUMBER}|{'|'.join(words)}|{letter}|\S|$)")
        self.text, self.end, self.depth, self.in_bars = text, head.end() if head else 0, 0, False
        self.start, self.token = 0, ""
        self.advance()

    def advance(self) -> str:
        found, left = self.tokens.match(self.text, self.end), self.token
        assert found
        self.token, (self.start, self.end) = found[1], found.span(1)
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

    def sum(self) -> Any:
        terms = [self.product()]
        while self.token in ("+", "-"):
            terms.append(self.product())
        return sympy.Add(*terms)

    def product(self) -> Any:
        value = self.signed()
        while self.token and self.token not in "+-)" and not (self.token == "|" and self.in_bars):
            start, sign = self.start, self.advance() if self.token in "*/" else ""
            if not sign and re.match(_NUMBER, self.token):
                self.fail("needs a sign before it, such as * or ^")
            factor = self.signed()
            if sign == "/" and factor.is_zero:
                self.fail("divides by zero", start)
            value = value / factor if sign == "/" else value * factor
        return value

    def signed(self) -> Any:
        self.depth += 1
        if self.depth > _MOST_DEPTH:
            self.fail("is nested too deeply")
        if self.token in ("+", "-"):
            value = -self.signed() if self.advance() == "-" else self.signed()
        else:
            start, value = self.start, self.atom()
            if self.token == "^":
                self.advance()
                value = self.power(value, self.signed(), start)
            value = self.real(value, start)
        self.depth -= 1
        return value

    def power(self, base: Any, exponent: Any, start: int) -> Any:
        if exponent.is_number and abs(exponent) > _MOST_POWER:
            self.fail(f"has a power above {_MOST_POWER:,}", start)
        whole = exponent.is_number and float(exponent).is_integer()
        return base ** (int(exponent) if whole else exponent)

    def real(self, value: Any, start: int) -> Any:
        """A part without variables becomes a float, so that SymPy never works it out exactly."""
        if not value.is_number:
            if value.has(sympy.I, sympy.zoo, sympy.nan):
                self.fail("is no real number", start)
            return value
        if not (value.is_real and abs(value) < 1e300):
            self.fail("is too large, or no real number", start)
        return sympy.Float(float(value), 17)

    def atom(self) -> Any:
        start, token = self.start, self.token
        if re.match(_NUMBER, token):
            return self.real(sympy.Float(float(self.advance()), 17), start)
        if token == "√":
            self.advance()
            return sympy.sqrt(self.signed())
        if token in ("(", "|"):
            outer, self.in_bars = self.in_bars, self.advance() == "|"
            inner = self.sum()
            if self.token != ("|" if self.in_bars else ")"):
                self.fail("is never closed", start)
            self.advance()
            self.in_bars = outer
            return sympy.Abs(inner) if token == "|" else inner
        if token in _FUNCTIONS and token not in self.declared:
            self.advance()
            if self.token != "(":
                self.fail(f"needs brackets, as in {token}(x)", start)
            return _FUNCTIONS[token](self.atom())
        if not token[:1].isalpha() and token not in self.declared:
            self.fail("is where a number or a variable should be")
        return self.name()

    def name(self) -> Any:
        """Letters side by side are a product, as in 2xy, unless they look like a word."""
        token = self.token
        if token in _CONSTANTS and token not in self.declared:
            return sympy.Float(_CONSTANTS[self.advance()], 17)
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
        return self.variables.setdefault(self.advance(), sympy.Symbol(token, real=True))
