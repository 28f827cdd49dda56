"""The one exception that users are meant to read."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from gdexp.redaction import on_screen

OUT_OF_MEMORY = "The run ran out of memory. Use fewer rows or columns, or in a sweep workers=1."


class GdexpError(ValueError):
    """A fault that the user can mend. The message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(on_screen(message))
        self.marked = message  # A record is made from this, since the text may quote cells.

    @classmethod
    def from_os(cls, error: OSError) -> "GdexpError":
        remedies = {
            errno.ENOSPC: "Free some disk space, then repeat the command.",
            errno.EACCES: "Work in a folder that you can write to, or mend its permissions.",
            errno.EROFS: "Work in a folder that you can write to.",
        }
        where = f": {error.filename}" if error.filename else ""
        remedy = remedies.get(error.errno or 0, "Check the path.")
        return cls(f"{error.strerror or error}{where}. {remedy}")


class Unsuited(GdexpError):
    """The method cannot take this problem. In a sweep, that only skips the run."""


class Uncompilable(GdexpError):
    """A user's method cannot be compiled for the types that its attributes have now."""


class StoreError(GdexpError):
    """The store cannot be reached, read or written."""


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise GdexpError(OUT_OF_MEMORY) from error


def usage_error(message: str) -> NoReturn:
    """For argparse, which would otherwise print the words as typed, passwords and all."""
    raise GdexpError(f"{message}. See gdexp --help.")
