"""The worker's process, which is fed through its standard input."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import IO, Any

# Set before the libraries load, these reach every thread, a launcher's jobs, and Accelerate.
_THREAD_COUNTS = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_early: list["Child"] = []


class Child:
    """Ctrl-C does not reach it: its owner decides how it ends."""

    def __init__(self) -> None:
        # It must find this same gdexp, installed or not, and no user's file by accident.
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
        self.on_line: Callable[[str], None] = lambda line: None
        self._relay = Thread(target=self._pass_on, args=[self.process.stdout], daemon=True)
        self._relay.start()

    def _pass_on(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self.on_line(line.decode(errors="replace").rstrip("\r\n"))

    def send(self, message: object) -> None:
        with suppress(OSError):  # A child that has died is noticed by its silence.
            self._input.write(pickle.dumps(message))
            self._input.flush()

    def stop(self) -> None:
        """End it, and all that it started."""
        if sys.platform == "win32":
            tree = ["taskkill", "/T", "/F", "/PID", str(self.process.pid)]
            subprocess.run(tree, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            self.process.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGTERM)
                try:
                    self.process.wait(0.5)
                except subprocess.TimeoutExpired:
                    os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        with suppress(OSError):
            self._input.close()
        self._relay.join(0.3)


def start_worker() -> Child:
    return _early.pop() if _early else Child()


def start_early() -> None:
    """Let the next worker load its libraries while this process loads its own."""
    _early.append(Child())


@atexit.register
def _stop_unused() -> None:
    for child in _early:
        child.stop()


def messages(pipe: IO[bytes]) -> Iterator[Any]:
    """What comes through a pipe, until its other end closes."""
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
