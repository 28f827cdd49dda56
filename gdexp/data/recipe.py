"""How named columns become features. It is stored with θ, so that new rows get the same."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, blocks
from gdexp.engine.rows import Rows
from gdexp.engine.threads import over_rows


@dataclass(frozen=True)
class Input:
    name: str
    levels: list[str] | None = None  # None for numbers
    baseline: int = 1  # how many leading levels get no indicator
    percent: bool = False  # whether 20% was read as 20
    powers: bool = True  # False for two values, whose powers would add nothing


class Numbered(Sequence[Input]):
    """Plain numeric columns x0, x1, …, of which there may be millions."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        return Input(f"x{self.numbers[index]}")


@dataclass(frozen=True)
class Recipe:
    inputs: Sequence[Input]
    target: str
    intercept: bool
    degree: int
    classes: list[str] | None = None  # the labels of 0, 1, …
    na_values: list[str | float] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # of the training table, if there were others
    named: bool = True  # whether that table had a header
    decimal_comma: bool = False  # and whether it wrote 1,5 for one and a half
    interactions: bool = False

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recipe":
        inputs = stored["inputs"]
        plain = isinstance(inputs, dict)
        return replace(
            cls(**stored), inputs=Numbered(**inputs) if plain else [Input(**i) for i in inputs]
        )

    def to_json(self) -> dict[str, Any]:
        inputs = self.inputs
        plain = isinstance(inputs, Numbered) and {"numbers": list(inputs.numbers)}
        stored = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return stored | {"inputs": plain or [vars(source) for source in inputs]}

    @property
    def is_plain(self) -> bool:
        """Whether the features are the inputs as they are."""
        numeric = isinstance(self.inputs, Numbered) or not any(s.levels for s in self.inputs)
        return self.degree == 1 and numeric

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        """For each feature, the inputs of which it is the product. An indicator has its input."""
        terms: list[tuple[int, ...]] = []
        for j, source in enumerate(self.inputs):
            if source.levels:
                terms += [(j,)] * (len(source.levels) - source.baseline)
            else:
                highest = self.degree if source.powers and not self.interactions else 1
                terms += [(j,) * power for power in range(1, highest + 1)]
        numeric = [j for j, source in enumerate(self.inputs) if not source.levels]
        products: list[tuple[int, ...]] = [(j,) for j in numeric]
        for _ in range(self.degree - 1 if self.interactions else 0):
            products = [
                (*term, j)
                for term in products
                for j in numeric
                if j > term[-1] or (j == term[-1] and self.inputs[j].powers)
            ]
            terms += products
        return terms

    @property
    def width(self) -> int:
        """The number of features, the intercept aside. It is known before any is made."""
        if self.is_plain:
            return len(self.inputs)
        indicators, by_degree = 0, [1] + [0] * self.degree
        for source in self.inputs:
            highest = self.degree if source.powers else 1
            if source.levels:
                indicators += len(source.levels) - source.baseline
            elif self.interactions:
                by_degree = [
                    sum(by_degree[max(d - highest, 0) : d + 1]) for d in range(self.degree + 1)
                ]
            else:
                by_degree[1] += highest
        return indicators + sum(by_degree[1:])

    @cached_property
    def names(self) -> list[str]:
        """A name for each entry of θ, or of each of its rows."""
        names = ["intercept"] if self.intercept else []
        if isinstance(self.inputs, Numbered) and self.is_plain:
            return names + [f"x{number}" for number in self.inputs.numbers]
        for term, code in self._coded_terms():
            if levels := self.inputs[term[0]].levels:
                names.append(f"{self.inputs[term[0]].name}={levels[code]}")
            else:
                factors = ((self.inputs[j].name, power) for j, power in Counter(term).items())
                names.append("*".join(name if k == 1 else f"{name}^{k}" for name, k in factors))
        return names

    def _coded_terms(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """Each term, with the level that it indicates if its input has levels."""
        seen: Counter[tuple[int, ...]] = Counter()
        for term in self.terms:
            yield term, self.inputs[term[0]].baseline + seen[term]
            seen[term] += 1

    def features(self, columns: Sequence[Array], rows: int) -> Array:
        """The feature matrix, from each input's numbers or level indices."""
        out = np.empty((rows, self.width))

        def fill(span: slice) -> None:
            # Blocks that fit the cache make turning columns into rows several times faster.
            for block in blocks(span, max(2048, 2**16 // out.shape[1])):
                with np.errstate(over="ignore", invalid="ignore"):
                    out[block] = np.array(list(self._expand(columns, block))).T

        if out.size:
            over_rows(fill, rows, min(out.shape[1], rows // 100))
        return out

    def _expand(self, columns: Sequence[Array], block: slice) -> Iterator[Any]:
        if self.is_plain:
            yield from (column[block] for column in columns)
            return
        made: dict[tuple[int, ...], Any] = {}
        for term, code in self._coded_terms():
            values = columns[term[-1]][block]
            made[term] = made[term[:-1]] * values if term[:-1] else values
            yield values == code if self.inputs[term[0]].levels else made[term]


def has_powers(values: Array) -> bool:
    """Whether a column has more than two values."""
    return bool(((values != values.min()) & (values != values.max())).any())


@dataclass(frozen=True)
class Data:
    """Features and target, how they were made, and what was decided on the way."""

    x: Rows
    y: Array
    recipe: Recipe
    notices: list[str]
