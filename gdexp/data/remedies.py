"""Messages about a table's faults, with the keys to paste."""

import re
from collections.abc import Container, Iterable

import numpy as np

from gdexp.data.datasets import File
from gdexp.engine.arrays import Mask
from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables.columns import BadColumn
from gdexp.tables.reading import as_list
from gdexp.tables.table import Table
from gdexp.text import command_line, count, listing

_MOST_STRAYS = 5  # More different stray cells than this are hardly codes for a missing value.


def _key(settings: File, key: str, more: Iterable[str]) -> str:
    """The override, ready to paste, that adds these items to the list in a key."""

    def item(value: str | float) -> str:
        if not isinstance(value, str) or re.fullmatch(r"(?!(?i:null)$)[^\W\d]\w*", value):
            return str(value)
        return "'" + value.replace("'", "\\'").replace("${", "\\${") + "'"

    items = dict.fromkeys([*as_list(getattr(settings, key)), *more])
    return command_line([f"dataset.{key}=[{','.join(map(item, items))}]"])


def bad_columns(table: Table, settings: File, faults: list[BadColumn], target: str) -> GdexpError:
    places = [f"column {fault.name}, {fault.fault}" for fault in faults]
    opening = f" has {len(faults):,} bad columns:" if faults[1:] else ","
    remedies = list(dict.fromkeys(fault.remedy for fault in faults if not fault.strays))
    if with_strays := [fault for fault in faults if fault.strays]:
        strays = list(dict.fromkeys(cell for fault in with_strays for cell in fault.strays))
        features = [fault.name for fault in with_strays if fault.name != target]
        ways = ["Mend the cells"]
        if table.has_keys and len(strays) <= _MOST_STRAYS:
            key = screen_only(_key(settings, "na_values", strays), "dataset.na_values")
            ways.append(f"read them as missing with {key}")
        if table.has_keys and features:
            ways.append(f"leave them out with {_key(settings, 'exclude', features)}")
            ways.append(f"make them levels with {_key(settings, 'categorical', features)}")
        remedies.append("; or ".join(ways) + ".")
    return GdexpError(f"{table.source}{opening} {'; '.join(places)}. {' '.join(remedies)}")


def complete_rows(
    table: Table, settings: File, absent: dict[str, Mask], required: Container[str]
) -> tuple[Mask, str]:
    """The rows that lack no value, and a notice about the others.

    `absent` marks the gaps of each column that has any. If most rows lack a value, the notice says
    which columns to exclude, but never a `required` one.
    """
    gaps = {name: int(mask.sum()) for name, mask in absent.items()}
    costliest, rows = sorted(gaps, key=lambda name: -gaps[name]), len(table.rows)
    lacking = np.zeros(rows, int)
    for name in gaps:
        lacking += absent[name]
    complete, worst = lacking == 0, listing((f"{name}: {gaps[name]:,}" for name in costliest), 5)
    blamed = []
    for name in (name for name in costliest if name not in required):
        if 2 * np.count_nonzero(lacking) > rows:
            blamed.append(name)
            lacking -= absent[name]
    remedy = ""
    if blamed and (kept := int((lacking == 0).sum())) > complete.sum():
        way = _key(settings, "exclude", blamed) if table.has_keys else f"Dropping {listing(blamed)}"
        remedy = f" {way} would keep {count(kept, 'row')}."
    if not complete.any():
        cause = f"{table.source} has no usable row: each lacks a value ({worst})."
        raise GdexpError(cause + (remedy or " Fill them in."))
    dropped = count(int((~complete).sum()), "row")
    return (
        complete,
        f"Left out {dropped} of {rows:,} with a missing value ({worst}).{remedy}" if gaps else "",
    )
