"""Using every core while giving the same bits on any number of them."""

import os
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import RLock, local
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Value = TypeVar("Value")

EPS = float(np.finfo(float).eps)
_MOST_SPANS = 8
_CELLS_PER_SPAN = 2**19


def cores() -> int:
    """How many processors this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that it is pinned too.

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS rounds differently on different thread counts, so all computing happens under this."""
    return cast(AbstractContextManager[Any], _libraries().limit(limits=1))


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """With OpenMP or MKL the limit holds for one thread only, so each sets it again."""
    with one_blas_thread(), ThreadPoolExecutor(threads, initializer=one_blas_thread) as pool:
        yield pool


def over_rows(work: Callable[[slice], Value], rows: int, columns: int) -> Iterator[Value]:
    """Apply `work` to spans of rows in parallel. The spans depend on the shape alone."""
    spans = max(1, min(_MOST_SPANS, rows * columns // _CELLS_PER_SPAN, rows))
    slices = [slice(rows * i // spans, rows * (i + 1) // spans) for i in range(spans)]
    if spans == 1:
        yield work(slices[0])
        return
    with thread_pool(cores()) as pool:
        yield from pool.map(work, slices)


def one_ahead(items: Iterator[Value]) -> Generator[Value, None, None]:
    """The same items, each made on another core while the one before is in use."""
    with thread_pool(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def blocks(span: slice, rows: int) -> Iterator[slice]:
    """Cut a span into pieces of at most this many rows."""
    for start in range(span.start, span.stop, rows):
        yield slice(start, min(start + rows, span.stop))


def frozen(array: Any) -> Array:
    """A contiguous read-only view, so that a kernel meets one type whatever the caller has."""
    view = np.ascontiguousarray(array, dtype=np.float64).view()
    view.flags.writeable = False
    return view


class Shared:
    """Holds work that the runs of a sweep share, and how long each piece took."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.seconds: dict[str, float] = {}


class once(Generic[Value]):
    """A property of a `Shared` that is computed by the first thread to ask, and timed."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, holder: Shared, owner: type) -> Value:
        name = self.compute.__name__
        with holder.lock:
            if name not in vars(holder):
                with Stopwatch() as watch:
                    vars(holder)[name] = self.compute(holder)
                holder.seconds[name] = watch.seconds
        return cast(Value, vars(holder)[name])


class Stopwatch:
    """Times a block, leaving out the blocks that are timed inside it on the same thread."""

    _running = local()

    def __enter__(self) -> "Stopwatch":
        self.outer = getattr(self._running, "watch", None)
        self._running.watch = self
        self.inner = 0.0
        self.started = time.perf_counter()
        return self

    def __exit__(self, *error: object) -> None:
        elapsed = time.perf_counter() - self.started
        self.seconds = elapsed - self.inner
        self._running.watch = self.outer
        if self.outer:
            self.outer.inner += elapsed
