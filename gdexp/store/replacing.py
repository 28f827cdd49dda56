"""Writing over older files. A full disk or a kill leaves each as it was, or else whole and new."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT = ".draft-"  # starts the name of a folder that is being written or removed


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """A folder to write in. If the block succeeds, its files are renamed into `folder`."""
    draft = folder / f"{DRAFT}{uuid.uuid4().hex[:12]}"
    try:
        draft.mkdir()
        yield draft
        files = [file for file in draft.rglob("*") if file.is_file()]
        targets = {file: folder / file.relative_to(draft) for file in files}
        for file, target in targets.items():
            _take_permissions(file, target)
        for file, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
    except OSError as error:  # The message should name a path that the user knows.
        written = error.filename2 or error.filename or folder
        error.filename = str(written).replace(str(draft), str(folder))
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _take_permissions(file: Path, older: Path) -> None:
    """Give the file the older one's permissions, and refuse to replace a read-only one."""
    if older.exists():
        if not os.access(older, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(older))
        shutil.copymode(older, file)


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file atomically. A link is followed, and a pipe or a device is written to."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    path = path.resolve()
    with drafting(path.parent) as draft:
        (draft / path.name).write_bytes(content)
