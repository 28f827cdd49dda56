"""Rows that are no observations: totals, closing statistics and notes."""

import re
from collections.abc import Container

import numpy as np
import pyarrow.compute as pc

from gdexp.engine.arrays import Mask
from gdexp.tables.cells import is_note
from gdexp.tables.table import Table, is_numbers

_MOST_CLOSING = 1000  # rows
_ENDING = r"[\s　]*(?:[:：]|[(（].*)?$"
_SUBTOTAL = rf"(?i)^(?:(?:grand|sub)[ -]?totals?|[合小总總共][\s　]*[计計]){_ENDING}"
_TOTAL = rf"(?i)^(?:totals?|summe|gesamt|总和|汇总|累计|总数){_ENDING}"
_STATISTIC = re.compile(
    r"(?i)(?:total \w+|sum|all|mean|average|avg\.?|median|max|min|std|count"
    rf"|平均[值分数]?|均值|中位数|最[大小][值]?|最[高低][分值]|标准差){_ENDING}"
)


def summary_rows(table: Table, categorical: Container[int] = ()) -> dict[int, str]:
    """Each such row's index, with its label. No label counts in a `categorical` column."""
    labelled = [
        j for j, c in enumerate(table.columns) if not is_numbers(c) and j not in categorical
    ]
    found: dict[int, str] = {}
    for j in labelled:
        subtotals, totals = (_rows_like(table, j, pattern) for pattern in (_SUBTOTAL, _TOTAL))
        # A Total that recurs is a category like any other.
        for index in np.flatnonzero(subtotals | (totals & (totals.sum() == 1))).tolist():
            found[index] = table.columns[j][index].as_py()
    for index in range(len(table.rows) - 1, 0, -1)[:_MOST_CLOSING] if labelled else ():
        row = table.row(index)
        j, label = next(((j, cell) for j, cell in enumerate(row) if cell), (0, ""))
        named = j in labelled and _STATISTIC.match(label)
        statistic = named and table.columns[j].index(label).as_py() == index
        if not (index in found or statistic or (len(row) > 1 and is_note(row))):
            break
        found.setdefault(index, label)
    return dict(sorted(found.items()))


def _rows_like(table: Table, j: int, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(table.columns[j], pattern))


def without(table: Table, indices: dict[int, str]) -> Mask:
    """Take these rows out of the table, and say which of its rows remain."""
    kept = ~np.isin(np.arange(len(table.rows)), list(indices))
    if indices:
        table.keep(kept)
    return kept
