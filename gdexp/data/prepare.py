"""From a dataset's settings, or from arrays, to a design that runs can share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gdexp.core.compute import Array
from gdexp.core.design import Design
from gdexp.data.builtin import Sample, built_in
from gdexp.data.limits import check_memory
from gdexp.data.recipe import Data, Input, Recipe
from gdexp.errors import GdexpError
from gdexp.settings.datasets import Dataset, File
from gdexp.settings.objectives import LeastSquares, Logistic


@dataclass(frozen=True)
class Prepared:
    design: Design
    recipe: Recipe
    notices: list[str]
    test: tuple[Array, Array] | None


def load(settings: Dataset, path: Path | None, objective: Any) -> Prepared:
    """`path` is where the file of a `File` dataset is."""
    two_classes = isinstance(objective, Logistic)
    if isinstance(settings, File) and path:
        import pyarrow as pa

        from gdexp.data.readers import read_table
        from gdexp.data.selection import select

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


def from_arrays(x: Any, y: Any, settings: Dataset, objective: Any) -> Prepared:
    """Arrays, lists or pandas objects. Clean numbers are used where they lie, without a copy."""
    named = hasattr(x, "columns") or getattr(x, "name", None) is not None
    headings = None
    if named:
        x = x if hasattr(x, "columns") else x.to_frame()
        headings = [str(name) for name in x.columns]
    else:
        x = as_matrix(x)
    target = str(getattr(y, "name", None) or "y")
    y = y if hasattr(y, "name") else np.asarray(y)
    y = np.asarray(y)[:, 0] if np.shape(y)[1:] == (1,) else y
    if np.shape(y) != (len(x),) or not len(x):
        raise GdexpError(
            f"X has the shape {np.shape(x)} and y {np.shape(y)}. Give one y for each row of X, "
            "and at least one row."
        )
    two_classes = isinstance(objective, Logistic)
    if _are_clean(x, y) and not (two_classes and set(np.unique(y)) != {0, 1}):
        names = headings or [f"x{j}" for j in range(x.shape[1])]
        sample = Sample(np.asarray(x, float), np.asarray(y, float), names, target)
        sample = sample._replace(classes=["0", "1"] if two_classes else None)
        return _split(_from_sample(sample, settings, named), settings, objective)

    from gdexp.data.readers import table_in_memory
    from gdexp.data.selection import select

    columns = [column for _, column in x.items()] if named else list(x.T)
    table = table_in_memory("X", headings and [*headings, target], [*columns, y])
    table.names[-1] = target if target not in table.names[:-1] else table.names[-1]
    choice = File(path="X", target=table.names[-1], **vars(settings))
    return _split(select(table, choice, two_classes), settings, objective)


def as_matrix(x: Any) -> Any:
    """An array of rows; a flat one is a single column."""
    matrix = np.asarray(x)
    if matrix.ndim not in (1, 2) or not matrix.size:
        raise GdexpError(f"X has the shape {matrix.shape}. Give a table of rows and columns.")
    return matrix.reshape(len(matrix), -1)


def _are_clean(x: Any, y: Any) -> bool:
    """Whether there is nothing to decide: all finite numbers, and no constant column."""
    types = [*(x.dtypes if hasattr(x, "columns") else [x.dtype]), y.dtype]
    if not all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in types):
        return False
    if hasattr(x, "columns") and not x.columns.is_unique:
        return False
    x = np.asarray(x)
    suspects = np.flatnonzero((x[:64] == x[0]).all(axis=0))
    with np.errstate(all="ignore"):
        finite = np.isfinite(x.sum() + np.asarray(y).sum())
    return bool(finite) and not any((x[:, j] == x[0, j]).all() for j in suspects)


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
        scale_target=isinstance(objective, LeastSquares),
    )
    return Prepared(design, data.recipe, data.notices, test)
