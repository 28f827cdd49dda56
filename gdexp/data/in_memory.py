"""Tables that a Python caller holds: arrays, lists, and pandas objects."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gdexp.errors import GdexpError


class InMemoryTable(NamedTuple):
    """A 2-D array, dense or sparse, or a DataFrame with its column names."""

    values: Any
    headings: list[str] | None
    labels: Any = None  # The index of a pandas object.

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
    def is_sparse(self) -> bool:
        return hasattr(self.values, "tocsr") and not self.headings

    @property
    def is_numeric(self) -> bool:
        kinds = self.values.dtypes if self.headings else [self.values.dtype]
        return all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in kinds)


def as_table(given: Any, what: str) -> InMemoryTable:
    """What the caller gave as a table. A flat array or a Series is a single column."""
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
    """The matrix as CSR with ascending columns. One that is so already is not copied."""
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


def as_weights(given: Any) -> InMemoryTable | str | None:
    """What the caller gave as `sample_weight`: nothing, a column's name, or the weights."""
    if given is None or isinstance(given, str):
        return given
    if np.isscalar(given) or isinstance(given, dict) or hasattr(given, "tocsr"):
        raise GdexpError(
            "sample_weight must be an array, a list or a Series with a weight for each row, or the "
            f"name of a column of X, not of type {type(given).__name__}."
        )
    return as_table(given, "sample_weight")


def check_paired(x: InMemoryTable, columns: dict[str, InMemoryTable]) -> None:
    """Check that each of these arguments, such as y, has one value for each row of X, in order."""
    for name, column in columns.items():
        if column.values.shape != (x.values.shape[0], 1):
            raise GdexpError(
                f"X has the shape {x.values.shape} and {name} {column.values.shape}. "
                f"Give one {name} for each row."
            )
    indexed = {k: v.labels for k, v in ({"X": x} | columns).items() if v.labels is not None}
    for (first, labels), (second, others) in combinations(indexed.items(), 2):
        if not labels.equals(others) and set(labels) == set(others):
            raise GdexpError(
                f"{first} and {second} have the same index in different orders. Pass "
                f"{second}.loc[{first}.index] to pair rows by label, or {second}.to_numpy() to "
                "pair them by position."
            )
