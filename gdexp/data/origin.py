"""Where rows came from, so that a message can point at one of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Indices, Mask
from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.text import count, number_text


class Origin(NamedTuple):
    file: str | None  # The path as the user typed it, or None for data in memory.
    rows: Sequence[int] | Indices  # The number by which the user knows each row.

    def of_rows(self, kept: Mask) -> "Origin":
        return Origin(self.file, np.asarray(self.rows)[kept])

    def column(self, name: str) -> str:
        """A column, as a message names it."""
        return f"{name} of {self.file}" if self.file else name

    def refuse_cells(self, name: str, values: Array, faulty: Mask, fault: str, remedy: str) -> None:
        """Raise an error about the column's first faulty cell, if it has any."""
        if not faulty.any():
            return
        index, others = int(faulty.argmax()), int(np.count_nonzero(faulty)) - 1
        column = f"{self.file}, column {name}" if self.file else name
        cell = screen_only(number_text(values[index]), "the cell")
        more = f", as in {count(others, 'other row')}" if others else ""
        raise GdexpError(f"{column}, row {self.rows[index]}: {cell} {fault}{more}. {remedy}")
