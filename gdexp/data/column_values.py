"""Reading one column of a table as the target or as a feature."""

import numpy as np

from gdexp.data.classes import MOST_CLASSES
from gdexp.engine.arrays import Array
from gdexp.errors import GdexpError
from gdexp.tables.columns import (
    Labels,
    Missing,
    as_labels,
    as_numbers,
    kind_of,
    level_order,
    merge_spellings,
    normalized_label,
)
from gdexp.tables.table import Table

# Text with more levels than this is free text, such as names, and is no category.
MOST_LEVELS = 50
# A level should have two rows on average, but a tiny table may have this many levels anyway.
_LEVELS_IN_A_TINY_TABLE = 5
# Spellings are compared in Python, so a column is given up when even this many spellings of each
# level would leave too many levels.
_SPELLINGS_PER_LEVEL = 4


def read_labels(table: Table, j: int, missing: Missing) -> Labels:
    """The column as classes, in an order that ignores letter case."""
    labels = as_labels(table, j, missing)
    if len(labels.levels) > 2 and kind_of(table, j, missing) == "numbers":
        as_numbers(table, j, missing)  # A stray word gets its own message.
    if 2 < len(labels.levels) <= _SPELLINGS_PER_LEVEL * MOST_CLASSES:
        labels = merge_spellings(table, j, labels)
    ordered = sorted(labels.levels, key=lambda level: level_order(level.casefold()))
    return Labels(ordered, labels.among(ordered))


def read_target(table: Table, j: int, missing: Missing, classifies: bool) -> Array | Labels:
    if classifies:
        return read_labels(table, j, missing)
    if (kind := kind_of(table, j, missing)) not in ("numbers", "empty"):
        raise GdexpError(
            f"The target {table.names[j]} of {table.source} holds {kind}, not numbers. Name "
            "another column in dataset.target, or use objective=logistic for classes."
        )
    return as_numbers(table, j, missing)


def read_feature(
    table: Table, j: int, missing: Missing, categorical: bool, intercept: bool
) -> Array | Labels | str:
    """A column's values, or the reason to leave it out."""
    kind = kind_of(table, j, missing)
    if kind == "empty" or (kind not in ("numbers", "text") and not categorical):
        return kind
    if categorical or kind == "text":
        labels = as_labels(table, j, missing, na_is_level=kind == "text")
        if not categorical:
            if _is_free_text(labels):
                return "free text"
            labels = merge_spellings(table, j, labels)
        return "constant" if len(labels.levels) < 2 else labels
    numbers = as_numbers(table, j, missing)
    if not len(present := without_missing(numbers)):
        return "empty"
    return "constant" if is_useless_constant(present, intercept) else numbers


def _is_free_text(labels: Labels) -> bool:
    rows = int(np.isfinite(labels.codes).sum())
    most = min(MOST_LEVELS, max(rows / 2, min(rows - 1, _LEVELS_IN_A_TINY_TABLE), 2))
    if len(labels.levels) > _SPELLINGS_PER_LEVEL * most:
        return True
    return len(set(map(normalized_label, labels.levels))) > most


def without_missing(numbers: Array) -> Array:
    return numbers[~np.isnan(numbers)] if np.isnan(numbers).any() else numbers


def is_useless_constant(values: Array, intercept: bool) -> bool:
    """Whether a column is constant, and is not standing in for the intercept."""
    constant = values[0] == values[-1] and (values == values[0]).all()
    return bool(constant and (intercept or not values[0]))
