"""A table as it was read, before any column is given a meaning."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdexp.engine.arrays import Array, Indices, Mask
from gdexp.errors import GdexpError
from gdexp.tables.cells import loose
from gdexp.text import listing, number_text, suggestion

Text = Any  # A pyarrow array of trimmed strings, with "" for an empty cell.
Cells = Any  # Either `Text`, or a NumPy array of numbers with NaN for a missing cell.


@dataclass
class Table:
    source: str  # What messages call the table.
    headings: list[str] | None  # They are as written. A table without a header has None.
    columns: list[Cells]
    rows: Indices  # Each row's number, as a spreadsheet shows it.
    point_may_group: bool = False  # Whether 1.250 may mean 1250, short of other evidence.
    comma_may_be_decimal: bool = True  # Whether 1,250 may mean 1.25, short of other evidence.
    decimal: str | None = None  # It is "point" or "comma" if the file as a whole shows which.
    decimal_given: bool = False  # Whether the user has set the decimal mark.
    titled: bool = False  # Whether lines above the table were skipped.
    padded: bool = True  # Whether empty rows and columns are mere layout, and are dropped.
    has_keys: bool = True  # Whether it is a file, for which the user can set dataset keys.
    guessed_encoding: str | None = None
    opaque: set[int] = field(default_factory=set)  # These columns hold neither numbers nor text.
    percents: set[int] = field(default_factory=set)  # These columns were read without their %.
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.padded:
            self._drop_empty()
        if not len(self.rows):
            what = "a header but no rows" if self.headings else "no rows"
            raise GdexpError(f"{self.source} has {what}. Add at least one row of data.")
        headings = self.headings or [""] * len(self.columns)
        repeats = Counter(headings)
        self.names = [
            (f"{name}#{j}" if repeats[name] > 1 else name) if name else f"x{j}"
            for j, name in enumerate(headings)
        ]

    def _drop_empty(self) -> None:
        headings = self.headings or [""] * len(self.columns)
        used = [j for j, cells in enumerate(self.columns) if headings[j] or not blank(cells).all()]
        self.columns = [self.columns[j] for j in used]
        self.headings = self.headings and [headings[j] for j in used]
        empty = np.ones(len(self.rows), bool)
        for cells in self.columns:
            empty &= blank(cells)
            if not empty.any():
                return
        if len(self.columns) == 1 and not empty.all():
            empty[: np.flatnonzero(~empty)[-1]] = False  # In one column, a gap is a missing value.
        self.keep(~empty)

    def keep(self, rows: Mask) -> None:
        self.rows = self.rows[rows]
        self.columns = [c[rows] if is_numbers(c) else c.filter(rows) for c in self.columns]

    def row(self, index: int) -> list[str]:
        return [cell_text(cells, index) for cells in self.columns]


def find(names: list[str], name: str) -> int | None:
    """A column by its name, or by the one name that differs only in case and spacing."""
    if name in names:
        return names.index(name)
    alike = [j for j, known in enumerate(names) if loose(known) == loose(name)]
    return alike[0] if len(alike) == 1 else None


def position(
    names: list[str], column: str | float, key: str, source: str, guess: str | None = None
) -> int:
    """The column that a config key names. `guess` is the encoding, if that was guessed."""
    if (found := find(names, str(column))) is not None:
        return found
    if isinstance(column, int) and -len(names) <= column < len(names):
        return column % len(names)
    hint = suggestion(str(column), names)
    if guess:
        hint = (
            f"Its text was read as {guess}, which is a guess. If these names look garbled, set "
            f"dataset.encoding, such as big5, gbk or shift_jis. {hint}"
        )
    raise GdexpError(f"{key}={column} is no column of {source}. {hint}")


def row_numbers(table: Table, indices: list[int]) -> str:
    """How a record names rows, since it may not quote them."""
    return f"{'rows' if indices[1:] else 'row'} {listing(table.rows[indices].tolist(), 5)}"


def is_numbers(cells: Cells) -> bool:
    return isinstance(cells, np.ndarray)


def blank(cells: Cells) -> Mask:
    return np.isnan(cells) if is_numbers(cells) else np.asarray(pc.equal(cells, ""))


def cell_text(cells: Cells, index: int) -> str:
    return number_text(cells[index]) if is_numbers(cells) else str(cells[index].as_py())


def from_arrow(column: Any) -> Cells:
    """A column of any Arrow type as numbers, or else as text."""
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        with suppress(pa.ArrowInvalid):  # An integer too long for a float keeps its digits as text.
            return _numbers(column.cast(pa.float64()))
    if pa.types.is_duration(kind):
        return np.asarray(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    text = pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def _numbers(column: Any) -> Array:
    if column.null_count or not len(column):
        return np.asarray(column)
    # Arrow's own conversion would import pandas, which takes longer than reading most tables.
    parts = [np.from_dlpack(chunk) for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts))
