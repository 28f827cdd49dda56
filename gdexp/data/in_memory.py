"""Tables that a Python caller holds: arrays, lists, and pandas objects."""

from typing import Any, NamedTuple

import numpy as np

from gdexp.errors import GdexpError


class InMemoryTable(NamedTuple):
    """A 2-D array, dense or sparse, or a DataFrame with its column names."""

    values: Any
    headings: list[str] | None
    labels: Any = None  # pandas's index

    @property
    def columns(self) -> list[Any]:
        return (
            [column for _, column in self.values.items()] if self.headings else list(self.values.T)
        )

    @property
    def categorical(self) -> list[int | str]:
        kinds = zip(self.headings, self.values.dtypes, strict=True) if self.headings else ()
        return [name for name, kind in kinds if kind.name == "category"]

    @property
    def is_numeric(self) -> bool:
        kinds = self.values.dtypes if self.headings else [self.values.dtype]
        return all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in kinds)


def as_table(given: Any, what: str) -> InMemoryTable:
    """A flat array or a Series is a single column."""
    if hasattr(given, "iloc"):
        frame = given.to_frame() if given.ndim == 1 else given
        if frame.size and not (given.ndim == 1 and given.name is None):
            return InMemoryTable(frame, [str(name) for name in frame.columns], frame.index)
    if hasattr(given, "tocsr"):
        return InMemoryTable(_compressed(given, what), None)
    try:
        masked = np.ma.is_masked(given)
        array = np.ma.filled(given.astype(float), np.nan) if masked else np.asarray(given)
    except ValueError as error:
        raise GdexpError(f"{what} has rows of different lengths. Make them equal.") from error
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind in "cV":
        raise GdexpError(
            f"{what} has the shape {array.shape} and the type {array.dtype}. Give an array, a "
            "sparse matrix or a pandas DataFrame, with at least one row and column."
        )
    return InMemoryTable(
        array.reshape(len(array), -1), None, given.index if hasattr(given, "iloc") else None
    )


def _compressed(given: Any, what: str) -> Any:
    """CSR with ascending columns, sharing the caller's arrays where they are that already."""
    from scipy.sparse import csr_array

    if given.ndim != 2 or 0 in given.shape or given.dtype.kind not in "fiub":
        raise GdexpError(f"{what} has the shape {given.shape}. Give real rows and columns.")
    rows = csr_array(given, dtype=float)
    if not (given.has_canonical_format if given.format == "csr" else rows.has_canonical_format):
        rows = rows.copy()
        rows.sum_duplicates()
    if not np.isfinite(rows.data.sum()):
        raise GdexpError(f"{what} is sparse and holds NaN or an infinity. Leave those rows out.")
    return rows


def check_paired(x: InMemoryTable, y: InMemoryTable) -> None:
    if y.values.shape != (x.values.shape[0], 1):
        raise GdexpError(
            f"X has the shape {x.values.shape} and y {y.values.shape}. Give one y for each row."
        )
    if x.labels is None or y.labels is None or x.labels.equals(y.labels):
        return
    if set(x.labels) == set(y.labels):
        raise GdexpError(
            "X and y have the same index in different orders. Pass y.loc[X.index] to pair rows "
            "by label, or y.to_numpy() to pair them by position."
        )
