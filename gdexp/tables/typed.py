"""Tables whose columns have types: Parquet files, and what a Python caller holds."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gdexp.engine.memory import check_memory
from gdexp.tables.table import Cells, Table, from_arrow

SMALLER = "Keep fewer rows or columns in the file."
# Parquet is read this many cells at a time, so that Arrow's copy of the table never stands whole.
_CELLS_AT_ONCE = 2**22
_BUFFER_BYTES = 2**16  # Without a buffer, a column's bytes go through memory and not the cache.


def read_parquet(path: Path, source: str) -> Table:
    import pyarrow.parquet

    stream = pa.OSFile(str(path))
    with pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=_BUFFER_BYTES) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        check_memory(rows, len(schema), SMALLER)
        # pandas stores its index last, where it would be taken for the target.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        wanted = [
            name for name in dict.fromkeys(schema.names) if not name.startswith("__index_level_")
        ]
        wanted.sort(key=lambda name: name not in index)
        most, names, opaque = max(2, _CELLS_AT_ONCE // max(rows, 1)), [], set()
        columns: list[Cells] = []
        for start in range(0, len(wanted), most):
            part = file.read(wanted[start : start + most])
            for j, (field, column) in enumerate(zip(part.schema, part.columns, strict=True)):
                if _is_opaque(field):
                    opaque.add(len(columns))
                    column = _as_text(part.select([j]).to_pandas().reset_index()[field.name])
                names.append(field.name.strip())
                columns.append(from_arrow(column))
    return Table(source, names, columns, np.arange(1, rows + 1), padded=False, opaque=opaque)


def _is_opaque(field: Any) -> bool:
    """Whether it holds neither numbers nor text, but such things as bytes, UUIDs or periods."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    extension = b"ARROW:extension:name" in (field.metadata or {})
    extension = extension or isinstance(kind, pa.BaseExtensionType)
    return extension or pa.types.is_nested(kind) or "binary" in str(kind)


def _as_text(column: Any) -> Any:
    return pa.array(["" if cell is None else str(cell) for cell in column], pa.string())


def table_in_memory(headings: list[str] | None, columns: Sequence[Any]) -> Table:
    """A table of NumPy arrays or pandas Series, with rows numbered from 0 as Python does."""

    def cells(column: Any) -> Cells:
        if isinstance(column, np.ndarray) and column.dtype == float:
            return np.ascontiguousarray(column)
        with suppress(pa.ArrowException, OverflowError):
            if not _is_opaque(pa.field("", (array := pa.array(column, from_pandas=True)).type)):
                return from_arrow(array)
        return from_arrow(_as_text(column))

    rows, converted = np.arange(len(columns[0])), list(map(cells, columns))
    return Table(
        "X", headings, converted, rows, comma_may_be_decimal=False, padded=False, has_keys=False
    )
