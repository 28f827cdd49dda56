"""Opening a table file of any supported format, or a table held in memory."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gdexp.engine.memory import check_memory
from gdexp.errors import GdexpError, listing, suggestion
from gdexp.tables.cells import decimal_votes, is_number
from gdexp.tables.delimited import read_delimited
from gdexp.tables.layout import find_layout
from gdexp.tables.libsvm import SparseTable, is_libsvm, read_libsvm
from gdexp.tables.reading import Reading, as_list
from gdexp.tables.table import Cells, Table, from_arrow, number_text

_SMALLER = "Keep fewer rows or columns in the file."


def read_table(path: Path, reading: Reading, verbatim: bool = False) -> Table | SparseTable:
    """Read the file at `path`, whose format is told by its content.

    `verbatim` keeps the cells of a text file as text, so that 007 can be written out again.
    """

    def opener() -> Any:
        return pa.input_stream(path, "gzip" if signature.startswith(b"\x1f\x8b") else None)

    try:
        with path.open("rb") as file:
            signature = file.read(4)
        if signature == b"PAR1":
            table = _read_parquet(path, reading)
        elif signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            table = _read_workbook(path, reading)
        else:
            # A cell of text seldom takes more than 24 bytes.
            check_memory(path.stat().st_size // 24, 1, _SMALLER)
            with opener() as stream:
                if is_libsvm(stream.read(2**18).decode("latin-1").splitlines()):
                    return read_libsvm(opener, reading.path, "utf-8")
            table = read_delimited(opener, reading, verbatim)
    except (OSError, csv.Error, pa.ArrowException) as error:
        raise GdexpError(
            f"Cannot read {reading.path}: {error}. Check that the file is whole, or save it again."
        ) from error
    if reading.decimal != "auto":
        table.decimal, table.decimal_given = reading.decimal, True
    return table


def _read_parquet(path: Path, reading: Reading) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(pa.OSFile(str(path)), pre_buffer=False) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        check_memory(rows, len(schema), _SMALLER)
        # pandas stores its index last, where it would be taken for the target.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        wanted = [
            name for name in dict.fromkeys(schema.names) if not name.startswith("__index_level_")
        ]
        wanted.sort(key=lambda name: name not in index)
        # A few columns at a time, so that Arrow's copy of the table never stands whole.
        most, names = max(2, 2**22 // max(rows, 1)), []
        columns: list[Cells] = []
        for start in range(0, len(wanted), most):
            part = file.read(wanted[start : start + most])
            names += [name.strip() for name in part.column_names]
            columns += map(from_arrow, part.columns)
    return Table(reading.path, names, columns, _numbered(rows), padded=False)


def _read_workbook(path: Path, reading: Reading) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in _named_sheets(book.sheet_names, reading)
        }
    except CalamineError as error:
        raise GdexpError(
            f"{reading.path} is no readable workbook: {error}. Save it again as xlsx or CSV."
        ) from error
    tables = [name for name, rows in sheets.items() if _holds_a_table(rows)]
    if len(tables) > 1:
        raise GdexpError(
            f"{reading.path} has tables on several sheets: {listing(tables)}. "
            f"Choose one, as in dataset.sheet={tables[0]}."
        )
    rows = sheets[tables[0]] if tables else max(sheets.values(), key=len)
    sample = [[_sheet_text(cell) for cell in row] for row in rows[:200]]
    missing = {str(value) for value in as_list(reading.na_values)}
    layout = find_layout(sample, reading.header, missing, reading.path)
    body = rows[layout.first :]
    votes = decimal_votes(cell for row in body[:200] for cell in row if isinstance(cell, str))
    return Table(
        reading.path,
        layout.headings,
        [_sheet_column([row[j] for row in body]) for j in range(layout.width)],
        layout.first + _numbered(len(body)),
        decimal=next(iter(votes)) if len(votes) == 1 else None,
        titled=bool(layout.skipped),
        notices=layout.notices,
    )


def _named_sheets(names: list[str], reading: Reading) -> list[str]:
    sheet = reading.sheet
    if sheet is None:
        return names
    if str(sheet) in names:
        return [str(sheet)]
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return [names[sheet]]
    raise GdexpError(
        f"dataset.sheet={sheet} is no sheet of {reading.path}. {suggestion(str(sheet), names)}"
    )


def _holds_a_table(rows: list[list[Any]]) -> bool:
    return sum(any(is_number(_sheet_text(cell)) for cell in row) for row in rows[:200]) > 1


def _sheet_text(cell: Any) -> str:
    return number_text(cell) if isinstance(cell, float) else str(cell).strip()


def _sheet_column(cells: Sequence[Any]) -> Cells:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return np.array([np.nan if cell == "" else cell for cell in cells], dtype=float)
    # Among text, a true number is written so that its point cannot be taken for a thousand.
    return pa.array([_sheet_text(cell) + "0" * _looks_grouped(cell) for cell in cells], pa.string())


def _looks_grouped(cell: Any) -> bool:
    return isinstance(cell, float) and bool(re.fullmatch(r"-?\d+\.\d{3}", repr(cell)))


def table_in_memory(headings: list[str] | None, columns: Sequence[Any]) -> Table:
    """A table of NumPy arrays or pandas Series, with rows numbered from 0 as Python does."""

    def cells(column: Any) -> Cells:
        with suppress(pa.ArrowException, OverflowError):
            array = pa.array(column, from_pandas=True)
            if not isinstance(array.type, pa.BaseExtensionType):  # such as pandas's periods
                return from_arrow(array)
        return from_arrow(pa.array(["" if cell is None else str(cell) for cell in column]))

    rows, converted = np.arange(len(columns[0])), list(map(cells, columns))
    return Table("X", headings, converted, rows, doubts_commas=False, padded=False, remedies="")


def _numbered(rows: int) -> Any:
    return np.arange(1, rows + 1)
