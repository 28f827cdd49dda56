"""Refusing, before anything is allocated, what cannot fit in memory."""

import psutil

from gdexp.errors import GdexpError


def check_memory(rows: int, columns: int, remedy: str) -> None:
    """A fit holds up to three copies of the design, and a few squares of its shorter side."""
    needed = 8 * (3 * rows * columns + 6 * min(rows, columns) ** 2) + 2000 * columns
    total = psutil.virtual_memory().total
    if needed > total:
        raise GdexpError(
            f"A design of {rows:,} × {columns:,} needs about {needed / 1e9:,.0f} GB of memory, "
            f"and this machine has {total / 1e9:,.0f} GB. {remedy}"
        )
