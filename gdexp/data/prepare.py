"""From a dataset's settings, or from arrays, to a design that runs can share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gdexp.data.builtin import Sample, built_in
from gdexp.data.classes import MOST_CLASSES, checked, numeric_classes, with_positive
from gdexp.data.counters import names_a_counter
from gdexp.data.datasets import Dataset, File
from gdexp.data.in_memory import InMemoryTable, check_paired
from gdexp.data.recipe import Data, Input, Numbered, Recipe, has_powers
from gdexp.data.split import held_out
from gdexp.data.sums import sum_row
from gdexp.engine.arrays import Array
from gdexp.engine.design import Design
from gdexp.engine.memory import check_memory
from gdexp.engine.rows import Rows, is_sparse
from gdexp.errors import GdexpError
from gdexp.objectives.row_loss import RowLoss
from gdexp.redaction import on_record, screen_wordings


@dataclass(frozen=True)
class Prepared:
    design: Design
    recipe: Recipe
    notices: list[str]  # as they are recorded, without cells
    test: tuple[Rows, Array] | None
    screen_wordings: dict[str, str]  # of those notices that quote cells on the screen


def load(settings: Dataset, path: Path | None, objective: Any) -> Prepared:
    """`path` is where the file of a `File` dataset is."""
    classifies = _classifies(objective)
    if isinstance(settings, File) and path:
        return _split(
            with_positive(_from_file(settings, path, classifies), settings.positive),
            settings,
            objective,
        )
    sample = built_in(settings)
    if classifies and not sample.classes:
        raise GdexpError(
            "objective=logistic needs classes, and this dataset's target is a quantity. "
            "Use dataset=blobs, dataset=iris or a file."
        )
    data = _from_sample(sample if classifies else sample._replace(classes=None), settings)
    return _split(data, settings, objective)


def _classifies(objective: Any) -> bool:
    return isinstance(objective, RowLoss) and objective.classifies


def _from_file(settings: File, path: Path, classifies: bool) -> Data:
    import pyarrow as pa

    from gdexp.data.selection import select
    from gdexp.data.sparse import select_sparse
    from gdexp.tables.libsvm import SparseTable
    from gdexp.tables.readers import read_table

    table = read_table(path, settings, [] if settings.target is None else [settings.target])
    if isinstance(table, SparseTable):
        data = select_sparse(table, settings, classifies) or select(
            table.dense(), replace(settings, drop_sums=False), classifies
        )
        first, last = table.numbers[[0, -1]].tolist() if len(table.numbers) else (1, 0)
        data = replace(data, recipe=replace(data.recipe, libsvm_indices=[min(first, 1), last]))
    else:
        data = select(table, settings, classifies)
    del table
    pa.default_memory_pool().release_unused()
    return data


def from_arrays(
    x: InMemoryTable,
    y: InMemoryTable,
    settings: Dataset,
    objective: Any,
    positive: str | None = None,
) -> Prepared:
    data = _from_memory(x, y, settings, _classifies(objective))
    return _split(with_positive(data, positive), settings, objective)


def _from_memory(x: InMemoryTable, y: InMemoryTable, settings: Dataset, classifies: bool) -> Data:
    """Clean numbers are used where they lie, without a copy."""
    check_paired(x, y)
    rows, width = x.values.shape
    target, outcome = (y.headings or ["y"])[0], y.columns[0]
    target += " (target)" if target in (x.headings or ()) else ""
    sparse = not x.headings and is_sparse(x.values)
    if sparse and settings.degree > 1:
        check_memory(rows, width, "Powers need the table in full, so leave degree at 1.")
        x, sparse = x._replace(values=x.values.toarray()), False
    clean = _clean_target(outcome, classifies)
    if clean and (sparse or _is_clean(x, [] if classifies else [clean[0]])):
        names = x.headings or Numbered(range(width))
        values = x.values if sparse else np.asarray(x.values, float)
        data = _from_sample(
            Sample(values, clean[0], names, target, clean[1]), settings, bool(x.headings)
        )
        data.notices.extend(checked(clean[0], clean[1], target) if clean[1] else [])
        return data
    if sparse:
        raise GdexpError("y has missing values or stray text. Leave those rows out of X and y.")

    from gdexp.data.selection import select
    from gdexp.tables.typed import table_in_memory

    outcome = outcome.astype(float) if outcome.dtype == bool and not classifies else outcome
    table = table_in_memory(x.headings and [*x.headings, target], [*x.columns, outcome])
    table.names[-1] = target
    choice = File(path="X", target=target, categorical=x.categorical, **vars(settings))
    # Whoever builds an array has chosen its columns, and a first that counts is often a time.
    return select(table, choice if x.headings else replace(choice, drop_counters=False), classifies)


def _is_clean(x: InMemoryTable, targets: list[Array]) -> bool:
    """Whether there is nothing to decide: finite numbers, and no constant, counter or totals."""
    headings = x.headings or []
    if not x.is_numeric or len(set(headings)) < len(headings):
        return False
    values = np.asarray(x.values)
    if "" in headings or any(map(names_a_counter, headings)) or sum_row([values, *targets]):
        return False
    suspects = np.flatnonzero((values[:64] == values[0]).all(axis=0))
    with np.errstate(all="ignore"):
        finite = np.isfinite(values.sum())
    return bool(finite) and not any((values[:, j] == values[0, j]).all() for j in suspects)


def _clean_target(column: Any, classifies: bool) -> tuple[Array, list[str] | None] | None:
    """Its numbers, or its classes and their labels, unless some row needs a decision."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in (
        "fiu" if classifies else "fiub"
    ):
        values = np.asarray(column, float)
        if not np.isfinite(values).all():
            return None
        return numeric_classes(values) if classifies else (values, None)
    if not classifies:
        return None
    from gdexp.data.selection import read_labels
    from gdexp.tables.typed import table_in_memory

    labels = read_labels(table := table_in_memory(["y"], [column]), 0, [])
    return None if table.notices or np.isnan(labels.codes).any() else (labels.codes, labels.levels)


def _from_sample(sample: Sample, settings: Dataset, named: bool = True) -> Data:
    x, names, rows = sample.x, sample.names, len(sample.y)
    inputs = names if isinstance(names, Numbered) else [Input(name) for name in names]
    if settings.degree > 1:
        inputs = [replace(s, powers=has_powers(v)) for s, v in zip(inputs, x.T, strict=True)]
    shape = settings.intercept, settings.degree, sample.classes
    recipe = Recipe(inputs, sample.target, *shape, named=named, interactions=settings.interactions)
    stored, classes = x.nnz if is_sparse(x) else None, (sample.classes or [])[:MOST_CLASSES]
    check_memory(rows, recipe.width, "Lower the degree, or use fewer columns.", stored, classes)
    return Data(x if recipe.is_plain else recipe.features(list(x.T), rows), sample.y, recipe, [])


def _split(data: Data, settings: Dataset, objective: Any) -> Prepared:
    x, y, test = data.x, data.y, None
    if settings.test_fraction:
        chosen = held_out(y, settings, bool(data.recipe.classes))
        x, y, test = x[~chosen], y[~chosen], (x[chosen], y[chosen])
    design = Design(
        x,
        y,
        intercept=settings.intercept,
        standardize=settings.standardize,
        classes=len(data.recipe.classes or ()),
        scale_target=isinstance(objective, RowLoss) and objective.scales_with_target,
    )
    notices = list(dict.fromkeys(map(on_record, data.notices)))
    return Prepared(design, data.recipe, notices, test, screen_wordings(data.notices))
