"""What is in a table but is no observation: totals, closing statistics and notes."""

import re
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from gdexp.engine.arrays import Array, Mask
from gdexp.errors import GdexpError
from gdexp.tables.cells import is_note
from gdexp.tables.columns import as_numbers, kind_of
from gdexp.tables.table import Table, blank, is_numbers

_MOST_CLOSING_ROWS = 1000  # They are examined one by one in Python, so their number is bounded.
_ENDING = r"[\s　]*(?:[:：]|[(（].*)?$"
_SUBTOTAL = rf"(?i)^(?:(?:grand|sub)[ -]?totals?|[合小总總共][\s　]*[计計]){_ENDING}"
_TOTAL = rf"(?i)^(?:totals?|summe|gesamt|总和|汇总|累计|总数){_ENDING}"
_STATISTIC = re.compile(
    r"(?i)(?:total \w+|sum|all|mean|average|avg\.?|median|max|min|std|count"
    rf"|平均[值分数]?|均值|中位数|最[大小][值]?|最[高低][分值]|标准差){_ENDING}"
)
# These are people's names too, so the row's numbers have to bear the label out, within a relative
# error. That of a sum is wide, because the errors of cells that are shown rounded add up.
_ALSO_NAMES: dict[str, tuple[Callable[[Array], float], float]] = {
    "max": (np.max, 1e-3),
    "min": (np.min, 1e-3),
    "sum": (np.sum, 0.1),
}


def summary_rows(table: Table, categorical: Container[int] = ()) -> dict[int, str]:
    """The index and label of each summary row. No label counts in a `categorical` column."""
    labelled = [
        j for j, c in enumerate(table.columns) if not is_numbers(c) and j not in categorical
    ]
    found: dict[int, str] = {}
    closing: list[tuple[int, int]] = []  # Each closing row, last first, and its label's column.
    for j in labelled:
        subtotals, totals = (_rows_like(table, j, pattern) for pattern in (_SUBTOTAL, _TOTAL))
        # A Total that recurs is a category like any other.
        for index in np.flatnonzero(subtotals | (totals & (totals.sum() == 1))).tolist():
            found[index] = table.columns[j][index].as_py()
    for index in range(len(table.rows) - 1, 0, -1)[:_MOST_CLOSING_ROWS] if labelled else ():
        row = table.row(index)
        j, label = next(((j, cell) for j, cell in enumerate(row) if cell), (0, ""))
        named = j in labelled and _STATISTIC.match(label)
        statistic = named and table.columns[j].index(label).as_py() == index
        if not (index in found or statistic or (len(row) > 1 and is_note(row))):
            break
        found.setdefault(index, label)
        closing.append((index, j))
    for index, j in reversed(closing):  # Under a true summary, every closing row is one.
        if not _is_a_person(table, index, j, found):
            break
        del found[index]
    return dict(sorted(found.items()))


def _is_a_person(table: Table, index: int, j: int, summaries: dict[int, str]) -> bool:
    """Whether a row labelled Max, say, in column j lacks the maxima of the rows above."""
    if (label := summaries[index].lower()) not in _ALSO_NAMES:
        return False
    statistic, error = _ALSO_NAMES[label]
    rows = replace(table, padded=False, notices=[], percents=set())
    drop_rows(rows, (other for other in summaries if other != index))
    if kind_of(rows, j, ()) == "numbers":
        return False
    agree = []
    for k in range(len(rows.columns)):
        if k != j and kind_of(rows, k, ()) == "numbers":
            with suppress(GdexpError):  # A bad column is reported if the fit uses it.
                values = as_numbers(rows, k, ())
                above, own = values[:-1][~np.isnan(values[:-1])], values[-1]
                if len(above) and not np.isnan(own):
                    agree.append(abs(own - statistic(above)) <= error * abs(own))
    return bool(agree and 2 * sum(agree) <= len(agree))


def is_side_note(table: Table, j: int) -> bool:
    """Whether a column has no heading and only a few cells, as notes beside a table have."""
    unheaded = not table.headings[j] if table.headings else not is_numbers(table.columns[j])
    return table.padded and unheaded and bool(blank(table.columns[j]).mean() > 0.5)


def _rows_like(table: Table, j: int, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(table.columns[j], pattern))


def drop_rows(table: Table, indices: Iterable[int]) -> Mask:
    """Take these rows out of the table, and say which of its rows remain."""
    kept = ~np.isin(np.arange(len(table.rows)), list(indices))
    if not kept.all():
        table.keep(kept)
    return kept
