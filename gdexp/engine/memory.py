"""Refusing, before anything is allocated, what cannot fit in memory."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from gdexp.errors import GdexpError

# These allowances estimate the peak memory of a fit, in bytes. A float takes 8.
_CELL_BYTES = 3 * 8  # A fit holds up to three copies of a dense design.
_GRAM_BYTES = 6 * 8  # The Gram matrix, its factors and their workspace make about six squares.
_NAMED_COLUMN_BYTES = 2000  # A dense table has Python objects for each column, such as its name.
_STORED_BYTES = 5 * 12  # A sparse entry is a float and a 4-byte index, in about five copies.
_ROW_BYTES = 100  # Each output has about a dozen vectors over the rows, such as its scores.
_PARAMETER_BYTES = 50 * 8  # A method and the search for θ* keep dozens of vectors of θ's size.
_BYTES_PER_CHARACTER = 5  # A file's text takes at least this much once it is read and fitted.
_LARGEST_ESTIMATE = 10**30  # A high degree can give an integer that is too large for a float.


def check_memory(
    rows: int,
    columns: int,
    remedy: str,
    stored: int | None = None,
    classes: list[str] | None = None,
) -> None:
    """Refuse a design whose fit would need more memory than this process may use.

    `stored` is the number of entries of a sparse design, and None for a dense one.
    """
    needed, total = fit_bytes(rows, columns, stored, classes), memory_limit()
    if needed > total:
        raise GdexpError(
            f"A design of {rows:,} × {columns:,} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and this process may use {total / 1e9:,.1f} GB. {remedy}"
        )


def fit_bytes(rows: int, columns: int, stored: int | None, classes: list[str] | None) -> int:
    """About how much memory a fit takes at its peak."""
    if stored is None:
        needed = _CELL_BYTES * rows * columns + _NAMED_COLUMN_BYTES * columns
        needed += _GRAM_BYTES * min(rows, columns) ** 2
    else:
        needed = _STORED_BYTES * stored
    outputs = len(classes) if classes else 1
    needed += outputs * (_ROW_BYTES * rows + _PARAMETER_BYTES * columns)
    return min(needed, _LARGEST_ESTIMATE)


def text_limits() -> tuple[int, int]:
    """The most lines and the most bytes that a table's text may have, whatever its columns."""
    total = memory_limit()
    return total // (_ROW_BYTES + _CELL_BYTES), total // _BYTES_PER_CHARACTER


def memory_limit() -> int:
    """The least of the machine's memory, a container's or a job's share, and `ulimit -v`."""
    limits = [psutil.virtual_memory().total, *_control_group_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
            limits.append(max(0, address_space - process.memory_info().vms))
    return min(limits)


@cache
def _control_group_limits() -> list[int]:
    """The memory limits of this process's Linux cgroup (v1 or v2) and of its ancestors."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controller else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # The file is missing, or says "max".
                    limits.append(
                        int(Path(f"/sys/fs/cgroup/{controller}{folder}", name).read_text())
                    )
    return limits
