"""A second process that compiles kernels into the disk cache, while this one compiles others.

It is sent only the name of a kernel and its types, so it holds none of the data.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any

_PROGRAM = "from gdexp.jit.cache import serve; serve()"


class SecondCompiler:
    def __init__(self) -> None:
        self._process: Any = None
        self._is_allowed = False
        self._starting, self._busy = Lock(), Lock()

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """The process exists only within this block, and only once a kernel is not in the cache."""
        self._is_allowed = True
        try:
            yield
        finally:
            with self._starting:
                process, self._process, self._is_allowed = self._process, None, False
            if process:
                with suppress(OSError), process:
                    process.kill()

    def start(self) -> None:
        with self._starting, suppress(OSError):
            if self._is_allowed and not self._process:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _PROGRAM],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )

    def attempt(self, order: tuple[Any, ...]) -> bool:
        """Have it try a kernel, and wait for that. Return False at once if it is busy or absent."""
        if not ((process := self._process) and self._busy.acquire(blocking=False)):
            return False
        try:
            with suppress(Exception):  # The caller finds no entry, and compiles for itself.
                process.stdin.write(pickle.dumps(order))
                process.stdin.flush()
                process.stdout.read(1)
        finally:
            self._busy.release()
        return True


SECOND_COMPILER = SecondCompiler()
