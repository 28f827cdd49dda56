"""Choosing the columns and rows of a LIBSVM table, which stays sparse."""

import numpy as np

from gdexp.data.classes import class_notices, numeric_classes
from gdexp.data.datasets import File
from gdexp.data.origin import Origin
from gdexp.data.recipe import Data, Numbered, Recipe
from gdexp.data.roles import weight_in_two_roles
from gdexp.data.weights import check_weights, weights_notice
from gdexp.engine.arrays import Mask
from gdexp.engine.memory import check_memory
from gdexp.engine.moments import moments
from gdexp.errors import GdexpError
from gdexp.tables.libsvm import SparseTable
from gdexp.tables.reading import as_list
from gdexp.tables.table import position
from gdexp.text import count, listing


def select_sparse(table: SparseTable, settings: File, classifies: bool) -> Data | None:
    """The data, or None where the keys ask for what only a dense table can give."""
    plain = settings.degree == 1 and settings.categorical is None and settings.na_values is None
    if table.labels is None and settings.target is None:
        raise GdexpError(f"{table.source} has no labels to fit. Start each line with one.")
    if not plain or table.labels is None or settings.target not in (None, "label", -1):
        return None
    kept = ~_named(table, settings, "exclude")
    if settings.features is not None:
        kept &= _named(table, settings, "features")
    x, y, weights, notices = table.x, table.labels, None, ["Target: label."]
    origin = Origin(table.source, range(1, len(y) + 1))
    if (j := _weight_column(table, settings)) is not None:
        # A row that lacks the index has the weight 0, as LIBSVM means for any index.
        weights, name = x[:, [j]].toarray()[:, 0], f"x{table.numbers[j]}"
        check_weights(weights, name, origin)
        notices.append(weights_notice(weights, name))
        kept[j], counted = False, weights > 0
        x, y, weights, origin = x[counted], y[counted], weights[counted], origin.of_rows(counted)
    mean, deviation = moments(x)
    if (constant := kept & (deviation == 0) & (settings.intercept | (mean == 0))).any():
        names = listing(f"x{number}" for number in table.numbers[constant])
        notices.append(f"Left out {count(int(constant.sum()), 'column')} (constant): {names}.")
        kept &= ~constant
    if not kept.any():
        return None
    x, classes = x if kept.all() else x[:, np.flatnonzero(kept)], None
    if classifies:
        y, classes = numeric_classes(y)
        notices += class_notices(y, classes, origin.column("label"))
    check_memory(len(y), x.shape[1], "Keep fewer rows in the file.", x.nnz, classes)
    recipe = Recipe(Numbered(table.numbers[kept].tolist()), "label", settings.intercept, 1, classes)
    return Data(x, y, recipe, notices, origin, weights)


def _weight_column(table: SparseTable, settings: File) -> int | None:
    """Its position, which counts the label as the last column, as `dataset.target` does."""
    if settings.sample_weight is None:
        return None
    names = [*_names(table), "label"]
    j = position(names, settings.sample_weight, "dataset.sample_weight", table.source)
    if j == len(table.numbers):
        raise weight_in_two_roles("label", "target")
    if _named(table, settings, "features")[j]:
        raise weight_in_two_roles(names[j], "features")
    return j


def _named(table: SparseTable, settings: File, key: str) -> Mask:
    """Which columns a key lists."""
    chosen = np.zeros(len(table.numbers), bool)
    if given := as_list(getattr(settings, key)):
        names = _names(table)
        chosen[[position(names, column, f"dataset.{key}", table.source) for column in given]] = True
    return chosen


def _names(table: SparseTable) -> list[str]:
    return [f"x{number}" for number in table.numbers]
