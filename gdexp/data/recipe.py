"""How named columns become features. It is stored with θ, so that new rows get the same."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from gdexp.data.origin import Origin
from gdexp.engine.arrays import Array, Mask, blocks
from gdexp.engine.rows import Rows
from gdexp.engine.threads import over_rows
from gdexp.objectives.links import Link

# Blocks that fit the cache make turning columns into rows several times faster. Each block costs
# a NumPy call for every feature, which is only repaid by enough rows. A power of two would
# make the columns of a block evict each other from the cache.
_BLOCK_CELLS, _FEWEST_BLOCK_ROWS = 60_000, 2000
# For the same reason, threads gain nothing from more features than one for this many rows.
_ROWS_PER_FEATURE = 100


@dataclass(frozen=True)
class Input:
    """A column of the user's table that the fit reads."""

    name: str
    levels: list[str] | None = None  # A category has levels, and a column of numbers has None.
    baseline: int = 1  # This many leading levels get no indicator.
    percent: bool = False  # Whether 20% was read as 20.
    powers: bool = True  # A column of two values gets no powers, since they would add nothing.


class Factor(NamedTuple):
    """A numeric input, or the indicator of one level of an input."""

    input: int
    level: int | None = None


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
    classes: list[str] | None = None  # The labels of the classes 0, 1, …
    na_values: list[str | float] = field(default_factory=list)
    # Every column of the training table. It is empty if that had only the inputs and the target.
    columns: list[str] = field(default_factory=list)
    named: bool = True  # Whether the training table had a header.
    decimal_comma: bool = False  # Whether it wrote 1,5 for one and a half.
    interactions: bool = False
    # Whether indicators enter the interactions. A recipe of format 1 or 2 lacks it, and they don't.
    cross_categories: bool = False
    libsvm_indices: list[int] | None = None  # The first and the last index of a LIBSVM table.
    link: Link = "identity"  # It is stored, so that a run predicts without its loss's code.
    weight: str | None = None  # The one of `columns` that held the sample weights.

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recipe":
        inputs = stored["inputs"]
        plain = isinstance(inputs, dict)
        if plain and stored["target"] == "label" and "libsvm_indices" not in stored:
            # Format 2 did not store the range of a LIBSVM table's indices.
            numbers = inputs["numbers"]
            stored = stored | {"libsvm_indices": [min(numbers[0], 1), numbers[-1]]}
        if stored.get("classes") and "link" not in stored:
            # Before the link was stored, the only classifier was logistic regression.
            stored = stored | {"link": "logit"}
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

    @property
    def has_percents(self) -> bool:
        return not isinstance(self.inputs, Numbered) and any(s.percent for s in self.inputs)

    @cached_property
    def factors(self) -> list[Factor]:
        return [
            Factor(j, level)
            for j, source in enumerate(self.inputs)
            for level in (range(source.baseline, len(source.levels)) if source.levels else [None])
        ]

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        """For each feature, the positions in `factors` of those whose product it is."""
        terms: list[tuple[int, ...]] = []
        for k in range(len(self.factors)):
            highest = self.degree if self._has_powers(k) and not self.interactions else 1
            terms += [(k,) * power for power in range(1, highest + 1)]
        # Products leave out a first level even where it has an indicator, as it would add nothing.
        crossed = [
            k
            for k, (_, level) in enumerate(self.factors)
            if level is None or (self.cross_categories and level > 0)
        ]
        owners = [self.factors[k].input for k in crossed]

        def extensions(last: int) -> list[int]:
            later = crossed[bisect_right(owners, self.factors[last].input) :]
            return [last, *later] if self._has_powers(last) else later

        products: list[tuple[int, ...]] = [(k,) for k in crossed]
        for _ in range(self.degree - 1 if self.interactions else 0):
            products = [(*term, k) for term in products for k in extensions(term[-1])]
            terms += products
        return terms

    def _has_powers(self, factor: int) -> bool:
        source = self.inputs[self.factors[factor].input]
        return source.powers and not source.levels

    @property
    def width(self) -> int:
        """The number of features, the intercept aside. It is known before any is made."""
        if self.is_plain:
            return len(self.inputs)
        # `by_degree` counts the products of each degree, and `uncrossed` the other features.
        uncrossed, by_degree = 0, [1] + [0] * self.degree
        for source in self.inputs:
            highest = self.degree if source.powers else 1
            if source.levels:
                crossed = (
                    len(source.levels) - 1 if self.interactions and self.cross_categories else 0
                )
                uncrossed += len(source.levels) - source.baseline - crossed
                by_degree = [1, *(own + crossed * lower for lower, own in pairwise(by_degree))]
            elif self.interactions:
                by_degree = [
                    sum(by_degree[max(d - highest, 0) : d + 1]) for d in range(self.degree + 1)
                ]
            else:
                uncrossed += highest
        return uncrossed + sum(by_degree[1:])

    @cached_property
    def names(self) -> list[str]:
        """A name for each entry of θ, or for each of its columns if it has a row for each class."""
        names = ["intercept"] if self.intercept else []
        if isinstance(self.inputs, Numbered) and self.is_plain:
            return names + [f"x{number}" for number in self.inputs.numbers]
        return names + ["*".join(starmap(self._name, Counter(term).items())) for term in self.terms]

    def _name(self, factor: int, power: int) -> str:
        j, level = self.factors[factor]
        source = self.inputs[j]
        if source.levels and level is not None:
            return f"{source.name}={source.levels[level]}"
        return source.name if power == 1 else f"{source.name}^{power}"

    def features(self, columns: Sequence[Array], rows: int) -> Array:
        """The feature matrix, from each input's numbers or level indices."""
        out = np.empty((rows, self.width))

        def fill(span: slice) -> None:
            for block in blocks(span, max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // out.shape[1])):
                with np.errstate(over="ignore", invalid="ignore"):
                    out[block] = np.array(list(self._expand(columns, block))).T

        if out.size:
            over_rows(fill, rows, min(out.shape[1], rows // _ROWS_PER_FEATURE))
        return out

    def _expand(self, columns: Sequence[Array], block: slice) -> Iterator[Any]:
        if self.is_plain:
            yield from (column[block] for column in columns)
            return
        made: dict[tuple[int, ...], Any] = {}
        for term in self.terms:
            j, level = self.factors[term[-1]]
            values = columns[j][block] if level is None else columns[j][block] == level
            made[term] = made[term[:-1]] * values if term[:-1] else values
            yield made[term]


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
    origin: Origin
    weights: Array | None = None  # The sample weights, which are all above 0.

    def of_rows(self, kept: Mask) -> "Data":
        weights = None if self.weights is None else self.weights[kept]
        origin = self.origin.of_rows(kept)
        return replace(self, x=self.x[kept], y=self.y[kept], origin=origin, weights=weights)
