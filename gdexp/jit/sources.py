"""The source files that gdexp's kernels are made from, which name their entries in the cache."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
_FOLDERS = "jit", "engine", "methods", "objectives", "reference", "tables"


def _stamps() -> dict[Path, tuple[int, int]]:
    files = (file for folder in _FOLDERS for file in (PACKAGE / folder).rglob("*.py"))
    return {file: ((status := file.stat()).st_mtime_ns, status.st_ctime_ns) for file in files}


_AT_IMPORT = _stamps()


@cache
def _first_digest() -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(_AT_IMPORT))).hexdigest()


def source_digest() -> str | None:
    """A digest of those files, or None once one of them has changed under this process.

    Modules load one by one, so after an edit some may be old and some new.
    """
    try:
        digest = _first_digest()
        return digest if _stamps() == _AT_IMPORT else None
    except OSError:
        return None
