"""Refusing, before anything is allocated, what cannot fit in memory."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from gdexp.errors import GdexpError

_ROW_BYTES, _CELL_BYTES = 100, 24  # what a fit holds for each row, and for each cell of its design
_BYTES_PER_CHARACTER = 5  # the least that a file's text takes once it is read and fitted


def check_memory(
    rows: int,
    columns: int,
    remedy: str,
    stored: int | None = None,
    classes: list[str] | None = None,
) -> None:
    """A fit holds up to three copies of the design, and a few squares of its shorter side.

    Of a sparse design, only the `stored` entries count.
    """
    outputs = len(classes) if classes else 1
    needed = _CELL_BYTES * rows * columns + 48 * min(rows, columns) ** 2 + 2000 * columns
    needed = needed if stored is None else 60 * stored
    needed += outputs * (_ROW_BYTES * rows + 400 * columns)
    needed = min(needed, 10**30)
    total = memory_limit()
    if needed > total:
        raise GdexpError(
            f"A design of {rows:,} × {columns:,} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and this process may use {total / 1e9:,.1f} GB. {remedy}"
        )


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
    """Those of this process's group and of the groups above it, in either version of Linux's."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controller else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # No such file, or "max".
                    limits.append(
                        int(Path(f"/sys/fs/cgroup/{controller}{folder}", name).read_text())
                    )
    return limits
