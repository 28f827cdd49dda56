"""Using every core while giving the same bits on any number of them."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import count
from threading import Barrier, local
from typing import Any, TypeVar

Value = TypeVar("Value")

_MOST_SPANS = 8
_CELLS_PER_SPAN = 2**19
_this_thread = local()


@cache
def cores() -> int:
    """How many processors this process may use, within a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that it is pinned too.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently on different thread counts, so all computing happens under this."""
    if getattr(_this_thread, "pinned", False):
        yield
        return
    with _pin():
        try:
            yield
        finally:
            _this_thread.pinned = False


def _pin() -> Any:
    """The limit holds at once, and is lifted only if it is used as a context."""
    limit = _libraries().limit(limits=1)
    _this_thread.pinned = True
    return limit


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """With OpenMP or MKL the limit holds for one thread only, so each sets it again."""
    with one_blas_thread(), ThreadPoolExecutor(threads, initializer=_pin) as pool:
        yield pool


@cache
def _span_pool(process: int) -> ThreadPoolExecutor:
    """Kept, since a solver comes back every millisecond. A forked process needs its own."""
    pool, started = ThreadPoolExecutor(cores(), initializer=_pin), Barrier(cores())
    with one_blas_thread():  # Leaving this undoes what the threads do to the whole process.
        list(pool.map(lambda _: started.wait(), range(cores())))
    return pool


def in_parallel(work: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
    """The caller works too, so this is no slower when the pool is busy with another run."""
    if len(items) == 1:
        return [work(items[0])]
    pool, results, turns = _span_pool(os.getpid()), {}, count()

    def drain() -> None:
        while (index := next(turns)) < len(items):
            results[index] = work(items[index])

    with one_blas_thread():
        helpers = [pool.submit(drain) for _ in range(min(cores(), len(items)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(items))]


def spans(rows: int, cells: int, most: int = _MOST_SPANS) -> list[slice]:
    """The shares of the rows that are worth a thread each. They depend on the sizes alone."""
    parts = max(1, min(most, cells // _CELLS_PER_SPAN, rows))
    return [slice(rows * i // parts, rows * (i + 1) // parts) for i in range(parts)]


def over_rows(work: Callable[[slice], Value], rows: int, columns: int) -> list[Value]:
    return in_parallel(work, spans(rows, rows * columns))


def one_ahead(items: Iterator[Value]) -> Generator[Value, None, None]:
    """The same items, each made on another core while the one before is in use."""
    with thread_pool(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
