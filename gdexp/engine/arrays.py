"""Array types, and the few operations on vectors that compiled steps share."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdexp.jit import compiled_as

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Place = Any  # a position in an array, which compiled code may hold as an unsigned number

EPS = float(np.finfo(float).eps)


def frozen(array: Any) -> Array:
    """A contiguous read-only view, so that a kernel meets one type whatever the caller has."""
    view = np.ascontiguousarray(array, dtype=np.float64).view()
    view.flags.writeable = False
    return view


def zeros(size: int) -> Array:
    """A vector that starts on a cache line, so that no SIMD store straddles two."""
    room = np.zeros(size + 7)
    return room[-room.ctypes.data % 64 // 8 :][:size]


def digest(vector: Array) -> str:
    """A short name for these numbers."""
    return hashlib.sha256(vector.tobytes()).hexdigest()


def blocks(span: slice, rows: int) -> Iterator[slice]:
    """Cut a span into pieces of at most this many rows."""
    for start in range(span.start, span.stop, rows):
        yield slice(start, min(start + rows, span.stop))


def indices(count: int) -> range:
    """range(count), but unsigned. An index that might be negative keeps a loop off SIMD units."""
    return range(np.uint64(count))


def _dot_by_loop(a: Array, b: Array) -> float:
    total = 0.0
    for j in indices(len(a)):
        total += a[j] * b[j]
    return total


@compiled_as(_dot_by_loop)
def dot(a: Array, b: Array) -> float:
    return a @ b  # type: ignore[return-value]


def _combine_by_loop(out: Array, s: float, a: Array, t: float, b: Array) -> None:
    for j in indices(len(out)):
        out[j] = s * a[j] + t * b[j]


@compiled_as(_combine_by_loop)
def combine(out: Array, s: float, a: Array, t: float, b: Array) -> None:
    """out ← s·a + t·b. `out` may be one of the two."""
    out[:] = s * a + t * b


def _copy_by_loop(out: Array, a: Array) -> None:
    for j in indices(len(out)):
        out[j] = a[j]


@compiled_as(_copy_by_loop)
def copy(out: Array, a: Array) -> None:
    out[:] = a
