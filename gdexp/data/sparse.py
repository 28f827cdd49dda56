"""Choosing the columns of a sparse table, which stays sparse."""

import numpy as np

from gdexp.data.classes import checked, numeric_classes
from gdexp.data.datasets import File
from gdexp.data.recipe import Data, Numbered, Recipe
from gdexp.engine.arrays import Mask
from gdexp.engine.design import moments
from gdexp.engine.memory import check_memory
from gdexp.errors import GdexpError
from gdexp.tables.libsvm import SparseTable
from gdexp.tables.reading import as_list
from gdexp.tables.table import position
from gdexp.text import count, listing


def select_sparse(table: SparseTable, settings: File, classifies: bool) -> Data | None:
    """None where the keys ask for what only a dense table can give."""
    plain = settings.degree == 1 and settings.categorical is None and settings.na_values is None
    if table.labels is None and settings.target is None:
        raise GdexpError(f"{table.source} has no labels to fit. Start each line with one.")
    if not plain or table.labels is None or settings.target not in (None, "label", -1):
        return None
    kept = _named(table, settings, "features") if settings.features is not None else None
    kept = ~_named(table, settings, "exclude") & (True if kept is None else kept)
    notices = ["Target: label."]
    mean, deviation = moments(table.x)
    if (idle := kept & (deviation == 0) & (settings.intercept | (mean == 0))).any():
        names = listing(f"x{number}" for number in table.numbers[idle])
        notices.append(f"Left out {count(int(idle.sum()), 'column')} (constant): {names}.")
        kept &= ~idle
    if not kept.any():
        return None
    x, y, classes = table.x if kept.all() else table.x[:, np.flatnonzero(kept)], table.labels, None
    if classifies:
        y, classes = numeric_classes(y)
        notices += checked(y, classes, f"label of {table.source}")
    check_memory(len(y), x.shape[1], "Keep fewer rows in the file.", x.nnz, classes)
    inputs = Numbered(table.numbers[kept].tolist())
    return Data(x, y, Recipe(inputs, "label", settings.intercept, 1, classes), notices)


def _named(table: SparseTable, settings: File, key: str) -> Mask:
    """The columns in a key's list."""
    chosen = np.zeros(len(table.numbers), bool)
    if given := as_list(getattr(settings, key)):
        names = [f"x{number}" for number in table.numbers]
        chosen[[position(names, column, f"dataset.{key}", table.source) for column in given]] = True
    return chosen
