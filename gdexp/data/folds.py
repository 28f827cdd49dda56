"""The folds of a cross-validation, each of which learns only from its own training rows."""

from collections.abc import Callable
from typing import NamedTuple

from gdexp.data.recipe import Data
from gdexp.engine.arrays import Array, Indices
from gdexp.engine.design import Design
from gdexp.engine.memory import fit_bytes, memory_limit
from gdexp.engine.rows import Rows, is_sparse
from gdexp.timing import Shared

# Folds are kept for a sweep's other models within this many bytes and this share of the memory.
# The rest are prepared when they are needed, so a large table takes room for one more fit only.
_MOST_KEPT_BYTES, _MOST_KEPT_SHARE = 2**30, 1 / 8


class HeldOut(NamedTuple):
    x: Rows
    y: Array
    sample_weights: Array | None

    @classmethod
    def of(cls, data: Data) -> "HeldOut":
        return cls(data.x, data.y, data.weights)


class Folds(Shared):
    def __init__(self, data: Data, numbers: Indices, design_of: Callable[[Data], Design]) -> None:
        """`numbers` has the fold that holds each row out."""
        super().__init__()
        self._data, self._numbers, self._design_of = data, numbers, design_of
        self.count = int(numbers.max()) + 1
        self.fewest_rows = int((numbers >= 0).sum()) // self.count
        stored = data.x.nnz if is_sparse(data.x) else None
        each = fit_bytes(len(data.y), data.x.shape[1], stored, data.recipe.classes)
        self.kept = int(min(_MOST_KEPT_BYTES, _MOST_KEPT_SHARE * memory_limit()) // each)

    def design(self, fold: int) -> Design:
        """The design of all rows outside the fold."""

        def prepare() -> Design:
            return self._design_of(self._data.of_rows(self._numbers != fold))

        return self.remembered(str(fold), prepare) if fold < self.kept else prepare()

    def held_out(self, fold: int) -> HeldOut:
        return HeldOut.of(self._data.of_rows(self._numbers == fold))
