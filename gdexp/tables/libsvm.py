"""LIBSVM's format: a label, then index:value for each entry of the row that is not 0."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdexp.engine.arrays import Array, Indices, blocks
from gdexp.engine.memory import check_memory
from gdexp.engine.rows import Rows
from gdexp.engine.threads import in_parallel
from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables.cells import PLAIN
from gdexp.tables.formats import Opener
from gdexp.tables.table import Table

_NO_NUMBER = r"(?i:[-+]?(?:nan|inf|infinity)|n/?a|null|none|\?)"
_ROW = re.compile(
    rf"(?:(?:[-+.,\deE]+|{_NO_NUMBER})\s+)?(?:qid:\d+\s+)?"
    rf"\d+:(?:[-+.\deE]+|{_NO_NUMBER})(?:\s+\d+:\S+)*",
    re.ASCII,
)
_CLOCK = re.compile(r"\d\d?:\d\d")
_BLOCK_BYTES = 2**20  # The text is parsed in such blocks, so that it never stands whole in memory.
_MOST_INDEX = 2**31 - 1  # Indices are stored in 32 bits.
# The format is told from the first words of the first lines, however long the file and its lines.
_JUDGED_LINES, _JUDGED_CHARACTERS, _JUDGED_WORDS = 300, 2000, 20
# Indices are renumbered by a table with a place for each, unless it would be this many times longer
# than the list of entries. Then they are sorted.
_LONGEST_LOOKUP = 4


@dataclass(frozen=True)
class SparseTable:
    source: str
    x: Rows  # It has only the columns whose index occurs in the file.
    numbers: Indices  # Their indices in the file, by which another file lines up with this one.
    labels: Array | None

    def dense(self) -> Table:
        rows = self.x.shape[0]
        check_memory(rows, len(self.numbers), "These keys need the table in full; do without them.")
        names, columns = [f"x{n}" for n in self.numbers], list(self.x.toarray(order="F").T)
        if self.labels is not None:
            names, columns = [*names, "label"], [*columns, self.labels]
        return Table(self.source, names, columns, np.arange(1, rows + 1), padded=False)


def is_libsvm(lines: Iterable[str]) -> bool:
    """Whether the first line that is more than a comment or a bare label has LIBSVM's form."""
    starts = (line.partition("#")[0][:_JUDGED_CHARACTERS].strip() for line in lines)
    filled = list(islice(filter(None, starts), _JUDGED_LINES))
    for line in filled:
        if not PLAIN.fullmatch(line):
            words = line.split()[:_JUDGED_WORDS]
            # 12:30 beside a number is a time of day. No one pads an index with a zero.
            clock = _CLOCK.fullmatch(words[-1]) and re.search(r"(^|\s)0\d:", "\n".join(filled))
            return bool(_ROW.fullmatch(" ".join(words))) and not clock
    return False


def read_libsvm(opener: Opener, source: str, encoding: str) -> SparseTable:
    from scipy.sparse import csr_array

    # A bytearray grows in place, so the entries never stand twice.
    fields, first_line = [bytearray() for _ in range(4)], 1
    with pa.transcoding_input_stream(opener(), encoding, "utf-8") as stream:
        rest, more = b"", True
        while more:
            texts = []
            for _ in range(2):
                text, _, rest = (rest + (more := stream.read(_BLOCK_BYTES))).rpartition(b"\n")
                text = text if more else text + b"\n" + rest
                rest = rest if more else b""
                texts.append((text.removeprefix(b"\xef\xbb\xbf"), first_line))
                first_line += text.count(b"\n") + 1
            for parts in in_parallel(lambda block: _parse(block[0], block[1], source), texts):
                for field, part in zip(fields, parts, strict=True):
                    field.extend(part.data)
    labels, lengths, columns, values = (
        np.frombuffer(field, part.dtype) for field, part in zip(fields, parts, strict=True)
    )
    if np.isnan(labels).any() and not np.isnan(labels).all():
        row = int(np.isnan(labels).argmax()) + 1
        raise GdexpError(f"Row {row} of {source} has no label, unlike others. Mend that line.")
    numbers, columns = _in_use(columns)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(
        np.int32 if len(values) < 2**31 else np.int64
    )
    x = csr_array((values, columns, starts), shape=(len(labels), len(numbers)))
    x.sort_indices()
    if not x.has_canonical_format:
        raise GdexpError(f"A row of {source} has the same index twice. Mend that line.")
    return SparseTable(source, x, numbers, None if np.isnan(labels).all() else labels)


