"""CSV that opens safely in a spreadsheet."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"^ *[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[+-][\d.,]+([eE][+-]?\d+)?%?$"
_ROWS_AT_A_TIME = 2**16  # This bounds the memory that the cells take as text.


def csv_bytes(headings: Sequence[str], columns: Sequence[Any]) -> bytes:
    """A table as UTF-8, with the byte-order mark that Excel needs if it is not all ASCII.

    A column is a sequence of strings, or a NumPy array with NaN for an empty cell.
    """
    parts = [",".join(_cells(headings).to_pylist()).encode(), b"\n", *csv_lines(columns)]
    return b"".join(parts if all(map(bytes.isascii, parts)) else [BOM_UTF8, *parts])


def csv_lines(columns: Sequence[Any]) -> Iterator[bytes]:
    """Yield the rows without a header, in blocks."""
    for start in range(0, len(columns[0]), _ROWS_AT_A_TIME):
        cells = [_cells(column[start : start + _ROWS_AT_A_TIME]) for column in columns]
        lines = pc.binary_join_element_wise(*cells, ",")
        yield b"\n".join([*lines.cast(pa.binary()).to_pylist(), b""])


def repeated(text: str, times: int) -> Any:
    """A column with one text in every row."""
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int8), [text])


def _cells(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
    if isinstance(column, pa.DictionaryArray):
        return _cells(column.dictionary).take(column.indices)
    text = column if isinstance(column, pa.Array) else pa.array(column, pa.string())
    if pc.all(pc.match_substring_regex(text, r"^-?[\d.]*\d$")).as_py():
        return text
    # An apostrophe keeps a spreadsheet from running a cell as a formula.
    formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _SIGNED_NUMBER)
    )
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '[",\r\n]'), quoted, text)
