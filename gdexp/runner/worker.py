"""The process that computes. Each message is a job to warm up on, or an order of jobs.

It ends when its input closes, so it cannot outlive the command that started it.
"""

import gc
import logging
import os
import signal
import sys
import time
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import IO, Any

from gdexp.errors import GdexpError
from gdexp.runner.child import messages

PROGRESS = "\x1e"  # A line that starts with this is for the progress bar, and is no message.
_PROGRESS_SECONDS = 0.25  # The bar is not redrawn much more often.
UNRECOVERABLE = 3  # The worker exits with this status when trying again cannot help.
POOL_BROKE = 4  # It exits with this one when a process died in a launcher's pool.


class _Relay(logging.Handler):
    """Prints gdexp's log for the command to show. Debug messages go to its progress bar."""

    shown = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.DEBUG:
            print(record.getMessage())
        elif time.monotonic() - self.shown > _PROGRESS_SECONDS:
            self.shown = time.monotonic()
            print(PROGRESS + record.getMessage())


def _take_input() -> IO[bytes]:
    """Return the pipe from the command, and put an empty standard input in its place.

    On Windows, SciPy cannot load while a thread waits on standard input.
    """
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def _listen(pipe: IO[bytes], inbox: "SimpleQueue[Any]") -> None:
    try:
        for message in messages(pipe):
            inbox.put(message)
    finally:
        if sys.platform != "win32":
            os.killpg(0, signal.SIGTERM)  # A launcher's local processes go too.
        os._exit(1)


def main() -> None:
    gc.set_threshold(100_000, 1000)  # Imports make a million objects, none of them garbage.
    sys.setswitchinterval(0.0005)  # A thread that leaves compiled code soon gets the GIL.
    inbox: SimpleQueue[Any] = SimpleQueue()
    Thread(target=_listen, args=[_take_input(), inbox], daemon=True).start()
    log = logging.getLogger("gdexp")
    log.addHandler(_Relay())
    log.setLevel(logging.DEBUG)
    log.propagate = False

    from gdexp.jit import load_compiler
    from gdexp.runner.execute import ProblemCache

    if inbox.empty():  # Nearly every run needs Numba, so it loads while there is nothing to do.
        load_compiler()

    cache = ProblemCache()
    while True:
        if isinstance(message := inbox.get(), tuple):
            _carry_out(cache, *message)
            cache = ProblemCache()
            # Windows cannot move a folder in which a process stands.
            os.chdir(Path(sys.executable).anchor)
        else:
            cache.warm_up(message, inbox.empty)


def _carry_out(
    cache: Any, jobs: list[Any], pending: Path, workers: int | None, launcher: Any, path: list[str]
) -> None:
    from gdexp.config.plugins import adopt_import_path
    from gdexp.engine.threads import cores
    from gdexp.jit import SECOND_COMPILER
    from gdexp.runner.execute import carry_out_chunk

    adopt_import_path(path)
    try:
        if launcher:
            from gdexp.runner.launchers import launch

            launch(launcher, pending.parent, jobs, partial(carry_out_chunk, pending), workers)
            sys.exit()
        # Each method has a kernel of its own, so the runs of a race can compile side by side.
        is_race = len({job.config["optimizer"]["_target_"] for job in jobs}) > 1
        with SECOND_COMPILER.allowed() if is_race and (workers or cores()) > 1 else nullcontext():
            cache.carry_out(pending, workers, jobs)
    except BrokenExecutor:
        sys.exit(POOL_BROKE)
    except Exception as error:
        cause = GdexpError.from_os(error) if isinstance(error, OSError) else error
        lines = [line for line in str(cause).splitlines() if line.strip()] or [repr(error)]
        print(" ".join(lines[:4]))
        sys.exit(UNRECOVERABLE)


if __name__ == "__main__":
    main()
