"""A running sweep's folder, with the results that are not yet in the store."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gdexp.errors import GdexpError
from gdexp.store.files import read_result
from gdexp.store.replacing import DRAFT

PENDING, _LOCK = "pending", ".lock"
_WAIT_SECONDS = 2  # Another command may hold the lock briefly, only to see whether it is free.


class SweepLock:
    """Holds a sweep's folder while it runs. The system lifts the lock however the process ends."""

    def __init__(self, folder: Path, outputs: Path) -> None:
        self.folder, self.outputs, self.pending = folder, outputs, folder / PENDING

    def __enter__(self) -> "SweepLock":
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.folder / _LOCK)
        try:
            self._lock.acquire(timeout=_WAIT_SECONDS)
        except Timeout:
            raise GdexpError(
                f"Another sweep is running in {self.folder}. Choose another."
            ) from None
        self.pending.mkdir(exist_ok=True)
        return self

    def __exit__(self, *error: object) -> None:
        for draft in self.pending.glob(f"{DRAFT}*"):
            shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            self.pending.rmdir()
        self._lock.release()

    def has_ended(self, name: str) -> bool:
        """Whether a sweep that was launched from here is over."""
        if name == self.folder.name:
            return True
        for folder in (self.outputs / name, self.folder.parent / name):
            if folder.is_dir():
                with suppress(Timeout, OSError), FileLock(folder / _LOCK, timeout=0):
                    return True
        return False

    def adopt(self, keys: Iterable[str]) -> None:
        """Take over the results that ended sweeps computed but could not record."""
        wanted = set(keys)
        for pending in {
            *self.outputs.glob(f"*/{PENDING}"),
            *self.folder.parent.glob(f"*/{PENDING}"),
        }:
            with suppress(OSError):  # Another command may be adopting them too.
                found = [result for result in pending.iterdir() if result.name in wanted]
                if found and pending != self.pending and self.has_ended(pending.parent.name):
                    for result in found:
                        if read_result(result)[1].is_dir():
                            result.rename(self.pending / result.name)
                    pending.rmdir()