def _in_use(indices: Any) -> tuple[Indices, Any]:
    """The distinct indices, and each entry's place among them."""
    if indices.max(initial=0) > _LONGEST_LOOKUP * len(indices):
        numbers, places = np.unique(indices, return_inverse=True)
        return numbers, places.astype(np.int32)
    used = np.zeros(indices.max(initial=0) + 1, bool)
    parts = [indices[block] for block in blocks(slice(0, len(indices)), 2**16)]
    for part in parts:
        used[part] = True
    renumbered = np.cumsum(used, dtype=np.int32) - 1
    for part in parts:
        part[:] = renumbered[part]
    return np.flatnonzero(used), indices


def _parse(text: bytes, first_line: int, source: str) -> tuple[Any, ...]:
    """The label and the length of each row, and the index and the value of each entry."""
    if b"#" in text or b"qid:" in text:
        text = re.sub(rb"#[^\n]*|qid:\d+", b"", text)
    lines = pc.ascii_trim_whitespace(pa.array(text.split(b"\n"), pa.binary()).cast(pa.string()))
    filled = np.flatnonzero(pc.binary_length(lines))
    words = pc.ascii_split_whitespace(lines.take(filled))
    starts, pieces = np.asarray(words.offsets), pc.split_pattern(words.values, ":")
    places, counts = np.asarray(pieces.offsets), np.asarray(pc.list_value_length(pieces))
    has_label = counts[starts[:-1]] == 1
    entries = np.ones(len(counts), bool)
    entries[starts[:-1][has_label]] = False
    try:
        if (counts[entries] != 2).any():
            raise pa.ArrowInvalid
        numbers = np.asarray(pieces.values.cast(pa.float64()))
        indices = numbers[places[:-1][entries]]
        whole = (indices >= 0) & (indices <= _MOST_INDEX) & (indices == np.floor(indices))
        if not (np.isfinite(numbers).all() and whole.all()):
            raise pa.ArrowInvalid
    except pa.ArrowInvalid:
        raise _first_fault(lines.to_pylist(), first_line, source) from None
    labels = np.where(has_label, numbers[places[starts[:-1]]], np.nan)
    return (
        labels,
        np.diff(starts) - has_label,
        indices.astype(np.int32),
        numbers[places[:-1][entries] + 1],
    )


def _first_fault(lines: list[str], first_line: int, source: str) -> GdexpError:
    for number, line in enumerate(lines, first_line):
        for place, word in enumerate(re.findall(r"[^ \t\r\v\f]+", line)):
            index, colon, value = word.partition(":")
            where = f"Line {number} of {source} has {screen_only(repr(word[:40]), 'an entry')}"
            if not place and not colon and "," in word:
                return GdexpError(
                    f"{where}: several labels. gdexp fits one; keep one for each row."
                )
            if colon and _is_finite(index) and float(index) > _MOST_INDEX:
                return GdexpError(f"{where}: an index above {_MOST_INDEX:,}. Renumber the columns.")
            if re.fullmatch(_NO_NUMBER, value if colon else word):
                return GdexpError(f"{where}, which is no finite number. Mend or remove that line.")
            entry = colon and index.isdecimal() and _is_finite(index) and _is_finite(value)
            if not (entry or (not place and _is_finite(word))):
                return GdexpError(f"{where}, which is no index:value of LIBSVM. Mend that line.")
    return GdexpError(f"{source} is not valid LIBSVM from line {first_line} on. Save it again.")


def _is_finite(word: str) -> bool:
    return bool(PLAIN.fullmatch(word)) and math.isfinite(float(word))
