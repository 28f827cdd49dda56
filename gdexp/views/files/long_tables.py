"""CSV with millions of cells. Arrow writes it quickly, but takes long to import."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdexp.views.files.spreadsheet import (
    FORMULA,
    NEEDS_QUOTES,
    SIGNED_NUMBER,
    csv_line,
    for_excel,
    safe_cell,
)

_ROWS_AT_A_TIME = 2**16  # This bounds the memory that the cells take as text.


def csv_bytes(headings: Sequence[str], columns: Sequence[Any]) -> bytes:
    """A column is a sequence of strings, or a NumPy array with NaN for an empty cell."""
    parts = [csv_line(headings).encode()]
    for start in range(0, len(columns[0]), _ROWS_AT_A_TIME):
        cells = [_cells(column[start : start + _ROWS_AT_A_TIME]) for column in columns]
        lines = pc.binary_join_element_wise(*cells, ",")
        parts.append(b"\n".join([*lines.cast(pa.binary()).to_pylist(), b""]))
    return for_excel(parts)


def _cells(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
    if isinstance(column, pa.DictionaryArray):
        return _cells(column.dictionary).take(column.indices)
    text = column if isinstance(column, pa.Array) else pa.array(column, pa.string())
    if pc.all(pc.match_substring_regex(text, r"^-?[\d.]*\d$")).as_py():
        return text
    # Only the cells that `safe_cell` would change go through Python.
    formula, number, quoted = (
        pc.match_substring_regex(text, pattern)
        for pattern in (FORMULA, f"^{SIGNED_NUMBER}$", NEEDS_QUOTES)
    )
    unsafe = pc.or_(pc.and_not(formula, number), quoted)
    safe = [safe_cell(cell) for cell in text.filter(unsafe).to_pylist()]
    return pc.replace_with_mask(text, unsafe, pa.array(safe, text.type))
