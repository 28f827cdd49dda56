"""Using every core while giving the same bits on any number of them."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from threading import Barrier, Event, Semaphore, Thread, local
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")

# Rows are split into spans by the table's shape and never by the number of cores, because the
# order of a sum decides its rounding.
_MOST_SPANS = 8  # Each span has a partial result of its own, which takes memory and must be added.
_CELLS_PER_SPAN = 2**19  # 4 MB of floats. Much less work would not repay waking a thread.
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
    """Limit BLAS to one thread, since its rounding depends on how many it uses."""
    if getattr(_this_thread, "pinned", False):
        yield
        return
    with _pin():
        try:
            yield
        finally:
            _this_thread.pinned = False


def _pin() -> Any:
    """Limit BLAS to one thread now. Using the result in a `with` lifts the limit at its end."""
    limit = _libraries().limit(limits=1)
    _this_thread.pinned = True
    return limit


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """A pool whose threads each limit BLAS, since OpenMP and MKL keep a limit for each thread."""
    with one_blas_thread(), ThreadPoolExecutor(threads, initializer=_pin) as pool:
        yield pool


@cache
def _span_pool(process: int) -> ThreadPoolExecutor:
    """The pool of `in_parallel`, which is kept because a solver may need it every millisecond.

    It is cached by the process id, since a forked process inherits no threads.
    """
    pool, started = ThreadPoolExecutor(cores(), initializer=_pin), Barrier(cores())
    with one_blas_thread():  # Its exit lifts the limit that `_pin` sets for the whole process.
        list(pool.map(lambda _: started.wait(), range(cores())))
    return pool


def in_parallel(work: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
    """Call `work` on each item, on several threads, and return the results in order.

    The caller works too, so this is no slower than a loop when another run keeps the pool busy.
    No thread is still at work when this returns or raises.
    """
    if len(items) == 1:
        return [work(items[0])]
    pool, results, unclaimed = _span_pool(os.getpid()), {}, iter(range(len(items)))

    def work_through() -> None:
        for index in unclaimed:
            results[index] = work(items[index])

    with one_blas_thread():
        helpers = [pool.submit(work_through) for _ in range(min(cores(), len(items)) - 1)]
        try:
            work_through()
        finally:
            list(unclaimed)  # After an error, this leaves the helpers nothing more to start.
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
    if error := next(filter(None, errors), None):
        raise error
    return [results[index] for index in range(len(items))]


@cache
def own_core() -> Semaphore:
    """Hold this for work that takes much memory, so that many runs do not all do it at once."""
    return Semaphore(cores())


def in_background(work: Callable[[], Value]) -> Future[Value]:
    """Start some brief work that will soon be needed."""
    return _background_pool(os.getpid()).submit(work)


@cache
def _background_pool(process: int) -> ThreadPoolExecutor:
    """It is apart from that of `in_parallel`, all of whose threads may be waiting for its work."""
    return ThreadPoolExecutor(1)


def start_daemon(work: Callable[[], None]) -> Thread:
    """Start a user's code on a thread that cannot keep the process alive. BLAS is limited there."""
    rules, started = np.geterr(), Event()

    def carry_out() -> None:
        _pin()
        started.set()
        with np.errstate(**rules):
            work()

    thread = Thread(target=carry_out, daemon=True)
    with one_blas_thread():  # Its exit lifts the limit that `_pin` sets for the whole process.
        thread.start()
        started.wait()
    return thread


def spans(rows: int, cells: int, most: int = _MOST_SPANS) -> list[slice]:
    """Split the rows into ranges that are each worth a thread."""
    parts = max(1, min(most, _MOST_SPANS, cells // _CELLS_PER_SPAN, rows))
    return [slice(rows * i // parts, rows * (i + 1) // parts) for i in range(parts)]


def over_rows(work: Callable[[slice], Value], rows: int, columns: int) -> list[Value]:
    """Call `work` on each span of a table's rows in parallel, and return the results in order."""
    return in_parallel(work, spans(rows, rows * columns))


def one_ahead(items: Iterator[Value]) -> Generator[Value, None, None]:
    """Yield the items, making each on another thread while the one before it is in use."""
    with thread_pool(1) as pool, cancellation() as cancellable:
        make_next = cancellable(lambda: next(items, None))
        coming = pool.submit(make_next)
        while (item := coming.result()) is not None:
            coming = pool.submit(make_next)
            yield item


@contextmanager
def cancellation() -> Iterator[Callable[[Callable[[], Value]], Callable[[], Value]]]:
    """Give a wrapper for tasks on other threads, which `stop_if_cancelled` ends after this block.

    So they do not outlast Ctrl-C, an error, or the need for them.
    """
    is_over, rules = Event(), np.geterr()

    def carry_out(task: Callable[[], Value]) -> Value:
        _this_thread.is_over = is_over
        with np.errstate(**rules):
            return task()

    try:
        yield lambda task: partial(carry_out, task)
    finally:
        is_over.set()


def stop_if_cancelled() -> None:
    if (is_over := getattr(_this_thread, "is_over", None)) and is_over.is_set():
        raise CancelledError
