"""Starting and stopping worker processes, and keeping the idle ones."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread
from typing import IO, Any

# These variables limit BLAS to one thread. Unlike a call at run time, they also reach a
# launcher's jobs and Apple's Accelerate.
_THREAD_COUNTS = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_TERMINATE_SECONDS = 0.5  # A worker that has not ended by then is killed.
_LAST_OUTPUT_SECONDS = 0.3  # A process that the worker started may keep its output open for ever.
_idle: list["Child"] = []
_idle_lock = Lock()


class Child:
    """A worker process, which reads its orders from its standard input.

    Ctrl-C does not reach it, so that its owner decides how it ends.
    """

    def __init__(self) -> None:
        # The worker must import this same gdexp, installed or not, and no user's file by accident.
        paths = [os.environ.get("PYTHONPATH", "")]
        if (checkout := Path(__file__).parents[2]).name not in ("site-packages", "dist-packages"):
            paths.insert(0, str(checkout))
        own = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONIOENCODING": "utf-8"}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "gdexp.runner.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | own | dict.fromkeys(_THREAD_COUNTS, "1"),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self.process.stdin and self.process.stdout
        self._input = self.process.stdin
        self.code: str | None = None  # the digest of the code that it has run, if it has run any
        self.on_line: Callable[[str], None] = lambda line: None
        self._relay = Thread(target=self._pass_on, args=[self.process.stdout], daemon=True)
        self._relay.start()

    def _pass_on(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self.on_line(line.decode(errors="replace").rstrip("\r\n"))

    def send(self, message: object) -> None:
        with suppress(OSError):  # If the worker has died, its owner will see the exit status.
            self._input.write(pickle.dumps(message))
            self._input.flush()

    def stop(self) -> None:
        """End the worker and every process that it started."""
        if sys.platform == "win32":
            tree = ["taskkill", "/T", "/F", "/PID", str(self.process.pid)]
            subprocess.run(tree, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            self.process.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGTERM)
                try:
                    self.process.wait(_TERMINATE_SECONDS)
                except subprocess.TimeoutExpired:
                    os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        with suppress(OSError):
            self._input.close()
        self._relay.join(_LAST_OUTPUT_SECONDS)


def take_worker(code: str, must_be_unused: bool) -> Child:
    """An idle worker that can run the code with this digest, or else a new one."""
    with _idle_lock:
        for child in [child for child in _idle if not (must_be_unused and child.code)]:
            _idle.remove(child)
            if child.code in (None, code) and child.process.poll() is None:
                return child
            child.stop()
    return Child()


def keep_idle(child: Child, code: str | None) -> None:
    """Keep a worker for the next sweep, which spares a notebook the start of another."""
    child.code = code
    _idle.append(child)


def start_early() -> None:
    """Let the next worker load its libraries while this process loads its own."""
    keep_idle(Child(), None)


@atexit.register
def _stop_idle() -> None:
    for child in _idle:
        child.stop()


def messages(pipe: IO[bytes]) -> Iterator[Any]:
    """Yield the objects that come through a pipe, until its other end closes."""
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
