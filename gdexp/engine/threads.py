"""Using every core while giving the same bits on any number of them."""

from collections.abc import Callable, Generator, Iterator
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
