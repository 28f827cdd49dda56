"""How named columns become features. It is stored with θ, so that new rows get the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, blocks
from gdexp.engine.threads import over_rows


@dataclass(frozen=True)
class Input:
    name: str
    levels: list[str] | None = None  # None for numbers
    baseline: int = 1  # how many leading levels get no indicator
    percent: bool = False  # whether 20% was read as 20


@dataclass(frozen=True)
class Recipe:
    inputs: list[Input]
    target: str
    intercept: bool
    degree: int
    classes: list[str] | None = None  # the labels of 0 and 1
    na_values: list[str | float] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # of the training table, in order
    named: bool = True  # whether that table had a header
    decimal_comma: bool = False  # and whether it wrote 1,5 for one and a half

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recipe":
        return replace(cls(**stored), inputs=[Input(**entry) for entry in stored["inputs"]])

    @property
    def names(self) -> list[str]:
        """A name for each entry of θ."""
        names = ["intercept"] * self.intercept
        for source in self.inputs:
            if source.levels is None:
                names += [source.name, *(f"{source.name}^{k}" for k in range(2, self.degree + 1))]
            else:
                names += [f"{source.name}={level}" for level in source.levels[source.baseline :]]
        return names

    @property
    def width(self) -> int:
        """The number of features, the intercept aside."""
        return sum(
            self.degree if source.levels is None else len(source.levels) - source.baseline
            for source in self.inputs
        )

    def features(self, columns: Sequence[Array], rows: int) -> Array:
        """The feature matrix, from each input's numbers or level indices."""
        out = np.empty((rows, self.width))

        def fill(span: slice) -> None:
            # Blocks that fit the cache make turning columns into rows several times faster.
            for block in blocks(span, max(2048, 2**16 // out.shape[1])):
                with np.errstate(over="ignore"):
                    out[block] = np.array(list(self._expand(columns, block))).T

        if out.size:
            list(over_rows(fill, rows, min(out.shape[1], rows // 100)))
        return out

    def _expand(self, columns: Sequence[Array], block: slice) -> Iterator[Any]:
        for source, column in zip(self.inputs, columns, strict=True):
            values = power = column[block]
            if source.levels is None:
                yield values
                for _ in range(self.degree - 1):
                    yield (power := power * values)
            else:
                yield from (values == code for code in range(source.baseline, len(source.levels)))


@dataclass(frozen=True)
class Data:
    """Features and target, how they were made, and what was decided on the way."""

    x: Array
    y: Array
    recipe: Recipe
    notices: list[str]
