"""Reading and checking the weights that a user gives to rows. `Design` does their mathematics."""

from typing import TYPE_CHECKING

import numpy as np

from gdexp.data.origin import Origin
from gdexp.engine.arrays import Array
from gdexp.engine.moments import LARGEST_VALUE
from gdexp.errors import GdexpError
from gdexp.text import count

if TYPE_CHECKING:
    from gdexp.tables.columns import Missing
    from gdexp.tables.table import Table


def origin_of(table: "Table") -> Origin:
    return Origin(table.source if table.has_keys else None, table.rows)


def read_weights(table: "Table", j: int, missing: "Missing") -> Array:
    """Column j as checked weights, with NaN where one is missing."""
    from gdexp.tables.columns import BadColumn, as_numbers, kind_of

    name, origin = table.names[j], origin_of(table)
    if (kind := kind_of(table, j, missing)) not in ("numbers", "empty"):
        raise GdexpError(
            f"Sample weights must be numbers, but {origin.column(name)} holds {kind}. "
            "Give a number of 0 or more for each row."
        )
    try:
        weights = as_numbers(table, j, missing)
    except BadColumn as fault:
        raise GdexpError(f"A sample weight is unusable in {fault.marked}") from None
    check_weights(weights, name, origin)
    return weights


def check_weights(weights: Array, name: str, origin: Origin) -> None:
    """Refuse weights that make no weighted mean. NaN, for a missing one, passes."""
    remedy = f"A sample weight must be 0 or more, and below {LARGEST_VALUE:g}."
    origin.refuse_cells(name, weights, weights < 0, "is negative", remedy)
    origin.refuse_cells(name, weights, weights >= LARGEST_VALUE, "is too large", remedy)
    if not (weights > 0).any():
        raise GdexpError(
            f"Every sample weight in {origin.column(name)} is 0 or missing, so no row is left to "
            "fit. Give some rows a weight above 0."
        )


def weights_notice(weights: Array, name: str) -> str:
    zeros = int(np.count_nonzero(weights == 0))
    unused = f", which leaves out {count(zeros, 'row')} of weight 0" if zeros else ""
    return f"Rows are weighted by {name}{unused}."
