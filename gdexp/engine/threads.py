"""Using every core while giving the same bits on any number of them."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeVar, cast

Value = TypeVar("Value")

_MOST_SPANS = 8
_CELLS_PER_SPAN = 2**19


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


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS rounds differently on different thread counts, so all computing happens under this."""
    return cast(AbstractContextManager[Any], _libraries().limit(limits=1))


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """With OpenMP or MKL the limit holds for one thread only, so each sets it again."""
    with one_blas_thread(), ThreadPoolExecutor(threads, initializer=one_blas_thread) as pool:
        yield pool


@cache
def _span_pool(process: int) -> ThreadPoolExecutor:
    """Kept, since a solver comes back every millisecond. A forked process needs its own."""
    return ThreadPoolExecutor(cores(), initializer=one_blas_thread)


def in_parallel(work: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
    """`work` must not call this itself."""
    if len(items) == 1:
        return [work(items[0])]
    with one_blas_thread():
        return list(_span_pool(os.getpid()).map(work, items))


def spans(rows: int, cells: int, most: int = _MOST_SPANS) -> list[slice]:
    """The shares of the rows that are worth a thread each. They depend on the sizes alone."""
    count = max(1, min(most, cells // _CELLS_PER_SPAN, rows))
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def over_rows(work: Callable[[slice], Value], rows: int, columns: int) -> list[Value]:
    return in_parallel(work, spans(rows, rows * columns))


def one_ahead(items: Iterator[Value]) -> Generator[Value, None, None]:
    """The same items, each made on another core while the one before is in use."""
    with thread_pool(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
