"""From a dataset's settings, or from arrays, to a design that runs can share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gdexp.data.builtin import Sample, built_in
from gdexp.data.datasets import Dataset, File
from gdexp.data.in_memory import InMemoryTable, check_paired
from gdexp.data.recipe import Data, Input, Recipe
from gdexp.engine.arrays import Array
from gdexp.engine.design import Design
from gdexp.engine.memory import check_memory
from gdexp.errors import GdexpError
from gdexp.objectives.base import DataLoss


@dataclass(frozen=True)
class Prepared:
    design: Design
    recipe: Recipe
    notices: list[str]
    test: tuple[Array, Array] | None


def load(settings: Dataset, path: Path | None, objective: Any) -> Prepared:
    """`path` is where the file of a `File` dataset is."""
    two_classes = _classifies(objective)
    if isinstance(settings, File) and path:
        import pyarrow as pa

        from gdexp.data.selection import select
        from gdexp.tables.readers import read_table

        data = select(read_table(path, settings), settings, two_classes)
        pa.default_memory_pool().release_unused()
    else:
        sample = built_in(settings)
        if two_classes and not sample.classes:
            raise GdexpError(
                "objective=logistic needs two classes, and this dataset's target is a quantity. "
                "Use dataset=blobs, dataset=breast_cancer or a file."
            )
        data = _from_sample(sample if two_classes else sample._replace(classes=None), settings)
    return _split(data, settings, objective)


def _classifies(objective: Any) -> bool:
    return isinstance(objective, DataLoss) and objective.classifies


def from_arrays(x: InMemoryTable, y: InMemoryTable, settings: Dataset, objective: Any) -> Prepared:
    """Clean numbers are used where they lie, without a copy."""
    check_paired(x, y)
    two_classes = _classifies(objective)
    names = x.headings or [f"x{j}" for j in range(x.values.shape[1])]
    target, outcome = (y.headings or ["y"])[0], y.columns[0]
    target += " (target)" * (target in names)
    if outcome.dtype == bool and not two_classes:
        y, outcome = InMemoryTable(np.asarray(y.values, float), None), outcome.astype(float)
    if _are_clean(x, y) and not (two_classes and set(np.unique(outcome)) != {0, 1}):
        classes = ["0", "1"] if two_classes else None
        sample = Sample(
            np.asarray(x.values, float), np.asarray(outcome, float), names, target, classes
        )
        return _split(_from_sample(sample, settings, bool(x.headings)), settings, objective)

    from gdexp.data.selection import select
    from gdexp.tables.readers import table_in_memory

    table = table_in_memory(x.headings and [*names, target], [*x.columns, outcome])
    table.names[-1] = target
    choice = File(path="X", target=target, categorical=x.categorical, **vars(settings))
    return _split(select(table, choice, two_classes), settings, objective)


def _are_clean(x: InMemoryTable, y: InMemoryTable) -> bool:
    """Whether there is nothing to decide: all finite numbers, and no constant column."""
    if not (x.is_numeric and y.is_numeric) or len(set(x.headings or ())) < len(x.headings or ()):
        return False
    values = np.asarray(x.values)
    suspects = np.flatnonzero((values[:64] == values[0]).all(axis=0))
    with np.errstate(all="ignore"):
        finite = np.isfinite(values.sum() + np.asarray(y.values).sum())
    return bool(finite) and not any((values[:, j] == values[0, j]).all() for j in suspects)


def _from_sample(sample: Sample, settings: Dataset, named: bool = True) -> Data:
    inputs, columns = [Input(name) for name in sample.names], [*sample.names, sample.target]
    recipe = Recipe(
        inputs,
        sample.target,
        settings.intercept,
        settings.degree,
        sample.classes,
        [],
        columns,
        named,
    )
    check_memory(len(sample.y), recipe.width, "Lower the degree, or use fewer columns.")
    x = sample.x if settings.degree == 1 else recipe.features(list(sample.x.T), len(sample.y))
    return Data(x, sample.y, recipe, [])


def _split(data: Data, settings: Dataset, objective: Any) -> Prepared:
    x, y, test = data.x, data.y, None
    if settings.test_fraction:
        held = round(settings.test_fraction * len(y))
        if not 0 < held < len(y):
            raise GdexpError(
                f"dataset.test_fraction={settings.test_fraction} of {len(y):,} rows leaves one "
                "side of the split empty. Choose a fraction nearer to 0.5, or 0."
            )
        chosen = np.random.default_rng([settings.seed, 1]).permutation(len(y)) < held
        x, y, test = x[~chosen], y[~chosen], (x[chosen], y[chosen])
    design = Design(
        x,
        y,
        intercept=settings.intercept,
        standardize=settings.standardize,
        scale_target=isinstance(objective, DataLoss) and not objective.classifies,
    )
    return Prepared(design, data.recipe, data.notices, test)
