"""Telling a file's format by its first bytes."""

import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from gdexp.errors import GdexpError

Opener = Callable[[], Any]  # It gives the file's bytes, unpacked, as a new Arrow stream.
_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ\x00": "xz"}
_OPENING = rb"(?:\xef\xbb\xbf)?\s*"
_OTHERS = {
    "an ARFF file": _OPENING + rb"(?:%[^\n]*\n\s*)*@(?i:relation)\s",
    "JSON": _OPENING + rb'(?:\{\s*"|\[\s*[\[{])',
    "HTML or XML": _OPENING + rb"<(?i:\?xml|!doctype|html|table)",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a Stata file": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00",
    "an SPSS file": rb"\$FL[23]",
    "a SAS file": rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "an R data file": rb"RD[XAB][23]\n|X\n\x00\x00\x00",
    "a NumPy file": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an HDF5 file": rb"\x89HDF",
    "a Feather file": rb"ARROW1|FEA1",
    "a SQLite database": rb"SQLite format 3",
    "a PDF": rb"%PDF-",
    "a picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "an archive": rb"Rar!\x1a|7z\xbc\xaf|(?s:.{257})ustar",
}


def codec_of(path: Path) -> str | None:
    """How the file is packed, if it is."""
    with path.open("rb") as file:
        start = file.read(6)
    return next((name for magic, name in _CODECS.items() if start.startswith(magic)), None)


def opener_of(path: Path) -> Opener:
    if (codec := codec_of(path)) == "xz":
        return lambda: pa.input_stream(lzma.open(path))
    return lambda: pa.input_stream(path, codec)


def format_of(path: Path, start: bytes, source: str) -> Literal["parquet", "workbook", "text"]:
    """The format, by the file's unpacked `start`. One that gdexp does not read is refused."""
    other = next((name for name, magic in _OTHERS.items() if re.match(magic, start)), None)
    if start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        if not any(name.startswith(("xl/", "xl\\", "content.xml")) for name in members):
            other = "a Word file" if "word/document.xml" in members else "a ZIP archive"
            other = "a NumPy file" if all(name.endswith(".npy") for name in members) else other
    if other:
        remedy = "Unpack it" if "archive" in other else "Save the table as CSV, xlsx or Parquet"
        raise GdexpError(f"{source} is {other}, which gdexp does not read. {remedy}.")
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    return "parquet" if start.startswith(b"PAR1") else "text"
