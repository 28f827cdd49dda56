"""A Python caller's X, y and weights as data to fit.

Clean numbers are used where they lie, without a copy. Anything else becomes a table, and gets the
same decisions as a file. The table readers are imported only then, because they are slow to load.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gdexp.data.classes import class_notices, numeric_classes
from gdexp.data.counters import names_a_counter
from gdexp.data.datasets import Dataset, File
from gdexp.data.in_memory import InMemoryTable, check_paired
from gdexp.data.origin import Origin
from gdexp.data.recipe import Data, Numbered
from gdexp.data.sample import Sample, from_sample
from gdexp.data.sums import sum_row
from gdexp.data.weights import check_weights, read_weights, weights_notice
from gdexp.engine.arrays import Array
from gdexp.engine.memory import check_memory
from gdexp.engine.threads import over_rows
from gdexp.errors import GdexpError

_WEIGHTS = "sample_weight"  # Messages and notices call an array of weights by its argument's name.
_FIRST_ROWS = 64  # Most columns vary within these, which spares a search for constant ones.


def from_memory(
    x: InMemoryTable,
    y: InMemoryTable,
    sample_weight: InMemoryTable | str | None,
    settings: Dataset,
    classifies: bool,
) -> Data:
    paired = {"y": y, _WEIGHTS: sample_weight}
    check_paired(x, {name: it for name, it in paired.items() if isinstance(it, InMemoryTable)})
    if isinstance(sample_weight, str):
        if not x.headings:
            raise GdexpError(
                f"sample_weight={sample_weight!r} names a column, but X has no column names. "
                "Pass a DataFrame, or the weights themselves."
            )
        return _as_table(x, y, sample_weight, settings, classifies)
    weights = None if sample_weight is None else _numeric_weights(sample_weight.columns[0])
    if x.is_sparse and settings.degree > 1:
        rows, width = x.values.shape
        check_memory(rows, width, "Powers need the table in full, so leave degree at 1.")
        x = x._replace(values=x.values.toarray())
    if x.is_sparse:
        return _sparse(x, y, weights, settings, classifies)
    if weights is None or (weights > 0).all():
        target = _clean_target(y.columns[0], classifies)
        if target and _is_clean(x, [] if classifies else [target[0]]):
            names = x.headings or Numbered(range(x.values.shape[1]))
            sample = Sample(np.asarray(x.values, float), target[0], names, _name(x, y), target[1])
            return _clean(sample, weights, settings, bool(x.headings))
    return _as_table(x, y, weights, settings, classifies)


def _name(x: InMemoryTable, y: InMemoryTable) -> str:
    """The target's name, which no column of X may share."""
    name = (y.headings or ["y"])[0]
    return f"{name} (target)" if name in (x.headings or ()) else name


def _has_dtype(column: Any, kinds: str) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in kinds


def _numeric_weights(column: Any) -> Array:
    """Checked weights, with NaN where one is missing."""
    if not _has_dtype(column, "fiub"):
        from gdexp.tables.typed import table_in_memory

        return read_weights(table_in_memory([_WEIGHTS], [column]), 0, [])
    weights = np.asarray(column, float)
    check_weights(weights, _WEIGHTS, Origin(None, range(len(weights))))
    return weights


def _clean(sample: Sample, weights: Array | None, settings: Dataset, named: bool) -> Data:
    """`weights` may include zeros, for rows that the sample no longer has."""
    data = from_sample(sample, settings, named)
    if sample.classes:
        data.notices.extend(class_notices(sample.y, sample.classes, sample.target))
    if weights is None:
        return data
    data.notices.append(weights_notice(weights, _WEIGHTS))
    counted = weights > 0
    return replace(data, weights=weights[counted], origin=Origin(None, np.flatnonzero(counted)))


def _sparse(
    x: InMemoryTable, y: InMemoryTable, weights: Array | None, settings: Dataset, classifies: bool
) -> Data:
    """A sparse matrix is used whole, but for its rows of weight 0."""
    rows, outcome = x.values, y.columns[0]
    if weights is not None:
        if np.isnan(weights).any():
            raise GdexpError("sample_weight has missing values. Give those rows the weight 0.")
        if not (counted := weights > 0).all():
            rows, outcome = rows[counted], outcome[counted]
    if not (target := _clean_target(outcome, classifies)):
        raise GdexpError("y has missing values or stray text. Leave those rows out of X and y.")
    sample = Sample(rows, target[0], Numbered(range(rows.shape[1])), _name(x, y), target[1])
    return _clean(sample, weights, settings, named=False)


def _as_table(
    x: InMemoryTable,
    y: InMemoryTable,
    weights: Array | str | None,
    settings: Dataset,
    classifies: bool,
) -> Data:
    """Put the target, and any array of weights, beside the columns of X, and select from that."""
    from gdexp.data.selection import select
    from gdexp.tables.typed import table_in_memory

    target, outcome = _name(x, y), y.columns[0]
    added, columns = {target: outcome if classifies else _as_amounts(outcome)}, x.columns
    weight: str | None
    if isinstance(weights, np.ndarray):
        weight = f"{_WEIGHTS} (given)" if _WEIGHTS in (*(x.headings or ()), target) else _WEIGHTS
        added[weight] = weights
    else:
        weight = weights
        if x.headings and weight in x.headings:
            j = x.headings.index(weight)
            columns[j] = _as_amounts(columns[j])
    table = table_in_memory(x.headings and [*x.headings, *added], [*columns, *added.values()])
    table.names[-len(added) :] = added
    keys: dict[str, Any] = vars(settings) | {"target": target, "sample_weight": weight}
    choice = File(path="X", categorical=x.categorical, **keys)
    # Whoever builds an array has chosen its columns, and a first that counts is often a time.
    data = select(table, choice if x.headings else replace(choice, drop_counters=False), classifies)
    if weight not in added:
        return data
    # The weights were no column of X, so new rows will not have them.
    return replace(data, recipe=replace(data.recipe, columns=table.names[:-1], weight=None))


def _as_amounts(column: Any) -> Any:
    """True and False as 1 and 0. A table would read them as words."""
    return column.astype(float) if column.dtype == bool else column


def _is_clean(x: InMemoryTable, targets: list[Array]) -> bool:
    """Whether there is nothing to decide: finite numbers, and no constant, counter or totals."""
    headings = x.headings or []
    if not x.is_numeric or len(set(headings)) < len(headings):
        return False
    values = np.asarray(x.values)
    if "" in headings or any(map(names_a_counter, headings)) or sum_row([values, *targets]):
        return False
    suspects = np.flatnonzero((values[:_FIRST_ROWS] == values[0]).all(axis=0))
    return _is_finite(values) and not any((values[:, j] == values[0, j]).all() for j in suspects)


def _is_finite(values: Array) -> bool:
    def has_finite_sum(span: slice) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(values[span].sum()))

    return all(over_rows(has_finite_sum, *values.shape))


def _clean_target(column: Any, classifies: bool) -> tuple[Array, list[str] | None] | None:
    """The target's numbers, or its classes and their labels. None if some row needs a decision."""
    if _has_dtype(column, "fiu" if classifies else "fiub"):
        values = np.asarray(column, float)
        if not np.isfinite(values).all():
            return None
        return numeric_classes(values) if classifies else (values, None)
    if not classifies:
        return None
    from gdexp.data.column_values import read_labels
    from gdexp.tables.typed import table_in_memory

    labels = read_labels(table := table_in_memory(["y"], [column]), 0, [])
    return None if table.notices or np.isnan(labels.codes).any() else (labels.codes, labels.levels)
