"""Clean numbers, from a built-in dataset or a caller's arrays, about which nothing is decided."""

from dataclasses import replace
from typing import NamedTuple

from gdexp.data.classes import MOST_CLASSES
from gdexp.data.datasets import Dataset
from gdexp.data.origin import Origin
from gdexp.data.recipe import Data, Input, Numbered, Recipe, has_powers
from gdexp.engine.arrays import Array
from gdexp.engine.memory import check_memory
from gdexp.engine.rows import Rows, is_sparse


class Sample(NamedTuple):
    x: Rows
    y: Array
    names: list[str] | Numbered
    target: str = "y"
    classes: list[str] | None = None


def from_sample(sample: Sample, settings: Dataset, named: bool = True) -> Data:
    """Every column is a feature. `named` says whether the names are the user's own."""
    x, names, rows = sample.x, sample.names, len(sample.y)
    inputs = names if isinstance(names, Numbered) else [Input(name) for name in names]
    if settings.degree > 1:
        inputs = [replace(s, powers=has_powers(v)) for s, v in zip(inputs, x.T, strict=True)]
    shape = settings.intercept, settings.degree, sample.classes
    recipe = Recipe(inputs, sample.target, *shape, named=named, interactions=settings.interactions)
    stored, classes = x.nnz if is_sparse(x) else None, (sample.classes or [])[:MOST_CLASSES]
    check_memory(rows, recipe.width, "Lower the degree, or use fewer columns.", stored, classes)
    features = x if recipe.is_plain else recipe.features(list(x.T), rows)
    return Data(features, sample.y, recipe, [], Origin(None, range(rows)))
